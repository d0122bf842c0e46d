"""The history of a crawl, and its web pages."""

from .base import CrawlerBase


class Watching(CrawlerBase):
    pass
