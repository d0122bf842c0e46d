"""The record of a DAG's run, complete or so far."""

import time
from collections.abc import Mapping

import attrs

from cobnut.extension_points import DAG, Counters, Part


@attrs.define
class Attempt:
    """One try at one task. Times are in seconds since the epoch."""

    vertex: str
    task: int
    number: int
    worker: str
    started: float = attrs.Factory(time.time)
    ended: float | None = None
    error: str | None = None
    pending: Counters = attrs.Factory(Counters)
    """Counted but not yet committed."""
    machine: str = ""
    """Empty for the driver's own."""
    speculative: bool = False
    """Started beside an attempt that was slow."""
    superseded: bool = False
    """Ended because the task's other attempt committed first."""


@attrs.define
class Run:
    dag: DAG
    tasks: dict[str, int]
    """How many tasks each vertex has so far."""
    started: float = attrs.Factory(time.time)
    ended: float | None = None
    error: str | None = None
    counters: Counters = attrs.Factory(Counters)
    """The sum over committed parts, so nothing that was retried counts twice."""
    parts: dict[str, list[Part]] = attrs.Factory(dict)
    attempts: list[Attempt] = attrs.Factory(list)
    finished: list[str] = attrs.Factory(list)
    """The vertices that are done."""
    edge_rows: dict[int, int] = attrs.Factory(dict)
    """Records moved, by the edge's position in `dag.edges`."""
    edge_bytes: dict[int, int] = attrs.Factory(dict)

    def live_counters(self) -> Counters:
        """The committed counts, plus those of running tasks."""
        total = Counters().merge(self.counters)
        for attempt in self.attempts:
            if attempt.ended is None:
                total.merge(attempt.pending)
        return total

    def results(self, vertex: str) -> list[object]:
        """What the vertex's tasks returned or committed, in task order."""
        return [part.result for part in self.parts[vertex] if part.result is not None]

    def files(self, vertex: str, channel: str) -> list[str]:
        """The paths of the Parquet files of one of the vertex's outputs."""
        outputs: Mapping[str, str] = self.dag.vertices[vertex].outputs
        return [f"{outputs[channel]}/{p.files[channel]}" for p in self.parts[vertex] if channel in p.files]
