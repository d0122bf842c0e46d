"""The Ray engine: each worker is an actor, which Ray places on the cluster's nodes."""

import atexit
import logging
import math
import os
import pickle
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any

from cobnut.core.storage import aws_variables
from cobnut.extension_points import CobnutError, DagError, Task

from .cluster import connected, send_own_modules_by_value
from .engine import CPU, Engine, WorkerId, permit_seconds
from .messages import Assignment, Committed, Died, Event, Failed
from .pickling import pickled
from .relay import Relay

log = logging.getLogger("cobnut.dag")

_SILENCE_SECONDS = 30.0
_START_SECONDS = 30.0
_MOST_FALSE_STARTS = 4

Inbox = queue.SimpleQueue[tuple["_Link", bytes | Died]]


class _Link(threading.Thread):
    """The driver's end of one actor, for as long as that lives."""

    def __init__(self, worker: WorkerId, actor: Any, inbox: Inbox) -> None:
        super().__init__(daemon=True)
        self.worker = worker
        self.machine = ""
        self.is_ready = False
        self.dropped = threading.Event()
        self.gone_by = 0.0
        """Until when its task may still be running, if the actor can no longer be reached."""
        self._actor = actor
        self._inbox = inbox
        self._told: object = None

    def tell(self, message: bytes) -> None:
        self._told = self._actor.tell.remote(message, self._told)

    def run(self) -> None:
        import ray

        try:
            self.machine = self._answer(self._actor.machine.remote(), math.inf)
            cause = None
            while cause is None:
                permit = math.inf
                if self.worker.pool != CPU:
                    permit = permit_seconds()
                    self.gone_by = max(self.gone_by, time.monotonic() + permit + 0.5)
                messages, cause = self._answer(self._actor.listen.remote(permit), _SILENCE_SECONDS)
                for message in messages:
                    self._inbox.put((self, message))
            self.gone_by, died = 0.0, Died(cause)
        except (ray.exceptions.RayError, TimeoutError) as error:
            # Of an actor that never started, Ray's message names the node and the import that failed.
            cause = f"its worker on {self.machine} was lost" if self.machine else str(error)
            died = Died(cause, from_outside=True)
        ray.kill(self._actor)
        self._inbox.put((self, died))

    def _answer(self, call: Any, seconds: float) -> Any:
        import ray

        waits = 0  # counted, since time passes even while the driver is suspended
        while not self.dropped.is_set() and (waits := waits + 1) < seconds * 5:
            with suppress(ray.exceptions.GetTimeoutError):
                return ray.get(call, timeout=0.2)
        raise TimeoutError


