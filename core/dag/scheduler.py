"""Decides which task runs where and when, on any engine."""

import logging
import time
from collections import deque
from typing import Any

import attrs

from cobnut.extension_points import DAG, Counters, DagError, Movement, Part, Vertex

from .engine import Engine, WorkerId
from .messages import Assignment, Block, Committed, Died, Event, Failed, Logged, Pulse, Route
from .run import Attempt, Run

log = logging.getLogger("cobnut.dag")

CPU = "cpu"
_POLL_SECONDS = 0.1
_FRESH_PULSE_SECONDS = 0.75

Position = tuple[int, int, int]
"""Where a block sorts among a task's input: by edge, source task and commit."""


@attrs.define
class _Task:
    vertex: Vertex
    index: int
    split: Any = None
    inputs: list[tuple[Position, Block]] = attrs.Factory(list)
    committed: list[Part] = attrs.Factory(list)
    blamed: dict[str, str] = attrs.Factory(dict)
    attempts: int = 0
    careful: bool = False


@attrs.define
class _Running:
    task: _Task
    attempt: Attempt
    item: str | None = None
    heard: float = attrs.Factory(time.monotonic)
    progressed: float = attrs.Factory(time.monotonic)
    winding_down: bool = False


@attrs.define
class _Stage:
    """The state of one vertex."""

    vertex: Vertex
    tasks: list[_Task]
    waiting: deque[_Task]
    routes: list[Route]
    broadcast: list[tuple[Position, Block]] = attrs.Factory(list)
    done: int = 0

    def add_task(self) -> _Task:
        self.tasks.append(task := _Task(self.vertex, len(self.tasks)))
        self.waiting.append(task)
        return task


