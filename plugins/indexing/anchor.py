"""index-anchor: what other pages call a page."""

from functools import lru_cache

from cobnut.extension_points import Configuration, Document, IndexingFilter, Page, Setting, host_of

_host_of = lru_cache(20_000)(host_of)  # a page is the source of many links


class AnchorIndexingFilter(IndexingFilter):
    """Adds `anchor`: the text of inbound links, each once for every host that uses it."""

    wants_inlinks = True
    settings = (
        Setting(
            "anchorIndexingFilter.deduplicate", False, bool, "Index each anchor text once, ignoring case."
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._once = conf.get_bool("anchorIndexingFilter.deduplicate")

    def filter(self, document: Document, page: Page) -> Document:
        anchors: dict[object, str] = {}
        for link in page.inlinks:
            if text := link.anchor:
                anchors.setdefault(text.lower() if self._once else (_host_of(link.source), text), text)
        document.add("anchor", *anchors.values())
        return document
