"""A segment: one round's fetch list, responses, parses and links."""

import time
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any, Literal

import attrs
import polars as pl

from cobnut.core.storage import Folder
from cobnut.extension_points import Counters, datum_schema

from .manifest import Store

_NAME_FORMAT = "%Y%m%d%H%M%S"


def now_ms() -> int:
    return int(time.time() * 1000)


class Kind(IntEnum):
    """What a fetch record is about."""

    PAGE = 0
    ROBOTS = 1
    NOTE = 2
    """No request: only a change in the origin's state."""


class Outcome(IntEnum):
    """How a fetch ended, with Nutch's codes."""

    SUCCESS = 33
    RETRY = 34
    REDIR_TEMP = 35
    REDIR_PERM = 36
    GONE = 37
    NOTMODIFIED = 38

    @property
    def label(self) -> str:
        return f"fetch_{self.name.lower()}"


class Via(IntEnum):
    """How a source leads to a target."""

    LINK = 0
    REDIRECT = 1
    SITEMAP = 2
    """The target is a sitemap."""
    SITEMAP_ENTRY = 3


LIST = datum_schema() | {
    "origin": pl.String(),
    "queue": pl.String(),
    "sitemap": pl.Boolean(),
    "hops": pl.Int32(),
    "listed_at": pl.Int64(),  # its lastmod in a sitemap, which a redirect passes on
    "stored": pl.Boolean(),  # whether an earlier version is in the crawl
    "etag": pl.String(),
    "last_modified": pl.String(),
}

FETCH = LIST | {
    "kind": pl.UInt8(),
    "outcome": pl.UInt8(),
    "final": pl.Boolean(),  # false for an attempt that is to be repeated
    "requested": pl.Boolean(),
    "code": pl.Int32(),
    "cause": pl.String(),  # a few fixed words, to count by
    "reason": pl.String(),
    "elapsed": pl.Int32(),
    "protocol": pl.String(),
    "address": pl.String(),
    "request_headers": pl.String(),
    "headers": pl.String(),
    "size": pl.Int64(),
    "body": pl.Binary(),
    "truncated": pl.String(),
    "location": pl.String(),  # a redirect's target, normalized
    "refused": pl.String(),  # why that target is not followed
    # The origin's state afterwards
    "robots": pl.Binary(),
    "rest_until": pl.Int64(),
    "off_until": pl.Int64(),
    "penalty": pl.Float32(),
    "crawl_delay": pl.Float32(),
    "host_reason": pl.String(),
}

PARSE: dict[str, pl.DataType] = {
    "source": pl.String(),  # the URL that was fetched
    "url": pl.String(),  # the same, except for a document within it
    "fetched_at": pl.Int64(),
    "title": pl.String(),
    "text": pl.String(),
    "content_type": pl.String(),
    "headers": pl.String(),
    "fields": pl.String(),
    "metadata": pl.String(),
    "truncated": pl.String(),
    "outlinks": pl.Int32(),
    "failure": pl.String(),
    "plugin_fault": pl.Boolean(),  # the failure was a plugin's, not the content's
    "is_sitemap": pl.Boolean(),
    "signature": pl.Binary(),
    "noindex": pl.Boolean(),
    "canonical": pl.String(),
    "shape": pl.UInt64(),
    "wording": pl.UInt32(),
    "children": pl.List(pl.String()),
    "db_metadata": pl.String(),  # what db.parsemeta.to.crawldb copies
}

LINKS: dict[str, pl.DataType] = {
    "source": pl.String(),
    "target": pl.String(),
    "anchor": pl.String(),
    "score": pl.Float32(),
    "metadata": pl.String(),
    "via": pl.UInt8(),
    "depth": pl.Int32(),
    "hops": pl.Int32(),
    "lastmod": pl.Int64(),
    "interval": pl.Int64(),
    "shape": pl.UInt64(),
    "refused": pl.String(),
}

IS_RESULT = (pl.col("kind") == Kind.PAGE.value) & pl.col("final")
"""True for the fetch records that say what became of a URL."""

TableName = Literal["fetch", "parse", "links"]
SCHEMAS: dict[TableName, dict[str, pl.DataType]] = {"fetch": FETCH, "parse": PARSE, "links": LINKS}


def frame_of(data: Any, schema: Mapping[str, Any]) -> pl.DataFrame:
    """Columns, or rows as dicts, as a frame."""
    try:
        return pl.DataFrame(data, schema, strict=False)
    except UnicodeError:  # half a surrogate pair, from a server or a parser, must not cost the whole part
        return pl.DataFrame(_encodable(data), schema, strict=False)


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    return list(map(_encodable, value)) if isinstance(value, list) else value


