"""A run of rounds. Its state is in the crawl database, so that a killed run ends as it would have."""

import logging
import math
import time
from collections.abc import Generator, Iterator
from typing import Any

from cobnut.core.dag import Run
from cobnut.core.durations import seconds_in
from cobnut.core.gate import url_options
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.manifest import refuse_nutchs
from cobnut.core.store.segment import Segment, now_ms, segment_names
from cobnut.extension_points import Counters, RoundReport, StoreError

from .context import Context
from .fetch import Fetching
from .generate import new_segment, warn_of_expressions
from .index import Indexing, counted_once, describe_failures, index
from .round import Stores, round_dag
from .select import Selection

log = logging.getLogger("cobnut")

_SCOPES = ("path", "host", "domain", "any")
_SETTLE_EVERY = 10
_MOST_IDLE_ROUNDS = 3
_SHORT_BACKLOG_SECONDS = 2.0


class Crawl:
    def __init__(
        self,
        context: Context,
        rounds: int | None,
        *,
        refresh: bool,
        overlap: bool = False,
        only_sitemaps: bool = False,
    ) -> None:
        self.owed: dict[str, int] = {}
        """By reason, the URLs that the latest look at the crawl database left for later."""
        self._context = context
        self._rounds = math.inf if rounds is None or rounds < 0 else rounds
        self._refresh = refresh
        self._overlap = overlap
        self._only_sitemaps = only_sitemaps
        self._max_pages = context.conf.get_limit("crawl.max.pages")
        try:
            limit = context.conf["crawl.max.time"]
            self._ends_at = math.inf if limit.startswith("-") else time.time() + seconds_in(limit)
        except ValueError as error:
            raise context.conf.error("crawl.max.time", str(error)) from None
        self._indexes = context.conf.get_bool("crawl.index") and not only_sitemaps
        self._index_failures: dict[str, str] = {}
        self._stores: Stores
        self._run: dict[str, Any]

    def run(self) -> Generator[RoundReport]:
        context = self._context
        if not CrawlDb(context.folders.crawldb).exists:
            refuse_nutchs(context.folders.crawldb)
            raise StoreError(f"there is no crawl at {context.folders.root} yet; give it some seeds")
        hook = context.runtime.registry.manager.hook
        where = {"conf": context.conf, "folder": str(context.folders.root)}
        with Stores.writing(context):
            self._stores = Stores(context)
            seeds = self._stores.db.scan_all().filter("seed").select("url").head(1000)
            context.runtime.require_protocol(seeds.collect(engine="streaming")["url"].to_list())
            warn_of_expressions(context, self._stores.db, Selection())
            self._begin()
            hook.cobnut_crawl_started(**where)
            reports = []
            context.listeners.append(self._stop_in_time)
            try:
                for report in self._reports():
                    reports.append(report)
                    hook.cobnut_round_finished(report=report, **where)
                    yield report
            except GeneratorExit:
                if context.abandoned:
                    return
                # The caller has had enough, which ends the run like any limit.
            finally:
                context.listeners.remove(self._stop_in_time)
                context.executor.stopping.clear()
            if self._indexes:
                index(context, Indexing(context.folders))
            self._stores.db.commit(run=None, ended_by=self._limit_reached)
            hook.cobnut_crawl_finished(reports=reports, **where)

    def _begin(self) -> None:
        db = self._stores.db
        command = [str(self._rounds), str(self._max_pages), self._refresh, self._only_sitemaps]
        limits = {
            "scope": self._context.conf.get_choice("crawl.scope"),
            "max_depth": self._context.conf.get_int("crawl.max.depth"),
            "options": url_options(self._context.conf),
        }
        before = db.state["scope"] or "any"
        if db.applied and _SCOPES.index(before) < _SCOPES.index(str(limits["scope"])):
            log.info("The scope was %s. `cobnut reparse` adds the links that it kept out.", before)
        self._run = db.state["run"]
        if (self._run or {}).get("command") != command:
            begun = {"started": now_ms(), "rounds": len(db.applied), "pages": db.state["pages_fetched"]}
            self._run = {"command": command} | begun
        else:
            began = time.strftime("%Y-%m-%d %H:%M", time.localtime(self._run["started"] / 1000))
            log.info("Finishing the run that began at %s and was cut off.", began)
        if self._refresh:
            limits["refresh_before"] = self._run["started"]
        db.commit(run=self._run, **({} if self._only_sitemaps else limits))

    def _reports(self) -> Iterator[RoundReport]:
        context, idle = self._context, 0
        for segment in self._unfinished():
            yield self._round(segment)[0]
        while not self._limit_reached and idle < _MOST_IDLE_ROUNDS:
            if context.executor.stopping.is_set():
                return
            segment = new_segment(context, self._stores.db)
            report, wake = self._round(segment)
            if segment.exists:
                idle = 0 if report.counters.value("fetcher") else idle + 1
                yield report
            elif wake - time.time() <= context.conf.get_float("crawl.wait.max") and wake < self._ends_at:
                context.executor.stopping.wait(wake - time.time())
            else:
                if self._stores.db.state["refresh_before"] and not (self.owed or self._only_sitemaps):
                    self._stores.db.commit(refresh_before=0)
                return

    def _stop_in_time(self, run: Run) -> None:
        """Stop fetching when parsing what has come will take all the time that is left."""
        parsed = run.counters.value("parser")
        backlog = run.counters.value("fetcher", "success") - parsed
        if math.isinf(self._ends_at) or not parsed or "fetch" in run.finished:
            return
        spent = sum(a.ended - a.started for a in run.attempts if a.vertex == "parse" and a.ended)
        seconds = backlog * spent / parsed / self._context.executor.engine.slots
        if seconds > max(self._ends_at - time.time(), _SHORT_BACKLOG_SECONDS):
            self._ends_at = time.time()
            self._context.executor.stopping.set()

    def _unfinished(self) -> Iterator[Segment]:
        context = self._context
        for name in segment_names(context.folders.segments):
            segment = Segment(context.folders.segments / name)
            is_unparsed = context.conf.get_bool("crawl.parse") and not segment.state["parsed"]
            if not segment.exists:  # a generate or a prune was cut off
                if all(".parquet" in file for file in segment.folder.files()) and set(
                    segment.folder.folders()
                ) <= {"manifest"}:
                    segment.folder.delete_all()
            elif segment.state["starts"] and (is_unparsed or self._stores.owe(segment)):
                with context.writing(segment.folder):
                    yield segment

    @property
    def _limit_reached(self) -> str | None:
        left = {
            "its number of rounds": self._rounds_left,
            "crawl.max.pages": self._pages_left,
            "crawl.max.time": self._ends_at - time.time(),
        }
        return next((limit for limit, amount in left.items() if amount <= 0), None)

    @property
    def _rounds_left(self) -> float:
        return float(self._rounds - (len(self._stores.db.applied) - self._run["rounds"]))

    @property
    def _pages_left(self) -> float:
        return float(self._max_pages - (self._stores.db.state["pages_fetched"] - self._run["pages"]))

    def _round(self, segment: Segment) -> tuple[RoundReport, float]:
        """Also returns when something that is held back will be free, in seconds since the epoch."""
        context, stores, started = self._context, self._stores, time.time()
        conf, run_started = context.conf, self._run["started"]
        selection = Selection(
            top_n=min(conf.get_int("crawl.top.n"), self._pages_left),
            only_sitemaps=self._only_sitemaps,
            seconds=conf.get_limit("crawl.round.seconds"),
            retry_before=run_started * conf.get_bool("crawl.retry.on.start"),
            refresh_before=run_started if self._refresh else stores.db.state["refresh_before"],
            stalest_first=self._refresh,
            once_since=run_started * math.isinf(self._rounds),
        )
        box_ends_at = started + 2 * selection.seconds
        is_last = self._rounds_left <= 1 or math.isinf(selection.seconds)
        # Requests that are carried into another round could take the run past its last page.
        is_last |= self._pages_left <= min(stores.db.state["waiting"], conf.get_int("fetcher.threads.fetch"))
        ends_at = min(box_ends_at, self._ends_at)
        fetching = Fetching(segment.folder, stores.db.folder, ends_at, not is_last, stores.hosts.folder)
        number = len({*stores.db.applied, segment.name})
        index_first = self._overlap and not segment.exists
        settle = (number - index_first) % _SETTLE_EVERY == 0
        indexing = Indexing(context.folders, settle=settle) if self._indexes else None
        stores.make_room(context, int(min(selection.top_n, stores.db.state["waiting"])))
        earlier, failed = segment.counters(), set(self._index_failures)
        dag = round_dag(
            context,
            stores,
            fetching,
            segment,
            selection,
            indexing,
            self._index_failures,
            index_first=index_first,
        )
        run = context.run(dag)
        if failures := [failure for failure in self._index_failures.items() if failure[0] not in failed]:
            log.warning("%s", describe_failures(failures))
        stores.sweep()
        segment.sweep()
        counters = Counters.total([earlier, counted_once(run)])
        if "select" in run.parts:
            self.owed = dict(counters.get("owed", {}))
        wakes = [part.result / 1000 for part in run.parts.get("select", ()) if part.result]
        return RoundReport(number, segment.name, time.time() - started, counters), min(
            wakes, default=math.inf
        )
