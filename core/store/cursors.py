"""How far each index has followed the crawl."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import attrs

from .manifest import Store

if TYPE_CHECKING:
    import polars as pl

    from .crawldb import CrawlDb

Files = dict[str, str]
"""The stored name of each of an index writer's files, by its path within the index folder."""


@attrs.frozen
class Cursor:
    """The generations of the crawl and link databases whose changes an index holds."""

    identity: str
    """Of the index and of the crawl database. When either is another, everything is sent again."""
    content: int = 0
    deletes: int = 0
    scores: int = 0
    links: int = 0
    passes: list[list[int]] = attrs.Factory(list)
    """Both generations at each pass since `scores` and `links`: they tell what anchors a page went with."""
    refused: list[str] = attrs.Factory(list)
    unsent: list[str] = attrs.Factory(list)
    """The segments that were named to a run that failed."""
    files: Files = attrs.Factory(dict)
    """Only on S3, where a writer cannot keep files by itself."""
    searchable: bool = False


def note_removed(db: "CrawlDb", rows: "pl.DataFrame") -> None:
    """Keep the ids of rows that the next commit removes, since any index may still hold them."""
    was_sent = (rows["changed"] > 0) | rows["signature"].is_not_null()  # if only by Nutch
    if (ids := rows.filter(was_sent).select("url", "children")).height:
        (db.folder / "removed").write_table(f"{db.generation + 1:012d}", ids)


def removed_since(db: "CrawlDb", generation: int) -> "pl.DataFrame":
    """What `note_removed` kept. A URL may have come back since, or its removal never been committed."""
    folder = db.folder / "removed"
    files = [name for name in folder.files() if name.endswith(".parquet") and int(name[:12]) > generation]
    return folder.scan(files).collect() if files else db.empty().select("url", "children")


class Cursors(Store):
    kind = "index"
    suffix = ".mirrored"

    def blank(self) -> dict[str, Any]:
        return {"cursors": {}}

    def live_files(self) -> Iterable[str]:
        return [stored for cursor in self.all().values() for stored in cursor.files.values()]

    def searchable_files(self) -> Files:
        return {name: stored for c in self.all().values() if c.searchable for name, stored in c.files.items()}

    def all(self) -> dict[str, Cursor]:
        return {name: Cursor(**fields) for name, fields in self.state["cursors"].items()}

    def of(self, name: str, identity: str) -> Cursor:
        cursor = self.all().get(name, Cursor(identity))
        fresh = Cursor(identity, unsent=cursor.unsent, files=cursor.files, searchable=cursor.searchable)
        return cursor if cursor.identity == identity else fresh

    def move(self, name: str, cursor: Cursor) -> None:
        if self.all().get(name) != cursor:
            self.commit(cursors=self.state["cursors"] | {name: attrs.asdict(cursor)})
