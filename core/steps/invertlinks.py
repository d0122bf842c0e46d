"""Invertlinks: stores a segment's links by target."""

from collections.abc import Sequence

import attrs
import polars as pl

from cobnut.core.gate import Gate
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.segment import Segment
from cobnut.core.store.table import File, Layout
from cobnut.extension_points import DAG, Edge, Movement, Part, Task, Vertex

from .context import Context
from .handover import INLINKS
from .tables import partitions_of, tasks_for


@attrs.frozen
class Inversion:
    """The invertlinks vertex's processor."""

    links: LinkDb
    segment: Segment
    normalize: bool = False
    filter: bool = False

    def __call__(self, task: Task) -> Layout:
        rows = task.read("inlinks", INLINKS)
        if self.normalize or self.filter:
            rows = self._vetted(task, rows)
        task.counters.add("linkdb", "links_added", rows.height)
        refetched = task.read("refetched", {"url": pl.String, "stored": pl.Boolean})
        if self.segment.name not in self.links.applied:
            refetched = refetched.filter("stored")
        links, ours = self.links, partitions_of(task, self.links)
        pieces = links.by_partition(rows) if len(ours) > 1 else {task.index: rows}
        markers, layout = refetched.select(source="url"), dict[int, Sequence[File]]()
        for number in ours:
            some = pl.concat([pieces.get(number, rows.clear()), markers], how="diagonal")
            layout |= links.write(number, some.with_columns(generation=links.generation + 1))
        return layout

    def _vetted(self, task: Task, rows: pl.DataFrame) -> pl.DataFrame:
        """Drops the links with an end that is refused now, or is no longer spelt as it was."""
        urls = pl.concat([rows["target"], rows["source"]]).unique().to_list()
        verdicts = task.shared.service(Gate).admit(
            urls, "linkdb", normalize=self.normalize, filter=self.filter
        )
        dropped = pl.Series(
            [url for at, url in enumerate(urls) if verdicts[at] != (url, None)], dtype=pl.String
        )
        return rows.filter(
            ~pl.col("target").is_in(dropped.implode()), ~pl.col("source").is_in(dropped.implode())
        )


def add_invertlinks(dag: DAG, inversion: Inversion, context: Context) -> None:
    links, segment = inversion.links, inversion.segment

    def commit(parts: Sequence[Part]) -> None:
        if segment.exists:
            applied = links.applied | {segment.name: segment.state["parse_version"]}
            links.publish((part.result for part in parts), applied=applied)

    tasks = min(tasks_for(context, segment), links.partitions)
    dag.add(
        Vertex("invertlinks", inversion, tasks, skip_idle=True, on_finish=commit),
        Edge("parse", "invertlinks", Movement.SCATTER_GATHER, "target", "inlinks"),
        Edge("parse", "invertlinks", Movement.BROADCAST, channel="refetched"),
    )
