"""A vertex during a run: its input so far, and the tasks into which that is divided."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import attrs

from cobnut.extension_points import Edge, Movement, Part, Vertex

from .messages import Block, Route

PARTITIONS = 64
TASK_BYTES = 16 * 1024 * 1024
"""The defaults for a vertex whose tasks are chosen at run time."""

Position = tuple[int, int, int]
"""Where a block sorts among a task's input: by edge, source task and commit."""


@attrs.define(eq=False)
class TaskState:
    vertex: Vertex
    index: int
    split: Any = None
    partitions: range = range(0)
    """Its share of the scatter-gather input."""
    inputs: list[tuple[Position, Block]] = attrs.Factory(list)
    committed: list[Part] = attrs.Factory(list)
    blamed: dict[str, str] = attrs.Factory(dict)
    attempts: int = 0
    failures: int = 0
    careful: bool = False
    speculated: bool = False


class Stage:
    def __init__(self, vertex: Vertex, count: int | None, *, pipelined: bool) -> None:
        self.vertex = vertex
        self.tasks: list[TaskState] = []
        self.waiting: deque[TaskState] = deque()
        self.routes: list[Route] = []
        self.done = 0
        self.seconds: list[float] = []
        """How long each finished task took."""
        self.partitions = 0 if pipelined else (vertex.parallelism or PARTITIONS) if count is None else count
        self._sizes = [0] * self.partitions
        self._broadcast: list[tuple[Position, Block]] = []
        self._scattered: list[tuple[Position, Block]] = []
        self._is_planned = pipelined or count is not None
        for index, split in enumerate([None] * (count or 0) if vertex.splits is None else vertex.splits):
            self._add_task(range(0) if pipelined else range(index, index + 1), split)

    def receive(self, edge: Edge, position: Position, block: Block) -> None:
        if edge.movement is Movement.BROADCAST:
            self._broadcast.append((position, block))
        elif edge.movement is Movement.SCATTER_GATHER:
            self._scattered.append((position, block))
            cuts = block.cuts
            self._sizes = [size + cuts[at + 1] - cuts[at] for at, size in enumerate(self._sizes)]
        elif not edge.pipelined:
            self.tasks[position[1]].inputs.append((position, block))
        else:
            task = self._with_room(block.size) or self._add_task(range(0))
            task.inputs.append((position, block))

    def plan(self) -> None:
        """Once all input is in, give each task as many neighbouring partitions as fit `task_bytes`."""
        if self._is_planned:
            return
        self._is_planned, start, total = True, 0, 0
        for partition, size in enumerate(self._sizes):
            if total and size and total + size > (self.vertex.task_bytes or TASK_BYTES):
                self._add_task(range(start, partition))
                start, total = partition, 0
            total += size
        self._add_task(range(start, self.partitions))

    def is_idle(self, task: TaskState) -> bool:
        return not (task.inputs or self._broadcast or any(self._sizes[at] for at in task.partitions))

    def input_of(self, task: TaskState) -> Iterator[tuple[int, Block]]:
        """Each block with its edge's number, in an order that does not depend on timing."""
        shares = [(position, block.share(task.partitions)) for position, block in self._scattered]
        for position, block in sorted([*task.inputs, *self._broadcast, *shares], key=lambda entry: entry[0]):
            if block.size or block.rows:
                yield position[0], block

    def finish(self) -> list[Part]:
        self._broadcast, self._scattered = [], []
        return [part for task in self.tasks for part in task.committed]

    def _add_task(self, partitions: range, split: Any = None) -> TaskState:
        self.tasks.append(task := TaskState(self.vertex, len(self.tasks), split, partitions))
        self.waiting.append(task)
        return task

    def _with_room(self, size: int) -> TaskState | None:
        """The latest task, if it has not started and can take another part."""
        if not (self.vertex.task_bytes and self.tasks and (task := self.tasks[-1]).inputs) or task.attempts:
            return None
        return task if size + sum(block.size for _, block in task.inputs) <= self.vertex.task_bytes else None
