"""The Ray actor. It runs the local engine's worker process on its node, and passes messages both ways.

With the task in a process of its own, the actor answers even when the task hangs, and can say how it died.
"""

import logging
import math
import os
import socket
import sys
import time
from collections.abc import Mapping, Sequence

from .local import Process

_LISTEN_SECONDS = 1.0
_MOST_MESSAGES = 100


class Relay:
    def __init__(
        self, pool: str, shared: bytes, variables: Mapping[str, str | None], path: Sequence[str], level: int
    ) -> None:
        for name, value in variables.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        sys.path[:0] = path
        logging.getLogger("cobnut").setLevel(level)
        self._process = Process(pool, shared)
        self._answered = time.monotonic()

    def machine(self) -> str:
        import ray

        return f"{socket.gethostname()} ({ray.get_runtime_context().get_node_id()[:8]})"

    def tell(self, message: bytes, after: object) -> None:
        """`after` is the previous call's result, for which Ray waits, so that messages keep their order."""
        self._process.send(message)

    def listen(self, permit: float) -> tuple[list[bytes], str | None]:
        """The worker's messages, and how it ended if it has. It ends unless asked again within `permit`."""
        # Counted from our last answer, which came before this call was sent, however long that travelled.
        if permit < math.inf:
            self._process.permit(self._answered + permit)
        connection = self._process.connection
        messages: list[bytes] = []
        try:
            while len(messages) < _MOST_MESSAGES and connection.poll(0 if messages else _LISTEN_SECONDS):
                messages.append(connection.recv_bytes())
        except (EOFError, OSError):
            return messages, self._process.kill()
        self._answered = time.monotonic()
        return messages, None
