"""Parse: turns each part of a segment into documents and links, and hands them on."""

import logging
import math
from collections.abc import Sequence

import attrs

from cobnut.core.parsing.part import PartParser
from cobnut.core.runtime import Runtime
from cobnut.core.storage import Folder
from cobnut.core.store.segment import Segment, StoredPart
from cobnut.extension_points import (
    DAG,
    Counters,
    Edge,
    Lifetime,
    Part,
    PluginError,
    Scheduling,
    StoreError,
    Task,
    Vertex,
)

from .compact import add_compact
from .context import Context
from .handover import hand_on
from .roots import Scopes

log = logging.getLogger("cobnut")


@attrs.frozen
class Parsing:
    """The parse vertex's processor. A part that is parsed already, or is not to be, is only read."""

    segment: Folder
    parse: bool = True
    normalize: bool = True
    filter: bool = True

    def __call__(self, task: Task) -> str | None:
        runtime: Runtime = task.shared
        segment = Segment(self.segment)
        part: StoredPart = task.split or segment.part(task.files("fetch")[0])
        records = segment.scan("fetch", [part])
        is_parsing = self.parse and not part.parsed
        if is_parsing:
            normalize = self.normalize and runtime.conf.get_bool("parse.normalize.urls")
            filter = self.filter and runtime.conf.get_bool("parse.filter.urls")
            judge = runtime.service(Scopes).judge(segment, "outlink", normalize=normalize, filter=filter)
            fetched = records.collect()
            parses, links = PartParser(task, judge, for_sitemaps=segment.state["for_sitemaps"]).parse(fetched)
            task.write("parse", parses)
            task.write("links", links)
            tables = fetched.lazy(), parses.lazy(), links.lazy()
        else:
            tables = records, segment.scan("parse", [part]), segment.scan("links", [part])
        hand_on(task, part.name, *tables)
        return part.name if is_parsing else None


def add_parse(context: Context, dag: DAG, segment: Segment, parsing: Parsing) -> None:
    """Adds `parse`, for the segment's stored parts and for those that `fetch` will commit."""

    def check(*, finished: bool) -> None:
        counters = Counters(segment.state["counters"].get("parse", {}))
        try:
            context.watch.check(counters, nothing_stored=segment.state["first"], finished=finished)
        except PluginError:
            segment.forget_parse()
            raise

    def keep(part: Part) -> None:
        if part.result:
            parse, links = part.files.get("parse"), part.files.get("links")
            parsed = attrs.evolve(segment.part(part.result), parsed=True, parse=parse, links=links)
            segment.put_part(parsed, "parse", part.counters)
            check(finished=False)

    def close(parts: Sequence[Part]) -> None:
        if segment.exists and parsing.parse and not segment.state["parsed"]:
            check(finished=True)
            segment.commit(parsed=True, parse_version=segment.state["parse_version"] + 1)

    timeout = context.conf.get_limit("parser.timeout")
    dag.add(
        Vertex(
            "parse",
            parsing,
            splits=segment.parts,
            outputs=dict.fromkeys(("parse", "links"), str(segment.folder)),
            item_timeout=timeout if math.isfinite(timeout) else None,
            on_commit=keep,
            on_finish=close,
        )
    )
    if "fetch" in dag.vertices:
        dag.add(Edge("fetch", "parse", scheduling=Scheduling.PIPELINED, lifetime=Lifetime.PERSISTED))


def parse(context: Context, parsing: Parsing) -> Counters:
    folder = parsing.segment
    if not Segment(folder).require().state["fetched"]:
        raise StoreError(f"{folder} has not been fetched to its end; run: cobnut fetch {folder}")
    with context.writing(folder):
        segment = Segment(folder)
        if segment.state["parsed"]:
            log.warning("%s has been parsed already", folder)
            return Counters()
        dag = DAG("parse")
        add_parse(context, dag, segment, parsing)
        add_compact(dag, segment)
        counters = context.run(dag).counters
        segment.sweep()
    return counters