@attrs.frozen
class StoredPart:
    """The files of one batch of fetch records. Its name is that of its first fetch file."""

    name: str
    fetch: str
    size: int = 0
    """Bytes of content."""
    parsed: bool = False
    parse: str | None = None
    links: str | None = None


class Segment(Store):
    kind = "segment"

    def blank(self) -> dict[str, Any]:
        return {
            "generated_at": 0,
            "first": False,  # nothing has been fetched in this crawl before
            "robots_since": 0,  # a robots.txt older than this must be read again
            "for_sitemaps": False,
            "delays": {},  # seconds between requests by host, where generate.fetch.delay.expr gives them
            "size": 0,
            "scope": "any",
            "files": {},  # the fetch list, its hosts' state and the scope's roots
            "roots_id": "",
            "parts": {},
            "merged": {},  # for each part that was compacted away, the part that holds its records
            "sources": [],  # after mergesegs: the segments that it stands for,
            "moved": {},  # and for each of their parts, those here that hold its pages
            "starts": 0,  # how often its fetch has been started
            "awaited": False,  # some fetch task has finished, so the others do not wait for slow hosts
            "fetched": False,
            "parsed": False,
            "parse_version": 0,  # how often it has been parsed to the end
            "counters": {},  # by vertex
        }

    def live_files(self) -> Iterable[str]:
        tables = (getattr(part, table) for part in self.parts for table in SCHEMAS)
        return [*self.state["files"].values(), *filter(None, tables)]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def parts(self) -> list[StoredPart]:
        return [StoredPart(**part) for part in self.state["parts"].values()]

    def part(self, name: str) -> StoredPart:
        """The part that now holds the records first committed under `name`."""
        while name not in self.state["parts"]:
            name = self.state["merged"][name]
        return StoredPart(**self.state["parts"][name])

    def scan(self, table: TableName, parts: Iterable[StoredPart] | None = None) -> pl.LazyFrame:
        files = [file for part in (self.parts if parts is None else parts) if (file := getattr(part, table))]
        return self.folder.scan(files) if files else pl.LazyFrame(schema=SCHEMAS[table])

    def read(self, name: Literal["list", "hosts", "roots"], schema: Mapping[str, Any]) -> pl.DataFrame:
        file = self.state["files"].get(name)
        return self.folder.scan(file).collect() if file else pl.DataFrame(schema=schema)

    def counters(self) -> Counters:
        """What fetch and parse counted."""
        return Counters.total(self.state["counters"].values())

    def put_part(self, part: StoredPart, vertex: str, counters: Counters) -> None:
        counted = Counters().merge(self.state["counters"].get(vertex, {})).merge(counters)
        self.commit(
            parts=self.state["parts"] | {part.name: attrs.asdict(part)},
            counters=self.state["counters"] | {vertex: counted},
        )

    def replace_parts(self, merged: Iterable[tuple[StoredPart, Iterable[str]]]) -> None:
        """Put each new part in the place of those named beside it."""
        parts, aliases = dict(self.state["parts"]), dict(self.state["merged"])
        for part, names in merged:
            parts[part.name] = attrs.asdict(part)
            for name in names:
                del parts[name]
                aliases[name] = part.name
        self.commit(parts=parts, merged=aliases)

    def retire(self) -> None:
        """Delete the segment. It is emptied first, so that a kill leaves no half of one."""
        self.commit(parts={}, merged={}, files={})
        self.folder.delete_all()

    def forget_parse(self) -> None:
        """Make every part unparsed again."""
        parts = {p.name: attrs.asdict(StoredPart(p.name, p.fetch, p.size)) for p in self.parts}
        self.commit(parts=parts, parsed=False, counters=self.state["counters"] | {"parse": {}})


def segment_names(segments: Folder) -> list[str]:
    return [name for name in segments.folders() if len(name) == 14 and name.isdigit()]


def next_segment_name(taken: Iterable[str]) -> str:
    """The later of now and the last name plus a second, so that nothing waits and names keep their order."""
    last = max((name for name in taken if len(name) == 14 and name.isdigit()), default="19700101000000")
    following = datetime.strptime(last, _NAME_FORMAT) + timedelta(seconds=1)
    return max(datetime.now(), following).strftime(_NAME_FORMAT)
