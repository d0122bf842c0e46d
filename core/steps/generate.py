"""Generate: makes a segment's fetch list from what the partitions offer."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import polars as pl

from cobnut.core.fetching.policy import base_delay, queue_of
from cobnut.core.storage import Folder, unique_name
from cobnut.core.store.crawldb import CrawlDb, host_of, variables_of
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.pages import is_stored_in
from cobnut.core.store.segment import LIST, Segment, next_segment_name, segment_names
from cobnut.core.store.table import Layout
from cobnut.core.tools.variables import warn_of_unknown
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
from .hostrules import HOST_EXPRESSIONS, by_host, expression_in, warn_of_host_expressions
from .roots import update_roots
from .select import Selection, expression_of, restricted_status, select, survey

_SHORTEST_ROUND = 5.0
_ROWS_SCANNED_A_SECOND = 3_000_000
_LOOKUPS_AT_ONCE = 64


def new_segment(context: Context, db: CrawlDb, after: Iterable[Segment] = ()) -> Segment:
    """A segment that does not exist until something is committed to it."""
    segments = context.folders.segments
    return Segment(
        segments / next_segment_name([*segment_names(segments), *db.applied, *(s.name for s in after)])
    )


def generate(context: Context, selection: Selection) -> tuple[list[Segment], Counters]:
    CrawlDb(context.folders.crawldb).require()
    with context.writing(context.folders.crawldb):
        db, dag = CrawlDb(context.folders.crawldb), DAG("generate")
        warn_of_expressions(context, db, selection)
        segments: list[Segment] = []
        for _ in range(selection.segments):
            segments.append(new_segment(context, db, segments[-1:]))
        add_generate(context, dag, db, segments, selection)
        counters = context.run(dag).counters
        db.sweep()
    return [segment for segment in segments if segment.exists], counters


def warn_of_expressions(context: Context, db: CrawlDb, selection: Selection) -> None:
    where = "-expr" if selection.expression else "generate.expr"
    warn_of_unknown(expression_of(selection, context.conf), where, db, variables_of)
    warn_of_host_expressions(context.conf, context.folders.hostdb)


def add_generate(
    context: Context, dag: DAG, db: CrawlDb, segments: Sequence[Segment], selection: Selection, **state: Any
) -> None:
    """Adds the vertices up to `generate`, whose channel `list` carries the fetch list."""
    restricted_status(context.conf)
    expression_of(selection, context.conf)
    for setting in HOST_EXPRESSIONS:
        expression_in(context.conf, setting)
    update_roots(context, db)
    hosts = HostDb(context.folders.hostdb)

    def keep_traps(parts: Sequence[Part]) -> None:
        if parts[0].result:
            db.commit(traps=parts[0].result)

    def check(parts: Sequence[Part]) -> None:
        context.watch.check(Counters.total(part.counters for part in parts), nothing_stored=False)

    def commit(parts: Sequence[Part]) -> None:
        for part in parts:
            lists, layouts = part.result
            for segment, listed in zip(segments, lists, strict=False):
                segment.commit(**listed, **state)
            if layouts:
                db.publish(layouts)

    write = partial(_write_lists, db, hosts, [segment.folder for segment in segments], selection)
    dag.add(
        Vertex("survey", partial(survey, db, hosts, selection), on_finish=keep_traps),
        Vertex("select", partial(select, db, hosts.folder, selection), db.partitions, on_finish=check),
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


def _write_lists(
    db: CrawlDb, hostdb: HostDb, folders: Sequence[Folder], selection: Selection, task: Task
) -> tuple[list[dict[str, Any]], list[Layout]]:
    """Returns each segment's state, and the marks for the crawl database."""
    conf: Configuration = task.shared.conf
    left = task.read("candidates").sort("value", "depth", "url", descending=[True, False, False])
    left = with_queues(_without_stale_validators(left, folders[0].parent), conf)
    hosts = hostdb.lookup(left["origin"].unique())
    roots, states, taken = db.state["roots"], [], []
    common = {
        "generated_at": selection.now,
        "first": not db.applied and not segment_names(folders[0].parent),
        "robots_since": selection.refresh_before,
        "for_sitemaps": selection.only_sitemaps,
        "scope": roots["mode"],
        "roots_id": roots["file"],
    }
    for folder in folders:
        rows = _within_count(left, conf)
        if math.isfinite(selection.seconds):
            rows = _within_time(rows, hosts, selection, conf, db.stored_rows)
        rows = rows.head(int(min(selection.top_n, rows.height)))
        if rows.is_empty():
            break
        if folder is not folders[-1]:
            left = left.filter(~pl.col("url").is_in(rows["url"].implode()))
        delays = by_host(conf, "generate.fetch.delay.expr", hostdb.folder, rows["host"])
        listed = rows.rename({"parsed": "stored"}).select(list(LIST))
        task.counters.add("generator", "urls_selected", listed.height)
        task.write("list", listed)
        files = {"list": folder.write_table("list", listed), "roots": unique_name("roots")}
        folder.put(files["roots"], db.folder.get(roots["file"]))
        if hosts.height:
            files["hosts"] = folder.write_table("hosts", hosts.join(listed, on="origin", how="semi"))
        seconds = {host: max(delay, 0) / 1000 for host, delay in delays.items()}
        states.append(common | {"size": listed.height, "files": files, "delays": seconds})
        common["first"] = False
        taken.append(listed["url"])
    if not conf.get_bool("generate.update.crawldb"):
        return states, []
    marked = db.lookup(pl.concat(taken), places=True).with_columns(generated_at=selection.now)
    return states, [db.write_all(marked)]


def _without_stale_validators(rows: pl.DataFrame, segments: Folder) -> pl.DataFrame:
    """A page whose segment has been deleted must be fetched whole."""
    stored = rows["segment"].drop_nulls()
    if stored.is_empty() or stored.is_in(segment_names(segments)).all():
        return rows
    return rows.with_columns(pl.when(is_stored_in(segments)).then(pl.col("etag", "last_modified")))


def _within_count(rows: pl.DataFrame, conf: Configuration) -> pl.DataFrame:
    if rows["most"].is_infinite().all():
        return rows
    key = pl.col("host")
    if conf.get_choice("generate.count.mode") == "domain":
        key = key.replace_strict({host: domain_of(host) for host in rows["host"].unique()})
    return rows.filter(pl.int_range(pl.len()).over(key) < pl.col("most"))


def _within_time(
    rows: pl.DataFrame, hosts: pl.DataFrame, selection: Selection, conf: Configuration, stored_rows: int
) -> pl.DataFrame:
    """A round lasts as long as its longest queue, so none gets much more to do than most others have."""
    if not ((delay := base_delay(conf)) or hosts["crawl_delay"].max()):
        return rows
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
