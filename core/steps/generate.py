"""Generate: makes a segment's fetch list from what the partitions offer."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import polars as pl

from cobnut.core.fetching.policy import base_delay, queue_of
from cobnut.core.storage import unique_name
from cobnut.core.store.crawldb import CrawlDb, host_of
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.segment import LIST, Segment, next_segment_name, segment_names
from cobnut.extension_points import (
    DAG,
    Configuration,
    Counters,
    Edge,
    Movement,
    Part,
    Task,
    Vertex,
    domain_of,
)

from .context import Context
from .roots import update_roots
from .select import Selection, expression_of, restricted_status, select, survey

_SHORTEST_ROUND = 5.0
_ROWS_SCANNED_A_SECOND = 3_000_000
_LOOKUPS_AT_ONCE = 64


def new_segment(context: Context, db: CrawlDb) -> Segment:
    """A segment that does not exist until something is committed to it."""
    segments = context.folders.segments
    return Segment(segments / next_segment_name([*segment_names(segments), *db.applied]))


def generate(context: Context, selection: Selection) -> tuple[Segment | None, Counters]:
    CrawlDb(context.folders.crawldb).require()
    with context.writing(context.folders.crawldb):
        db = CrawlDb(context.folders.crawldb)
        segment = new_segment(context, db)
        dag = DAG("generate")
        add_generate(context, dag, db, segment, selection)
        counters = context.run(dag).counters
        db.sweep()
    return segment if segment.exists else None, counters


def add_generate(
    context: Context, dag: DAG, db: CrawlDb, segment: Segment, selection: Selection, **state: Any
) -> None:
    """Adds the vertices up to `generate`, whose channel `list` carries the fetch list."""
    restricted_status(context.conf)
    expression_of(selection, context.conf)
    update_roots(context, db)
    hosts = HostDb(context.folders.hostdb)

    def check(parts: Sequence[Part]) -> None:
        context.watch.check(Counters.total(part.counters for part in parts), nothing_stored=False)

    def commit(parts: Sequence[Part]) -> None:
        for part in parts:
            listed, layouts = part.result
            segment.commit(**listed, **state)
            if layouts:
                db.publish(layouts)

    write = partial(_write_list, db, hosts, segment, selection)
    dag.add(
        Vertex("survey", partial(survey, db, hosts, selection)),
        Vertex("select", partial(select, db, selection), db.partitions, on_finish=check),
        Vertex("generate", write, skip_idle=True, on_finish=commit),
        Edge("survey", "select", Movement.BROADCAST, channel="resting"),
        Edge("survey", "select", Movement.BROADCAST, channel="families"),
        Edge("select", "generate", Movement.BROADCAST, channel="candidates"),
    )


def with_queues(rows: pl.DataFrame, conf: Configuration) -> pl.DataFrame:
    """Adds the columns host and queue."""
    mode = conf.get_choice("fetcher.queue.mode")
    origins = rows.select("origin").unique().with_columns(host=host_of(pl.col("origin")))
    find = partial(queue_of, mode=mode)
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as threads:
        queues = list(threads.map(find, origins["host"]) if mode == "byIP" else map(find, origins["host"]))
    origins = origins.with_columns(queue=pl.Series(queues, dtype=pl.String))
    return rows.join(origins, on="origin", maintain_order="left")


def _write_list(
    db: CrawlDb, hostdb: HostDb, segment: Segment, selection: Selection, task: Task
) -> tuple[dict[str, Any], list[Any]]:
    conf: Configuration = task.shared.conf
    rows = task.read("candidates").sort("value", "depth", "url", descending=[True, False, False])
    rows = _within_count(task, with_queues(rows, conf))
    hosts = hostdb.lookup(rows["origin"].unique())
    if math.isfinite(selection.seconds):
        rows = _within_time(rows, hosts, selection, conf, db.stored_rows)
    rows = rows.head(int(min(selection.top_n, rows.height))).rename({"parsed": "stored"}).select(list(LIST))
    task.counters.add("generator", "urls_selected", rows.height)
    task.write("list", rows)
    folder, roots = segment.folder, db.state["roots"]
    files = {"list": folder.write_table("list", rows), "roots": unique_name("roots")}
    folder.put(files["roots"], db.folder.get(roots["file"]))
    if hosts.height:
        files["hosts"] = folder.write_table("hosts", hosts.join(rows, on="origin", how="semi"))
    layouts = []
    if conf.get_bool("generate.update.crawldb"):
        marked = db.lookup(rows["url"]).with_columns(generated_at=selection.now)
        layouts = [db.write(number, some) for number, some in db.by_partition(marked).items()]
    listed = {
        "generated_at": selection.now,
        "first": not segment_names(folder.parent)[:-1] and not db.applied,
        "robots_since": selection.refresh_before,
        "for_sitemaps": selection.only_sitemaps,
        "size": rows.height,
        "scope": roots["mode"],
        "roots_id": roots["file"],
        "files": files,
    }
    return listed, layouts


def _within_count(task: Task, rows: pl.DataFrame) -> pl.DataFrame:
    conf: Configuration = task.shared.conf
    if (most := conf.get_int("generate.max.count")) <= 0:
        return rows
    key = pl.col("host")
    if conf.get_choice("generate.count.mode") == "domain":
        key = key.replace_strict({host: domain_of(host) for host in rows["host"].unique()})
    kept = rows.filter(pl.int_range(pl.len()).over(key) < most)
    task.counters.add("generator", "urls_skipped_per_host_overflow", rows.height - kept.height)
    return kept


def _within_time(
    rows: pl.DataFrame, hosts: pl.DataFrame, selection: Selection, conf: Configuration, stored_rows: int
) -> pl.DataFrame:
    """A round lasts as long as its longest queue, so none gets much more to do than most others have."""
    delay = base_delay(conf)
    asked = hosts.select(
        "origin", asked=pl.col("crawl_delay").clip(0, conf.get_limit("fetcher.max.crawl.delay"))
    )
    rows = rows.join(asked, on="origin", how="left", maintain_order="left")
    rows = rows.with_columns(delay=pl.col("asked").fill_null(0).clip(lower_bound=delay).max().over("queue"))
    backlogs = rows.group_by("queue").agg(seconds=pl.col("delay").sum())["seconds"]
    # Short rounds keep every queue busy, as long as the pause between rounds stays small beside them.
    shortest = _SHORTEST_ROUND + 10 * stored_rows / _ROWS_SCANNED_A_SECOND
    common = min(
        backlogs.quantile(0.05, "lower") or 0, selection.top_n * delay / len(backlogs) if delay else math.inf
    )
    seconds = min(max(common, shortest), selection.seconds)
    position = pl.int_range(pl.len()).over("queue")
    return rows.filter((position == 0) | ((position + 1) * pl.col("delay") <= seconds))
