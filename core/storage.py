"""The one door to stored bytes: get, put, conditional put, list and delete. No rename and no append."""

from __future__ import annotations

import errno
import fcntl
import io
import os
import socket
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import obstore.exceptions
from obstore.store import LocalStore

from cobnut.extension_points import LockedError, StoreError

if TYPE_CHECKING:
    import polars as pl

Compression = Literal["zstd", "lz4"]
_LOCK_FILE = ".lock"
_DISK = LocalStore()


def unique_name(prefix: str, suffix: str = ".parquet") -> str:
    """A file name that no other attempt or process will choose."""
    return f"{prefix}-{os.urandom(6).hex()}{suffix}"


def damage(error: BaseException) -> StoreError | None:
    """The error to report, if this one comes from reading a stored file that is damaged or missing."""
    text = " ".join(str(error).split())
    is_from_polars = type(error).__module__.startswith("polars") or isinstance(error, OSError)
    if is_from_polars and "parquet" in text.lower():
        return StoreError(f"a stored file is damaged or missing: {text[:300]}")
    return None


class Folder:
    """A folder of files that appear whole or not at all."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        if "://" in str(location):
            raise StoreError(f"{location}: a crawl folder must be a path on disk, not a URL")
        self.path = Path(os.path.abspath(location))  # noqa: PTH100 - resolve() would follow links

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> Folder:
        return Folder(self.path.parent)

    def locate(self, name: str) -> str:
        return f"{self.path}/{name}"

    def get(self, name: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or the bytes from `span[0]` up to `span[1]`. Raises `FileNotFoundError` if it is absent."""
        with self._translating_errors("read", name):
            if span:
                return bytes(_DISK.get_range(self.locate(name), start=span[0], end=span[1]))
            return bytes(_DISK.get(self.locate(name)).bytes())

    def put(
        self, name: str, data: bytes | memoryview, *, if_absent: bool = False, durable: bool = True
    ) -> None:
        """Write a file. With `if_absent`, raise `FileExistsError` rather than replace one."""
        path = self.locate(name)
        with self._translating_errors("write", name):
            _DISK.put(path, data, mode="create" if if_absent else "overwrite", use_multipart=False)
            if durable:
                with _opened(Path(path)) as descriptor:
                    os.fsync(descriptor)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError), self._translating_errors("delete", name):
                (self.path / name).unlink()

    def delete_all(self) -> None:
        import shutil

        shutil.rmtree(self.path, ignore_errors=True)

    def files(self) -> list[str]:
        """The names of the files directly inside, those of writes that were cut off included."""
        return sorted(e.name for e in self._entries() if e.is_file() and e.name != _LOCK_FILE)

    def folders(self) -> list[str]:
        return sorted(entry.name for entry in self._entries() if entry.is_dir())

    def write_table(self, prefix: str, frame: pl.DataFrame, compression: Compression = "zstd") -> str:
        """Store a frame as a new Parquet file, and return the file's name."""
        buffer = io.BytesIO()
        # Statistics let a reader skip row groups, but would copy whole pages into the footer.
        narrow = frame.estimated_size() < 500 * frame.height
        frame.write_parquet(
            buffer,
            compression=compression,
            compression_level=1 if compression == "zstd" else None,
            statistics=narrow,
            row_group_size=65_536,
        )
        self.put(name := unique_name(prefix), buffer.getbuffer())
        return name

    def scan(self, names: str | Sequence[str]) -> pl.LazyFrame:
        """Parquet files as one lazy frame; only the columns and row groups that are used get read."""
        import polars as pl

        paths = [self.locate(name) for name in ([names] if isinstance(names, str) else names)]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False, credential_provider=None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The lock ends with the process, however that ends."""
        with self._translating_errors("write", _LOCK_FILE):
            self.path.mkdir(parents=True, exist_ok=True)
            file = (self.path / _LOCK_FILE).open("a+b", buffering=0)
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.seek(0)
                holder = file.read().decode(errors="replace") or "another process"
                raise LockedError(f"{self} is being written by {holder}") from None
            # Only the command's name: its arguments may hold passwords.
            command = " ".join([Path(sys.argv[0]).name, *filter(str.isalpha, sys.argv[1:2])])
            since = time.strftime("%Y-%m-%d %H:%M:%S")
            with self._translating_errors("write", _LOCK_FILE):
                file.truncate(0)
                file.write(
                    f"process {os.getpid()} on {socket.gethostname()} ({command}) since {since}".encode()
                )
            yield

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Keep writers from deleting the files that they replace, so that a reader can finish."""
        if not self.path.is_dir():
            yield
            return
        with _opened(self.path) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            yield

    def is_pinned(self) -> bool:
        try:
            with _opened(self.path) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def _entries(self) -> list[os.DirEntry[str]]:
        with (
            suppress(FileNotFoundError),
            self._translating_errors("read", ""),
            os.scandir(self.path) as found,
        ):
            return list(found)
        return []

    @contextmanager
    def _translating_errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except obstore.exceptions.AlreadyExistsError as error:
            raise FileExistsError(self.locate(name)) from error
        except FileNotFoundError:
            raise
        except (OSError, obstore.exceptions.BaseError) as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            if os.strerror(errno.ENOSPC) in cause:
                cause = "the disk is full. Free some space and run the same command again"
            raise StoreError(f"cannot {verb} {self.locate(name)}: {cause}") from error


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
