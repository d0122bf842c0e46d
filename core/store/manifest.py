"""A folder whose state is one JSON manifest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Self

import orjson

from cobnut.core.storage import Folder
from cobnut.extension_points import LockedError, StoreError

FORMAT_VERSION = 1

_unwritten: ContextVar[set["Store"] | None] = ContextVar("unwritten", default=None)


@contextmanager
def grouped_commits() -> Iterator[None]:
    """Make all of a store's commits as one, at the end. On S3 each would take several round trips."""
    stores: set[Store] = set()
    token = _unwritten.set(stores)
    try:
        yield
    finally:
        _unwritten.reset(token)
        for store in stores:
            store.commit()


def refuse_nutchs(folder: Folder) -> None:
    """Say so if a folder that is no store was written by Nutch, or is named as in Nutch's layout."""
    if folder.name == "current" and Store.is_at(folder.parent):
        raise StoreError(f"cobnut's databases have no folder current; name {folder.parent}")
    names = set(folder.folders())
    if {"crawl_generate", "crawl_fetch"} & names:
        raise StoreError(
            f"{folder} is Nutch's own segment; see cobnut warc-import for what nutch warc writes"
        )
    if {"current", "part-r-00000", "part-00000"} & names:
        raise StoreError(
            f"{folder} is Nutch's own database, which cobnut cannot read. Dump the crawl database with "
            "`nutch readdb CRAWLDB -dump OUT -format json`, and `cobnut import` that into another folder"
        )


def require_own_place(folder: Folder) -> None:
    """Refuse to start a store where it would mix with others, as a slip in the arguments would have it."""
    if "manifest" in (names := folder.folders()):
        return
    refuse_nutchs(folder)
    if any(len(name) == 14 and name.isdigit() for name in names):
        raise StoreError(f"{folder} holds segments; a database needs a folder of its own")
    if {"crawldb", "segments"} & set(names):
        raise StoreError(f"{folder} is a whole crawl; name a database in it, such as {folder / 'crawldb'}")


class Store:
    """A snapshot of a store. A commit creates the next numbered manifest, or fails if another writer did."""

    kind: ClassVar[str]
    suffix: ClassVar[str] = ".parquet"
    """Marks the files that are the store's to delete."""

    def __init__(self, folder: Folder | str | os.PathLike[str]) -> None:
        self.folder = folder if isinstance(folder, Folder) else Folder(folder)
        self._manifests = self.folder / "manifest"
        self.generation = 0
        """The number of commits so far."""
        self.state: dict[str, Any] = self.blank()
        self._has_committed = False
        self.refresh()

    def blank(self) -> dict[str, Any]:
        """The state before the first commit."""
        return {}

    def live_files(self) -> Iterable[str]:
        return ()

    @staticmethod
    def is_at(folder: Folder) -> bool:
        """`exists`, without reading the manifest."""
        return bool(_numbers(folder / "manifest"))

    @property
    def exists(self) -> bool:
        return self.generation > 0

    def require(self) -> Self:
        if not self.exists:
            refuse_nutchs(self.folder)
            raise StoreError(f"there is no {self.kind} at {self.folder}")
        return self

    def refresh(self) -> None:
        """Move on to the latest commit."""
        while numbers := _numbers(self._manifests):
            name = _manifest_name(max(numbers))
            try:
                self.state = self._decode(self._manifests.get(name), self._manifests.locate(name))
            except FileNotFoundError:
                continue  # a writer has just replaced it
            self.generation = max(numbers)
            return

    def commit(self, **changes: Any) -> None:
        """Change the state, all at once or not at all."""
        state = self.state | changes
        if (group := _unwritten.get()) is not None:
            group.add(self)
            self.state = state
            return
        data = orjson.dumps({"format": FORMAT_VERSION, "kind": self.kind, "state": state})
        try:
            self._manifests.put(_manifest_name(self.generation + 1), data, if_absent=True)
            # Old manifests are deleted, so a writer that is far behind finds the number free. No reader looks
            # at any but the highest, and so it has committed nothing.
            if max(numbers := _numbers(self._manifests), default=0) > self.generation + 1:
                raise FileExistsError
        except FileExistsError:
            raise LockedError(f"another writer has changed {self.folder}") from None
        self._manifests.delete(_manifest_name(number) for number in numbers if number <= self.generation)
        self.state, self.generation, self._has_committed = state, self.generation + 1, True

    def sweep(self) -> None:
        """Delete the files that no manifest names. Call it only while no task is writing here."""
        # Only a commit shuts out a writer whose claim has lapsed, and whose own might name these files.
        if (self.folder.is_remote and not self._has_committed) or self.folder.is_pinned():
            return
        live = set(self.live_files())
        self.folder.delete(name for name in self.folder.files() if self.suffix in name and name not in live)
        if not self.folder.is_remote:  # where a write can be cut off
            self._manifests.delete(set(self._manifests.files()) - {_manifest_name(self.generation)})

    def _decode(self, data: bytes, path: str) -> dict[str, Any]:
        try:
            manifest = orjson.loads(data)
            version = int(manifest["format"])
            if version > FORMAT_VERSION:
                raise StoreError(
                    f"{self.folder} has format version {version}, and this cobnut reads up to "
                    f"{FORMAT_VERSION}: upgrade cobnut"
                )
            if manifest["kind"] != self.kind:
                raise StoreError(f"{self.folder} is a {manifest['kind']}, not a {self.kind}")
            return self.blank() | dict(manifest["state"])
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{path} is damaged") from None


def _numbers(manifests: Folder) -> list[int]:
    stems = (name.removesuffix(".json") for name in manifests.files())
    return [int(stem) for stem in stems if stem.isdigit()]


def _manifest_name(generation: int) -> str:
    return f"{generation:012d}.json"
