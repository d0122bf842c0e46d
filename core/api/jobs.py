"""Running your own DAGs over a crawl's data."""

from .base import CrawlerBase


class Jobs(CrawlerBase):
    pass
