"""Parses stored content again, and brings the databases and indexes up to date with it."""

import math
from collections.abc import Sequence
from functools import partial

import attrs
import polars as pl

from cobnut.core.parsing.part import PartParser
from cobnut.core.runtime import Runtime
from cobnut.core.steps.context import Context
from cobnut.core.steps.dedup import Dedup, dedup
from cobnut.core.steps.index import Indexing, index
from cobnut.core.steps.roots import Scopes, crawl_roots
from cobnut.core.steps.round import Stores, invertlinks, updatedb
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.pages import warn_of_lost
from cobnut.core.store.segment import Segment, StoredPart
from cobnut.extension_points import DAG, Configuration, Counters, Task, Vertex

from .dump import require_sound


def scope_now(conf: Configuration, db: CrawlDb) -> tuple[str, pl.DataFrame]:
    """The scope's mode and roots. Unless crawl.scope is set, the mode is that of the last run."""
    mode = conf.get_choice("crawl.scope")
    if conf.origin("crawl.scope") == "default":
        mode = db.state["scope"] or (db.state["roots"] or {}).get("mode") or mode
    roots = crawl_roots(db, mode)
    return (mode if roots.height else "any"), roots


def reparse(context: Context, folders: Sequence[Folder]) -> Counters:
    CrawlDb(context.folders.crawldb).require()
    segments = [segment for folder in folders if (segment := Segment(folder).require()).state["fetched"]]
    require_sound(folders)
    counters = Counters()
    with Stores.writing(context):
        db = CrawlDb(context.folders.crawldb)
        if not (segments and context.conf.get_bool("crawl.index")):  # else indexing says it
            warn_of_lost(db, context.folders.segments)
        mode, roots = scope_now(context.conf, db)
        # Newest first: should this be cut off, no old version of a page is applied after a newer one.
        for segment in sorted(segments, key=lambda segment: segment.name, reverse=True):
            with context.writing(segment.folder):
                segment.refresh()
                file = segment.folder.write_table("roots", roots)
                scope = {"scope": mode, "roots_id": file, "files": segment.state["files"] | {"roots": file}}
                counters.merge(parse_anew(context, segment, **scope))
        return (
            counters.merge(apply(context, [segment.folder for segment in segments])) if segments else counters
        )


def parse_anew(context: Context, segment: Segment, **changes: object) -> Counters:
    """The earlier parse stays until the whole new one replaces it, in one commit with `changes`."""
    segment.state |= changes
    timeout = context.conf.get_limit("parser.timeout")
    limit = timeout if math.isfinite(timeout) else None
    vertex = Vertex("parse", partial(_parse_part, segment), splits=segment.parts, item_timeout=limit)
    try:
        run = context.run(DAG(f"parse {segment.name}").add(vertex))
        context.watch.check(run.counters, nothing_stored=False)
        segment.commit(
            parts={part.result.name: attrs.asdict(part.result) for part in run.parts["parse"]},
            counters=segment.state["counters"] | {"parse": run.counters},
            parsed=True,
            parse_version=segment.state["parse_version"] + 1,
        )
    finally:
        Segment(segment.folder).sweep()
    return run.counters


def _parse_part(segment: Segment, task: Task) -> StoredPart:
    runtime: Runtime = task.shared
    folder, part = segment.folder, task.split
    normalize, filter = (runtime.conf.get_bool(f"parse.{step}.urls") for step in ("normalize", "filter"))
    judge = runtime.service(Scopes).judge(segment, "outlink", normalize=normalize, filter=filter)
    parser = PartParser(task, judge, for_sitemaps=segment.state["for_sitemaps"])
    parses, links = parser.parse(segment.scan("fetch", [part]).collect())
    # A page on which a plugin fails keeps the parse that it had.
    earlier = segment.scan("parse", [part])
    failed = earlier.join(parses.lazy().filter("plugin_fault"), on="source", how="semi").collect()
    is_kept = pl.col("source").is_in(failed["source"].implode())
    parses = pl.concat([parses.filter(~is_kept), failed])
    links = pl.concat([links, segment.scan("links", [part]).filter(is_kept).collect()], how="diagonal")
    files = {"parse": folder.write_table("parse", parses), "links": folder.write_table("links", links)}
    return attrs.evolve(part, parsed=True, **files)  # type: ignore[no-any-return]


def apply(context: Context, segments: Sequence[Folder]) -> Counters:
    """The rest of a round, for segments that have been parsed."""
    counters = updatedb(context, segments)
    counters.merge(invertlinks(context, segments, normalize=False, filter=False))
    counters.merge(dedup(context, Dedup.of(context)))
    if context.conf.get_bool("crawl.index"):
        counters.merge(index(context, Indexing(context.folders)))
    return counters