class Scheduler:
    """One run of one DAG."""

    def __init__(self, dag: DAG, engine: Engine, scratch: str, attempts: int, timeout: float) -> None:
        self._dag = dag
        self._engine = engine
        self._scratch = scratch
        self._attempts = attempts
        self._timeout = timeout
        self._running: dict[WorkerId, _Running] = {}
        self._stages: dict[str, _Stage] = {}
        counts = dag.verify()
        for name, count in counts.items():
            vertex = dag.vertices[name]
            splits = vertex.splits if vertex.splits is not None else [None] * (count or 0)
            tasks = [_Task(vertex, index, split) for index, split in enumerate(splits)]
            routes = [Route(n, e, counts[e.target]) for n, e in enumerate(dag.edges) if e.source == name]
            self._stages[name] = _Stage(vertex, tasks, deque(tasks), routes)
        self.run = Run(dag, {name: count or 0 for name, count in counts.items()})

    def advance(self, stopping: bool) -> bool:
        """Start what can start and handle what has happened. False once the DAG is done."""
        for stage in self._stages.values():
            if stage.vertex.name not in self.run.finished:
                self._advance_stage(stage)
        if not self._running:
            return False
        for worker, running in self._running.items():
            if stopping and running.task.vertex.dedicated and not running.winding_down:
                running.winding_down = True
                self._engine.wind_down(worker)
        events = self._engine.events(_POLL_SECONDS)
        for worker, event in events:
            self._handle(worker, event)
        self._time_out({worker for worker, event in events if not isinstance(event, Pulse)})
        return True

    def abort(self) -> None:
        for worker in list(self._running):
            self._engine.kill(worker)
            self._end_attempt(worker, "aborted")

    def _advance_stage(self, stage: _Stage) -> None:
        vertex = stage.vertex
        unfinished = [
            e for e in self._dag.edges if e.target == vertex.name and e.source not in self.run.finished
        ]
        if not all(edge.pipelined for edge in unfinished):
            return
        while stage.waiting:
            task = stage.waiting[0]
            if vertex.skip_idle and not task.inputs and not stage.broadcast:
                stage.done += 1
            elif worker := self._free_worker(task):
                self._launch(stage, task, worker)
            else:
                return
            stage.waiting.popleft()
        if not unfinished and stage.done == len(stage.tasks):
            parts = self.run.parts[vertex.name] = [part for task in stage.tasks for part in task.committed]
            if vertex.on_finish:
                vertex.on_finish(parts)
            self.run.finished.append(vertex.name)

    def _free_worker(self, task: _Task) -> WorkerId | None:
        if task.vertex.dedicated:
            return WorkerId(task.vertex.name, task.index)
        pool = (WorkerId(CPU, number) for number in range(self._engine.slots))
        return next((worker for worker in pool if worker not in self._running), None)

    def _launch(self, stage: _Stage, task: _Task, worker: WorkerId) -> None:
        vertex = stage.vertex
        inputs: dict[str, list[Block]] = {}
        for position, block in sorted([*task.inputs, *stage.broadcast], key=lambda entry: entry[0]):
            inputs.setdefault(self._dag.edges[position[0]].channel, []).append(block)
        task.attempts += 1
        attempt = Attempt(vertex.name, task.index, task.attempts, str(worker))
        self.run.attempts.append(attempt)
        self.run.tasks[vertex.name] = len(stage.tasks)
        self._running[worker] = _Running(task, attempt)
        assignment = Assignment(
            vertex=vertex.name,
            index=task.index,
            parallelism=len(stage.tasks),
            attempt=task.attempts,
            processor=vertex.processor,
            split=task.split,
            inputs=inputs,
            routes=stage.routes,
            outputs=vertex.outputs,
            scratch=self._scratch,
            committed=tuple(task.committed),
            blamed=task.blamed,
            careful=task.careful,
        )
        self._engine.submit(worker, assignment)

    def _handle(self, worker: WorkerId, event: Event) -> None:
        if isinstance(event, Logged):
            logging.getLogger(event.logger).log(event.level, "%s", event.message)
        if (running := self._running.get(worker)) is None:
            return  # from an attempt that has been superseded
        running.heard = time.monotonic()
        match event:
            case Pulse(counters, item, quiet_for):
                running.attempt.pending, running.item = counters, item
                running.progressed = running.heard - quiet_for
            case Committed():
                running.attempt.pending, running.progressed = Counters(), running.heard
                self._accept(running.task, event)
                if event.last:
                    self._end_attempt(worker, None)
                    self._stages[running.task.vertex.name].done += 1
                    running.task.inputs.clear()
            case Failed(traceback, fatal):
                self._end_attempt(worker, traceback)
                if fatal:
                    raise fatal
                self._retry(running.task, traceback)
            case Died(cause):
                self._lose(worker, f"its process died with {cause}", certain=running.task.careful)

    def _accept(self, task: _Task, commit: Committed) -> None:
        if task.vertex.on_commit:
            task.vertex.on_commit(commit.part)
        task.committed.append(commit.part)
        self.run.counters.merge(commit.part.counters)
        for number, blocks in commit.blocks.items():
            edge = self._dag.edges[number]
            target = self._stages[edge.target]
            for index, block in blocks.items():
                if edge.pipelined:
                    inputs = target.add_task().inputs
                elif edge.movement is Movement.BROADCAST:
                    inputs = target.broadcast
                else:
                    inputs = target.tasks[task.index if index is None else index].inputs
                inputs.append(((number, task.index, len(task.committed)), block))
                self.run.edge_rows[number] = self.run.edge_rows.get(number, 0) + block.rows
                self.run.edge_bytes[number] = self.run.edge_bytes.get(number, 0) + block.size

    def _time_out(self, spared: set[WorkerId]) -> None:
        now = time.monotonic()
        for worker, running in list(self._running.items()):
            limit = (running.item is not None and running.task.vertex.item_timeout) or self._timeout
            if worker not in spared and now - running.progressed > limit:
                self._engine.kill(worker)
                # A task that hangs with the interpreter's lock held sends no pulse to say where.
                certain = running.task.careful or now - running.heard < _FRESH_PULSE_SECONDS
                self._lose(worker, f"it took longer than {limit:g} s", certain=certain)

    def _lose(self, worker: WorkerId, cause: str, *, certain: bool) -> None:
        """The attempt is gone; `certain` says whether its last reported item is what it was working on."""
        running = self._end_attempt(worker, cause)
        task = running.task
        if running.item is not None:
            task.careful = True
            if certain:
                task.blamed[running.item] = cause
        self._retry(task, cause)

    def _end_attempt(self, worker: WorkerId, error: str | None) -> _Running:
        running = self._running.pop(worker)
        running.attempt.ended, running.attempt.error = time.time(), error
        return running

    def _retry(self, task: _Task, cause: str) -> None:
        name = f"task {task.vertex.name}.{task.index}"
        log.debug("%s failed: %s", name, cause)
        if task.attempts - len(task.blamed) >= self._attempts:
            error = DagError(f"{name} failed {self._attempts} times: {cause.strip().splitlines()[-1]}")
            error.add_note(cause)
            raise error
        self._stages[task.vertex.name].waiting.appendleft(task)
