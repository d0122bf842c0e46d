"""A task as it runs in a worker."""

import os
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from cobnut.core.storage import Compression, Folder, damage
from cobnut.extension_points import (
    CobnutError,
    Counters,
    DagError,
    Lifetime,
    Movement,
    Part,
    StoreError,
    Task,
    active_counters,
)

from . import shuffle
from .messages import Assignment, Block, Committed, Event, Failed, Pulse


class RunningTask(Task):
    def __init__(self, assignment: Assignment, shared: object, send: Callable[[Event], None]) -> None:
        self.index = assignment.index
        self.parallelism = assignment.parallelism
        self.attempt = assignment.attempt
        self.split = assignment.split
        self.shared = shared
        self.counters = Counters()
        self.committed = assignment.committed
        self.blamed = assignment.blamed
        self.told_to_stop = False
        self.incoming: Collection[str] | None = None
        """If its edges' channels are given here, it is an error to read or write any that leads nowhere."""
        self._assignment = assignment
        self._send = send
        self._written: dict[str, list[pl.DataFrame]] = {}
        self._parts = len(assignment.committed)
        self._item: str | None = None
        self._has_guarded = False
        self._progress = time.monotonic()

    def run(self) -> None:
        """Call the processor, and report how it ended."""
        try:
            self.process()
        except (Exception, pl.exceptions.PanicException) as error:
            self._send(
                Failed(traceback.format_exc(), error if isinstance(error, CobnutError) else damage(error))
            )

    def process(self) -> None:
        scratch, marker = self._assignment.scratch, self._assignment.marker
        if marker and not Path(scratch, marker).exists():
            raise StoreError(
                f"the node {os.uname().nodename} cannot see {Path(scratch).parent}; on a cluster, use a "
                "folder on S3 or on a mount that all nodes share"
            )
        token = active_counters.set(self.counters)
        try:
            self._commit(self._assignment.processor(self), last=True)
        finally:
            active_counters.reset(token)

    def pulse(self) -> Pulse:
        return Pulse(Counters().merge(self.counters), self._item, time.monotonic() - self._progress)

    @property
    def stopping(self) -> bool:
        return self.told_to_stop

    def frames(self, channel: str) -> Iterator[pl.DataFrame]:
        if self.incoming is not None and channel not in self.incoming:
            raise DagError(f"vertex {self._assignment.vertex} reads {channel!r}, which no edge brings to it")
        for frame in shuffle.unpack(self._assignment.inputs.get(channel, ())):
            self._progress = time.monotonic()
            yield frame

    def read(self, channel: str, schema: Mapping[str, Any] | None = None) -> pl.DataFrame:
        frames = list(self.frames(channel))
        return shuffle.concat(frames) if frames else pl.DataFrame(schema=schema)

    def files(self, channel: str) -> list[str]:
        return [block.file for block in self._assignment.inputs.get(channel, ()) if not block.cuts]

    def wants(self, channel: str) -> bool:
        routes = self._assignment.routes
        return channel in self._assignment.outputs or any(r.edge.channel == channel for r in routes)

    def write(self, channel: str, frame: pl.DataFrame) -> None:
        self._progress = time.monotonic()
        if not isinstance(frame, pl.DataFrame):
            raise TypeError(f"channel {channel!r} takes a Polars DataFrame, not {type(frame).__name__}")
        if self.incoming is not None and not self.wants(channel):
            raise DagError(
                f"vertex {self._assignment.vertex} writes {channel!r}, which no edge or output takes"
            )
        if frame.height and self.wants(channel):
            self._written.setdefault(channel, []).append(frame)

    def commit(self, result: object = None) -> None:
        self._commit(result, last=False)

    def guard(self, item: str | None) -> None:
        self._item, self._progress = item, time.monotonic()
        # The driver must know that items are being timed, even if the first one blocks the pulse thread.
        if self._assignment.careful or (item is not None and not self._has_guarded):
            self._has_guarded = True
            self._send(self.pulse())

    def _commit(self, result: object, *, last: bool) -> None:
        assignment = self._assignment
        item, self._item = self._item, None  # slow storage is not the item's fault
        files: dict[str, str] = {}
        blocks: dict[int, Block] = {}
        while self._written:
            channel, frames = self._written.popitem()
            frame = shuffle.concat(frames)
            routes = [route for route in assignment.routes if route.edge.channel == channel]
            if folder := assignment.outputs.get(channel):
                # What is about to be read back favours speed over size.
                compression: Compression = "lz4" if any(r.edge.pipelined for r in routes) else "zstd"
                files[channel] = Folder(folder).write_table(channel, frame, compression)
            for route in routes:
                if (
                    route.edge.lifetime is Lifetime.PERSISTED
                    and route.edge.movement is not Movement.SCATTER_GATHER
                    and not route.edge.combiner
                ):
                    size = int(frame.estimated_size())
                    blocks[route.number] = Block(frame.height, size, None, folder or "", files[channel])
                else:
                    blocks[route.number] = shuffle.pack(
                        frame, route, assignment.scratch, assignment.small_bytes
                    )
        counters = Counters().merge(self.counters)
        self.counters.clear()
        part = Part(f"{assignment.vertex}.{self.index}.{self._parts}", self.index, result, counters, files)
        self._parts += 1
        self._progress, self._item = time.monotonic(), item
        self._send(Committed(part, blocks, last))
