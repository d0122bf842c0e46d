"""The stored copy of a page, and a form of it that is safe to show."""

import mimetypes
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import polars as pl
from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_to_unicode

from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.pages import header_dict
from cobnut.core.store.segment import IS_RESULT, Outcome, Segment
from cobnut.extension_points import CobnutError, resolve

POLICY = (
    "sandbox allow-top-navigation-by-user-activation; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)
# The policy is the defence. These go as well, since a browser may connect early for them whatever it says.
_REMOVED = ["script", "link", "meta", "base", "iframe", "frame", "object", "embed", "template"]
_MARKUP = ("text/html", "application/xhtml+xml")
_LARGEST_SHOWN = 4_000_000


class NotFound(CobnutError):
    """What a request names is not in the crawl."""


def pointer(folders: CrawlFolders, url: str) -> dict[str, Any] | None:
    """The crawl database's row, if it has content. What follows `#` names a document within that."""
    with folders.crawldb.pinned():
        row = CrawlDb(folders.crawldb).get(url.partition("#")[0])
    return row if row and row["segment"] else None


def find(folders: CrawlFolders, url: str) -> dict[str, Any]:
    missing = NotFound(f"There is no stored copy of {url[:200] or 'that page'}.")
    if not (row := pointer(folders, url)):
        raise missing
    with (folder := folders.segments / row["segment"]).pinned():
        if not (segment := Segment(folder)).exists:
            raise missing
        parts = [segment.part(row["part"])]
        is_it = (pl.col("url") == row["url"]) & (pl.col("outcome") == Outcome.SUCCESS.value) & IS_RESULT
        fetches = segment.scan("fetch", parts).filter(is_it)
        fetched = fetches.select("fetched_at", "content_type", "headers", "body").collect().to_dicts()
        parses = segment.scan("parse", parts).filter(pl.col("url") == url, pl.col("failure").is_null())
        parsed = parses.select("title", "text", "truncated").collect().to_dicts()
    if not fetched:
        raise missing
    copy: dict[str, Any] = (
        {"url": url, "title": "", "text": "", "truncated": None} | fetched[-1] | (parsed or [{}])[-1]
    )
    copy |= {"headers": header_dict(copy["headers"]), "body": copy["body"] or b""}
    # Markup that was too much for the parser is too much for us and for the browser.
    is_tame = bool(parsed) and not copy["truncated"] and len(copy["body"]) <= _LARGEST_SHOWN
    return copy | {"is_markup": is_tame and copy["content_type"] in _MARKUP}


def defused(copy: dict[str, Any]) -> str:
    """The page's markup, with its links leading to what the crawl knows of their targets."""
    if not copy["is_markup"]:
        raise NotFound("This copy can be shown only as text.")
    tree = LexborHTMLParser(html_to_unicode(copy["headers"].get("content-type"), copy["body"])[1])
    base = copy["url"]
    with suppress(ValueError):
        base = resolve(base, (tag.attrs["href"] or "") if (tag := tree.css_first("base[href]")) else "")
    tree.strip_tags(_REMOVED)
    for link in tree.css("a[href], area[href]"):
        href = link.attrs.get("href") or ""
        if not href.startswith("#"):
            with suppress(ValueError):
                href = resolve(base, href)
            link.attrs["href"], link.attrs["target"] = f"/url?{urlencode({'url': href})}", "_top"
    return tree.html or ""


def file_name(copy: dict[str, Any]) -> str:
    """The ending is the detected type's. A page is saved as text, so that opening it runs nothing."""
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", copy["url"].rstrip("/").rpartition("/")[2].partition(".")[0])[:80]
    kind = copy["content_type"] or ""
    ending = ".txt" if re.search("^text/|html|[/+]xml", kind) else mimetypes.guess_extension(kind) or ".bin"
    return (stem or "page") + ending
