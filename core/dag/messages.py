"""What the scheduler and workers tell each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from cobnut.extension_points import CobnutError, Counters, Edge, Part


@attrs.frozen
class Block:
    """The records of one part for one task: held in `data`, or stored in a file."""

    rows: int
    size: int
    data: bytes | None = None
    folder: str = ""
    file: str = ""
    span: tuple[int, int] | None = None
    """Where they lie within a scratch file. None for a whole Parquet file."""


@attrs.frozen
class Route:
    """An outgoing edge, with its position in the DAG and its target's number of tasks."""

    number: int
    edge: Edge
    tasks: int | None


@attrs.frozen
class Assignment:
    """One attempt at one task."""

    vertex: str
    index: int
    parallelism: int
    attempt: int
    processor: Any
    split: Any
    inputs: Mapping[str, Sequence[Block]]
    routes: Sequence[Route]
    outputs: Mapping[str, str]
    scratch: str
    committed: Sequence[Part]
    blamed: Mapping[str, str]
    careful: bool
    """Report each guarded item before starting on it, because an earlier attempt died unexplained."""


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
    blocks: Mapping[int, Mapping[int | None, Block]]
    """By route number, then by target task (None: whichever the edge's movement implies)."""
    last: bool


@attrs.frozen
class Failed:
    traceback: str
    fatal: CobnutError | None = None


@attrs.frozen
class Died:
    """From the engine: the worker's process is gone."""

    cause: str


@attrs.frozen
class Logged:
    logger: str
    level: int
    message: str


Event = Pulse | Committed | Failed | Died | Logged
