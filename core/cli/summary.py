"""What `cobnut crawl` says after each round and at the end, and `cobnut history` later."""

import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from textwrap import TextWrapper

import polars as pl

from cobnut.core.crawler import Crawler
from cobnut.core.history import Record, plugin_costs, span
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.wording import many
from cobnut.extension_points import Counters, RoundReport, Status, StoreError

from .common import printable

_GROUPS = {"errors": "failed", "truncated": "cut short", "skipped": "skipped", "refused": "not followed"}
_FIGURES = ("items", "drops", "failures")
_MISHAPS = {"drops": "dropped", "failures": "failed"}


def _listed(counts: Mapping[str, int], most: int) -> str:
    ranked = sorted(counts.items(), key=lambda entry: -entry[1])
    rest = [many(sum(count for _, count in ranked[most:]), "other")] if ranked[most:] else []
    return printable("; ".join([f"{count:,} {reason}" for reason, count in ranked[:most]] + rest))


class Summary:
    def __init__(self, crawler: Crawler, started: float, *, verbose: bool) -> None:
        self._crawler = crawler
        self._started = started
        self._verbose = verbose
        self._total = Counters()
        self._rounds = 0
        self._undone = 0

    def of_round(self, report: RoundReport) -> str:
        counters = report.counters
        self._total.merge(counters)
        self._rounds += 1
        self._undone = counters.value("generator", "due") - counters.value("fetcher", "done")
        changes = f"{report.new:,} new, {report.changed:,} changed, {report.gone:,} gone"
        line = f"round {report.number}: {report.fetched:,} fetched in {report.seconds:.1f} s ({changes})"
        line += f", {many(counters.value('crawldb', 'urls_added'), 'URL')} found"
        if report.failed:
            line += f", {report.failed:,} failed: {_listed(counters['errors'], 3)}"
        return "\n  ".join([line, *_plugin_table(counters)]) if self._verbose else line

    def of_run(self) -> str:
        total, seconds = self._total, time.time() - self._started
        pages = total.value("fetcher", "pages")
        rounds = many(self._rounds, "round")
        lines = [
            f"{many(pages, 'page')} fetched in {rounds}, {seconds:.1f} s ({pages / seconds:,.1f} pages/s)"
        ]
        state = CrawlDb(self._crawler.folders.crawldb).state
        if not (self._rounds or self._crawler.owed or state["ended_by"]):
            lines = ["Nothing is due. To fetch everything again now, add --refresh."]
        lines += [
            f"  {label}: {_listed(total[group], 8)}" for group, label in _GROUPS.items() if total.get(group)
        ]
        duplicates = total.value("dedup", "documents_marked_duplicate") - total.value(
            "dedup", "documents_restored"
        )
        if duplicates > 0:
            lines.append(f"  duplicates: {duplicates:,}")
        if self._crawler.owed:
            lines.append(f"  still owed: {_listed(self._crawler.owed, 8)}")
        if state["ended_by"] and (count := max(state["waiting"], self._undone)):
            left = many(count, "URL")
            lines.append(f"  ended at {state['ended_by']}, with about {left} left; run it again to go on")
        if plugins := _plugins_in_brief(total):
            lines.append(f"  plugins: {plugins}")
        with suppress(StoreError):  # the crawl is complete, even if its history cannot be read
            if pages and (found := self._crawler.diagnosis()) and found.cause != "none":
                lines.append(printable(found))
        if sys.stderr.isatty():
            wrapper = TextWrapper(shutil.get_terminal_size().columns, "", "    ", break_on_hyphens=False)
            lines = list(map(wrapper.fill, lines))
        return "\n".join(lines)

    def why_nothing(self) -> str | None:
        """The reason, if the crawl holds no page and this run did not get one."""
        crawler = self._crawler
        db = CrawlDb(crawler.folders.crawldb)
        if db.state["pages_fetched"] or not (self._rounds or crawler.owed or db.applied):
            return None
        rows = (
            db.scan_all()
            .sort(pl.col("depth") > 0, pl.col("fetched_at") == 0, -pl.col("hops"))
            .select("url", "status")
        )
        for url, status in rows.head(1).collect(engine="streaming").iter_rows():
            if status != Status.FETCHED:
                return f"nothing was fetched. {url}: {crawler.why(url).summary}"
        return None


def _table(rows: Sequence[Sequence[object]], words: int = 1) -> list[str]:
    """The first `words` columns are set to the left, and the others, which hold figures, to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{'<' if number < words else '>'}{width}}}" for number, width in enumerate(widths))
    return [layout.format(*row).rstrip() for row in cells]


def _plugin_table(counters: Counters) -> list[str]:
    rows = [
        (cost["plugin"], span(cost["seconds"]) if cost["seconds"] else "-", *itemgetter(*_FIGURES)(cost))
        for cost in plugin_costs(counters)
    ]
    return _table([("plugin", "time", *_FIGURES), *rows]) if rows else []


def _plugins_in_brief(counters: Counters) -> str:
    """Those that took a hundredth of all plugins' time, or dropped or failed on anything."""
    costs = plugin_costs(counters)
    least = sum(cost["seconds"] for cost in costs) / 100
    return "; ".join(
        f"{cost['plugin']} {span(cost['seconds'])}"
        + "".join(f", {cost[key]:,} {word}" for key, word in _MISHAPS.items() if cost[key])
        for cost in costs
        if cost["seconds"] > least or cost["drops"] or cost["failures"]
    )


def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def list_runs(runs: Sequence[Record]) -> str:
    rows = [
        (
            *(str(run["number"]), _clock(run["started"]), run["title"], run["state"], span(run["seconds"])),
            *(len(run["attempts"]), run["pages"], run["errors"]),
        )
        for run in runs
    ]
    return "\n".join(
        _table([("run", "started", "DAG", "state", "took", "tasks", "pages", "errors"), *rows], 4)
    )


def describe_run(run: Record) -> str:
    vertices = [(v["name"], v["tasks"], v["attempts"], span(v["seconds"])) for v in run["vertices"]]
    edges = [
        (f"{e['source']} -> {e['target']}", e["channel"], e["records"], e["bytes"]) for e in run["edges"]
    ]
    counted = [
        (group, counts) for group, counts in run["counters"].items() if not group.startswith("plugin_")
    ]
    paragraphs = [
        [f"{run['title']}, started {_clock(run['started'])}: {run['state']} after {span(run['seconds'])}"],
        [run["error"]] if run["error"] else [],
        _table([("vertex", "tasks", "attempts", "busy"), *vertices]),
        _table([("edge", "channel", "records", "bytes"), *edges], 2) if edges else [],
        _plugin_table(run["counters"]),
        [f"{group}: {_listed(counts, len(counts))}" for group, counts in sorted(counted)],
        *(
            [f"{a['vertex']}.{a['task']}, attempt {a['number']} on {a['worker']}:", a["error"].rstrip()]
            for a in run["attempts"]
            if a["error"]
        ),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
