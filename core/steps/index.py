"""Index: brings each index up to date with what has changed since its cursor."""

import logging
from base64 import b64encode
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any, Literal

import attrs
import polars as pl

from cobnut.core.calls import PluginFailure, call
from cobnut.core.dag import Run
from cobnut.core.gate import Gate
from cobnut.core.mirror import writable
from cobnut.core.outlets import Outlet, outlets
from cobnut.core.runtime import Runtime
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import IS_INDEXED, CrawlDb
from cobnut.core.store.cursors import Cursor, Cursors, removed_since
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.pages import POINTER_COLUMNS, documents, is_lost, is_stored_in, page_from, warn_of_lost
from cobnut.core.store.segment import segment_names
from cobnut.extension_points import (
    DAG,
    Counters,
    Document,
    Edge,
    IndexingFilter,
    Movement,
    Page,
    Part,
    PluginError,
    ScoringFilter,
    Searcher,
    StoreError,
    Task,
    Vertex,
    decode_text,
)

from .context import Context

log = logging.getLogger("cobnut")

_PAGES_AT_ONCE, _LINKS_AT_ONCE = 5000, 2_000_000


@attrs.frozen
class Indexing:
    """The index vertex's processor. Each task serves one outlet."""

    folders: CrawlFolders
    settle: bool = True
    """Also send the pages whose anchors or score changed, and those that were refused before."""
    segments: Mapping[str, Folder] | None = None
    """Send the pages whose latest version is in these segments, whatever the cursor says."""
    deletes: bool = True
    anchors: bool = True
    parameters: Mapping[str, str] = attrs.Factory(dict)
    filter: bool = False
    normalize: bool = False
    """Whether URLs go through the filters, and through the normalizers in the scope `indexer`."""
    binary: Literal["text", "base64"] | None = None
    """How to add each body, as the field binaryContent."""
    snapshot: tuple[CrawlDb, LinkDb] | None = None
    """The databases as they are to be read, where the same DAG goes on to change them."""

    def __call__(self, task: Task) -> tuple[Cursor | None, str | None]:
        """Returns the outlet's new cursor, if it has one, and why the outlet failed, if it did."""
        runtime: Runtime = task.shared
        outlet = next(outlet for outlet in runtime.service(outlets) if outlet.name == task.split)
        db, links = self.snapshot or (CrawlDb(self.folders.crawldb), LinkDb(self.folders.linkdb))
        cursor = Cursors(self.folders.index).of(
            outlet.name, f"{outlet.identity_with(self.parameters)} {db.state['id']}"
        )
        changes, owed = self._changes(runtime, db, links, cursor), []
        if self.segments is None:
            # A page whose segment is gone stays as the index has it. If that is out of date, it is owed.
            lost = pl.col("is_indexed") & is_lost(
                changes["segment"].drop_nulls().unique(), self.folders.segments
            )
            is_behind = (pl.col("changed") > cursor.content) | pl.col("url").is_in(cursor.refused)
            changes, owed = changes.filter(~lost), changes.filter(lost, is_behind)["url"].to_list()
        if self.deletes and (removed := removed_since(db, cursor.deletes)).height:
            removed = removed.join(db.lookup(removed["url"]).filter(IS_INDEXED), on="url", how="anti")
            changes = pl.concat([removed.with_columns(is_indexed=False), changes], how="diagonal")
        sender = attrs.evolve(self, segments=self._homes(cursor)) if self.segments else self
        try:
            cursor, refused = sender._deliver(task, outlet, cursor, changes, db, links)
        except _OutletFailed as failure:
            for name in ("indexed", "deleted"):
                task.counters.get("indexer", {}).pop(name, None)
            if not self.segments:
                return None, str(failure)
            unsent = {*cursor.unsent, *changes["segment"].drop_nulls()}
            return attrs.evolve(cursor, unsent=sorted(unsent)), str(failure)
        if self.deletes:
            cursor = attrs.evolve(cursor, deletes=db.generation)
        if self.segments is None:
            if self.settle or not cursor.content:
                cursor = attrs.evolve(
                    cursor, scores=db.generation, links=links.generation, passes=[], refused=[]
                )
            elif db.generation > cursor.content:
                cursor = attrs.evolve(cursor, passes=[*cursor.passes, [db.generation, links.generation]])
            cursor = attrs.evolve(cursor, content=db.generation, unsent=[])
        elif self.segments:
            sent = set(changes["url"]) if cursor.refused else set()
            left = [url for url in cursor.refused if url.partition("#")[0] not in sent]
            cursor = attrs.evolve(cursor, unsent=[], refused=left)
        return attrs.evolve(cursor, refused=sorted({*cursor.refused, *refused, *owed})), None

    def _homes(self, cursor: Cursor) -> Mapping[str, Folder]:
        """The named segments and, if earlier runs left anything to send, those beside them."""
        named = self.segments or {}
        if not (cursor.unsent or cursor.refused):
            return named
        parents = {str(folder.parent): folder.parent for folder in named.values()}.values()
        return {name: parent / name for parent in parents for name in segment_names(parent)} | dict(named)

    def _deliver(
        self, task: Task, outlet: Outlet, cursor: Cursor, changes: pl.DataFrame, db: CrawlDb, links: LinkDb
    ) -> tuple[Cursor, list[str]]:
        """Opens the outlet only if there is something to send. Returns the ids that it refused, too."""
        if changes.is_empty():
            return cursor, []
        folder = self.folders.index
        # Each batch reads most of the link database, so batches grow with it as far as memory allows.
        size = db.state["pages_fetched"] // max(8, links.stored_rows // _LINKS_AT_ONCE)
        with writable(folder, outlet.name, cursor.files) if folder.is_remote else nullcontext() as mirror:
            with closing(_Delivery(task, outlet, self)) as delivery:
                delivery.open(str(mirror.path if mirror else folder))
                for rows in changes.iter_slices(min(max(size, _PAGES_AT_ONCE), 10 * _PAGES_AT_ONCE)):
                    delivery.send(rows, links)
                refused = delivery.commit()
            if mirror:
                searchable = any(plugin.id == outlet.plugin.id for plugin in task.shared.chain(Searcher))
                cursor = attrs.evolve(
                    cursor, files=mirror.store(plainly=not searchable), searchable=searchable
                )
        return cursor, refused

    def _changes(self, runtime: Runtime, db: CrawlDb, links: LinkDb, cursor: Cursor) -> pl.DataFrame:
        since = min(cursor.content, cursor.deletes) if self.deletes else cursor.content
        is_removed = ~IS_INDEXED & (pl.col("changed") > cursor.deletes) & self.deletes
        is_wanted = pl.col("changed") > cursor.content
        again = pl.Series(dtype=pl.String)
        refused = pl.Series([url.partition("#")[0] for url in cursor.refused], dtype=pl.String)
        if self.segments is not None:
            is_wanted, since = is_stored_in(self.segments), 0
            if cursor.unsent or cursor.refused:
                is_owed = pl.col("segment").is_in(cursor.unsent) | pl.col("url").is_in(refused.implode())
                is_wanted |= is_owed & is_stored_in(self._homes(cursor))
        elif self.settle and cursor.content:
            is_wanted |= (pl.col("rescored") > cursor.scores) & (pl.col("rescored") > pl.col("changed"))
            since = min(since, cursor.scores)
            again = refused
            if links.generation > cursor.links and _wants(runtime, "wants_inlinks"):
                again = pl.concat([again, *(_retitled(db, n, links, cursor) for n in range(db.partitions))])
        elif db.state["changed"] <= since:
            since = db.generation
        rows = db.scan_all(since).filter(is_removed | (IS_INDEXED & is_wanted))
        if len(again):
            rows = pl.concat([rows, db.lookup(again).lazy()]).filter(pl.col("url").is_first_distinct())
        pointers = rows.select(*POINTER_COLUMNS, "children", "changed", is_indexed=IS_INDEXED)
        return pointers.collect(engine="streaming").sort("segment", "part", "url")


