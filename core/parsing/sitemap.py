"""Reads sitemaps (sitemaps.org).

Real ones are often not well-formed, so tags are scanned rather than parsed. No entity beyond HTML's is ever
expanded, which leaves nothing for an entity bomb or an external entity to act on.
"""

import gzip
import html
import io
import re
import sys
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime

import attrs

from cobnut.extension_points import path_of

MAX_ENTRIES = 500_000
"""Ten times what the protocol allows, since real sitemaps overshoot."""

_GZIP = b"\x1f\x8b\x08"
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_HEAD = 16_384
_NAME = re.compile(r"site[-_]?map[^/]*\.(?:xml|txt|gz)$|/sitemaps?/.*\.xml(?:\.gz)?$", re.I)
_ROOT = re.compile(rb"(?:[\s\]>\xef\xbb\xbf]++|<!--.*?-->|<[?!][^<>]*+)*+<([\w.-]+:)?([\w.-]+)", re.S)
_LATE_ROOT = re.compile(rb"<([\w.-]+:)?(urlset|sitemapindex)(?:\s[^<>]*)?>\s*<")
"""After whatever the site's software printed first, such as PHP's warnings."""
_TAG = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(/?)([\w:.-]++)([^<>]*+)>((?:[^<]++|<!\[CDATA\[.*?(?:\]\]>|\Z))*+)", re.S
)
_ATTRIBUTE = re.compile(rb"""\s(href|rel)\s*=\s*["']([^"']*)""")
# Only with its semicolon: a bare `&copy=1` is part of a query.
_ESCAPE = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&#?\w{1,8};", re.S)
_URL_LINE = re.compile(rb"(?:^|(?<=\r))(?:\xef\xbb\xbf)?[ \t]*+(https?://[^\r\n]+)", re.I | re.M)
_RECORDS = {b"urlset": b"url", b"sitemapindex": b"sitemap"}
_FEED_RECORDS = {b"rss": b"item", b"rdf": b"item", b"feed": b"entry"}
_DAY = 86_400
_INTERVALS = {
    "always": 60,
    "hourly": 3600,
    "daily": _DAY,
    "weekly": 7 * _DAY,
    "monthly": 30 * _DAY,
    "yearly": 365 * _DAY,
    "never": 2**31 - 1,
}


@attrs.define
class Entry:
    """A URL as the sitemap spells it, which may be relative or no URL at all."""

    url: str
    lastmod: int = 0
    """In milliseconds; 0 if unknown."""
    priority: float | None = None
    interval: int = 0
    """Seconds between changes; 0 if unknown."""


@attrs.define
class Sitemap:
    entries: list[Entry] = attrs.Factory(list)
    children: list[Entry] = attrs.Factory(list)
    """The sitemaps that an index lists."""
    truncated: str | None = None
    """Why some of it was not read: `length`, `encoding` (broken gzip) or `entries`."""


def is_named_like_sitemap(url: str) -> bool:
    return "map" in url.lower() and _NAME.search(path_of(url).partition("?")[0]) is not None


def read_sitemap(body: bytes, *, max_bytes: float, expected: bool) -> Sitemap | None:
    """None if the bytes are no sitemap. Where one is `expected`, a list of URLs or a feed will do too."""
    head = _unpack(body, _HEAD)[0]
    root = _ROOT.match(head)
    if expected and not (root and root[2].lower() in _RECORDS | _FEED_RECORDS):
        root = _LATE_ROOT.search(head) or root
    prefix, kind = ((root[1] or b"").lower(), root[2].lower()) if root else (b"", b"")
    if kind not in _RECORDS and not (expected and (kind in _FEED_RECORDS or not root)):
        return None
    data, truncated = _unpack(body, int(min(max_bytes, sys.maxsize - 1)))
    if kind in _RECORDS:
        found = _records(data, prefix, _RECORDS[kind], b"loc")
    elif root:
        found = _records(data, b"", _FEED_RECORDS[kind], b"link")
    else:
        whole_lines = data[: data.rfind(b"\n") + 1] if truncated else data
        found = (Entry(line[1].decode(errors="replace").strip()) for line in _URL_LINE.finditer(whole_lines))
    entries = [entry for _, entry in zip(range(MAX_ENTRIES), found, strict=False)]
    if next(found, None):
        truncated = "entries"
    if kind == b"sitemapindex":
        return Sitemap([], entries, truncated)
    return Sitemap(entries, [], truncated) if entries or root else None


