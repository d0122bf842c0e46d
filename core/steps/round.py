"""One round as one DAG, and the steps that apply stored segments, which are parts of it."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from copy import copy

import attrs

from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.manifest import require_own_place
from cobnut.core.store.segment import Segment
from cobnut.core.store.table import Table
from cobnut.core.tools.mergedb import refilter
from cobnut.core.wording import many
from cobnut.extension_points import DAG, Counters, Edge, Movement, StoreError

from .compact import add_compact
from .context import Context
from .dedup import Dedup, add_dedup
from .fetch import Fetching, add_fetch
from .generate import add_generate
from .index import Indexing, add_index
from .invertlinks import Inversion, add_invertlinks
from .load import add_load
from .parse import Parsing, add_parse
from .select import Selection
from .tables import make_room
from .updatedb import Update, add_updatedb, purged_statuses
from .updatehostdb import add_updatehostdb

log = logging.getLogger("cobnut")

_PARTS_A_WORKER = 20
"""Several seconds of parsing."""
_LINKS_A_PAGE = 60
_ROWS_A_PAGE = 25
"""Fewer are new, but updatedb holds all that a partition's URLs are sent."""


class Stores:
    """The tables that a round updates."""

    def __init__(self, context: Context) -> None:
        self.db = CrawlDb(context.folders.crawldb)
        self.links = LinkDb(context.folders.linkdb)
        self.hosts = HostDb(context.folders.hostdb)

    @staticmethod
    def writing(context: Context) -> AbstractContextManager[None]:
        folders = context.folders
        index = [folders.index] if context.conf.get_bool("crawl.index") else []
        return context.writing(folders.crawldb, folders.linkdb, folders.hostdb, *index)

    def owe(self, segment: Segment) -> bool:
        """Whether any of them has yet to take in the segment as it is now."""
        return self.db.owes(segment) or self.links.owes(segment) or self.hosts.version_of(segment) is None

    def make_room(self, context: Context, pages: int) -> None:
        make_room(context, self.db, pages * _ROWS_A_PAGE)
        make_room(context, self.links, pages * _LINKS_A_PAGE)
        make_room(context, self.hosts)

    def sweep(self) -> None:
        for table in (self.db, self.links, self.hosts):
            table.sweep()


def round_dag(
    context: Context,
    stores: Stores,
    fetching: Fetching,
    segment: Segment,
    selection: Selection,
    indexing: Indexing | None,
    index_failures: dict[str, str],
    *,
    index_first: bool = False,
) -> DAG:
    """What remains to be done for a segment: everything, if it does not exist yet.

    With `index_first`, for a new segment, the earlier rounds are indexed while this one fetches.
    """
    dag, state = DAG(f"round {segment.name}"), segment.state
    will_parse = context.conf.get_bool("crawl.parse") and not state["parsed"]
    if not segment.exists:
        add_generate(context, dag, stores.db, [segment], selection, starts=1)
    if not state["fetched"]:
        if will_parse and context.executor.engine.is_concurrent:
            fetching = attrs.evolve(fetching, most_unparsed=_PARTS_A_WORKER * context.executor.engine.slots)
        add_fetch(context, dag, segment, fetching)
    if indexing and index_first:
        snapshot = copy(stores.db), copy(stores.links)
        add_index(context, dag, attrs.evolve(indexing, snapshot=snapshot), index_failures)
        dag.add(Edge("generate", "index", Movement.BROADCAST, channel="done"))  # so that fetch starts first
    add_parse(context, dag, segment, Parsing(segment.folder, will_parse))
    if will_parse or stores.db.owes(segment):
        add_updatedb(context, dag, Update(stores.db, segment))
    if will_parse or stores.links.owes(segment):
        add_invertlinks(dag, Inversion(stores.links, segment), context)
    if stores.hosts.version_of(segment) is None:
        add_updatehostdb(dag, stores.hosts, segment)
    add_compact(dag, segment)
    add_dedup(dag, stores.db, Dedup.of(context))
    if indexing and not index_first:
        add_index(context, dag, indexing, index_failures)
    context.runtime.registry.manager.hook.cobnut_extend_round(
        dag=dag, conf=context.conf, folder=str(context.folders.root)
    )
    return dag


def updatedb(context: Context, segments: Iterable[Folder], *, additions: bool = True) -> Counters:
    """The host database beside the crawl database is updated too, so that politeness carries over."""
    fetched, counters = _fetched(segments), Counters()
    require_own_place(context.folders.crawldb)
    with context.writing(context.folders.crawldb, context.folders.hostdb):
        db, hosts = CrawlDb(context.folders.crawldb), HostDb(context.folders.hostdb)
        if purged_statuses(context.runtime) and not any(map(db.owes, fetched)):
            counters = refilter(context, normalize=False, filter=False, purge=True)
            db.refresh()
        else:
            _say_what_is_missed(db, fetched)
        for segment in fetched:
            dag = DAG(f"updatedb {segment.name}")
            if db.owes(segment):
                make_room(context, db, segment.state["size"] * _ROWS_A_PAGE)
                add_load(dag, segment)
                add_updatedb(context, dag, Update(db, segment, additions))
            if hosts.version_of(segment) is None:
                add_updatehostdb(dag, hosts, segment)
            if dag.vertices:
                counters.merge(context.run(dag).counters)
        db.sweep()
        hosts.sweep()
    return counters


def invertlinks(context: Context, segments: Iterable[Folder], *, normalize: bool, filter: bool) -> Counters:
    fetched, counters = _fetched(segments), Counters()
    require_own_place(context.folders.linkdb)
    with context.writing(context.folders.linkdb):
        links = LinkDb(context.folders.linkdb)
        _say_what_is_missed(links, fetched)
        for segment in fetched:
            if links.owes(segment):
                make_room(context, links, segment.state["size"] * _LINKS_A_PAGE)
                dag = DAG(f"invertlinks {segment.name}")
                add_load(dag, segment)
                add_invertlinks(dag, Inversion(links, segment, normalize, filter), context)
                counters.merge(context.run(dag).counters)
        links.sweep()
    return counters


def _say_what_is_missed(table: Table, segments: list[Segment]) -> None:
    for segment in segments:
        if not segment.state["parsed"] and (pages := segment.counters().value("fetcher", "success")):
            log.warning(
                "%s is not parsed, so the links of its %s are not added; parse it, and run this again",
                segment.folder,
                many(pages, "page"),
            )
    if segments and not any(map(table.owes, segments)):
        log.info(
            "Every segment given is in %s already. To apply them under other settings, "
            "run `cobnut reparse`, or name a new %s.",
            table.folder,
            table.kind,
        )


def _fetched(folders: Iterable[Folder]) -> list[Segment]:
    segments = sorted((Segment(folder).require() for folder in folders), key=lambda segment: segment.name)
    if not segments:
        raise StoreError("there are no segments to read")
    for segment in segments:
        if not segment.state["fetched"]:
            log.warning("%s is left out, because it has not been fetched to its end", segment.folder)
    return [segment for segment in segments if segment.state["fetched"]]
