"""The public face of the DAG package."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Self

from cobnut.core.storage import Folder, unique_name
from cobnut.extension_points import DAG

from .engine import CPU, Engine, WorkerId, load_engine
from .hops import with_hops
from .messages import Assignment
from .run import Run
from .scheduler import Batch, Patience, Scheduler


class Executor:
    """Runs DAGs, one at a time, on workers that are reused from run to run.

    `shared` is copied to each worker once, where tasks find it as `task.shared`. If it has them, its
    `warm_up(pool)` is called when a worker starts and its `close()` when the worker ends. A task is tried
    `attempts` times, and an attempt fails when it makes no progress for `timeout` seconds. One
    that lags behind its peers gets a second attempt beside it, though not in its first `speculate_after`.
    """

    def __init__(
        self,
        engine: str = "local",
        *,
        shared: object = None,
        workers: int | None = None,
        attempts: int = 4,
        timeout: float = 600.0,
        speculate_after: float = 10.0,
    ) -> None:
        self.engine: Engine = load_engine(engine)(shared, workers)
        self.patience = Patience(attempts, timeout, speculate_after)
        self.batch: Batch = nullcontext
        """Entered around the `on_commit` calls for parts that arrive together, before any consumer starts."""
        self.on_failure: Callable[[Assignment, BaseException], None] | None = None
        """Called with a task that has used up its attempts, while its input is still there."""
        self.stopping = threading.Event()
        """Set it, from any thread, to ask the tasks of dedicated vertices to wind down."""
        self.listeners: list[Callable[[Run], None]] = []
        """Each is called with the run whenever something has happened, and last with `ended` set."""

    def warm(self, dedicated: Iterable[tuple[str, int]] = ()) -> None:
        """Start the workers now, with those for the given (vertex, task) pairs, rather than on first use."""
        cpus = [WorkerId(CPU, number) for number in range(self.engine.slots)]
        self.engine.warm([*map(WorkerId._make, dedicated), *cpus])

    def run(self, dag: DAG, scratch: str | None = None) -> Run:
        """Verify and run a DAG. Large shuffles go through a folder made under `scratch`."""
        folder = Folder(scratch or tempfile.gettempdir()) / unique_name("cobnut-shuffle", "")
        scheduler = Scheduler(with_hops(dag), self.engine, str(folder), self.patience)
        run, scheduler.batch = scheduler.run, self.batch
        try:
            if self.engine.is_remote and not folder.is_remote:
                scheduler.marker = "shared"
                folder.put(scheduler.marker, b"", durable=False)
            while scheduler.advance(self.stopping.is_set()):
                self._tell(run)
        except BaseException as error:
            scheduler.abort()
            run.error = str(error) or type(error).__name__
            if scheduler.failed and self.on_failure:
                self.on_failure(scheduler.failed, error)
            raise
        finally:
            folder.delete_all()
            run.ended = time.time()
            self._tell(run)
        return run

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _tell(self, run: Run) -> None:
        for listener in self.listeners:
            listener(run)
