"""What the scheduler and workers tell each other."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from cobnut.extension_points import CobnutError, Counters, Edge, Part


class Block(NamedTuple):
    """The records of one part on one edge: held in `data`, or stored in a file."""

    rows: int
    size: int
    data: bytes | None = None
    folder: str = ""
    file: str = ""
    cuts: Sequence[int] = ()
    """Where each partition's Arrow stream starts, and the last one ends. Empty for a Parquet file."""

    def share(self, partitions: range) -> "Block":
        """Some neighbouring partitions, whose rows are not counted."""
        cuts = self.cuts[partitions.start : partitions.stop + 1]
        start, end = cuts[0], cuts[-1]
        if self.data:
            return Block(0, end - start, self.data[start:end], cuts=[cut - start for cut in cuts])
        return Block(0, end - start, None, self.folder, self.file, cuts)


@attrs.frozen
class Route:
    """An outgoing edge, with its position in the DAG and its target's number of partitions."""

    number: int
    edge: Edge
    partitions: int


@attrs.frozen
class Assignment:
    """One attempt at one task."""

    vertex: str
    processor: Any
    index: int = 0
    parallelism: int = 1
    attempt: int = 1
    split: Any = None
    inputs: Mapping[str, Sequence[Block]] = attrs.Factory(dict)
    routes: Sequence[Route] = ()
    outputs: Mapping[str, str] = attrs.Factory(dict)
    scratch: str = ""
    committed: Sequence[Part] = ()
    blamed: Mapping[str, str] = attrs.Factory(dict)
    careful: bool = False
    """Report each guarded item before starting on it, because an earlier attempt died unexplained."""
    small_bytes: int = 0
    """Up to this size, a part's records go by way of the driver rather than the scratch folder."""
    marker: str = ""
    """A file in the scratch folder. A task that cannot see it is on a machine with another disk."""


@attrs.frozen
class Pulse:
    """A running task's signs of life."""

    counters: Counters
    """Counted but not yet committed."""
    item: str | None
    quiet_for: float
    """Seconds since it last made progress."""


@attrs.frozen
class Committed:
    part: Part
    blocks: Mapping[int, Block]
    """By route number."""
    last: bool


@attrs.frozen
class Failed:
    traceback: str
    fatal: CobnutError | None = None


@attrs.frozen
class Died:
    """From the engine: the worker's process is gone."""

    cause: str
    from_outside: bool = False
    """Its machine was lost, so the task is not to blame."""


@attrs.frozen
class Logged:
    logger: str
    level: int
    message: str


Event = Pulse | Committed | Failed | Died | Logged
