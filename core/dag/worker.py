"""The program that each of the local engine's worker processes runs."""

import fcntl
import gc
import logging
import math
import os
import pickle
import queue
import resource
import signal
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from cobnut.extension_points import Counters

from .messages import Event, Failed, Logged, Pulse
from .task import RunningTask

PULSE_SECONDS = 0.25


class Worker(logging.Handler):
    """Runs tasks in the main thread, while one thread listens to the driver and another reports to it."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._sending = threading.RLock()
        self._orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._task: RunningTask | None = None
        self._stop = False

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Logged(record.name, record.levelno, self.format(record)))

    def send(self, event: Event) -> None:
        data = cloudpickle.dumps(event)
        with self._sending, suppress(BrokenPipeError):
            self._connection.send_bytes(data)

    def serve(self, pool: str) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._pulse, daemon=True).start()
        pickled_shared = self._orders.get()
        shared: Any = None
        with suppress(Exception):  # met again below, where there is a task to report it for
            shared = pickle.loads(pickled_shared)
            shared.warm_up(pool)
        gc.freeze()  # so that no collection walks the loaded modules
        self.send(Pulse(Counters(), None, 0.0))  # it is ready
        while order := self._orders.get():
            try:
                shared = pickle.loads(pickled_shared) if shared is None else shared
                task = RunningTask(pickle.loads(order), shared, self.send)
            except Exception:
                self.send(Failed(traceback.format_exc()))
                continue
            self._task = task
            task.told_to_stop = self._stop
            task.run()
            with self._sending:
                self._task = None
        if hasattr(shared, "close"):
            shared.close()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                message = self._connection.recv_bytes()
                if message.startswith(b"until "):
                    # The kernel ends the process then, whatever the interpreter is doing. A later message
                    # may be waiting already, which is why there is always a moment more.
                    seconds = float(message[6:]) - time.monotonic()
                    signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.3) if math.isfinite(seconds) else 0)
                    continue
                self._stop = message == b"stop"
                if not self._stop:
                    self._orders.put(message)
                elif task := self._task:
                    task.told_to_stop = True
        os._exit(1)

    def _pulse(self) -> None:
        while True:
            time.sleep(PULSE_SECONDS)
            with self._sending:
                if self._task:
                    self.send(self._task.pulse())


def main(channel: int, lifeline: int, pool: str, log_level: int) -> None:
    # When the driver dies its end of the lifeline closes, and the SIGIO that follows ends this process
    # even if it is stuck in C code, where no thread of ours could run.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.set_inheritable(channel, False)
    with suppress(ValueError, OSError):  # a connection to each of thousands of hosts
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    worker = Worker(Connection(channel))
    logging.basicConfig(handlers=[worker], format="%(message)s")
    logging.getLogger("cobnut").setLevel(log_level)
    worker.serve(pool)
    os._exit(0)  # unloading the libraries would only keep the driver waiting
