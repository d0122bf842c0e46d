"""Records for very many tasks take two hops.

In one, every task would read a few rows from every part: for thousands of each, millions of requests.
"""

from functools import partial
from typing import TYPE_CHECKING

import attrs

from cobnut.extension_points import DAG, Edge, Lifetime, Movement, Task, Vertex

from .stage import PARTITIONS

if TYPE_CHECKING:
    import polars as pl

MOST_PARTITIONS = 256
_DESTINATION = "__destination"


def with_hops(dag: DAG) -> DAG:
    counts = {name: count or dag.vertices[name].parallelism or 0 for name, count in dag.verify().items()}
    planned, added = DAG(dag.name).add(*dag.vertices.values()), []
    for edge in dag.edges:
        count, hop = counts[edge.target], f"{edge.source}-{edge.channel}-{edge.target}"
        if (
            count <= MOST_PARTITIONS
            or edge.movement is Movement.ONE_TO_ONE
            or edge.lifetime is Lifetime.PERSISTED
        ):
            planned.add(edge)
            continue
        first, second, tasks = (
            attrs.evolve(edge, target=hop),
            attrs.evolve(edge, source=hop, combiner=None),
            1,
        )
        if edge.movement is Movement.SCATTER_GATHER:
            first = attrs.evolve(first, key=_group, combiner=partial(_address, edge, count))
            second, tasks = attrs.evolve(second, key=_destination), PARTITIONS
        planned.add(Vertex(hop, partial(_pass_on, edge.channel), tasks, skip_idle=True), second)
        added.append(first)
    return planned.add(*added) if added else dag


def _address(edge: Edge, count: int, frame: "pl.DataFrame") -> "pl.DataFrame":
    from .shuffle import destinations

    frame = edge.combiner(frame) if edge.combiner else frame
    return frame.with_columns(destinations(frame, edge, count).alias(_DESTINATION))


def _group(frame: "pl.DataFrame", count: int) -> "pl.Series":
    return frame[_DESTINATION] % count


def _pass_on(channel: str, task: Task) -> None:
    from .shuffle import PARTITION_COLUMN

    task.write(channel, task.read(channel).rename({_DESTINATION: PARTITION_COLUMN}, strict=False))


def _destination(frame: "pl.DataFrame", count: int) -> "pl.Series":
    from .shuffle import PARTITION_COLUMN

    return frame[PARTITION_COLUMN]
