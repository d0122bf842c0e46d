"""Nutch's tools for the crawl, link and host databases and for segments."""

from .base import CrawlerBase


class DatabaseTools(CrawlerBase):
    pass
