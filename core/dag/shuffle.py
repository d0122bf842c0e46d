"""Moving records between tasks."""

import io
from collections.abc import Sequence
from zlib import crc32

import polars as pl

from cobnut.core.storage import Folder, unique_name
from cobnut.extension_points import DagError, Movement

from .messages import Block, Route

_IN_MEMORY_BYTES = 64 * 1024
_TASK = "__task"


def partition_of(keys: pl.Series, partitions: int) -> pl.Series:
    """Each key's partition, by a hash that no version of any library will change."""
    if partitions == 1:
        return pl.zeros(len(keys), pl.UInt32, eager=True)
    values = keys if keys.dtype == pl.Binary else keys.cast(pl.String).cast(pl.Binary)
    return pl.Series(list(map(crc32, values.fill_null(b"").to_list())), dtype=pl.UInt32) % partitions


def split_by(frame: pl.DataFrame, numbers: pl.Series) -> dict[int, pl.DataFrame]:
    """The rows of `frame`, grouped by their entry in `numbers`."""
    groups = frame.with_columns(numbers.alias(_TASK)).partition_by(_TASK, as_dict=True, include_key=False)
    return {number: rows for (number,), rows in groups.items()}


def pack(frame: pl.DataFrame, route: Route, scratch: str) -> dict[int | None, Block]:
    """One part's records for an edge: in memory if they are few, else in one scratch file."""
    pieces = _scatter(frame, route)
    buffer, spans = io.BytesIO(), []
    for piece in pieces.values():
        start = buffer.tell()
        piece.write_ipc_stream(buffer, compression="lz4")
        spans.append((start, buffer.tell()))
    data, file = buffer.getvalue(), ""
    if len(data) > _IN_MEMORY_BYTES:
        Folder(scratch).put(file := unique_name(route.edge.source, ".arrows"), data, durable=False)
    return {
        task: Block(piece.height, end - start, None if file else data[start:end], scratch, file, (start, end))
        for (task, piece), (start, end) in zip(pieces.items(), spans, strict=True)
    }


def unpack(block: Block) -> pl.DataFrame:
    if block.span is None:
        return Folder(block.folder).scan(block.file).collect()
    return pl.read_ipc_stream(block.data or Folder(block.folder).get(block.file, block.span))


def concat(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed", rechunk=True)


def _scatter(frame: pl.DataFrame, route: Route) -> dict[int | None, pl.DataFrame]:
    edge, tasks = route.edge, route.tasks
    if edge.movement is not Movement.SCATTER_GATHER:
        return {None: frame}
    if not tasks:
        raise DagError(f"{edge}: there are records, but no task to take them")
    if isinstance(edge.key, str) and edge.key not in frame.columns:
        raise DagError(f"{edge}: no column {edge.key!r} among {', '.join(frame.columns)}")
    if tasks == 1:
        return {0: frame}
    numbers = edge.key(frame, tasks) if callable(edge.key) else partition_of(frame[str(edge.key)], tasks)
    pieces: dict[int | None, pl.DataFrame] = dict(split_by(frame, numbers).items())
    if strays := pieces.keys() - set(range(tasks)):
        raise DagError(f"{edge}: its key chose task {strays.pop()}, but the target has {tasks}")
    return pieces
