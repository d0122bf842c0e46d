"""How far each index has followed the crawl."""

from typing import Any

import attrs

from .manifest import Store


@attrs.frozen
class Cursor:
    """The generations of the crawl and link databases whose changes an index holds."""

    identity: str
    """Of the index and of the crawl database. When either is another, everything is sent again."""
    content: int = 0
    deletes: int = 0
    scores: int = 0
    links: int = 0
    refused: list[str] = attrs.Factory(list)


class Cursors(Store):
    kind = "index"

    def blank(self) -> dict[str, Any]:
        return {"cursors": {}}

    def all(self) -> dict[str, Cursor]:
        return {name: Cursor(**fields) for name, fields in self.state["cursors"].items()}

    def of(self, name: str, identity: str) -> Cursor:
        cursor = self.all().get(name)
        return cursor if cursor and cursor.identity == identity else Cursor(identity)

    def move(self, name: str, cursor: Cursor) -> None:
        if self.all().get(name) != cursor:
            self.commit(cursors=self.state["cursors"] | {name: attrs.asdict(cursor)})
