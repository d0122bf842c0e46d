"""What every step works with: the runtime, the crawl's folders, the executor and the locks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

from cobnut.core.calls import PluginWatch
from cobnut.core.dag import Executor, Run
from cobnut.core.runtime import Runtime
from cobnut.core.storage import Folder
from cobnut.core.store.layout import CrawlFolders
from cobnut.extension_points import DAG

_SCRATCH = "scratch"


class Context:
    def __init__(self, runtime: Runtime, folders: CrawlFolders) -> None:
        self.runtime = runtime
        self.conf = runtime.conf
        self.folders = folders
        self.watch = PluginWatch()
        self.listeners: list[Callable[[Run], None]] = []
        self.abandoned = False
        """Whether the program is leaving on an error, so that a run under way is to stay unfinished."""
        self._held: dict[str, Folder] = {}

    @cached_property
    def executor(self) -> Executor:
        executor = Executor(
            self.conf["dag.engine"],
            shared=self.runtime,
            workers=self.conf.get_int("dag.workers") or None,
            attempts=self.conf.get_int("dag.task.attempts"),
            timeout=self.conf.get_int("mapreduce.task.timeout") / 1000,
        )
        executor.listeners = self.listeners
        return executor

    @property
    def fetch_tasks(self) -> int:
        return self.conf.get_int("fetcher.tasks") or max(1, self.executor.engine.slots // 4)

    def warm(self) -> None:
        """Start the workers that a round needs, so that they load while the driver does."""
        self.executor.warm(("fetch", number) for number in range(self.fetch_tasks))

    def run(self, dag: DAG) -> Run:
        """Run a DAG. Its shuffles go through the first folder being written, whose next writer tidies up."""
        home = next(iter(self._held.values()), None)
        return self.executor.run(dag, home.locate(_SCRATCH) if home else None)

    @contextmanager
    def writing(self, *folders: Folder) -> Iterator[None]:
        """Be the only writer of these folders. Steps that call each other may ask again."""
        with ExitStack() as stack:
            for folder in folders:
                if str(folder) not in self._held:
                    stack.enter_context(folder.locked())
                    self._held[str(folder)] = folder
                    stack.callback(self._held.pop, str(folder))
                    (folder / _SCRATCH).delete_all()
                    stack.callback((folder / _SCRATCH).delete_all)
            yield

    def close(self) -> None:
        if executor := self.__dict__.pop("executor", None):
            executor.close()
        self.runtime.close()
