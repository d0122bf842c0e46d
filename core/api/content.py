"""Stored content: original files, WARC, checking and reparsing."""

from .base import CrawlerBase


class ContentTools(CrawlerBase):
    pass
