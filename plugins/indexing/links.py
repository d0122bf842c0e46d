"""index-links: a page's links as fields."""

from cobnut.extension_points import Configuration, Document, IndexingFilter, Page, Setting, host_of


class LinksIndexingFilter(IndexingFilter):
    """Adds `outlinks` and `inlinks`, each URL or host once."""

    wants_inlinks = True
    wants_outlinks = True
    settings = (
        Setting("index.links.outlinks.host.ignore", False, bool, "Leave out links to the page's own host."),
        Setting("index.links.inlinks.host.ignore", False, bool, "Leave out links from the page's own host."),
        Setting("index.links.hosts.only", False, bool, "Index the links' hosts instead of their URLs."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._hosts_only = conf.get_bool("index.links.hosts.only")
        self._external_only = {
            field: conf.get_bool(f"index.links.{field}.host.ignore") for field in ("outlinks", "inlinks")
        }

    def filter(self, document: Document, page: Page) -> Document:
        own = host_of(page.url)
        for field, urls in (
            ("outlinks", [link.url for link in page.outlinks]),
            ("inlinks", [link.source for link in page.inlinks]),
        ):
            if self._external_only[field]:
                urls = [url for url in urls if host_of(url) != own]
            document.add(
                field, *dict.fromkeys(filter(None, map(host_of, urls)) if self._hosts_only else urls)
            )
        return document
