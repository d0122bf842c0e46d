"""Merges crawl databases or link databases, and applies today's normalizers and filters to them."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import polars as pl

from cobnut.core.steps.context import Context
from cobnut.core.steps.updatedb import purged_statuses
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb, origin_of
from cobnut.core.store.cursors import note_removed
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.segment import now_ms
from cobnut.core.store.table import Layout, Table
from cobnut.extension_points import DAG, Counters, Edge, Movement, Status, Task, Vertex, dump_json, load_json

from .passes import Vetting, new_output, partitions_of, reading, scan

Keep = Callable[[pl.LazyFrame], pl.DataFrame]

ARRIVALS = dict(CrawlDb.schema) | {"is_stranger": pl.Boolean()}
"""Rows on their way into a crawl database. A stranger's page is not in any segment under its URL."""

_LEFT = [Status.GONE.value, Status.REDIR_TEMP.value, Status.REDIR_PERM.value]
_OF_PAGE = ("segment", "part", "etag", "last_modified", "duplicate_of", "canonical", "children")


def united(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each URL: the one fetched last, with the metadata of all and the newest winning."""
    is_repeated, has_page = rows["url"].is_duplicated(), pl.col("segment").is_not_null()
    # A stored page is given up only for news that it has left.
    has_news = has_page | (~pl.col("is_stranger") & pl.col("status").is_in(_LEFT))
    order = (has_news | ~has_page.any().over("url"), "fetched_at", "due")
    repeated = rows.filter(is_repeated).sort(order, maintain_order=True)
    latest = repeated.with_columns(pl.col("seed").any().over("url"), pl.col("depth").min().over("url"))
    latest = latest.filter(pl.col("url").is_last_distinct())
    # After a 304 or a failure another row may have the newer page, which is the one that mergesegs keeps.
    unsure = latest.filter(has_page, ~pl.col("code").is_between(200, 299))
    pages = repeated.filter(has_page).join(unsure, on="url", how="semi", maintain_order="left")
    pages = pages.sort("segment", "modified_at", maintain_order=True)  # two crawls' segments may share a name
    pages = pages.select("url", *_OF_PAGE, "parsed", "noindex", "signature")
    latest = latest.update(
        pages.unique("url", keep="last").drop("duplicate_of"), on="url", include_nulls=True
    )
    texts = repeated.select("url", "metadata").drop_nulls().group_by("url").agg("metadata")
    metadata = [dump_json(reduce(or_, map(load_json, some))) for some in texts["metadata"].to_list()]
    latest = latest.update(texts.with_columns(metadata=pl.Series(metadata, dtype=pl.String)), on="url")
    return pl.concat([rows.filter(~is_repeated), latest]).drop("is_stranger")


def settle(db: CrawlDb, number: int, arrivals: pl.DataFrame, gone: pl.DataFrame) -> tuple[Layout, int]:
    """Adds rows to a partition and removes others. Also returns how many more URLs wait to be fetched."""
    known = db.lookup(arrivals["url"], number).join(gone, on="url", how="anti")
    rows = united(pl.concat([arrivals, known.with_columns(is_stranger=False)]))
    waiting = [int((some["fetched_at"] == 0).sum()) for some in (rows, known, gone)]
    note_removed(db, gone)
    layout = db.write(number, pl.concat([gone.with_columns(deleted=True), rows]))
    return layout, waiting[0] - waiting[1] - waiting[2]


def publish_settled(db: CrawlDb, results: Sequence[Any], **changes: Any) -> None:
    if any(layout for layout, _ in results):
        waiting = max(db.state["waiting"] + sum(more for _, more in results), 0)
        # Dedup must look at everything again, as the page that others were duplicates of may have gone.
        db.publish((layout for layout, _ in results), waiting=waiting, dedup_rules=None, **changes)
    db.sweep()


def refilter(context: Context, *, normalize: bool, filter: bool, purge: bool = False) -> Counters:
    """Applies the normalizers, the filters and db.update.purge.* to the whole crawl database, in place."""
    vet = partial(
        _send_changed, Vetting(normalize, filter), purged_statuses(context.runtime) if purge else []
    )
    CrawlDb(context.folders.crawldb).require()
    with context.writing(context.folders.crawldb):
        db = CrawlDb(context.folders.crawldb)
        dag = DAG("refilter").add(
            Vertex("vet", vet, splits=partitions_of([db])),
            Vertex("merge", partial(_settle, db), db.partitions, skip_idle=True),
            Edge("vet", "merge", channel="gone"),
            Edge("vet", "merge", Movement.SCATTER_GATHER, "url", "rows"),
        )
        run = context.run(dag)
        context.watch.check(run.counters, nothing_stored=False)
        has_moved = run.counters.value("crawldb_filter", "urls_normalized")
        publish_settled(db, run.results("merge"), roots=None if has_moved else db.state["roots"])
    return run.counters


def mergedb(
    context: Context, folder: Folder, inputs: Sequence[Folder], vetting: Vetting, keep: Keep | None = None
) -> Counters:
    with reading(CrawlDb, *inputs) as sources, new_output(folder), context.writing(folder):
        db, first = CrawlDb(folder), sources[0]
        send = partial(_send_rows, db, vetting, keep or pl.LazyFrame.collect)
        results, counters, state = _merge(context, db, sources, send, _write_rows)
        if len(sources) == 1 and first.state["roots"] and not vetting.normalize:
            # A part of a database keeps the scope of the whole, though its seeds may be left behind.
            state["roots"] = first.state["roots"]
            folder.put(state["roots"]["file"], first.folder.get(state["roots"]["file"]))
        db.publish(
            (layout for layout, _ in results),
            **state,
            **{name: first.state[name] for name in ("scope", "max_depth")},
            changed=1,
            waiting=sum(waiting for _, waiting in results),
            pages_fetched=sum(source.state["pages_fetched"] for source in sources),
        )
    return counters


def mergelinkdb(context: Context, folder: Folder, inputs: Sequence[Folder], vetting: Vetting) -> Counters:
    with reading(LinkDb, *inputs) as sources, new_output(folder), context.writing(folder):
        links = LinkDb(folder)
        layouts, counters, state = _merge(
            context, links, sources, partial(_send_links, vetting), _write_links
        )
        links.publish(layouts, **state)
    return counters


def _merge(
    context: Context,
    table: Table,
    sources: Sequence[Table],
    send: Callable[[Task], None],
    write: Callable[[Any, Task], object],
) -> tuple[list[Any], Counters, dict[str, Any]]:
    """Returns the results of `write`, the counters, and the state that every merged table starts with."""
    partitions = table.partitions_for(sum(source.stored_rows for source in sources))
    dag = DAG(f"merge {table.kind}").add(
        Vertex("read", send, splits=partitions_of(sources)),
        Vertex("merge", partial(write, table), partitions, skip_idle=True),
        Edge("read", "merge", Movement.SCATTER_GATHER, table.key, "rows"),
    )
    run = context.run(dag)
    context.watch.check(run.counters, nothing_stored=False)
    applied = dict(sorted(pair for source in sources for pair in source.applied.items()))
    return run.results("merge"), run.counters, {"partitions": partitions, "applied": applied}


def _vetted(vetting: Vetting, task: Task, rows: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """Which rows are refused or respelt, and the respelt ones under their new URLs."""
    # The filters are about pages, and would refuse a sitemap for its .gz.
    urls = vetting(task.shared, rows["url"], "crawldb").fill_null(rows["url"].set(~rows["sitemap"], None))
    is_changed = urls.ne_missing(rows["url"])
    moved = rows.with_columns(url=urls).filter(is_changed).drop_nulls("url")
    task.counters.add("crawldb_filter", "urls_filtered", urls.null_count())
    task.counters.add("crawldb_filter", "urls_normalized", moved.height)
    # Segments hold a page under its old URL, so it is fetched again under the new one.
    return is_changed, moved.with_columns(
        *(pl.lit(None, CrawlDb.schema[name]).alias(name) for name in _OF_PAGE),
        origin=origin_of(pl.col("url")),
        due=pl.when("parsed").then(pl.col("due").clip(upper_bound=now_ms())).otherwise("due"),
        parsed=False,
        is_stranger=True,
    )


def _send_changed(vetting: Vetting, purged: Sequence[int], task: Task) -> None:
    rows = scan(task).collect()
    is_changed, moved = _vetted(vetting, task, rows)
    is_purged = pl.col("status").is_in(purged)
    task.counters.add("crawldb", "records_removed", rows.select(is_purged.sum()).item())
    task.write("gone", rows.filter(is_purged | is_changed))
    task.write("rows", moved.filter(~is_purged))


def _settle(db: CrawlDb, task: Task) -> tuple[Layout, int]:
    return settle(db, task.index, task.read("rows", ARRIVALS), task.read("gone", db.schema))


def _send_rows(db: CrawlDb, vetting: Vetting, keep: Keep, task: Task) -> None:
    rows = keep(scan(task))
    is_changed, moved = _vetted(vetting, task, rows)
    note_removed(db, rows.filter(is_changed))
    task.write("rows", pl.concat([rows.filter(~is_changed).with_columns(is_stranger=False), moved]))


def _write_rows(db: CrawlDb, task: Task) -> tuple[Layout, int]:
    # The new database counts its generations from the start, and every index takes it as new.
    rows = united(task.read("rows")).with_columns(pl.col("changed").clip(0, 1), rescored=0)
    task.counters.add("crawldb", "urls", rows.height)
    rows = rows.cast(pl.Schema(db.schema))
    return {task.index: [db.store(rows.sort("url"))]}, int((rows["fetched_at"] == 0).sum())


def _send_links(vetting: Vetting, task: Task) -> None:
    links = scan(task).select("target", "source", "anchor").collect()
    ends = (vetting(task.shared, links[end], "linkdb") for end in ("target", "source"))
    task.write("rows", links.with_columns(ends).filter(pl.col("target") != pl.col("source")))


def _write_links(links: LinkDb, task: Task) -> Layout:
    rows = task.read("rows").unique().sort(pl.all())
    rows = rows.filter(pl.int_range(pl.len()).over("target") < task.shared.conf.get_int("linkdb.max.inlinks"))
    task.counters.add("linkdb", "links", rows.height)
    return {task.index: [links.store(rows.with_columns(generation=pl.lit(1, pl.Int64)))]}
