"""A folder of files named after URLs, in which no two URLs share a name."""

import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from posixpath import splitext
from urllib.parse import unquote

from cobnut.extension_points import StoreError, path_of, site_of

# What some file system forbids, a hidden name (so no .. and no .git), and the mark of a renamed file
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^\.|~(?=[0-9a-fA-F]{12})')
_NAME_BYTES = 160
_DEEPEST = 16


def safe_name(text: str) -> str:
    name = _UNSAFE.sub("_", unquote(text))
    if len(name.encode()) <= _NAME_BYTES:
        return name
    return name.encode()[: _NAME_BYTES - 10].decode(errors="ignore") + splitext(name)[1][:10]


def path_for(url: str) -> str:
    """A relative path that follows the URL and cannot lead out of the folder it is joined to."""
    path, _, query = path_of(url).partition("?")
    *folders, last = path.split("/")
    leaf = (last or "index.html") + (f"@{query}" if query else "")
    return "/".join(map(safe_name, [site_of(url) or "localhost", *[*filter(None, folders)][:_DEEPEST], leaf]))


class Tree:
    """Takes every (URL, time) that will be offered, and then writes the latest version of each URL.

    Where names clash, letter case aside, a folder keeps its name, or else the URL that ends in it. The other
    files get a hash of their URL before the extension.
    """

    def __init__(self, folder: Path, versions: Iterable[tuple[str, int]], name: Callable[[str], str]) -> None:
        self.written = 0
        self._folder = folder.resolve()
        self._name = name
        self._plan = plan = sqlite3.connect("")  # a temporary file, so memory does not grow with the crawl
        plan.execute("create table claims (path text primary key, rank text) without rowid")
        plan.execute("create table latest (url text primary key, time integer) without rowid")
        plan.execute("create table written (path text primary key) without rowid")
        claim = "insert into claims values (?1, ?2) on conflict do update set rank = min(rank, ?2)"
        offer = "insert into latest values (?1, ?2) on conflict do update set time = max(time, ?2)"
        for url, time in versions:
            plan.execute(offer, (url, time))
            path, rank = _claim(url, name(url))
            while path:
                plan.execute(claim, (path, rank))
                path, rank = path.rpartition("/")[0], ""

    def write(self, url: str, time: int, data: bytes) -> str | None:
        """Returns the file's relative path, or None if this is not the version to keep."""
        if not self._plan.execute("delete from latest where url = ? and time = ?", (url, time)).rowcount:
            return None
        name = self._name(url)
        query = "select 1 from claims where path = ? and rank = ?"
        if not self._plan.execute(query, _claim(url, name)).fetchone():
            stem, extension = splitext(name)
            name = f"{stem}~{sha256(url.encode()).hexdigest()[:12]}{extension}"
        self.put(name, data)
        self._plan.execute("insert or ignore into written values (?)", (_claim(url, name)[0],))
        self.written += 1
        return name

    def others(self, pattern: str) -> Iterator[tuple[Path, str]]:
        """The files in the folder that `write` has not written, each with its name before any renaming."""
        for path in self._folder.rglob(pattern):
            name, query = path.relative_to(self._folder).as_posix(), "select 1 from written where path = ?"
            is_named = name.isprintable()  # else it may not even be UTF-8
            if is_named and path.is_file() and not self._plan.execute(query, _claim("", name)[:1]).fetchone():
                yield path, re.sub(r"~[0-9a-f]{12}", "", name)

    def put(self, name: str, data: bytes) -> None:
        path = self._folder / name
        if not path.parent.resolve().is_relative_to(self._folder):
            raise StoreError(f"cannot write {path}: a symbolic link leads out of {self._folder}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # so that no link is written through
            path.write_bytes(data)
        except OSError as error:
            raise StoreError(f"cannot write {path}: {error.strerror}") from error

    def close(self) -> None:
        self._plan.close()


def _claim(url: str, name: str) -> tuple[str, str]:
    """The name as any file system compares it, and the URL's rank for it. The least rank wins."""
    is_own = unquote(url).endswith("/" + name.rpartition("/")[2])
    return unicodedata.normalize("NFC", name).casefold(), f"{int(not is_own)}{url}"
