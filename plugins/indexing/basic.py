"""index-basic: the fields that every index wants."""

from cobnut.extension_points import (
    Configuration,
    Document,
    IndexingFilter,
    Page,
    Setting,
    domain_of,
    host_of,
)


class BasicIndexingFilter(IndexingFilter):
    """Adds `url`, `host`, `title`, `content`, `contentType` and `tstamp`, and `domain` if asked."""

    settings = (
        Setting("indexer.max.title.length", -1, int, "Characters of a title to index; -1 is all."),
        Setting("indexer.max.content.length", -1, int, "Characters of a page's text to index; -1 is all."),
        Setting("indexer.add.domain", False, bool, "Add the registered domain as the field `domain`."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._title_length = conf.get_int("indexer.max.title.length")
        self._content_length = conf.get_int("indexer.max.content.length")
        self._add_domain = conf.get_bool("indexer.add.domain")

    def filter(self, document: Document, page: Page) -> Document:
        fields = document.fields
        fields["url"] = [page.url]
        if host := host_of(page.url):
            fields["host"] = [host]
            if self._add_domain:
                fields["domain"] = [domain_of(host)]
        # A parse filter's own title or content is what the user asked for.
        if title := self._cut("title", page.title, self._title_length):
            fields.setdefault("title", [title])
        fields.setdefault("content", [self._cut("content", page.text, self._content_length)])
        fields["contentType"] = [page.content_type]
        fields["tstamp"] = [page.fetched_at]
        return document

    def _cut(self, field: str, text: str, length: int) -> str:
        if 0 <= length < len(text):
            self.counters.add("index", f"cut by indexer.max.{field}.length")
            text = text[:length]
        return text.replace("\ufffd", "")
