"""What each page shows, as JSON data. The templates and the API both get it from here."""

import threading
import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

import attrs
import polars as pl

from cobnut.core.diagnosis import diagnose
from cobnut.core.history import History, Record, plugin_costs
from cobnut.core.mirror import readable
from cobnut.core.steps.context import Context
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.core.why import explain
from cobnut.extension_points import ConfigError, Counters, Searcher, StoreError

from . import stored, tables
from .stored import NotFound

T = TypeVar("T")
Data = dict[str, Any]

DROPS = ("errors", "refused", "skipped", "truncated")
_MOST_ROWS = 1000
_MOST_HITS = 10_000
_MOST_POINTS = 240
_ON_OVERVIEW = 8
_KEPT_SECONDS = 60
_LONGEST_TEXT = 500_000


class Query(dict[str, str]):
    """A request's parameters. Blank ones are left out."""

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__((name, value.strip()) for name, value in given.items() if value.strip())

    def number(self, name: str, default: int, most: int) -> int:
        text = self.get(name, str(default))
        if not (text.isdecimal() and len(text) < 12 and 1 <= int(text) <= most):
            raise ConfigError(f"{name} must be a whole number from 1 to {most:,}, not {text[:40]!r}")
        return int(text)

    def window(self, size: int = 50, reach: int = 10**9) -> tuple[int, int]:
        """The offset and length that `page` and `limit` ask for."""
        limit = self.number("limit", size, _MOST_ROWS)
        return (self.number("page", 1, reach // limit) - 1) * limit, limit


def _paged(rows: list[Data], offset: int, total: int) -> Data:
    return {"rows": rows, "offset": offset, "total": total, "more": offset + len(rows) < total}


class Views:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._folders = context.folders
        self.history = History(context.folders.history)
        self._kept: dict[str, tuple[object, float, object]] = {}
        self._working = threading.RLock()
        self._explaining = threading.Lock()
        self._examples = lru_cache(1024)(partial(tables.examples, context.folders.segments))

    def overview(self, query: Query) -> Data:
        runs, census, few = self.history.runs(), self.census(), Query({"limit": str(_ON_OVERVIEW)})
        ended = tuple(run["id"] for run in runs[-2:] if run["state"] != "running")
        found = self._keep("diagnosis", ended, lambda: diagnose(self.history, self._folders.segments))
        rounds = [run for run in runs if run["selected"]]
        return {
            "exists": CrawlDb(self._folders.crawldb).exists,
            "running": next((run for run in reversed(runs) if run["state"] == "running"), None),
            "totals": {name: sum(run[name] for run in runs) for name in ("pages", "errors", "seconds")},
            "diagnosis": found and attrs.asdict(found),
            "timeline": _timeline(runs),
            "statuses": census.statuses,
            "due": census.due,
            "owed": next((run["counters"].get("owed", {}) for run in reversed(runs) if run["segment"]), {}),
            "rounds": _paged(rounds[::-1][:_ON_OVERVIEW], 0, len(rounds)),
            "hosts": self.hosts(Query(query | few | {"page": "1"})),
            "broken": self.broken(few),
            "drops": self.drops(few),
        }

    def search(self, query: Query) -> Data:
        offset, limit = query.window(10, _MOST_HITS)
        filters = [(name, query[name].replace('"', "")) for name in ("site", "type", "lang") if name in query]
        # Filters go first, where a quotation mark that was left open cannot swallow them.
        text = " ".join([*(f'{name}:"{value}"' for name, value in filters), query.get("q", "")]).strip()
        hits = self._searcher().search(readable(self._folders.index), text, limit + 1, offset) if text else ()
        rows = [attrs.asdict(hit) for hit in hits[:limit]]
        return {"query": text, "rows": rows, "offset": offset, "more": len(hits) > limit}

    def hosts(self, query: Query) -> Data:
        offset, limit = query.window()
        runs = [run for run in self.history.runs() if run["selected"] and run["segment"]][-3:]
        version = self._version(), HostDb(self._folders.hostdb).generation, runs and runs[-1]["updated"]
        hosts = self._keep("hosts", version, lambda: tables.hosts(self._folders, self.census(), runs))
        if (column := query.get("sort", "urls")) not in hosts.columns:
            raise ConfigError(f"sort must be one of {', '.join(hosts.columns)}")
        order = query.get("order", "asc" if column == "origin" else "desc")
        if order not in ("asc", "desc"):
            raise ConfigError("order must be asc or desc")
        hosts = hosts.filter(pl.col("origin").str.contains(query.get("host", "").lower(), literal=True))
        hosts = hosts.sort(
            column, pl.col("origin").alias("tie"), descending=[order != "asc", False], nulls_last=True
        )
        rows = hosts.slice(offset, limit).to_dicts()
        return _paged(rows, offset, hosts.height) | {"sort": column, "order": order}

    def broken(self, query: Query) -> Data:
        offset, limit = query.window()
        broken = self.census().broken
        work = partial(tables.with_sources, self._folders.linkdb, broken.slice(offset, limit))
        return _paged(self._keep("broken", (self._version(), offset, limit), work), offset, broken.height)

    def drops(self, query: Query) -> Data:
        offset, limit = query.window()
        totals, last_seen = Counters(), dict[tuple[str, str], Record]()
        for run in self.history.runs():
            counts = {kind: run["counters"].get(kind, {}) for kind in DROPS}
            totals.merge(counts)
            last_seen |= {(kind, reason): run for kind in DROPS for reason in counts[kind] if run["segment"]}
        census = self.census()
        totals["trap"] = {reason: count for reason, (count, _) in census.traps.items()}
        rows = _ranked(totals, (*DROPS, "trap"))
        for row in (shown := rows[offset : offset + limit]):
            trapped = census.traps[row["reason"]][1] if row["kind"] == "trap" else []
            row["examples"] = trapped or self._examples_of(last_seen.get((row["kind"], row["reason"])), row)
        return _paged(shown, offset, len(rows))

    def runs(self, query: Query) -> Data:
        offset, limit = query.window()
        runs = self.history.runs()[::-1]
        return _paged(runs[offset : offset + limit], offset, len(runs))

    def run(self, query: Query) -> Data:
        """Without an id, the run under way, or else the latest round."""
        runs = self.history.runs()
        if "id" in query:
            chosen = [run for run in runs if query["id"] in (run["id"], str(run["number"]))]
        else:
            chosen = [run for run in runs if run["selected"] or run["state"] == "running"] or runs
        if not chosen or not (whole := self.history.get(chosen[-1]["id"])):
            raise NotFound("There is no such run." if runs else "Nothing has run in this crawl yet.")
        run, ids = chosen[-1] | whole, [None, *(run["id"] for run in runs), None]
        drops = [row | {"examples": self._examples_of(run, row)} for row in _ranked(run["counters"], DROPS)]
        neighbours = {"previous": ids[run["number"] - 1], "next": ids[run["number"] + 1]}
        return run | neighbours | {"plugins": plugin_costs(run["counters"]), "drops": drops}

    def url(self, query: Query) -> Data:
        if "url" not in query:
            raise ConfigError("give the URL to look up, as the parameter url")
        if not CrawlDb(self._folders.crawldb).exists:
            raise NotFound("There is no crawl here yet, so nothing is known of any URL.")
        with self._explaining:  # plugins need not be safe for threads
            found = explain(self._context, query["url"])
        offset, limit = query.window()
        links = tables.inlinks(self._folders.linkdb, pl.Series([found.url])).drop("target")
        score = (
            self._searcher().explain(readable(self._folders.index), query["q"], found.url)
            if "q" in query
            else ()
        )
        return found.as_dict() | {
            "stored": stored.pointer(self._folders, found.url) is not None,
            "inlinks": _paged(links.slice(offset, limit).to_dicts(), offset, links.height),
            "scoring": [{"what": what, "value": value} for what, value in score],
        }

    def copy(self, query: Query) -> Data:
        copy = stored.find(self._folders, query.get("url", ""))
        size = len(copy.pop("body"))
        return copy | {"size": size, "text": copy["text"][:_LONGEST_TEXT]}

    def census(self) -> tables.Census:
        return self._keep(
            "census", self._version(), lambda: tables.census(self._folders.crawldb, self._context.conf)
        )

    def _version(self) -> object:
        db = CrawlDb(self._folders.crawldb)
        return db.generation, db.exists and db.state["id"]

    def _keep(self, name: str, version: object, work: Callable[[], T]) -> T:
        """However many browsers watch, a scan is made once. It expires, since URLs come due with time."""
        with self._working:
            kept = self._kept.get(name)
            if not kept or kept[0] != version or time.monotonic() - kept[1] > _KEPT_SECONDS:
                kept = self._kept[name] = version, time.monotonic(), work()
            return cast(T, kept[2])

    def _examples_of(self, run: Record | None, row: Data) -> list[str]:
        if not run or not run["segment"]:
            return []
        seen = self._examples(run["segment"], run["updated"] // 10 if run["state"] == "running" else None)
        # A failed parse is stored with details after the reason that it is counted under.
        return [url for reason, url in seen if reason.startswith(row["reason"])][: tables.EXAMPLES]

    def _searcher(self) -> Searcher:
        if not (searchers := self._context.runtime.chain(Searcher)):
            raise StoreError("no enabled plugin can search; add indexer-local to plugin.includes")
        return searchers[0]


def _ranked(counters: Counters, kinds: tuple[str, ...]) -> list[Data]:
    found = [(kind, reason, count) for kind in kinds for reason, count in counters.get(kind, {}).items()]
    found.sort(key=lambda entry: (-entry[2], entry))
    return [{"kind": kind, "reason": reason, "count": count} for kind, reason, count in found]


def _timeline(runs: list[Record]) -> list[Data]:
    """Totals so far, against the seconds spent running, so that the days between two crawls take no room."""
    points, seconds, pages, errors = [], 0.0, 0, 0
    for run in runs:
        for at, new_pages, new_errors in [(run["started"], 0, 0), *run["samples"]]:
            points.append((at, seconds + at - run["started"], pages + new_pages, errors + new_errors))
        seconds, pages, errors = seconds + run["seconds"], pages + run["pages"], errors + run["errors"]
    thinned = points[: -1 : len(points) // _MOST_POINTS + 1] + points[-1:]
    return [dict(zip(("time", "seconds", "pages", "errors"), point, strict=True)) for point in thinned]
