"""Draws the DAG of the next round, without running it or touching the crawl."""

import json
from typing import Any

import attrs

from cobnut import extension_points as points
from cobnut.core.steps.context import Context
from cobnut.core.steps.fetch import Fetching
from cobnut.core.steps.generate import new_segment
from cobnut.core.steps.index import Indexing
from cobnut.core.steps.round import Stores, round_dag
from cobnut.core.steps.select import Selection

from .recording import edges_of

_GATE = (points.Normalizer, points.URLFilter)
_PARSING = (points.Parser, points.ParseFilter, points.Signature, *_GATE, points.ExemptionFilter)
_CHAINS: dict[str, tuple[type[points.Extension], ...]] = {
    "select": (points.ScoringFilter, points.URLFilter),
    "fetch": (points.Protocol, *_GATE),
    "parse": (*_PARSING, points.ScoringFilter),
    "updatedb": (points.ScoringFilter, points.FetchSchedule),
    "index": (points.ScoringFilter, points.IndexingFilter, points.Exchange, points.IndexWriter),
}
_CHOSEN = {points.Signature: "db.signature.class", points.FetchSchedule: "db.fetch.schedule.class"}


@attrs.frozen
class Plan:
    vertices: dict[str, list[str]]
    """Sources first, each with lines that describe its tasks and its plugin chains."""
    edges: list[dict[str, Any]]

    def __str__(self) -> str:
        lines = []
        for name, (tasks, *chains) in self.vertices.items():
            lines += [f"{name} ({tasks})", *(f"    {chain}" for chain in chains)]
            lines += [
                f"    {'==>' if edge['pipelined'] else '-->'} {edge['target']} ({_label(edge)})"
                for edge in self.edges
                if edge["source"] == name
            ]
        return "\n".join(lines)

    def mermaid(self) -> str:
        def quoted(*lines: str) -> str:
            entities = str.maketrans({mark: f"#{ord(mark)};" for mark in '"#<>&`|'})
            return '"' + "<br>".join(line.translate(entities) for line in lines) + '"'

        ids = {name: f"v{number}" for number, name in enumerate(self.vertices)}
        lines = [f"{ids[name]}[{quoted(name, *about)}]" for name, about in self.vertices.items()]
        lines += [
            f"{ids[e['source']]} {'==>' if e['pipelined'] else '-->'}|{quoted(_label(e))}| {ids[e['target']]}"
            for e in self.edges
        ]
        return "\n    ".join(["flowchart TD", *lines])

    def dot(self) -> str:
        def quoted(*lines: str) -> str:
            return json.dumps("\n".join(lines), ensure_ascii=False)

        lines = [f"{quoted(name)} [label={quoted(name, *about)}]" for name, about in self.vertices.items()]
        lines += [
            f"{quoted(e['source'])} -> {quoted(e['target'])} "
            f"[label={quoted(_label(e))}{', style=bold' * e['pipelined']}]"
            for e in self.edges
        ]
        return "\n    ".join(["digraph round {", "node [shape=box]", *lines]) + "\n}"


def plan(context: Context) -> Plan:
    stores, runtime = Stores(context), context.runtime
    # Only in this snapshot: with roots that look up to date, building the DAG commits nothing.
    stores.db.state["roots"] = {"mode": context.conf.get_choice("crawl.scope")}
    segment = new_segment(context, stores.db)
    indexing = Indexing(context.folders) if context.conf.get_bool("crawl.index") else None
    fetching = Fetching(segment.folder)
    dag = round_dag(context, stores, fetching, segment, Selection(), indexing, {}, index_first=True)
    vertices = {}
    for name, tasks in dag.verify().items():
        is_pipelined = any(edge.pipelined for edge in dag.edges if edge.target == name)
        unknown = "a task for each part" if is_pipelined else "tasks to suit its input"
        vertices[name] = [unknown if tasks is None else f"{tasks} task{'s' * (tasks != 1)}"]
        is_idle = name == "parse" and not context.conf.get_bool("crawl.parse")
        for point in () if is_idle else _CHAINS.get(name, ()):
            chain = [runtime.chosen(point, _CHOSEN[point])] if point in _CHOSEN else runtime.chain(point)
            if chain:
                vertices[name].append(f"{point.__name__}: {', '.join(plugin.id for plugin in chain)}")
    return Plan(vertices, edges_of(dag))


def _label(edge: dict[str, Any]) -> str:
    return f"{edge['channel']}, {'pipelined' if edge['pipelined'] else edge['movement']}"
