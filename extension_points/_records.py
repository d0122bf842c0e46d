"""The records that plugins receive and return. Times in milliseconds count from the Unix epoch."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from enum import IntEnum
from typing import Any

import attrs


class Status(IntEnum):
    """The state of a URL in the crawl database, with Nutch's codes."""

    UNFETCHED = 1
    FETCHED = 2
    GONE = 3
    REDIR_TEMP = 4
    REDIR_PERM = 5
    NOTMODIFIED = 6
    DUPLICATE = 7
    ORPHAN = 8
    PARSE_FAILED = 9

    @property
    def label(self) -> str:
        """Nutch's name for it, such as `db_fetched`."""
        return f"db_{self.name.lower()}"


@attrs.define
class CrawlDatum:
    """What the crawl database knows of one URL. `metadata` must be JSON data."""

    url: str
    status: Status = Status.UNFETCHED
    score: float = 0.0
    due: int = 0
    """When it is next to be fetched, in milliseconds."""
    interval: int = 0
    """Seconds between fetches."""
    retries: int = 0
    fetched_at: int = 0
    """When it was last requested, in milliseconds; 0 if never."""
    modified_at: int = 0
    """When it was first seen as it is now, in milliseconds; 0 if unknown."""
    depth: int = 0
    """Links between it and the nearest seed."""
    signature: bytes | None = None
    content_type: str | None = None
    metadata: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class Request:
    """One request for a `Protocol` to make."""

    url: str
    headers: dict[str, str] = attrs.Factory(dict)
    """The User-Agent and the conditional headers; a protocol adds its own."""
    max_bytes: float = float("inf")
    """How much of the decoded body to keep."""
    check_address: Callable[[str], None] | None = None
    """To be called with each IP address before connecting to it; raises `FetchError` to forbid it."""
    subrequest: "Callable[[str], Awaitable[Response]] | None" = None
    """For an async protocol that narrows `handles`: fetches a URL through the plain protocol for its scheme.

    robots.txt, the delay and the address check apply, and a refusal raises `FetchError`. It follows no
    redirect. The first call for `url` itself is this request, and is not delayed. A request to any other
    origin than that of `url` is `anonymous`.
    """
    anonymous: bool = False
    """Another origin's page will read the answer: send none of this site's logins or cookies, keep none."""


@attrs.frozen
class Response:
    """The answer to a `Request`. Every protocol reports with HTTP's status codes and header names."""

    status: int
    body: bytes = b""
    """The body with any content coding removed."""
    headers: Sequence[tuple[str, str]] = ()
    truncated: str | None = None
    """Why the body is incomplete: `length` (the size limit), `disconnect`, `encoding` or `time`."""
    address: str | None = None
    request_headers: Sequence[tuple[str, str]] = ()


@attrs.define
class Content:
    """A fetched body, ready to be parsed."""

    url: str
    body: bytes
    content_type: str = "application/octet-stream"
    """The media type, judged from the bytes, the header and the URL."""
    headers: dict[str, str] = attrs.Factory(dict)
    """Response headers by lower-case name; repeated ones are joined by a line break."""
    truncated: str | None = None
    metadata: dict[str, Any] = attrs.Factory(dict)


@attrs.define
class Outlink:
    """A link found on a page. Scoring filters set `score` and `metadata`, which reach its target."""

    url: str
    anchor: str = ""
    score: float = 0.0
    metadata: dict[str, Any] | None = None


@attrs.frozen
class Inlink:
    """A link to a page."""

    source: str
    anchor: str = ""
    score: float = 0.0
    metadata: dict[str, Any] | None = None


@attrs.define
class Parse:
    """One document that a `Parser` made of some content. `fields` and `metadata` must be JSON data."""

    title: str = ""
    text: str = ""
    outlinks: list[Outlink] = attrs.Factory(list)
    fields: dict[str, Any] = attrs.Factory(dict)
    """Free fields, which reach the export, `Crawler.pages()` and the index."""
    metadata: dict[str, Any] = attrs.Factory(dict)
    """Facts for other plugins, such as meta tags by lower-case name."""
    url: str | None = None
    """For a document within the content, such as a member of an archive: its own URL."""
    noindex: bool = False
    nofollow: bool = False
    canonical: str | None = None
    refresh: str | None = None
    """Where a meta refresh sends the reader."""
    truncated: str | None = None
    """The limit at which the parser stopped reading."""
    unfollowed: list[str] = attrs.Factory(list)
    """Links marked rel=nofollow, which are only counted and explained."""
    media: list[str] = attrs.Factory(list)
    """References to its pictures, videos and frames, as written. They tell a gallery from a trap."""
    markup: str | None = attrs.field(default=None, repr=False)
    """The decoded HTML, if that is what was parsed."""
    _dom: Any = attrs.field(default=None, init=False, repr=False, eq=False)

    @property
    def dom(self) -> Any:
        """The page as a selectolax `LexborHTMLParser`, or None if it is not HTML. Built on first use."""
        if self._dom is None and self.markup is not None:
            from selectolax.lexbor import LexborHTMLParser

            self._dom = LexborHTMLParser(self.markup)
        return self._dom


@attrs.frozen
class Page:
    """The latest version of a parsed page."""

    url: str
    title: str
    text: str = attrs.field(repr=False)
    content_type: str
    fetched_at: datetime
    fields: dict[str, Any] = attrs.Factory(dict)
    truncated: str | None = None
    """Why the page is incomplete, if it is."""
    duplicate_of: str | None = None
    segment: str = ""
    datum: CrawlDatum = attrs.field(factory=lambda: CrawlDatum(""), repr=False)
    headers: dict[str, str] = attrs.field(factory=dict, repr=False)
    metadata: dict[str, Any] = attrs.field(factory=dict, repr=False)
    """The metadata of the content and of the parse."""
    inlinks: Sequence[Inlink] = attrs.field(default=(), repr=False)
    """Filled in if an indexing filter has `wants_inlinks`."""
    outlinks: Sequence[Outlink] = attrs.field(default=(), repr=False)
    """Filled in if an indexing filter has `wants_outlinks`."""


@attrs.define
class Document:
    """What an index receives for one page. Every field holds a list of values."""

    id: str
    fields: dict[str, list[Any]] = attrs.Factory(dict)
    boost: float = 1.0

    def add(self, name: str, *values: Any) -> None:
        if values:
            self.fields.setdefault(name, []).extend(values)

    def first(self, name: str, default: Any = None) -> Any:
        return next(iter(self.fields.get(name, ())), default)


@attrs.frozen
class Hit:
    """One search result. `snippet` is plain text; `highlights` are the spans in it that matched."""

    url: str
    title: str
    snippet: str
    score: float
    highlights: Sequence[tuple[int, int]] = ()
