"""feed: RSS and Atom, through feedparser."""

import io
import re
from typing import Any

from cobnut.extension_points import Configuration, Content, Outlink, Parse, ParseError, Parser

from .extras import require
from .html.limits import cut_to_limits
from .html.tree import Tree
from .links import Resolver
from .text import decode

# feedparser expands the entities that a feed declares, however large that makes it.
_ENTITY = re.compile(r"<!ENTITY[^<>]*>?", re.I)
_FOLLOWED = ("alternate", "next", "prev-archive")  # the last two page through a feed (RFC 5005)


class FeedParser(Parser):
    """Reads RSS and Atom feeds.

    A feed is one page. Its text is that of its entries, and its links lead to the entries' own pages.
    """

    content_types = ("application/rss+xml", "application/atom+xml", "application/rdf+xml")

    def __init__(self, conf: Configuration) -> None:
        require("feedparser", "feeds", "the plugin feed")

    def parse(self, content: Content) -> Parse:
        import feedparser

        feed = feedparser.parse(
            io.BytesIO(
                _ENTITY.sub("", decode(content)[1]).lstrip().encode()
            ),  # it takes bytes for a file name
            response_headers={
                "content-location": content.url,
                "content-type": "application/xml; charset=utf-8",
            },
            sanitize_html=False,
            resolve_relative_uris=False,
        )
        if not feed.get("version"):
            raise ParseError("not a feed")
        parse = Parse(title=_plain(feed.feed.get("title_detail")))
        resolver = Resolver(content.url)
        texts = []
        for entry in (feed.feed, *feed.entries):
            title = _plain(entry.get("title_detail"))
            details = entry.get("content") or [entry.get("summary_detail") or entry.get("subtitle_detail")]
            texts += [title if entry is not feed.feed else "", *map(_plain, details)]
            links = [link.get("href") for link in entry.get("links", ()) if link.get("rel") in _FOLLOWED]
            # An RSS guid that is a permalink stands in for a missing <link>.
            urls = (resolver[link] for link in links or [entry.get("link")] if link)
            parse.outlinks += [Outlink(url, title) for url in urls if url]
        parse.text = "\n".join(filter(None, texts))
        if language := feed.feed.get("language"):
            parse.metadata["language"] = language
        return parse


def _plain(detail: Any) -> str:
    """The text of one of feedparser's values, which may be HTML."""
    if not detail:
        return ""
    if "html" in detail["type"]:
        return Tree(cut_to_limits(detail["value"])[0]).take_text()
    return " ".join(detail["value"].split())
