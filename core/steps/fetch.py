"""Fetch: works through a segment's list, committing what comes as it goes."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from zlib import crc32

import attrs
import polars as pl

from cobnut.core.fetching import records
from cobnut.core.fetching.fetcher import Fetcher
from cobnut.core.fetching.job import Job
from cobnut.core.runtime import Runtime
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.segment import FETCH, IS_RESULT, LIST, Segment, StoredPart, frame_of, now_ms
from cobnut.extension_points import (
    DAG,
    Counters,
    Edge,
    Movement,
    Part,
    PluginError,
    Status,
    Task,
    Vertex,
    host_of,
    origin_of,
)

from .context import Context
from .roots import Scopes

log = logging.getLogger("cobnut")

_PART_SECONDS = 1.0
_FEWEST_RECORDS, _MOST_RECORDS = 16, 400


@attrs.frozen
class Fetching:
    """The fetch vertex's processor."""

    segment: Folder
    crawldb: Folder | None = None
    """Where to look for redirect targets that need no fetch."""
    ends_at: float = math.inf
    """In seconds since the epoch."""
    has_next_round: bool = False
    hostdb: Folder | None = None
    """Where to look for hosts that no redirect may disturb."""
    most_unparsed: float = math.inf
    """No request starts while more parts than this wait for a parser."""

    def __call__(self, task: Task) -> bool:
        """Returns whether it got any page."""
        runtime: Runtime = task.shared
        fetcher = runtime.service(Fetcher)
        job = self._job(task, Segment(self.segment))
        finished = fetcher.start(job)
        more, is_fruitful, done = True, False, 0
        while more:
            taken, more = fetcher.outbox.take(_part_size(done, len(job.rows) - done), _PART_SECONDS)
            done += len(taken)
            task.guard(None)
            if taken:
                records.count(taken, task.counters)
                is_fruitful |= task.counters.value("fetcher", "done") > task.counters.value("errors")
                task.write("fetch", frame_of(taken, FETCH))
                task.commit(sum(record["size"] for record in taken))
                taken.clear()  # or its bodies would stay while the next part gathers
            if more:
                state = Segment(self.segment).state
                fetcher.hold(sum(not part["parsed"] for part in state["parts"].values()) > self.most_unparsed)
                if state["awaited"]:
                    job.others_wait.set()
        finished.result()
        return is_fruitful

    def _job(self, task: Task, segment: Segment) -> Job:
        runtime: Runtime = task.shared
        rows, hosts = task.read("list", LIST), segment.read("hosts", HostDb.schema)
        done, redirects = [], []

        def owns(queue: str) -> bool:
            return crc32(queue.encode()) % task.parallelism == task.index

        if segment.parts:
            stored = segment.scan("fetch").drop("body")
            hosts = HostDb.combine(pl.concat([hosts, HostDb.summarize(stored)]))
            done = stored.filter(IS_RESULT).select("url").collect()["url"].to_list()
            followed = stored.filter(IS_RESULT, pl.col("location").is_not_null(), pl.col("refused").is_null())
            redirects = [row for row in followed.collect().iter_rows(named=True) if owns(row["queue"])]
        since = runtime.service(_FirstTask).started
        untouched = segment.state["first"] and segment.state["starts"] == 1 and task.attempt == 1
        minutes = runtime.conf.get_limit("fetcher.timelimit.mins")
        return Job(
            rows=rows.to_dicts(),
            hosts=hosts.to_dicts(),
            judge=runtime.service(Scopes).judge(segment, "fetcher"),
            quiet_since=-math.inf if untouched else since,
            robots_since=segment.state["robots_since"],
            owns=owns,
            stopping=lambda: task.stopping,
            known=self._known,
            done=done,
            redirects=redirects,
            delays=_queue_delays(rows, segment.state["delays"]),
            ends_at=time.monotonic() + min(self.ends_at - time.time(), minutes * 60),
            has_next_round=self.has_next_round,
        )

    def _known(self, urls: list[str]) -> dict[str, int]:
        if not (self.crawldb and self.hostdb):
            return {}
        statuses = dict(CrawlDb(self.crawldb).lookup(pl.Series(urls)).select("url", "status").iter_rows())
        hosts = HostDb(self.hostdb).lookup(pl.Series(list(map(origin_of, urls))))
        resting = set(hosts.filter(pl.max_horizontal("rest_until", "off_until") > now_ms())["origin"])
        return statuses | {url: Status.UNFETCHED for url in urls if origin_of(url) in resting}


def _part_size(done: int, left: int) -> int:
    """Small at first, so that parsing starts early, and at the end, so that all cores finish together."""
    left = abs(left)  # redirects and retries take a task past the end of its list
    return max(min(2 * done, left // 3, _MOST_RECORDS), _FEWEST_RECORDS)


class _FirstTask:
    """Whoever fetched before this process did may have sent a request until now."""

    def __init__(self, runtime: Runtime) -> None:
        self.started = time.monotonic()


def add_fetch(context: Context, dag: DAG, segment: Segment, fetching: Fetching) -> None:
    """Adds `fetch`, and if the DAG has no `generate`, one that reads the stored list."""
    if "generate" not in dag.vertices:
        segment.commit(starts=segment.state["starts"] + 1)
        dag.add(Vertex("generate", partial(_read_list, segment)))

    def keep(part: Part) -> None:
        if file := part.files.get("fetch"):
            segment.put_part(StoredPart(file, file, part.result), "fetch", part.counters)
        elif part.result and tasks > 1:
            segment.commit(awaited=True)

    def close(parts: Sequence[Part]) -> None:
        if not segment.exists:
            return
        try:
            context.watch.check(
                Counters(segment.state["counters"].get("fetch", {})), nothing_stored=segment.state["first"]
            )
        except PluginError:
            segment.commit(parts={}, counters={})
            raise
        segment.commit(fetched=True)

    outputs = {"fetch": str(segment.folder)}
    tasks = context.fetch_tasks
    dag.add(
        Vertex(
            "fetch", fetching, tasks, None, outputs, True, dedicated=True, on_commit=keep, on_finish=close
        ),
        Edge("generate", "fetch", Movement.SCATTER_GATHER, "queue", "list"),
    )


def _queue_delays(rows: pl.DataFrame, by_host: Mapping[str, float]) -> dict[str, float]:
    """A queue that several hosts share gets the longest of their delays."""
    pairs = rows.select("origin", "queue").unique().iter_rows() if by_host else ()
    delays = sorted(
        (by_host[host_of(origin)], queue) for origin, queue in pairs if host_of(origin) in by_host
    )
    return {queue: delay for delay, queue in delays}


def _read_list(segment: Segment, task: Task) -> None:
    rows = segment.read("list", LIST)
    task.counters.add("generator", "urls_selected", rows.height)
    task.write("list", rows)


def fetch(context: Context, folder: Folder) -> Counters:
    Segment(folder).require()
    with context.writing(folder):
        segment = Segment(folder)
        if segment.state["fetched"]:
            log.warning("%s has been fetched already", folder)
            return Counters()
        dag = DAG("fetch")
        add_fetch(context, dag, segment, Fetching(folder))
        context.run(dag)
        segment.sweep()
    return segment.counters()