class RayEngine(Engine):
    """One worker for each of the cluster's CPUs. A lost one is replaced where and when there is room."""

    is_remote = True

    def __init__(self, shared: object = None, slots: int | None = None) -> None:
        self._connection = ExitStack()
        self._is_private = self._connection.enter_context(connected())
        atexit.register(self.close)
        self._shared = shared
        self._variables = aws_variables()
        if self._is_private:  # its own processes have been given another
            self.export(["HOME"])
        self._inbox: Inbox = queue.SimpleQueue()
        self._links: dict[WorkerId, _Link] = {}
        self._former: dict[WorkerId, _Link] = {}
        self._starts: Counter[WorkerId] = Counter()
        self._false_starts: Counter[WorkerId] = Counter()
        self._is_checked = False
        self._modules = 0
        self._cpus = int(sum(node["Resources"]["CPU"] for node in self._nodes()))
        self.slots = slots or self._cpus
        self.machines = max(min(len(self._nodes()), self.slots), 1)
        if not self.slots:
            self.close()
            raise DagError("the Ray cluster has no CPUs; add nodes, or set dag.workers to wait for some")

    def export(self, variables: Iterable[str]) -> None:
        self._variables |= {name: os.environ[name] for name in variables if name in os.environ}

    def warm(self, workers: Iterable[WorkerId]) -> None:
        for worker in workers:
            former = self._former.get(worker)
            # A dedicated task must have ended for certain before another takes its place.
            is_gone = not former or former.gone_by < time.monotonic()
            if worker not in self._links and is_gone and super().is_ready(worker):
                self._start(worker)

    def is_ready(self, worker: WorkerId) -> bool:
        if not self._is_checked:
            self._check_nodes()
        self.warm([worker])
        return worker in self._links and self._links[worker].is_ready

    def machine_of(self, worker: WorkerId) -> str:
        return self._links[worker].machine

    def submit(self, worker: WorkerId, assignment: Assignment) -> None:
        self._links[worker].tell(self._portable(assignment, f"vertex {assignment.vertex}"))

    def events(self, timeout: float) -> list[tuple[WorkerId, Event]]:
        messages = []
        with suppress(queue.Empty):
            messages.append(self._inbox.get(timeout=timeout))
            messages += [self._inbox.get_nowait() for _ in range(self._inbox.qsize())]
        events: list[tuple[WorkerId, Event]] = []
        for link, message in messages:
            if self._links.get(link.worker) is link:
                event = message if isinstance(message, Died) else pickle.loads(message)
                if isinstance(event, Died):
                    self.kill(link.worker)
                if link.is_ready:
                    events.append((link.worker, event))
                else:
                    self._hear_start(link, event)
        return events

    def wind_down(self, worker: WorkerId) -> None:
        self._links[worker].tell(b"stop")

    def kill(self, worker: WorkerId) -> None:
        if link := self._links.pop(worker, None):
            link.dropped.set()
            self._former[worker] = link

    def close(self) -> None:
        atexit.unregister(self.close)
        leaving = [link for link in self._links.values() if link.is_ready]
        for link in leaving:
            link.tell(b"")
        deadline = time.monotonic() + 5
        for link in leaving:
            link.join(max(deadline - time.monotonic(), 0))
        for worker in list(self._links):
            self.kill(worker)
        while self._former:
            self._former.popitem()[1].join()
        self._connection.close()

    @cached_property
    def _pickled_shared(self) -> bytes:
        return self._portable(self._shared, "a plugin or shared object")

    @cached_property
    def _relay(self) -> Any:
        import ray

        return ray.remote(Relay)

    def _portable(self, thing: object, what: str) -> bytes:
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            send_own_modules_by_value()
        return pickled(thing, what)

    def _nodes(self) -> list[Any]:
        import ray

        known = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = [node for node in known if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        return sorted(nodes, key=lambda node: node["NodeID"])

    def _start(self, worker: WorkerId) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        where: Any = "SPREAD"
        if worker.pool != CPU and (nodes := self._nodes()):
            # Ray puts an actor that reserves nothing on a random node, the head included, unless its
            # affinity is hard. A replacement tries the next node.
            node = nodes[(worker.number + self._starts[worker]) % len(nodes)]
            where = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        self._starts[worker] += 1
        cpus = int(worker.pool == CPU and not self._is_private)
        path = list(map(str, sys.path)) if self._is_private else []
        actor = self._relay.options(max_concurrency=2, num_cpus=cpus, scheduling_strategy=where).remote(
            worker.pool, self._pickled_shared, self._variables, path, log.getEffectiveLevel()
        )
        link = self._links[worker] = _Link(worker, actor, self._inbox)
        link.tell(pickle.dumps(Assignment("start", partial(_warm_up, worker.pool))))
        link.start()

    def _hear_start(self, link: _Link, event: Event) -> None:
        """A worker's first task shows whether its node has all that the others will need."""
        where = f"on the Ray node {link.machine}" if link.machine else "on a Ray node"
        match event:
            case Committed():
                link.is_ready = True
                del self._false_starts[link.worker]
            case Failed(traceback, fatal):
                self.kill(link.worker)
                kind: type[CobnutError] = type(fatal) if fatal else DagError
                cause = fatal or traceback.strip().splitlines()[-1]
                raise kind(f"{where}: {cause}. Every node needs the packages that the driver has")
            case Died(cause):
                self._false_starts[link.worker] += 1
                if self._false_starts[link.worker] >= _MOST_FALSE_STARTS:
                    raise DagError(f"a worker cannot start {where}; is cobnut installed there? {cause}")

    def _check_nodes(self) -> None:
        """Before the first task, hear from every worker for which there is room."""
        pool = [WorkerId(CPU, number) for number in range(self.slots)]
        deadline, ready = time.monotonic() + _START_SECONDS, 0
        while ready < min(self.slots, self._cpus):
            if time.monotonic() > deadline:
                log.warning(
                    "Ray has started %d of %d workers; the rest join as CPUs come free", ready, self.slots
                )
                break
            self.warm(pool)
            self.events(0.1)
            ready = sum(link.is_ready for worker, link in self._links.items() if worker.pool == CPU)
        self._is_checked = True


def _warm_up(pool: str, task: Task) -> None:
    if hasattr(task.shared, "warm_up"):
        task.shared.warm_up(pool)
