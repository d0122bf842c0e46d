"""What the steps that write a partitioned table share."""

from collections.abc import Callable
from functools import partial

import polars as pl

from cobnut.core.calls import PluginFailure, call, call_batch
from cobnut.core.runtime import Runtime
from cobnut.core.store.segment import Segment
from cobnut.core.store.table import Layout, Table
from cobnut.extension_points import (
    DAG,
    ScoringFilter,
    Task,
    Vertex,
    datum_schema,
    datums_from,
    datums_to_frame,
)

from .context import Context

_PAGES_A_TASK = 4000


def tasks_for(context: Context, segment: Segment | None = None) -> int:
    """How many tasks a round's records need at most; `partitions_of` says what each is to cover.

    A task and its share of the shuffle have a cost of their own, so there are no more than memory asks for.
    """
    pages = segment.state["size"] if segment and segment.exists else context.conf.get_int("crawl.top.n")
    enough = max(2 * context.executor.engine.slots, pages // _PAGES_A_TASK)
    return 1 << (enough - 1).bit_length()


def partitions_of(task: Task, table: Table) -> range:
    """Those whose keys the shuffle sends to this task, as both numbers are powers of two."""
    return range(task.index, table.partitions, task.parallelism)


def make_room(context: Context, table: Table, coming: int = 0) -> None:
    """Split the table's partitions until they can hold `coming` more rows."""
    partitions = table.partitions_for(table.stored_rows + coming)
    if partitions == table.partitions:
        return
    layouts = []
    if table.stored_rows:
        vertex = Vertex("split", partial(_split, table, partitions), table.partitions)
        layouts = [part.result for part in context.run(DAG("repartition").add(vertex)).parts["split"]]
    table.publish(layouts, partitions)


def _split(table: Table, partitions: int, task: Task) -> Layout:
    return table.split(task.index, partitions)


def with_datums(rows: pl.DataFrame, datums: pl.DataFrame) -> pl.DataFrame:
    """Crawl database rows with what a plugin made of their `CrawlDatum` columns."""
    return rows.with_columns(datums.select(list(datum_schema())).cast(pl.Schema(datum_schema())).drop("url"))


def score_each(runtime: Runtime, hook: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Pass rows through a scoring hook that changes one datum. A failure leaves that row's score as it is."""
    plugins = runtime.chain(ScoringFilter, hook)
    if not plugins or rows.is_empty():
        return rows
    datums = datums_from(rows)
    for datum in datums:
        for plugin in plugins:
            try:
                call(plugin, datum.url, getattr(plugin, hook), datum)
            except PluginFailure:
                continue
    return with_datums(rows, datums_to_frame(datums))


def score_batch(
    plugin: ScoringFilter, method: Callable[[pl.DataFrame], pl.DataFrame], rows: pl.DataFrame
) -> pl.DataFrame:
    """The same for a batch hook, given as a function from rows to the changed rows."""
    return pl.concat(call_batch(plugin, method, rows, lambda row, _: row)) if rows.height else rows
