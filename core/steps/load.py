"""Reads stored parts, in place of the parse vertex, for the steps that run alone."""

from functools import partial
from itertools import groupby

import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.segment import Segment, StoredPart
from cobnut.extension_points import DAG, Task, Vertex

from .handover import hand_on

_PARTS_AT_ONCE = 20
"""A shuffle costs for each task and partition, so a task takes many parts."""


def add_load(dag: DAG, segment: Segment) -> None:
    batches = groupby(enumerate(segment.parts), lambda numbered: numbered[0] // _PARTS_AT_ONCE)
    splits = [[part for _, part in batch] for _, batch in batches]
    dag.add(Vertex("parse", partial(_load, segment.folder), splits=splits))


def _load(folder: Folder, task: Task) -> None:
    segment = Segment(folder)
    parts: list[StoredPart] = task.split
    fetched = pl.concat(segment.scan("fetch", [part]).with_columns(part=pl.lit(part.name)) for part in parts)
    tables = fetched, segment.scan("parse", parts), segment.scan("links", parts)
    hand_on(task, None, *tables)
