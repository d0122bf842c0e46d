"""Merges a segment's small parts when it closes: a slow crawl commits one each second."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from cobnut.core.fetching.outbox import PART_BYTES
from cobnut.core.storage import Folder
from cobnut.core.store.segment import SCHEMAS, Segment, StoredPart
from cobnut.extension_points import DAG, Edge, Movement, Part, Task, Vertex

_SMALL_BYTES = PART_BYTES // 16
_FEWEST = 8
_MOST = 500

Merged = list[tuple[StoredPart, list[str]]]
"""Each new part, with the names of those that it replaces."""


def add_compact(dag: DAG, segment: Segment) -> None:
    def commit(parts: Sequence[Part]) -> None:
        if merged := parts[0].result:
            segment.replace_parts(merged)

    dag.add(
        Vertex("compact", partial(_compact, segment.folder), on_finish=commit),
        Edge("parse", "compact", Movement.BROADCAST, channel="done"),
    )


def _compact(folder: Folder, task: Task) -> Merged:
    segment = Segment(folder)
    small = [
        part for part in segment.parts if part.size < _SMALL_BYTES and part.parsed == segment.state["parsed"]
    ]
    if len(small) < _FEWEST:
        return []
    groups: list[list[StoredPart]] = [[]]
    for part in small:
        if len(groups[-1]) >= _MOST or sum(member.size for member in groups[-1]) >= PART_BYTES:
            groups.append([])
        groups[-1].append(part)
    return [(rewrite(task, segment, group), [part.name for part in group]) for group in groups]


def rewrite(
    task: Task, segment: Segment, parts: Sequence[StoredPart], keep: pl.Series | None = None
) -> StoredPart:
    """These parts as one, with only the records of the URLs in `keep` if that is given."""
    task.guard(None)
    files = {}
    for table in SCHEMAS:
        rows = segment.scan(table, parts)
        if keep is not None:
            rows = rows.filter(pl.col("url" if table == "fetch" else "source").is_in(keep.implode()))
        if table == "links":
            rows = rows.filter(
                pl.col("refused").is_null() | pl.struct("target", "refused").is_first_distinct()
            )
        frame = rows.collect()
        if table == "fetch":
            size = int(frame["size"].sum())
        files[table] = segment.folder.write_table(table, frame)
    return StoredPart(files["fetch"], files["fetch"], size, parts[0].parsed, files["parse"], files["links"])
