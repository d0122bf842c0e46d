"""Records every DAG run in the crawl folder."""

from .dag import Run
from .steps.context import Context


class Recorder:
    """Listens to the executor."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __call__(self, run: Run) -> None:
        pass