def _unpack(body: bytes, limit: int) -> tuple[bytes, str | None]:
    """Up to `limit` bytes of the document, and why there are no more."""
    truncated = None
    for _ in range(2):  # servers compress .gz files again
        if body.startswith(_GZIP):
            body, fault = _gunzip(body, limit)
            truncated = truncated or fault
    if len(body) > limit:
        body, truncated = body[:limit], "length"
    if body.startswith(_UTF16_MARKS):
        body = body.decode("utf-16", "replace").encode()
    return body, truncated


def _gunzip(data: bytes, limit: int) -> tuple[bytes, str | None]:
    """Stops just past `limit`, and keeps what came before a fault."""
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while unpacked.tell() <= limit:
                if not unpacked.write(file.read1(_HEAD)):
                    return unpacked.getvalue(), None
    except (OSError, EOFError, zlib.error):
        return unpacked.getvalue(), "encoding"
    return unpacked.getvalue(), "length"


def _records(data: bytes, prefix: bytes, record: bytes, location: bytes) -> Iterator[Entry]:
    """Tags with another prefix than the root's, such as image:loc, belong to extensions."""
    wanted = (record, location, b"lastmod", b"updated", b"pubdate", b"priority", b"changefreq")
    names = {spelling: name for name in wanted for spelling in (name, prefix + name)}
    is_feed = location == b"link"
    fields: dict[bytes, str] = {}
    within = False
    for tag in _TAG.finditer(data):
        closing, spelling, attributes, text = tag.groups(b"")
        name = names.get(spelling.lower())
        if name == record:
            yield from _entry(fields, location)
            fields, within = {}, not closing
        elif name and not closing and (within or not is_feed) and (tag.end() < len(data)):
            if name == b"link" and (link := dict(_ATTRIBUTE.findall(attributes))):
                text = link.get(b"href", b"") if link.get(b"rel", b"alternate") == b"alternate" else b""
            if name == b"loc" and name in fields and not within:  # a bare list of <loc>
                yield from _entry(fields, location)
                fields = {}
            if value := _unescape(text):
                fields.setdefault(name, value)
    yield from _entry(fields, location)


def _unescape(text: bytes) -> str:
    decoded = text.decode(errors="replace")
    return _ESCAPE.sub(
        lambda found: html.unescape(found[0]) if found[1] is None else found[1], decoded
    ).strip()


def _entry(fields: dict[bytes, str], location: bytes) -> Iterator[Entry]:
    if location in fields:
        date = fields.get(b"lastmod") or fields.get(b"updated") or fields.get(b"pubdate")
        interval = _INTERVALS.get(fields.get(b"changefreq", "").lower(), 0)
        yield Entry(fields[location], _milliseconds(date) if date else 0, _priority(fields), interval)


def _priority(fields: dict[bytes, str]) -> float | None:
    try:
        priority = float(fields[b"priority"].replace(",", "."))
    except (KeyError, ValueError):
        return None
    return priority if 0 <= priority <= 1 else None


def _milliseconds(date: str) -> int:
    """A W3C date, which may stop at the year or the month, or the RFC 822 date of an RSS item."""
    try:
        if date[:4].isdigit():
            moment = datetime.fromisoformat(date.upper() + {4: "-01-01", 7: "-01"}.get(len(date), ""))
        else:
            from email.utils import parsedate_to_datetime

            moment = parsedate_to_datetime(date)
        return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
    except (ValueError, OverflowError):
        return 0
