"""A folder on disk or in a bucket."""

from __future__ import annotations

import errno
import io
import os
import posixpath
import re
import socket
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import obstore.exceptions

from cobnut.extension_points import StoreError

from .bucket import Bucket, bucket, is_passing, summary
from .claims import check_claims
from .disk import DISK, Disk

if TYPE_CHECKING:
    import polars as pl

Compression = Literal["zstd", "lz4"]
_LOCK_FILE = ".lock"
# Hadoop's users type s3a, and pathlib makes one slash of two.
_S3 = re.compile(r"s3a?:/+([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_scanned: deque[tuple[Folder, Sequence[str]]] = deque(maxlen=200)


def unique_name(prefix: str, suffix: str = ".parquet") -> str:
    """A file name that no other attempt or process will choose."""
    return f"{prefix}-{os.urandom(6).hex()}{suffix}"


def local(location: str | os.PathLike[str]) -> Path:
    """A path with `~` read as a shell reads it."""
    return Path(os.path.expanduser(location))  # noqa: PTH111 - pathlib's raises for a name such as ~draft


def damage(error: BaseException) -> StoreError | None:
    """The error to report, if this one comes from reading a stored file that is damaged or missing."""
    text = " ".join(str(error).split())
    is_from_polars = type(error).__module__.startswith("polars") or isinstance(error, OSError)
    if is_from_polars and "parquet" in text.lower() and not is_passing(error):
        return StoreError(f"a stored file is damaged or missing: {_first_unreadable()}{text[:300]}")
    return None


def _first_unreadable() -> str:
    """Polars does not name the file, so read those of the latest scans again, one by one."""
    files = {folder.locate(name): (folder, name) for folder, names in list(_scanned) for name in names}
    for path, (folder, name) in reversed(files.items()):
        try:
            folder.scan(name).collect()
        except Exception:
            with suppress(StoreError):
                if name in folder.files():  # else a writer has replaced it, or the error names it
                    return f"{path}: "
    return ""


class Folder:
    """A folder of files that appear whole or not at all: a path, or `s3://bucket/prefix`."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._bucket = ""
        if found := _S3.fullmatch(str(location)):
            if not re.fullmatch(r"[\w.-]+", found[1]):
                raise StoreError(f"{location}: expected s3://BUCKET/FOLDER")
            self._bucket, self._key = found[1], posixpath.normpath(found[2] or "/").strip("/")
        elif "://" in str(location):
            raise StoreError(f"{location}: a crawl folder must be a path on disk or s3://BUCKET/FOLDER")
        else:
            self._key = os.path.abspath(local(location))  # noqa: PTH100 - resolve() would follow links

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.locate(name))

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._key}".rstrip("/") if self._bucket else self._key

    @property
    def is_remote(self) -> bool:
        return bool(self._bucket)

    @property
    def name(self) -> str:
        return posixpath.basename(self._key)

    @property
    def parent(self) -> Folder:
        return self / ".."

    def locate(self, name: str) -> str:
        return f"{str(self).rstrip('/')}/{name}"

    def cache(self) -> Path:
        """Where this user, on this machine, keeps what belongs to the folder but not in it."""
        from hashlib import sha256

        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cobnut")
        home.mkdir(0o700, parents=True, exist_ok=True)
        return home / sha256(os.fsencode(str(self))).hexdigest()[:16]

    def get(self, name: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or the bytes from `span[0]` up to `span[1]`. Raises `FileNotFoundError` if it is absent."""
        key, place = self._key_of(name), self._place
        with self._translating_errors("read", name):
            if span:
                return bytes(place.call(lambda store: store.get_range(key, start=span[0], end=span[1])))
            return bytes(place.call(lambda store: store.get(key).bytes()))

    def put(
        self, name: str, data: bytes | memoryview, *, if_absent: bool = False, durable: bool = True
    ) -> None:
        """Write a file. With `if_absent`, raise `FileExistsError` rather than replace one."""
        key = self._key_of(name)
        mode: Literal["create", "overwrite"] = "create" if if_absent else "overwrite"
        with self._translating_errors("write", name):
            if if_absent:
                check_claims()
            try:
                self._place.call(lambda store: store.put(key, data, mode=mode, use_multipart=False))
            except obstore.exceptions.AlreadyExistsError as error:
                # A request whose answer was lost is repeated, and then meets its own file.
                if not (self.is_remote and self.get(name) == data):
                    raise FileExistsError(self.locate(name)) from error
            if durable:
                self._place.flush(key)

    def upload(self, name: str, source: Path) -> None:
        """`put` for a file of any size."""
        with self._translating_errors("write", name):
            self._place.call(lambda store: store.put(self._key_of(name), source))

    def download(self, name: str, target: Path) -> None:
        """`get` for a file of any size."""

        def copy(store: obstore.store.ObjectStore) -> None:
            with target.open("wb") as file:
                file.writelines(store.get(self._key_of(name)).stream())

        with self._translating_errors("read", name):
            self._place.call(copy)

    def delete(self, names: Iterable[str]) -> None:
        if keys := list(map(self._key_of, names)):
            with self._translating_errors("delete in", ""):
                self._place.delete(keys)

    def delete_all(self) -> None:
        with suppress(StoreError), self._translating_errors("delete", ""):
            self._place.delete_tree(self._key)

    def files(self) -> list[str]:
        """The names of the files directly inside, those of writes that were cut off included."""
        with self._translating_errors("read", ""):
            return sorted(name for name in self._place.entries(self._key)[0] if name != _LOCK_FILE)

    def folders(self) -> list[str]:
        with self._translating_errors("read", ""):
            return sorted(self._place.entries(self._key)[1])

    def write_table(self, prefix: str, frame: pl.DataFrame, compression: Compression = "zstd") -> str:
        """Store a frame as a new Parquet file, and return the file's name."""
        buffer = io.BytesIO()
        # Statistics let a reader skip row groups, but would copy whole pages into the footer.
        narrow = frame.estimated_size() < 500 * frame.height
        frame.write_parquet(
            buffer,
            compression=compression,
            compression_level=1 if compression == "zstd" else None,
            statistics=narrow and frame.height > 256,
            row_group_size=16_384,
        )
        self.put(name := unique_name(prefix), buffer.getbuffer())
        return name

    def scan(self, names: str | Sequence[str], schema: pl.Schema | None = None) -> pl.LazyFrame:
        """Parquet files as one lazy frame; only the columns and row groups that are used get read.

        A column of `schema` that a file lacks is null.
        """
        import polars as pl

        names = [names] if isinstance(names, str) else names
        _scanned.append((self, names))
        return pl.scan_parquet(
            [self.locate(name) for name in names],
            schema=schema,
            missing_columns="insert" if schema else "raise",
            glob=False,
            hive_partitioning=False,
            credential_provider=None,
            storage_options=self._place.scan_options,
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The claim ends with the process, however that ends."""
        # Only the command's name: its arguments may hold passwords.
        command = " ".join([Path(sys.argv[0]).name, *filter(str.isalpha, sys.argv[1:2])])
        holder = f"process {os.getpid()} on {socket.gethostname()} ({command}) since {time.strftime('%F %T')}"
        with self._translating_errors("write", _LOCK_FILE):
            lock = self._place.lock(self._key_of(_LOCK_FILE), holder, str(self))
        with lock:
            yield

    def pinned(self) -> AbstractContextManager[object]:
        """Keep writers from deleting the files that they replace, so that a reader can finish."""
        with self._translating_errors("read", ""):
            return self._place.pin(self._key)

    def is_pinned(self) -> bool:
        with self._translating_errors("read", ""):
            return self._place.is_pinned(self._key)

    @property
    def _place(self) -> Bucket | Disk:
        return bucket(self._bucket) if self._bucket else DISK

    def _key_of(self, name: str) -> str:
        return posixpath.join(self._key, name)

    @contextmanager
    def _translating_errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, FileExistsError) as error:
            if verb == "write" and name == _LOCK_FILE:
                raise StoreError(f"cannot write {self}: {error.strerror or summary(error)}") from error
            raise
        except (OSError, obstore.exceptions.BaseError) as error:
            cause = getattr(error, "strerror", None) or summary(error)
            if os.strerror(errno.ENOSPC) in cause:
                cause = "the disk is full. Free some space and run the same command again"
            raise StoreError(f"cannot {verb} {self.locate(name)}: {cause}") from error
