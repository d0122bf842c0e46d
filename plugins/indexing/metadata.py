"""index-metadata: chosen metadata as fields."""

from collections.abc import Mapping
from typing import Any

from cobnut.extension_points import (
    REGEX_TIMEOUT,
    Configuration,
    Document,
    IndexingFilter,
    Page,
    Setting,
    java_regex,
)


class MetadataIndexingFilter(IndexingFilter):
    """Adds a field for each named key of the URL's, the parse's or the response's metadata."""

    settings = (
        Setting("index.db.md", "", list, "Keys of the URL's metadata in the crawl database to index."),
        Setting(
            "index.parse.md", "metatag.description,metatag.keywords", list, "Keys of parse metadata to index."
        ),
        Setting("index.content.md", "", list, "Response headers and keys of content metadata to index."),
        Setting("index.metadata.separator", "", str, "A regular expression at which values are split."),
        Setting("index.metadata.multivalued.fields", "", list, "The fields whose values are split."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._keys = [conf.get_list(f"index.{source}.md") for source in ("db", "parse", "content")]
        name = "index.metadata.separator"
        self._separator = java_regex(conf[name], f"{conf.origin(name)}: {name}")
        self._split = conf.get_list("index.metadata.multivalued.fields") if conf[name] else []

    def filter(self, document: Document, page: Page) -> Document:
        sources = (page.datum.metadata, page.metadata, {**page.headers, **page.metadata})
        for keys, source in zip(self._keys, sources, strict=True):
            for key in keys:
                # What a parse filter found is in the document already, and must not be there twice.
                values = document.fields.pop(key, []) + _values(source, key)
                pieces = [piece for value in values for piece in self._pieces(key, value)]
                document.add(key, *{repr(piece): piece for piece in pieces}.values())
        return document

    def _pieces(self, key: str, value: Any) -> list[Any]:
        if not isinstance(value, str):
            return [] if value is None else [value]
        pieces = self._separator.split(value, timeout=REGEX_TIMEOUT) if key in self._split else [value]
        # Split gives the pattern's groups too, between the pieces.
        return [text for piece in pieces[:: self._separator.groups + 1] if (text := piece.strip())]


def _values(source: Mapping[str, Any], key: str) -> list[Any]:
    value = source.get(key, source.get(key.lower()))
    return value if isinstance(value, list) else [value]
