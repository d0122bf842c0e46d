"""The history of a crawl, and its web pages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.core.history import History, Record

from .base import CrawlerBase

if TYPE_CHECKING:
    from cobnut.core.diagnosis import Diagnosis
    from cobnut.core.history.plan import Plan
    from cobnut.core.ui import Server


class Watching(CrawlerBase):
    def history(self) -> list[Record]:
        """Every DAG run, oldest first, with its vertices, edges, attempts and counters."""
        history = History(self.folders.history)
        return [run | (history.get(run["id"]) or {}) for run in history.runs()]

    def diagnosis(self) -> Diagnosis | None:
        """What limited the latest crawl; None until a round has ended."""
        from cobnut.core.diagnosis import diagnose

        return diagnose(History(self.folders.history), self.folders.segments)

    def plan(self) -> Plan:
        """The next round's DAG, which prints as text and has `mermaid()` and `dot()`."""
        from cobnut.core.history.plan import plan

        return plan(self.context)

    def ui(self, port: int | None = None, host: str = "127.0.0.1", token: str | None = None) -> Server:
        """Serve the web pages from a thread, at the result's `url`, until its `close()`.

        On an address other than loopback a token is needed, and one is made up if none is given.
        """
        from cobnut.core.ui import Server

        return Server(self.context, host, port, token)
