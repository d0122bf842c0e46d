"""Runs a native library in a process of its own, under a limit of memory.

What such a library takes cannot be told from a file's size, and it aborts when it is refused memory.
"""

import atexit
import fcntl
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from cobnut.extension_points import Configuration, Parse, ParseError, Setting

MEMORY = Setting("parser.memory.max.mb", 2048, int, "Megabytes for one PDF, office file or huge page.", 128)
MAX_TEXT = 32_000_000

_TOO_LARGE = f"too large to parse ({MEMORY.name})"
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)
_ANSWER_SHARE = 8
"""The answer is copied several times on its way to the store, so it gets only this part of the limit."""
_HEAVY_SECONDS = 0.5
"""After such a document the process is replaced, so that what it took is given back."""

_lock = threading.Lock()
_helper: "_Helper | None" = None


class _Helper:
    def __init__(self) -> None:
        from multiprocessing.connection import Pipe

        self.connection, theirs = Pipe()
        path = list(map(str, sys.path))
        program = f"import sys; sys.path[:] = {path!r}; import {__name__} as m; m.serve({theirs.fileno()})"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"RUST_BACKTRACE": "0"},  # printing one without memory can deadlock
            )

    def end(self) -> None:
        with self.connection, self.process:
            self.process.kill()


@atexit.register
def _end_helper() -> None:
    if _helper:
        _helper.end()


def confined(conf: Configuration, read: Callable[..., Parse], *arguments: object) -> Parse:
    """What `read(*arguments)` returns or raises. `read` must be a function that can be imported."""
    global _helper
    megabytes = conf.get_int(MEMORY.name)
    with _lock:
        # Until it has answered it is not put back, so that an interrupt leaves no answer for the next call.
        helper, _helper = _helper, None
        if not helper or helper.process.poll() is not None:
            helper = _Helper()
        try:
            helper.connection.send((megabytes << 20, read, arguments))
            answer, seconds = helper.connection.recv()
        except (EOFError, OSError):
            if (status := helper.process.wait()) > 0:
                raise RuntimeError(f"its process ended with status {status}") from None
            answer = ParseError("crashed its parser", f"signal {-status}") if -status in _CRASHES else None
        else:
            _helper = helper if answer and seconds < _HEAVY_SECONDS else None
        finally:
            if not _helper:
                helper.end()
    if not isinstance(answer, Parse):
        raise answer or ParseError(_TOO_LARGE, f"it needs over {megabytes:,} MB")
    return answer


def serve(channel: int) -> None:
    """The helper's program. Its answer is a `Parse`, an exception, or None if memory ran out."""
    from multiprocessing.connection import Connection

    # When the parent dies our input closes, and the SIGIO that follows ends us even within native code.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection, hard = Connection(channel), resource.getrlimit(resource.RLIMIT_DATA)[1]
    while True:
        limit, read, arguments = connection.recv()
        with suppress(ValueError):  # the system's own limit is lower, or it has no such thing
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        started = time.process_time()
        try:
            message = pickle.dumps((_answer(read, arguments), time.process_time() - started))
        except BaseException:  # a MemoryError, or the panic that Rust's bindings make of one
            message = b""
        resource.setrlimit(resource.RLIMIT_DATA, (hard, hard))
        fits = 0 < len(message) <= limit // _ANSWER_SHARE
        connection.send_bytes(message if fits else pickle.dumps((None, 0)))


def _answer(read: Callable[..., Parse], arguments: tuple[object, ...]) -> Parse | Exception:
    try:
        return read(*arguments)
    except MemoryError:
        raise
    except ParseError as error:
        return error
    except Exception as error:
        failure = RuntimeError(repr(error))
        failure.add_note(traceback.format_exc())
        return failure
