"""Decides which task runs where and when, on any engine."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import attrs

from cobnut.extension_points import DAG, Counters, DagError

from .engine import CPU, Engine, WorkerId
from .messages import Assignment, Block, Committed, Died, Event, Failed, Logged, Pulse, Route
from .run import Attempt, Run
from .stage import Stage, TaskState

log = logging.getLogger("cobnut.dag")

_POLL_SECONDS = 0.1
_FRESH_PULSE_SECONDS = 0.75
_SLOW_FACTOR = 3
_SMALL_BLOCK_BYTES = 64 * 1024
_SMALL_BLOCKS_IN_ALL = 16 * 1024 * 1024

Batch = Callable[[], AbstractContextManager[None]]


@attrs.frozen
class Patience:
    attempts: int
    timeout: float
    speculate_after: float


@attrs.define
class _Running:
    task: TaskState
    attempt: Attempt
    item: str | None = None
    heard: float = attrs.Factory(time.monotonic)
    progressed: float = attrs.Factory(time.monotonic)
    has_begun: bool = False
    winding_down: bool = False


class Scheduler:
    """One run of one DAG."""

    def __init__(self, dag: DAG, engine: Engine, scratch: str, patience: Patience) -> None:
        self.marker = ""
        """A file in the scratch folder that every task must be able to see."""
        self.failed: Assignment | None = None
        """The task that used up its attempts."""
        self.batch: Batch = nullcontext
        self._dag = dag
        self._engine = engine
        self._scratch = scratch
        self._patience = patience
        self._pool = [WorkerId(CPU, number) for number in range(engine.slots)]
        self._running: dict[WorkerId, _Running] = {}
        self._last_busy = time.monotonic()
        self._next_review = 0.0
        self._carried_bytes = 0
        counts = dag.verify()
        fed = {edge.target for edge in dag.edges if edge.pipelined}
        self._stages = {n: Stage(dag.vertices[n], count, pipelined=n in fed) for n, count in counts.items()}
        for number, edge in enumerate(dag.edges):
            self._stages[edge.source].routes.append(Route(number, edge, self._stages[edge.target].partitions))
        self.run = Run(dag, {name: count or 0 for name, count in counts.items()})

    def advance(self, stopping: bool) -> bool:
        """Start what can start and handle what has happened. False once the DAG is done."""
        for stage in self._stages.values():
            if stage.vertex.name not in self.run.finished:
                self._advance_stage(stage)
        if len(self.run.finished) == len(self._stages):
            return False
        if self._running:
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > self._patience.timeout:
            raise DagError(f"no worker has been free for {self._patience.timeout:g} s")
        if time.monotonic() > self._next_review:
            self._next_review = time.monotonic() + _POLL_SECONDS
            self._speculate()
        for worker, running in self._running.items():
            if stopping and running.task.vertex.dedicated and not running.winding_down:
                running.winding_down = True
                self._engine.wind_down(worker)
        events = self._engine.events(_POLL_SECONDS)
        # Not the time after handling them: callbacks may wait for storage, and no task is heard meanwhile.
        listened, heard = time.monotonic(), dict(self._running)
        with self.batch():
            for worker, event in events:
                self._handle(worker, event)
        spared = {worker for worker, event in events if not isinstance(event, Pulse)}
        self._time_out(listened, heard.keys() - spared)
        return True

    def abort(self) -> None:
        for worker in list(self._running):
            self._engine.kill(worker)
            self._end_attempt(worker, "aborted")

    def _advance_stage(self, stage: Stage) -> None:
        vertex = stage.vertex
        unfinished = [
            e for e in self._dag.edges if e.target == vertex.name and e.source not in self.run.finished
        ]
        if not all(edge.pipelined for edge in unfinished):
            return
        stage.plan()
        while stage.waiting:
            task = stage.waiting[0]
            if vertex.skip_idle and stage.is_idle(task):
                stage.done += 1
            elif worker := self._free_worker(task):
                self._launch(task, worker)
            else:
                return
            stage.waiting.popleft()
        if not unfinished and stage.done == len(stage.tasks):
            parts = self.run.parts[vertex.name] = stage.finish()
            if vertex.on_finish:
                vertex.on_finish(parts)
            self.run.finished.append(vertex.name)

    def _free_worker(self, task: TaskState) -> WorkerId | None:
        pool = [WorkerId(task.vertex.name, task.index)] if task.vertex.dedicated else self._pool
        return next((w for w in pool if w not in self._running and self._engine.is_ready(w)), None)

    def _speculate(self) -> None:
        """Give a worker that nothing else wants a second attempt at a task that lags behind its peers."""
        for running in list(self._running.values()):
            task, seconds = running.task, time.time() - running.attempt.started
            vertex, peers = task.vertex, self._stages[task.vertex.name].seconds
            if task.speculated or vertex.dedicated or not vertex.speculative or not peers:
                continue
            if seconds > self._patience.speculate_after and (worker := self._free_worker(task)):  # noqa: SIM102
                if seconds > _SLOW_FACTOR * sorted(peers)[len(peers) // 2]:
                    task.speculated = True
                    self._launch(task, worker, speculative=True)

    def _launch(self, task: TaskState, worker: WorkerId, *, speculative: bool = False) -> None:
        name = task.vertex.name
        task.attempts += 1
        attempt = Attempt(name, task.index, task.attempts, str(worker), speculative=speculative)
        attempt.machine = self._engine.machine_of(worker)
        self.run.attempts.append(attempt)
        self.run.tasks[name] = len(self._stages[name].tasks)
        self._running[worker] = _Running(task, attempt)
        self._engine.submit(worker, self._assignment(task))

    def _assignment(self, task: TaskState) -> Assignment:
        vertex, stage = task.vertex, self._stages[task.vertex.name]
        inputs: dict[str, list[Block]] = {}
        for number, block in stage.input_of(task):
            inputs.setdefault(self._dag.edges[number].channel, []).append(block)
        return Assignment(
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
            small_bytes=_SMALL_BLOCK_BYTES if self._carried_bytes < _SMALL_BLOCKS_IN_ALL else 0,
            marker=self.marker,
        )

    def _handle(self, worker: WorkerId, event: Event) -> None:
        if isinstance(event, Logged):
            logging.getLogger(event.logger).log(event.level, "%s", event.message)
        if (running := self._running.get(worker)) is None:
            return  # from an attempt that has been superseded
        task, running.heard = running.task, time.monotonic()
        running.has_begun |= not isinstance(event, Died)
        match event:
            case Pulse(counters, item, quiet_for):
                running.item, running.progressed = item, running.heard - quiet_for
                if not running.attempt.speculative:
                    running.attempt.pending = counters
            case Committed():
                running.attempt.pending, running.progressed = Counters(), running.heard
                for rival in set(self._workers_on(task)) - {worker}:  # the first to commit wins
                    self._engine.kill(rival)
                    self._end_attempt(rival, None).attempt.superseded = True
                self._accept(task, event)
                if event.last:
                    self._end_attempt(worker, None)
                    stage = self._stages[task.vertex.name]
                    stage.done += 1
                    stage.seconds.append(time.time() - running.attempt.started)
                    task.inputs.clear()
            case Failed(traceback, fatal):
                self._end_attempt(worker, traceback)
                if fatal:
                    raise fatal
                self._retry(task, traceback)
            case Died(cause, True):
                # A machine's workers are not all missed at once, and a task may be handed to each in turn.
                task.failures -= not running.has_begun
                log.warning("Task %s.%d will run again: %s", task.vertex.name, task.index, cause)
                self._retry(self._end_attempt(worker, cause).task, cause)
            case Died(cause):
                self._lose(worker, f"its process died with {cause}", certain=task.careful)

    def _accept(self, task: TaskState, commit: Committed) -> None:
        if task.vertex.on_commit:
            task.vertex.on_commit(commit.part)
        task.committed.append(commit.part)
        self.run.counters.merge(commit.part.counters)
        for number, block in commit.blocks.items():
            edge = self._dag.edges[number]
            self._stages[edge.target].receive(edge, (number, task.index, len(task.committed)), block)
            self.run.edge_rows[number] = self.run.edge_rows.get(number, 0) + block.rows
            self.run.edge_bytes[number] = self.run.edge_bytes.get(number, 0) + block.size
            self._carried_bytes += len(block.data or b"")

    def _time_out(self, now: float, workers: set[WorkerId]) -> None:
        for worker in sorted(workers & self._running.keys()):
            running = self._running[worker]
            limit = (running.item is not None and running.task.vertex.item_timeout) or self._patience.timeout
            if now - running.progressed > limit:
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
            if certain and running.item not in task.blamed:
                task.blamed[running.item] = cause
                task.failures -= 1
        self._retry(task, cause)

    def _workers_on(self, task: TaskState) -> list[WorkerId]:
        return [w for w, running in self._running.items() if running.task is task] if task.speculated else []

    def _end_attempt(self, worker: WorkerId, error: str | None) -> _Running:
        running = self._running.pop(worker)
        running.attempt.ended, running.attempt.error = time.time(), error
        return running

    def _retry(self, task: TaskState, cause: str) -> None:
        name, most = f"task {task.vertex.name}.{task.index}", self._patience.attempts
        log.debug("%s failed: %s", name, cause)
        if self._workers_on(task):
            return  # its other attempt carries on
        task.failures += 1
        if task.failures >= most:
            self.failed = self._assignment(task)
            error = DagError(f"{name} failed {most} times: {cause.strip().splitlines()[-1]}")
            error.add_note(cause)
            raise error
        self._stages[task.vertex.name].waiting.appendleft(task)
