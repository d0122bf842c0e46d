from cobnut.extension_points import URLFilter


class NoPdf(URLFilter):
    """Keeps links to PDF files out of the crawl."""

    def filter(self, url: str) -> str | None:
        return None if url.endswith(".pdf") else url
