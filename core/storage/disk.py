"""What is particular to a folder on disk, where locks are the kernel's and die with their process."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from obstore.store import LocalStore

from cobnut.extension_points import LockedError

T = TypeVar("T")


class Disk:
    scan_options = None
    _store = LocalStore()

    def call(self, request: Callable[[LocalStore], T]) -> T:
        return request(self._store)

    def flush(self, path: str) -> None:
        with _opened(path) as descriptor:
            os.fsync(descriptor)

    def entries(self, path: str) -> tuple[list[str], list[str]]:
        """Files and folders. The library's own listing hides the writes that were cut off."""
        with suppress(FileNotFoundError), os.scandir(path) as scan:
            found = list(scan)
            return [e.name for e in found if e.is_file()], [e.name for e in found if e.is_dir()]
        return [], []

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            Path(path).unlink(missing_ok=True)

    def delete_tree(self, path: str) -> None:
        import shutil

        shutil.rmtree(path, ignore_errors=True)

    def lock(self, path: str, holder: str, folder: str) -> ExitStack:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            file = stack.enter_context(Path(path).open("a+b", buffering=0))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.seek(0)
                other = file.read().decode(errors="replace") or "another process"
                raise LockedError(f"{folder} is being written by {other}") from None
            file.truncate(0)
            file.write(holder.encode())
            return stack.pop_all()

    def pin(self, path: str) -> ExitStack:
        stack = ExitStack()
        if Path(path).is_dir():
            fcntl.flock(stack.enter_context(_opened(path)), fcntl.LOCK_SH)
        return stack

    def is_pinned(self, path: str) -> bool:
        try:
            with suppress(FileNotFoundError), _opened(path) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False


DISK = Disk()


@contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
