"""What the scheduler needs from the place where tasks run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from cobnut.core.storage import claim_seconds_left
from cobnut.extension_points import ConfigError

from .messages import Assignment, Event

CPU = "cpu"
PERMIT_SECONDS = 10.0


def permit_seconds() -> float:
    """For how long a dedicated worker may go on without the driver, and be sure that nothing replaces it."""
    return min(PERMIT_SECONDS, claim_seconds_left() - 1)


class WorkerId(NamedTuple):
    """A worker's address. The pool is `cpu`, or the name of a dedicated vertex."""

    pool: str
    number: int

    def __str__(self) -> str:
        return f"{self.pool}-{self.number}"


class Engine(ABC):
    """Offers workers that can be addressed, events from their tasks, and killing one task alone.

    A worker runs one task at a time, and keeps its copy of `shared` until it is killed or the engine is
    closed. Engines register under the entry point group `cobnut.engines`.
    """

    slots: int
    """How many workers the `cpu` pool has."""
    machines = 1
    is_concurrent = True
    """Whether one task can wait for another."""
    is_remote = False
    """Whether workers may lack this machine's files and environment."""

    @abstractmethod
    def __init__(self, shared: object = None, slots: int | None = None) -> None: ...

    def warm(self, workers: Iterable[WorkerId]) -> None:  # noqa: B027 - optional
        """Start workers ahead of need."""

    def export(self, variables: Iterable[str]) -> None:  # noqa: B027 - optional
        """Give the workers yet to start this process's values of these environment variables."""

    def is_ready(self, worker: WorkerId) -> bool:
        """Whether a task could start on the worker now. If not, the engine sets about making it so."""
        return worker.pool == CPU or permit_seconds() > PERMIT_SECONDS / 2

    def machine_of(self, worker: WorkerId) -> str:
        return ""

    @abstractmethod
    def submit(self, worker: WorkerId, assignment: Assignment) -> None:
        """Run a task on a worker that is idle and ready."""

    @abstractmethod
    def events(self, timeout: float) -> list[tuple[WorkerId, Event]]:
        """What has happened, in order for each worker, waiting up to `timeout` seconds for anything."""

    @abstractmethod
    def wind_down(self, worker: WorkerId) -> None:
        """Set `stopping` on the worker's task."""

    @abstractmethod
    def kill(self, worker: WorkerId) -> None:
        """End the worker and its task. Nothing more is heard from that attempt."""

    @abstractmethod
    def close(self) -> None:
        """End all workers, after calling `close()` on their shared objects if they have one."""


def load_engine(name: str) -> type[Engine]:
    from importlib_metadata import entry_points

    engines = entry_points(group="cobnut.engines")
    if name not in engines.names:
        raise ConfigError(f"no engine named {name!r}; there are {', '.join(sorted(engines.names))}")
    engine: type[Engine] = engines[name].load()
    return engine
