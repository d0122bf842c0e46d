"""Keeps what a segment's requests showed of each host."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.segment import Segment
from cobnut.core.store.table import Layout
from cobnut.extension_points import DAG, Edge, Movement, Part, Task, Vertex


def add_updatehostdb(dag: DAG, hosts: HostDb, segment: Segment) -> None:
    def commit(parts: Sequence[Part]) -> None:
        if segment.exists:
            hosts.publish([parts[0].result], applied=hosts.applied | {segment.name: 0})

    dag.add(Vertex("updatehostdb", partial(_update, hosts, segment.folder), on_finish=commit))
    if "fetch" in dag.vertices:
        dag.add(Edge("fetch", "updatehostdb", Movement.BROADCAST, channel="done"))


def _update(hosts: HostDb, segment: Folder, task: Task) -> Layout:
    news = HostDb.summarize(Segment(segment).scan("fetch"))
    return hosts.write_all(HostDb.combine(pl.concat([hosts.lookup(news["origin"]), news])))
