"""Plugins keep their index files on a disk. For a crawl on S3, that is a cache of what a manifest names."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import orjson

from cobnut.extension_points import StoreError

from .storage import Folder, unique_name
from .store.cursors import Cursors, Files


class Mirror:
    """A folder on this machine, with a note of which stored file each of its own is a copy."""

    def __init__(self, folder: Folder, purpose: str) -> None:
        self.path = folder.cache() / "index" / quote(purpose, safe="")
        self.path.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._notes = self.path.with_name(f"{self.path.name}.json")
        self._copies: dict[str, tuple[str, str]] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep this machine's other processes waiting."""
        with self._notes.open("a+b") as notes:
            fcntl.flock(notes, fcntl.LOCK_EX)
            with suppress(ValueError):  # new, or cut off, so that everything is fetched again
                self._copies = orjson.loads(self._notes.read_bytes())
            try:
                yield
            finally:
                self._notes.write_bytes(orjson.dumps(self._copies))

    def fetch(self, files: Files) -> None:
        """New files come first, so that one that names others never names one that is missing."""
        if strays := [name for name in files if name.startswith("/") or ".." in name.split("/")]:
            raise StoreError(f"{self._folder} is damaged: its manifest names the file {strays[0]}")
        draft = self.path.with_name(f"{self.path.name}.part")
        stale = [name for name, stored in files.items() if self._original(name) != stored]
        for name in sorted(stale, key=lambda name: (self.path / name).exists()):
            self._folder.download(files[name], draft)
            os.utime(draft, (0, 0))  # so that a change shows, even within one tick of the clock
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self.path / name)
            self._note(name, files[name])

    def keep_only(self, names: set[str], *, lazily: bool = False) -> None:
        """`lazily` spares the files of the previous call, which another search may be about to open."""
        for name in set(self._names()).difference(names, self._copies if lazily else ()):
            (self.path / name).unlink()
        self._copies = {name: copy for name, copy in self._copies.items() if name in names}

    def store(self, *, plainly: bool) -> Files:
        """Upload what has changed. `plainly` adds a copy of each visible file under its own name."""
        for name in self._names():
            if not self._original(name):
                self._folder.upload(stored := unique_name("file", Cursors.suffix), self.path / name)
                if plainly and not Path(name).name.startswith("."):
                    self._folder.upload(name, self.path / name)
                self._note(name, stored)
        return {name: self._copies[name][0] for name in self._names()}

    def _names(self) -> list[str]:
        return [str(file.relative_to(self.path)) for file in self.path.rglob("*") if file.is_file()]

    def _original(self, name: str) -> str | None:
        stored, stamp = self._copies.get(name, (None, None))
        return stored if (self.path / name).exists() and stamp == self._stamp(name) else None

    def _note(self, name: str, stored: str) -> None:
        self._copies[name] = stored, self._stamp(name)

    def _stamp(self, name: str) -> str:
        status = (self.path / name).stat()
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


@contextmanager
def writable(folder: Folder, outlet: str, files: Files) -> Iterator[Mirror]:
    """An outlet's files as they were last published, without whatever a failed task left."""
    mirror = Mirror(folder, f"writer {outlet}")
    with mirror.held():
        mirror.keep_only(set(files))
        mirror.fetch(files)
        yield mirror


def readable(folder: Folder) -> str:
    """The index folder as a path for a `Searcher`. Only what has changed since last time is downloaded."""
    if not folder.is_remote:
        return str(folder)
    with folder.pinned():
        if not (files := Cursors(folder).searchable_files()):
            return str(folder)
        mirror = Mirror(folder, "reader")
        with mirror.held():
            mirror.keep_only(set(files), lazily=True)
            mirror.fetch(files)
    return str(mirror.path)
