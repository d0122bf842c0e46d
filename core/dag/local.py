"""The local engine: worker processes on this machine."""

import logging
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from cobnut.core.storage import claim_seconds_left

from .engine import CPU, Engine, WorkerId, permit_seconds
from .messages import Assignment, Died, Event
from .pickling import pickled

_CLOSE_SECONDS = 1.0
_GC_THRESHOLD = 50_000
"""Imports and tasks make many containers, and few cycles."""
_ENVIRONMENT = {
    # One worker runs on each core, so threads within one would only compete.
    "POLARS_MAX_THREADS": "1",
    # Tantivy starts new threads in each round, and glibc would keep a heap of freed memory for each.
    "MALLOC_ARENA_MAX": "2",
}


class Process:
    """A fresh interpreter. Unlike multiprocessing's, it never imports the user's main script."""

    def __init__(self, pool: str, shared: bytes) -> None:
        ours, theirs = socket.socketpair()
        lifeline, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        arguments = (theirs.fileno(), lifeline, pool, logging.getLogger("cobnut").getEffectiveLevel())
        program = (
            f"import gc, sys; gc.set_threshold({_GC_THRESHOLD}); sys.path[:] = {list(map(str, sys.path))!r}; "
            f"from cobnut.core.dag.worker import main; main{arguments!r}"
        )
        with theirs, os.fdopen(lifeline, "rb"):
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", program],
                stdin=subprocess.DEVNULL,
                pass_fds=arguments[:2],
                env={**_ENVIRONMENT, **os.environ},
                # Ctrl-C reaches the driver alone, and whatever a plugin starts dies with its worker.
                start_new_session=True,
            )
        self.connection = Connection(ours.detach())
        self.has_loaded = False
        self._sending = threading.RLock()
        self.send(shared)

    def send(self, message: bytes) -> None:
        with self._sending, suppress(OSError):  # the next read tells of its death
            self.connection.send_bytes(message)

    def permit(self, until: float) -> None:
        """Have the process end at this `time.monotonic()`, unless it is given a later one."""
        self.send(f"until {until}".encode())

    def renew_permit(self) -> None:
        """A claim on S3 lapses while the driver is suspended, and its workers must not go on then."""
        with self._sending:  # or a permit from before the claim could arrive last
            self.permit(
                time.monotonic() + (permit_seconds() if claim_seconds_left() < math.inf else math.inf)
            )

    def kill(self, grace: float = 0.0) -> str:
        """End the process and its children; returns how it ended."""
        if grace:
            with suppress(EOFError, OSError):  # its end of the connection closes as it exits
                while self.connection.poll(grace):
                    self.connection.recv_bytes()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        status = self.process.wait()
        with self._sending:
            self.connection.close()
        self._lifeline.close()
        return f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"


def _keep_permitting(process: Process) -> None:
    while not process.connection.closed:
        process.renew_permit()
        time.sleep(1)


class LocalEngine(Engine):
    """One worker for each core, plus one for each dedicated task. They last until the engine is closed."""

    def __init__(self, shared: object = None, slots: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.slots = slots or cores or 1
        # The driver is loading too, and a short job is done before another worker would have helped.
        self._started_early = max((cores or 1) - 1, 1)
        self._shared = pickled(shared, "a plugin or shared object")
        self._workers: dict[WorkerId, Process] = {}

    def warm(self, workers: Iterable[WorkerId]) -> None:
        for worker in workers:
            if worker.pool != CPU or worker.number < self._started_early:
                self._process(worker)

    def is_ready(self, worker: WorkerId) -> bool:
        """While a further worker loads, tasks wait for whichever is free first."""
        return super().is_ready(worker) and (
            worker.pool != CPU or not worker.number or self._process(worker).has_loaded
        )

    def submit(self, worker: WorkerId, assignment: Assignment) -> None:
        if worker.pool != CPU:  # the claim may be newer than its last permit
            self._process(worker).renew_permit()
        self._process(worker).send(pickled(assignment, f"vertex {assignment.vertex}"))

    def events(self, timeout: float) -> list[tuple[WorkerId, Event]]:
        ready = wait([process.connection for process in self._workers.values()], timeout)
        events: list[tuple[WorkerId, Event]] = []
        for worker, process in list(self._workers.items()):
            if process.connection in ready:
                try:
                    events.append((worker, pickle.loads(process.connection.recv_bytes())))
                    process.has_loaded = True
                except (EOFError, OSError):
                    events.append((worker, Died(self._workers.pop(worker).kill())))
        return events

    def wind_down(self, worker: WorkerId) -> None:
        self._workers[worker].send(b"stop")

    def kill(self, worker: WorkerId) -> None:
        if process := self._workers.pop(worker, None):
            process.kill()

    def close(self) -> None:
        for process in self._workers.values():
            process.send(b"")
        while self._workers:
            self._workers.popitem()[1].kill(_CLOSE_SECONDS)

    def _process(self, worker: WorkerId) -> Process:
        if worker not in self._workers:
            self._workers[worker] = process = Process(worker.pool, self._shared)
            if worker.pool != CPU:
                threading.Thread(target=_keep_permitting, args=[process], daemon=True).start()
        return self._workers[worker]
