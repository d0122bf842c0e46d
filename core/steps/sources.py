"""Vertices that read a crawl's pages, URLs or links for the user's own DAGs."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import attrs
import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import HAS_PAGE, STATUS_LABEL, CrawlDb
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.pages import POINTER_COLUMNS, documents, warn_of_lost
from cobnut.core.store.table import Table
from cobnut.extension_points import DAG, ConfigError, Edge, Movement, Task, Vertex

Transform = Callable[[pl.DataFrame], pl.DataFrame]

_POINTER_BYTES_A_TASK = 256 * 1024  # a few thousand pages
_PAGES_A_PART = 2000


@attrs.frozen
class Source:
    """Stands in for a processor until the DAG is run, since only then is the crawl's state held still."""

    what: str = attrs.field()
    channel: str
    transform: Transform | None

    @what.validator
    def _check(self, _: object, what: str) -> None:
        if what not in ("pages", "urls", "links"):
            raise ConfigError(f"cannot read {what!r}; choose from pages, urls, links")

    def __call__(self, task: Task) -> None:
        raise ConfigError(f"the source {self.channel} can be run only by Crawler.run")

    def table(self, table: Table, task: Task) -> None:
        rows = table.scan(task.index)
        if self.what == "links":
            rows = rows.select("source", "target", "anchor")
        else:
            columns = ("score", "depth", "content_type", "code", "reason", "found_on", "duplicate_of")
            rows = rows.select("url", STATUS_LABEL, *columns, _time("fetched_at"), _time("due"))
        self._write(task, [rows.collect()])

    def pages(self, segments: Folder, task: Task) -> None:
        pointers = task.read("pointers").sort("segment", "part", "url")
        for rows in list(pointers.iter_slices(_PAGES_A_PART))[len(task.committed) :]:
            self._write(task, map(_page_columns, documents(rows, segments)))
            task.commit()

    def _write(self, task: Task, frames: Iterable[pl.DataFrame]) -> None:
        for frame in frames:
            if frame.height:
                task.write(self.channel, self.transform(frame) if self.transform else frame)


def with_sources(dag: DAG, folders: CrawlFolders) -> DAG:
    """The same DAG, with its sources set to read the crawl as it is now."""
    ready = DAG(dag.name).add(*dag.edges)
    for name, vertex in dag.vertices.items():
        if not isinstance(source := vertex.processor, Source):
            incoming = {edge.channel for edge in dag.edges if edge.target == name}
            ready.add(attrs.evolve(vertex, processor=partial(_strictly, source, incoming)))
        elif source.what == "pages":
            # Pages are stored by when they were fetched, so each task takes those of a few stored parts.
            db = CrawlDb(folders.crawldb).require()
            warn_of_lost(db, folders.segments)
            read = partial(source.pages, folders.segments)
            sizes = {"parallelism": max(64, 4 * db.partitions), "task_bytes": _POINTER_BYTES_A_TASK}
            ready.add(
                Vertex(f"{name}-pointers", partial(_pointers, db), db.partitions),
                attrs.evolve(vertex, processor=read, skip_idle=True, **sizes),  # type: ignore[arg-type]
                Edge(f"{name}-pointers", name, Movement.SCATTER_GATHER, "part", "pointers"),
            )
        else:
            table = (LinkDb(folders.linkdb) if source.what == "links" else CrawlDb(folders.crawldb)).require()
            ready.add(
                attrs.evolve(vertex, processor=partial(source.table, table), parallelism=table.partitions)
            )
    return ready


def _strictly(processor: Callable[[Task], object], incoming: set[str], task: Any) -> object:
    """A step leaves out the edges that it does not need, but in a job such a channel is a typing error."""
    task.incoming = incoming
    return processor(task)


def reduce_task(channel: str, reduce: Transform, task: Task) -> pl.DataFrame:
    return reduce(task.read(channel))


def _pointers(db: CrawlDb, task: Task) -> None:
    task.write("pointers", db.scan(task.index).filter(HAS_PAGE).select(POINTER_COLUMNS).collect())


def _page_columns(frame: pl.DataFrame) -> pl.DataFrame:
    renamed = {"url": "document", "content_type": "document_type", "fetched_at": _time("document_time")}
    columns = (
        "url",
        "title",
        "text",
        "content_type",
        "fetched_at",
        "fields",
        "score",
        "depth",
        "duplicate_of",
    )
    return frame.with_columns(**renamed).select(columns)


def _time(column: str) -> pl.Expr:
    return pl.when(pl.col(column) > 0).then(column).cast(pl.Datetime("ms", "UTC")).alias(column)
