"""What every step works with: the runtime, the crawl's folders, the executor and the locks."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from cobnut.core.calls import PluginWatch
from cobnut.core.dag import Executor, Run
from cobnut.core.dag.messages import Assignment
from cobnut.core.runtime import Runtime
from cobnut.core.storage import Folder
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.manifest import grouped_commits
from cobnut.extension_points import DAG, ConfigError, Configuration

_SCRATCH = "scratch"
_RULE_FILE = re.compile(r"[^\s\0]{1,200}\.[a-z]{2,5}")
_MOST_RULE_BYTES = 32 * 1024 * 1024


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
        executor.listeners, executor.on_failure = self.listeners, self._keep
        executor.batch = grouped_commits
        if executor.engine.is_remote:
            executor.engine.export(_pack(self.conf))
        return executor

    @property
    def fetch_tasks(self) -> int:
        engine = self.executor.engine
        return self.conf.get_int("fetcher.tasks") or max(engine.machines, engine.slots // 4)

    @property
    def failures(self) -> Path:
        """Where the last failed task is kept. It holds code, and so must not be in the crawl folder."""
        return self.folders.root.cache() / "failed"

    def warm(self) -> None:
        """Start the workers that a round needs, so that they load while the driver does."""
        self.runtime.require_protocol()
        self.executor.warm(("fetch", number) for number in range(self.fetch_tasks))

    def run(self, dag: DAG, scratch: Folder | None = None) -> Run:
        """Run a DAG. Its shuffles go through the first folder being written, whose next writer tidies up."""
        home = next(iter(self._held.values()), None)
        scratch = scratch or (home / _SCRATCH if home else None)
        return self.executor.run(dag, str(scratch) if scratch else None)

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

    def _keep(self, task: Assignment, error: BaseException) -> None:
        from cobnut.core.dag.rerun import keep

        with suppress(Exception):  # the task's own error is the one to report
            keep(self.failures, task, self.runtime)
            error.args = (
                f"{error}. To debug it: cobnut rerun {self.folders.root} {task.vertex}.{task.index}",
            )


def _pack(conf: Configuration) -> set[str]:
    """Read the rule files, so that they travel with `conf`. Returns the environment variables it uses."""
    texts = [value.raw for value in conf.values.values()]
    names = {file.name for folder in conf.folders for file in folder.iterdir()}
    with suppress(ConfigError):
        names.update(map(conf.__getitem__, conf.values))
    for name in filter(_RULE_FILE.fullmatch, names):
        with suppress(ConfigError, OSError):  # whoever needs it will say so
            paths = filter(Path.is_file, (folder / name for folder in conf.folders))
            if all(path.stat().st_size < _MOST_RULE_BYTES for path in paths) and (
                file := conf.find_file(name)
            ):
                texts.append(file.text)
    return {name for text in texts for name in re.findall(r"\$\{env\.(\w+)", text)}
