"""The types that describe a DAG. Records are rows of Polars frames, and travel on named channels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

import attrs

from ._counters import Counters
from ._errors import DagError

if TYPE_CHECKING:
    import polars as pl


class Movement(Enum):
    """Which of the target's tasks gets a record."""

    ONE_TO_ONE = "one-to-one"
    SCATTER_GATHER = "scatter-gather"
    BROADCAST = "broadcast"


class Scheduling(Enum):
    """When the target starts: after the source, or with a task for each part as it is committed."""

    SEQUENTIAL = "sequential"
    PIPELINED = "pipelined"


class Lifetime(Enum):
    """Whether the records are gone after the run, or are the source's stored output."""

    EPHEMERAL = "ephemeral"
    PERSISTED = "persisted"


@attrs.frozen
class Part:
    """The unit of commit: what a task wrote and counted since its last commit. It takes effect once."""

    id: str
    task: int
    result: Any
    counters: Counters
    files: Mapping[str, str]
    """The name of the Parquet file of each output channel, within that output's folder."""


class Task(ABC):
    """What a processor is called with."""

    index: int
    parallelism: int
    attempt: int
    split: Any
    """This task's item of `Vertex.splits`, or None."""
    shared: Any
    """The executor's shared object. Each worker has one copy, which lasts from run to run."""
    counters: Counters
    committed: Sequence[Part]
    """The parts that earlier attempts committed. They stand, so this attempt must do only the rest."""
    blamed: Mapping[str, str]
    """The guarded items that hung or killed an earlier attempt, with what happened. Skip them."""

    @property
    @abstractmethod
    def stopping(self) -> bool:
        """Whether the driver has asked long tasks to wind down."""

    @abstractmethod
    def frames(self, channel: str) -> Iterator[pl.DataFrame]:
        """The input on a channel, one part at a time, ordered by source vertex, task and commit."""

    @abstractmethod
    def read(self, channel: str, schema: Mapping[str, Any] | None = None) -> pl.DataFrame:
        """All input on a channel; if there is none, an empty frame with `schema`."""

    @abstractmethod
    def files(self, channel: str) -> list[str]:
        """The names of the stored files that arrived on a persisted edge."""

    @abstractmethod
    def wants(self, channel: str) -> bool:
        """Whether any edge or output takes this channel."""

    @abstractmethod
    def write(self, channel: str, frame: pl.DataFrame) -> None:
        """Add records to the next part."""

    @abstractmethod
    def commit(self, result: object = None) -> None:
        """Close a part now. Returning from the processor closes the last, with the value as its result."""

    @abstractmethod
    def guard(self, item: str | None) -> None:
        """Report progress, and name the item about to be processed (None: no item in particular).

        An item that kills the worker, or takes longer than `Vertex.item_timeout`, is `blamed` when the
        task is run again, and costs no attempt.
        """


@attrs.frozen
class Vertex:
    """A processor, run as parallel tasks. Processors and splits are pickled; the callbacks are not."""

    name: str
    processor: Callable[[Task], object]
    parallelism: int | None = None
    """The number of tasks. By default that of the splits or of a one-to-one source; failing those, it is
    chosen at run time if there is scatter-gather input, and is 1 if there is none."""
    splits: Sequence[Any] | None = None
    """One task runs for each split. The target of a pipelined edge runs these as well as its parts."""
    outputs: Mapping[str, str] = attrs.Factory(dict)
    """For each channel to be kept, the folder for its Parquet files."""
    skip_idle: bool = False
    """Run only the tasks that have input."""
    dedicated: bool = False
    """For tasks that mostly wait: task N has its own worker, the same in every run, and takes no CPU slot."""
    item_timeout: float | None = None
    on_commit: Callable[[Part], None] | None = None
    """Called in the driver with each part, before any consumer sees it."""
    on_finish: Callable[[Sequence[Part]], None] | None = None
    """Called in the driver with all parts in task order, before any sequential consumer starts."""
    task_bytes: int | None = None
    """Choose the number of tasks at run time, so that each reads about this much compressed input.

    Scatter-gather input is cut into `parallelism` partitions (by default 64), and a task takes several
    neighbours. Pipelined parts that are waiting for a worker share a task.
    """
    speculative: bool = True
    """Whether two attempts at a slow task may run at once. Those of a dedicated task never do."""


