"""What `cobnut crawl` says after each round and at the end."""

import time
from collections.abc import Mapping

import polars as pl

from cobnut.core.crawler import Crawler
from cobnut.core.store.crawldb import CrawlDb
from cobnut.extension_points import Counters, RoundReport, Status

from .common import printable

_GROUPS = {"errors": "failed", "truncated": "cut short", "skipped": "skipped", "refused": "not followed"}


def _listed(counts: Mapping[str, int], most: int) -> str:
    ranked = sorted(counts.items(), key=lambda entry: -entry[1])
    rest = [f"{sum(count for _, count in ranked[most:]):,} others"] if ranked[most:] else []
    return printable("; ".join([f"{count:,} {reason}" for reason, count in ranked[:most]] + rest))


class Summary:
    def __init__(self, crawler: Crawler, started: float, *, verbose: bool) -> None:
        self._crawler = crawler
        self._started = started
        self._verbose = verbose
        self._total = Counters()
        self._rounds = 0

    def of_round(self, report: RoundReport) -> str:
        counters = report.counters
        self._total.merge(counters)
        self._rounds += 1
        changes = f"{report.new:,} new, {report.changed:,} changed, {report.gone:,} gone"
        line = f"round {report.number}: {report.fetched:,} fetched in {report.seconds:.1f} s ({changes})"
        line += f", {counters.value('crawldb', 'urls_added'):,} URLs found"
        if report.failed:
            line += f", {report.failed:,} failed: {_listed(counters['errors'], 3)}"
        return "\n".join([line, *self._plugins(counters)]) if self._verbose else line

    def of_run(self) -> str:
        total, seconds = self._total, time.time() - self._started
        pages = total.value("fetcher", "pages")
        rounds = f"{self._rounds:,} round{'s' * (self._rounds != 1)}"
        lines = [f"{pages:,} pages fetched in {rounds}, {seconds:.1f} s ({pages / seconds:,.1f} pages/s)"]
        if not self._rounds and not self._crawler.owed:
            lines = ["Nothing is due. To fetch everything again now, add --refresh."]
        lines += [
            f"  {label}: {_listed(total[group], 8)}" for group, label in _GROUPS.items() if total.get(group)
        ]
        if duplicates := total.value("dedup", "documents_marked_duplicate"):
            lines.append(f"  duplicates: {duplicates:,}")
        if self._crawler.owed:
            lines.append(f"  still owed: {_listed(self._crawler.owed, 8)}")
        return "\n".join(lines)

    def why_nothing(self) -> str | None:
        """The reason, if the crawl holds no page and this run did not get one."""
        crawler = self._crawler
        db = CrawlDb(crawler.folders.crawldb)
        if db.state["pages_fetched"] or not (self._rounds or crawler.owed or db.applied):
            return None
        rows = db.scan_all().sort(pl.col("fetched_at") == 0, -pl.col("hops")).select("url", "status")
        for url, status in rows.head(1).collect(engine="streaming").iter_rows():
            if status != Status.FETCHED:
                return f"nothing was fetched. {url}: {crawler.why(url).summary}"
        return None

    def _plugins(self, counters: Counters) -> list[str]:
        lines = []
        for plugin, items in sorted(counters.get("plugin_items", {}).items()):
            spent, drops, failures = (
                counters.value(f"plugin_{kind}", plugin) for kind in ("us", "drops", "failures")
            )
            lines.append(
                f"  {plugin:<26}{items:>9,} items{spent / 1000:>9,.0f} ms"
                f"{drops:>8,} dropped{failures:>6,} failed"
            )
        return lines
