"""Carries metadata from a page to the pages that it links to."""

from collections.abc import Iterable, Mapping
from typing import Any

from cobnut.extension_points import (
    Configuration,
    Content,
    CrawlDatum,
    Document,
    IndexingFilter,
    Outlink,
    Page,
    Parse,
    ScoringFilter,
    Setting,
)


def pass_to_links(metadata: Mapping[str, Any], links: Iterable[Outlink]) -> None:
    if metadata:
        for link in links:
            link.metadata = {**(link.metadata or {}), **metadata}


def _picked(metadata: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: metadata[key] for key in keys if key in metadata}


class MetadataScoringFilter(ScoringFilter):
    """Copies chosen metadata from the crawl database to the content, to the parse, and to the links."""

    settings = (
        Setting("scoring.db.md", "", list, "Keys to copy from the crawl database to the content."),
        Setting(
            "scoring.content.md", "", list, "Keys or response headers to copy from the content to the parse."
        ),
        Setting("scoring.parse.md", "", list, "Keys to copy from the parse to the pages that it links to."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._from_datum = conf.get_list("scoring.db.md")
        self._from_content = conf.get_list("scoring.content.md")
        self._from_parse = conf.get_list("scoring.parse.md")

    def before_parse(self, datum: CrawlDatum, content: Content) -> None:
        content.metadata |= _picked(datum.metadata, self._from_datum)

    def after_parse(self, datum: CrawlDatum, content: Content, parse: Parse) -> None:
        for key in self._from_content:
            if (value := content.metadata.get(key, content.headers.get(key.lower()))) is not None:
                parse.metadata[key] = value

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        pass_to_links(_picked(parse.fields | parse.metadata, self._from_parse), links)


class UrlMeta(ScoringFilter, IndexingFilter):
    """Hands a seed's tags down to every page found from it, and indexes them as fields."""

    settings = (Setting("urlmeta.tags", "", list, "Keys of seed metadata to hand down and index."),)

    def __init__(self, conf: Configuration) -> None:
        self._tags = conf.get_list("urlmeta.tags")

    def before_parse(self, datum: CrawlDatum, content: Content) -> None:
        content.metadata |= _picked(datum.metadata, self._tags)

    def after_parse(self, datum: CrawlDatum, content: Content, parse: Parse) -> None:
        parse.metadata |= _picked(datum.metadata, self._tags)

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        # From the datum, so that a page cannot forge a tag with a header or meta tag of the same name.
        pass_to_links(_picked(datum.metadata, self._tags), links)

    def filter(self, document: Document, page: Page) -> Document:
        for tag, value in _picked(page.datum.metadata, self._tags).items():
            document.add(tag, value)
        return document