@attrs.frozen
class Edge:
    """Carries one channel from the tasks of `source` to the tasks of `target`."""

    source: str
    target: str
    movement: Movement = Movement.ONE_TO_ONE
    key: str | Callable[[pl.DataFrame, int], pl.Series] | None = None
    """Scatter-gather: the column to hash, or a function of frame and partition count giving each row's."""
    channel: str = attrs.field(default=attrs.Factory(lambda edge: edge.source, takes_self=True))
    """By default the source's name. Edges into one vertex that share a channel are read as one."""
    scheduling: Scheduling = Scheduling.SEQUENTIAL
    lifetime: Lifetime = Lifetime.EPHEMERAL
    combiner: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    """Shrinks each part's records before they move. The target must give the same result without it."""

    @property
    def pipelined(self) -> bool:
        return self.scheduling is Scheduling.PIPELINED

    def __str__(self) -> str:
        return f"edge {self.source} -> {self.target}"


class DAG:
    """Vertices and the edges between them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.vertices: dict[str, Vertex] = {}
        self.edges: list[Edge] = []

    def add(self, *members: Vertex | Edge) -> DAG:
        for member in members:
            if isinstance(member, Edge):
                self.edges.append(member)
            elif self.vertices.setdefault(member.name, member) is not member:
                raise DagError(f"DAG {self.name}: two vertices are named {member.name}")
        return self

    def verify(self) -> dict[str, int | None]:
        """Raise `DagError` unless the DAG can run.

        Returns each vertex's number of tasks (None where its input decides), sources before targets.
        """
        if not self.vertices:
            raise DagError(f"DAG {self.name} has no vertices")
        for edge in self.edges:
            if problem := self._edge_problem(edge):
                raise DagError(f"DAG {self.name}: {edge} {problem}")
        sources = {name: [e.source for e in self.edges if e.target == name] for name in self.vertices}
        tasks: dict[str, int | None] = {}
        try:
            for name in TopologicalSorter(sources).static_order():
                tasks[name] = self._count_tasks(self.vertices[name], tasks)
        except CycleError as error:
            raise DagError(f"DAG {self.name} has a cycle: {' -> '.join(error.args[1])}") from None
        return tasks

    def _edge_problem(self, edge: Edge) -> str | None:
        if missing := {edge.source, edge.target} - self.vertices.keys():
            return f"names no vertex: {', '.join(sorted(missing))}"
        if (
            sum(
                (e.source, e.target, e.channel) == (edge.source, edge.target, edge.channel)
                for e in self.edges
            )
            > 1
        ):
            return f"carries channel {edge.channel} twice"
        if (edge.key is None) == (edge.movement is Movement.SCATTER_GATHER):
            return "needs a key" if edge.key is None else "has a key, but is not scatter-gather"
        if edge.pipelined and edge.movement is not Movement.ONE_TO_ONE:
            return "is pipelined, so it must be one-to-one"
        if edge.lifetime is Lifetime.PERSISTED and edge.channel not in self.vertices[edge.source].outputs:
            return f"is persisted, so {edge.source} needs an output folder for channel {edge.channel}"
        return None

    def _count_tasks(self, vertex: Vertex, tasks: Mapping[str, int | None]) -> int | None:
        inputs = [edge for edge in self.edges if edge.target == vertex.name]
        where = f"DAG {self.name}: vertex {vertex.name}"
        if any(edge.pipelined for edge in inputs):
            if vertex.parallelism or any(
                not e.pipelined and e.movement is not Movement.BROADCAST for e in inputs
            ):
                raise DagError(f"{where} runs a task for each part: no parallelism, other inputs broadcast")
            return None
        counts = {tasks[edge.source] for edge in inputs if edge.movement is Movement.ONE_TO_ONE}
        if vertex.parallelism is not None:
            if vertex.parallelism < 1:
                raise DagError(f"{where} needs a parallelism of at least 1")
            counts.add(vertex.parallelism)
        if vertex.splits is not None:
            counts.add(len(vertex.splits))
        if any(edge.movement is Movement.SCATTER_GATHER for edge in inputs) and (
            vertex.task_bytes or not counts
        ):
            if vertex.splits is not None or any(edge.movement is Movement.ONE_TO_ONE for edge in inputs):
                raise DagError(f"{where} has task_bytes, so it can have no splits or one-to-one input")
            return None
        if vertex.task_bytes:
            raise DagError(f"{where} has task_bytes, but no scatter-gather or pipelined input")
        if None in counts:
            raise DagError(
                f"{where} has a one-to-one source whose tasks are not known beforehand; pipeline the edge"
            )
        if len(counts) > 1:
            raise DagError(f"{where}: its parallelism, splits and one-to-one sources disagree on its tasks")
        return counts.pop() if counts else 1