def _retitled(db: CrawlDb, partition: int, links: LinkDb, cursor: Cursor) -> pl.Series:
    """The pages whose anchors have changed since they were sent, in the first pass after their own change."""
    is_sent = IS_INDEXED & (pl.col("changed") <= cursor.content)
    pages = db.scan(partition).filter(is_sent).select("changed", target="url").collect()
    contents, anchors = map(pl.Series, zip([cursor.scores, cursor.links], *cursor.passes, strict=True))
    sent_in = contents.search_sorted(pages["changed"], "left")
    return links.retitled(pages.with_columns(since=anchors.gather(sent_in)))


class _OutletFailed(Exception):
    """The index took nothing for certain, so the cursor stays."""


class _Delivery:
    """One task's traffic to one outlet."""

    def __init__(self, task: Task, outlet: Outlet, indexing: Indexing) -> None:
        self._task = task
        self._outlet = outlet
        self._indexing = indexing
        self._runtime: Runtime = task.shared
        self._failed: list[str] = []

    def open(self, folder: str) -> None:
        self._call(self._outlet.open, folder, self._indexing.parameters)

    def send(self, rows: pl.DataFrame, links: LinkDb) -> None:
        counters, indexing = self._task.counters, self._indexing
        removed = rows.filter(~pl.col("is_indexed"))["url"]
        for url in (*removed, *rows["children"].explode().drop_nulls()):
            self._call(self._outlet.delete, self._id_of(url) or url)
        counters.add("indexer", "deleted", len(removed))
        rows = rows.filter("is_indexed")
        if indexing.anchors and _wants(self._runtime, "wants_inlinks"):
            most = self._runtime.conf.get_int("linkdb.max.inlinks")
            inlinks = links.inlinks(rows["url"]).sort("target", "source", "anchor").group_by(url="target")
            lists = inlinks.agg(sources=pl.col("source").head(most), anchors=pl.col("anchor").head(most))
            rows = rows.join(lists, on="url", how="left")
        segments = indexing.segments or indexing.folders.segments
        outlinks = _wants(self._runtime, "wants_outlinks")
        for frame in documents(rows, segments, outlinks=outlinks, bodies=bool(indexing.binary)):
            self._task.guard(None)
            for row in frame.iter_rows(named=True):
                self._send_page(page_from(row), row.get("body"))

    def commit(self) -> list[str]:
        """Returns the ids that are to be sent again."""
        refused: Mapping[str, str] = self._call(self._outlet.commit)
        for url, reason in list(refused.items())[:10]:
            log.warning(
                "%s refused %s, which the next run will send again: %s", self._outlet.name, url, reason
            )
        self._task.counters.add("owed", f"refused by {self._outlet.name}", len(refused))
        return [*refused, *self._failed]

    def close(self) -> None:
        self._call(self._outlet.close)

    def _id_of(self, url: str) -> str | None:
        normalize, filter = self._indexing.normalize, self._indexing.filter
        if not (normalize or filter):
            return url
        url, refusal = self._runtime.service(Gate).admit(
            [url], "indexer", normalize=normalize, filter=filter
        )[0]
        return None if refusal else url

    def _send_page(self, page: Page, body: bytes | None) -> None:
        counters = self._task.counters
        if (url := self._id_of(page.url)) is None:
            counters.add("indexer", "urls_filtered")
            return
        if url != page.url:
            page = attrs.evolve(page, url=url)
        if body is not None:
            is_text = self._indexing.binary == "text"
            text = (
                decode_text(body, page.headers.get("content-type")) if is_text else b64encode(body).decode()
            )
            page.fields["binaryContent"] = text
        try:
            document = document_for(self._runtime, page)
        except PluginFailure as failure:
            counters.add("errors", failure.reason)
            self._failed.append(page.url)
            return
        if document is None:
            counters.add("indexer", "skipped_by_indexing_filter")
            self._call(self._outlet.delete, page.url)
        else:
            self._call(self._outlet.write, document)
            counters.add("indexer", "indexed")

    def _call(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            return call(self._outlet.plugin, self._outlet.name, method, *arguments)
        except StoreError:
            raise
        except PluginFailure as failure:
            raise _OutletFailed(str(failure).removeprefix(f"{failure.reason}: ")) from failure
        except PluginError as error:
            raise _OutletFailed(str(error)) from error


def _wants(runtime: Runtime, attribute: str) -> bool:
    return any(getattr(plugin, attribute) for plugin in runtime.chain(IndexingFilter))


def document_for(runtime: Runtime, page: Page) -> Document | None:
    """What the indexes get for a page, or None if a filter keeps it out."""
    boost = 1.0
    for scoring in runtime.chain(ScoringFilter, "indexer_score"):
        boost = call(scoring, page.url, scoring.indexer_score, page, boost)
    digest = (page.datum.signature or b"").hex()
    fields: dict[str, list[Any]] = {
        "id": [page.url],
        "segment": [page.segment],
        "digest": [digest],
        "boost": [boost],
    }
    document = Document(page.url, fields, boost)
    for name, value in page.fields.items():
        if value is not None and name not in ("id", "segment", "digest", "boost"):
            document.add(name, *(value if isinstance(value, list) else [value]))
    for plugin in runtime.chain(IndexingFilter):
        if (filtered := call(plugin, page.url, plugin.filter, document, page)) is None:
            plugin.counters.add("plugin_drops", plugin.id)
            return None
        document = filtered
    return document


def add_index(context: Context, dag: DAG, indexing: Indexing, failures: dict[str, str]) -> None:
    """Adds `index` for the outlets that are not in `failures`, and puts those that fail there."""
    names = [outlet.name for outlet in context.runtime.service(outlets) if outlet.name not in failures]

    def commit(parts: Sequence[Part]) -> None:
        cursors = Cursors(indexing.folders.index)
        for name, part in zip(names, parts, strict=True):
            cursor, failure = part.result
            if failure is None:
                context.watch.check(part.counters, nothing_stored=False)
            else:
                failures[name] = failure
            if cursor:
                cursors.move(name, cursor)
        if cursors.folder.is_remote:
            cursors.sweep()

    dag.add(Vertex("index", indexing, splits=names, on_finish=commit, speculative=False))
    for source in ("dedup", "invertlinks", "compact"):
        if source in dag.vertices:
            dag.add(Edge(source, "index", Movement.BROADCAST, channel="done"))


def index(context: Context, indexing: Indexing) -> Counters:
    CrawlDb(indexing.folders.crawldb).require()
    if not context.runtime.service(outlets):
        log.warning("Nothing is indexed: plugin.includes enables no index writer, such as indexer-local")
    failures: dict[str, str] = {}
    with context.writing(indexing.folders.index), indexing.folders.crawldb.pinned():
        if indexing.segments is None:
            warn_of_lost(CrawlDb(indexing.folders.crawldb), indexing.folders.segments)
        dag = DAG("index")
        add_index(context, dag, indexing, failures)
        counters = counted_once(context.run(dag))
    if failures:
        raise PluginError(describe_failures(failures.items()))
    return counters


def counted_once(run: Run) -> Counters:
    """The run's counters, in which a document that went to several indexes counts as one."""
    counters = Counters().merge(run.counters)
    for name in counters.get("indexer", ()):
        counters["indexer"][name] = max(part.counters.value("indexer", name) for part in run.parts["index"])
    return counters


def describe_failures(failures: Collection[tuple[str, str]]) -> str:
    causes = "; ".join(f"{name} failed: {cause}" for name, cause in failures)
    return f"{causes}. Nothing is lost: the next run sends what it has not taken"
