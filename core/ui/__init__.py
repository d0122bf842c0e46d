"""The web pages of a crawl, and the JSON API behind them."""

from .server import Server

__all__ = ["Server"]
