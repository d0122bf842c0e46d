"""Prune: frees the space of page versions that have been replaced."""

from functools import partial

import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.pages import relocated
from cobnut.core.store.segment import IS_RESULT, Segment, now_ms, segment_names
from cobnut.extension_points import DAG, Counters, Edge, Movement, Task, Vertex

from .compact import Merged, rewrite
from .context import Context
from .round import Stores


def prune(context: Context, older_than_days: float) -> Counters:
    folders = context.folders
    CrawlDb(folders.crawldb).require()
    with context.writing(folders.crawldb, folders.linkdb):
        stores, before = Stores(context), now_ms() - older_than_days * 86_400_000
        segments = [Segment(folders.segments / name) for name in segment_names(folders.segments)]
        # What a table has yet to take in must stay. A crawl without a link database does not wait for one.
        done = [
            s
            for s in segments
            if not stores.db.owes(s) and not (stores.links.exists and stores.links.owes(s))
        ]
        old = [
            segment for segment in done if segment.state["parsed"] and segment.state["generated_at"] <= before
        ]
        if not old:
            return Counters()
        numbers = {segment.name: number for number, segment in enumerate(old)}
        dag = DAG("prune").add(
            Vertex(
                "pointers", partial(_pointers, stores.db, folders.segments, numbers), stores.db.partitions
            ),
            Vertex("prune", _trim, splits=[segment.folder for segment in old]),
            Edge("pointers", "prune", Movement.SCATTER_GATHER, lambda rows, _: rows["task"]),
        )
        run = context.run(dag)
        for segment, part in zip(old, run.parts["prune"], strict=True):
            if part.result is None:
                segment.retire()
            elif part.result:
                segment.replace_parts(part.result)
                segment.sweep()
    return run.counters


def _pointers(db: CrawlDb, segments: Folder, numbers: dict[str, int], task: Task) -> None:
    rows = db.scan(task.index).select("url", "segment", "part").drop_nulls().collect()
    rows = relocated(rows, segments).filter(pl.col("segment").is_in(list(numbers)))
    task.write("pointers", rows.select("url", task=pl.col("segment").replace_strict(numbers)))


def _trim(task: Task) -> Merged | None:
    """None if nothing in the segment is the latest version of a page."""
    folder: Folder = task.split
    live = task.read("pointers", {"url": pl.String})["url"]
    if live.is_empty():
        task.counters.add("prune", "segments_removed")
        return None
    segment, merged = Segment(folder), []
    for part in segment.parts:
        bodies = (
            segment.scan("fetch", [part]).filter(IS_RESULT, pl.col("size") > 0).select("url").collect()["url"]
        )
        if replaced := (~bodies.is_in(live.implode())).sum():
            task.counters.add("prune", "versions_removed", int(replaced))
            merged.append((rewrite(task, segment, [part], live), [part.name]))
    return merged
