"""Moving records between tasks."""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise
from zlib import crc32

import polars as pl

from cobnut.core.storage import Folder, unique_name
from cobnut.extension_points import DagError, Edge, Movement

from .messages import Block, Route

_READS_AT_ONCE = 16
PARTITION_COLUMN = "__partition"
"""Dropped from the rows as they are split."""


def partition_of(keys: pl.Series, partitions: int) -> pl.Series:
    """Each key's partition, by a hash that no version of any library will change."""
    if partitions == 1:
        return pl.zeros(len(keys), pl.UInt32, eager=True)
    values = keys if keys.dtype == pl.Binary else keys.cast(pl.String).cast(pl.Binary)
    return pl.Series(list(map(crc32, values.fill_null(b"").to_list())), dtype=pl.UInt32) % partitions


def split_by(frame: pl.DataFrame, numbers: pl.Series) -> dict[int, pl.DataFrame]:
    """The rows of `frame`, grouped by their entry in `numbers`."""
    groups = frame.with_columns(numbers.alias(PARTITION_COLUMN)).partition_by(
        PARTITION_COLUMN, as_dict=True, include_key=False
    )
    return {number: rows for (number,), rows in groups.items()}


def pack(frame: pl.DataFrame, route: Route, scratch: str, small_bytes: int) -> Block:
    """One part's records for an edge, combined and compressed: in memory if few, else in one scratch file."""
    if route.edge.combiner:
        frame = route.edge.combiner(frame)
    pieces, partitions = {0: frame}, 1
    if route.edge.movement is Movement.SCATTER_GATHER:
        pieces, partitions = _scatter(frame, route), route.partitions
    buffer, cuts = io.BytesIO(), [0]
    for partition in range(partitions):
        if partition in pieces:
            pieces[partition].write_ipc_stream(buffer, compression="lz4")
        cuts.append(buffer.tell())
    if cuts[-1] <= small_bytes:
        return Block(frame.height, cuts[-1], buffer.getvalue(), cuts=cuts)
    Folder(scratch).put(file := unique_name("part", ".arrows"), buffer.getbuffer(), durable=False)
    return Block(frame.height, cuts[-1], None, scratch, file, cuts)


def unpack(blocks: Sequence[Block]) -> Iterator[pl.DataFrame]:
    """A frame for each block."""
    if len(blocks) < 2 or not any(
        folder and Folder(folder).is_remote for folder in {b.folder for b in blocks}
    ):
        yield from map(_frame, blocks)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:  # a request to S3 is mostly waiting
        for start in range(0, len(blocks), _READS_AT_ONCE):
            yield from threads.map(_frame, blocks[start : start + _READS_AT_ONCE])


def concat(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed", rechunk=True)


def _frame(block: Block) -> pl.DataFrame:
    if not block.cuts:
        return Folder(block.folder).scan(block.file).collect()
    first = block.cuts[0]
    data = block.data or Folder(block.folder).get(block.file, (first, block.cuts[-1]))
    spans = [(start - first, end - first) for start, end in pairwise(block.cuts) if start < end]
    return concat([pl.read_ipc_stream(data[start:end]) for start, end in spans])


def destinations(frame: pl.DataFrame, edge: Edge, count: int) -> pl.Series:
    """Each row's partition."""
    if not callable(edge.key):
        if edge.key not in frame.columns:
            raise DagError(f"{edge}: no column {edge.key!r} among {', '.join(frame.columns)}")
        return partition_of(frame[edge.key], count)
    numbers = edge.key(frame, count)
    if strays := set(numbers.unique().to_list()).difference(range(count)):
        raise DagError(f"{edge}: its key chose partition {strays.pop()}, but the target has {count}")
    return numbers


def _scatter(frame: pl.DataFrame, route: Route) -> dict[int, pl.DataFrame]:
    edge, count = route.edge, route.partitions
    if not count:
        raise DagError(f"{edge}: there are records, but no task to take them")
    if count == 1 and (callable(edge.key) or edge.key in frame.columns):
        return {0: frame}
    return split_by(frame, destinations(frame, edge, count))
