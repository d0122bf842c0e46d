"""Merges segments into one, or into slices, with the latest version of each URL."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from typing import Any

import attrs
import polars as pl

from cobnut.core.fetching.outbox import PART_BYTES
from cobnut.core.steps.context import Context
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import origin_of
from cobnut.core.store.segment import (
    IS_RESULT,
    SCHEMAS,
    Outcome,
    Segment,
    StoredPart,
    TableName,
    next_segment_name,
    now_ms,
    segment_names,
)
from cobnut.extension_points import DAG, ConfigError, Edge, Movement, StoreError, Task, Vertex

from .passes import Vetting, fetched_segments, undone_on_failure

Group = list[tuple[Folder, StoredPart]]
"""Parts that one task turns into one."""
Written = list[tuple[int, StoredPart, int, list[str]]]
"""New parts, each with its slice, its number of URLs, and the parts that they were in."""

_MOST_PARTS = 200
_URLS_A_TASK = 500_000
_HAS_NO_NEWS = pl.col("outcome").is_in([Outcome.RETRY.value, Outcome.NOTMODIFIED.value])
_VERSION = ("url", "fetched_at", "part")


@attrs.frozen
class _Merge:
    """The processors."""

    output: Folder
    name: str
    slice: int | None
    vetting: Vetting

    def slice_folder(self, number: int) -> Folder:
        time = datetime.strptime(self.name, "%Y%m%d%H%M%S") + timedelta(seconds=number)
        return self.output / f"{time:%Y%m%d%H%M%S}"

    def offer(self, task: Task) -> None:
        fetched = _scan(task.split, "fetch").filter(IS_RESULT, ~_HAS_NO_NEWS).select(*_VERSION, "outcome")
        parses = _scan(task.split, "parse").filter(pl.col("url") == pl.col("source"))
        rows = fetched.join(parses.select(*_VERSION, "plugin_fault"), on=_VERSION, how="left").collect()
        # As in updatedb, content that has not had a fair parse does not replace a page.
        is_sound = (pl.col("outcome") != Outcome.SUCCESS.value) | pl.col("plugin_fault").eq_missing(False)
        spelt = self.vetting(task.shared, rows["url"], "default")
        rows = rows.select(*_VERSION, spelt=spelt, is_sound=is_sound, task=pl.lit(task.index))
        task.write("versions", rows.drop_nulls("spelt"))

    def choose(self, task: Task) -> None:
        rows = task.read("versions").sort("is_sound", "fetched_at", "task", "url")
        chosen = rows.filter(pl.col("spelt").is_last_distinct())
        task.write("chosen", chosen)
        if self.slice:
            task.write("sizes", chosen.group_by("task").len())

    def write(self, task: Task) -> Written:
        if (chosen := task.read("chosen")).is_empty():
            return []
        slices = pl.lit(0)
        if self.slice:
            earlier = task.read("sizes").filter(pl.col("task") < task.index)["len"].sum()
            slices = (pl.int_range(pl.len()) + earlier) // self.slice
        chosen = chosen.sort("part", "url").select(*_VERSION, "spelt", slice=slices)
        tables = {table: self._kept(task, table, chosen) for table in SCHEMAS}
        written = []
        for (number,), rows in chosen.partition_by("slice", as_dict=True).items():
            task.guard(None)
            folder, files = self.slice_folder(number), {}
            for table, frame in tables.items():
                files[table] = folder.write_table(
                    table, frame.filter(slice=number).select(list(SCHEMAS[table]))
                )
            size = int(tables["fetch"].filter(slice=number)["size"].sum())
            part = StoredPart(
                files["fetch"], files["fetch"], size, task.split[0][1].parsed, files["parse"], files["links"]
            )
            written.append((number, part, rows.height, rows["part"].unique().to_list()))
        return written

    def _kept(self, task: Task, table: TableName, chosen: pl.DataFrame) -> pl.DataFrame:
        """The records of the chosen versions, under their URLs' new spelling."""
        rows, url = _scan(task.split, table), pl.col("url")
        if table == "fetch":
            rows = rows.filter(IS_RESULT, ~_HAS_NO_NEWS).join(chosen.lazy(), on=_VERSION)
            return rows.with_columns(url="spelt", origin=origin_of(pl.col("spelt")), stored=True).collect()
        keys = ["source", "part", "fetched_at"] if table == "parse" else ["source", "part"]
        rows = rows.join(chosen.lazy().rename({"url": "source"}), on=keys, maintain_order="left")
        if table == "parse":
            rows = rows.with_columns(url=pl.when(url == pl.col("source")).then("spelt").otherwise(url))
        return rows.with_columns(source="spelt").collect()


def _scan(group: Group, table: TableName) -> pl.LazyFrame:
    """Records with the name of their part."""
    stored = [(folder.scan(file), part) for folder, part in group if (file := getattr(part, table))]
    named = [rows.select(*SCHEMAS[table], part=pl.lit(part.name)) for rows, part in stored]
    return pl.concat(named or [pl.LazyFrame(schema=SCHEMAS[table] | {"part": pl.String()})])


def _groups(segments: Sequence[Segment]) -> list[Group]:
    groups: list[Group] = []
    for segment in segments:
        for part in segment.parts:
            last = [member for _, member in groups[-1]] if groups else []
            is_full = len(last) >= _MOST_PARTS or sum(member.size for member in last) >= PART_BYTES
            if not last or is_full or last[0].parsed != part.parsed:
                groups.append([])
            groups[-1].append((segment.folder, part))
    return groups


def mergesegs(
    context: Context, output: Folder, folders: Sequence[Folder], slice: int | None, vetting: Vetting
) -> list[str]:
    if slice is not None and slice < 1:
        raise ConfigError(f"a slice must hold at least 1 URL, not {slice}")
    with fetched_segments(folders) as segments, undone_on_failure(output), ExitStack() as stack:
        # The new segments may be moved in among the old, so they take no name that is used there.
        homes = {str(home): home for home in (output, *(folder.parent for folder in folders))}.values()
        name = next_segment_name(taken for home in homes for taken in segment_names(home))
        merge, groups = _Merge(output, name, slice, vetting), _groups(segments)
        urls = sum(segment.state["size"] for segment in segments)
        dag = DAG("mergesegs").add(
            Vertex("offer", merge.offer, splits=groups),
            Vertex("choose", merge.choose, urls // _URLS_A_TASK + 1, skip_idle=True),
            Vertex("write", merge.write, splits=groups),
            Edge("offer", "choose", Movement.SCATTER_GATHER, "spelt", "versions"),
            Edge("choose", "write", Movement.SCATTER_GATHER, lambda rows, _: rows["task"], "chosen"),
            Edge("choose", "write", Movement.BROADCAST, channel="sizes"),
        )
        for number in range(urls // slice + 1 if slice else 1):
            stack.enter_context(undone_on_failure(merge.slice_folder(number)))
        stack.enter_context(context.writing(merge.slice_folder(0)))
        run = context.run(dag)
        context.watch.check(run.counters, nothing_stored=False)
        if not (written := [piece for part in run.parts["write"] for piece in part.result]):
            raise StoreError("the segments hold no page to keep")
        return _publish(merge, segments, written)


def _publish(merge: _Merge, segments: Sequence[Segment], written: Written) -> list[str]:
    """The crawl database goes on naming the old parts, so each slice says which of them it stands for."""
    names: defaultdict[str, set[str]] = defaultdict(set)  # by which each old part is known
    for segment in segments:
        for name in (*segment.state["parts"], *segment.state["merged"]):
            names[segment.part(name).name].add(name)
        for name, holders in segment.state["moved"].items():
            for holder in holders or [None]:
                names[holder and segment.part(holder).name].add(name)
    slices: defaultdict[int, dict[str, Any]] = defaultdict(lambda: {"parts": {}, "moved": {}, "size": 0})
    slices[0]["moved"] = {name: [] for known in names.values() for name in known}
    for number, part, size, sources in written:
        slices[number]["parts"][part.name] = attrs.asdict(part)
        slices[number]["size"] += size
        for name in {name for source in sources for name in names[source]}:
            slices[number]["moved"].setdefault(name, []).append(part.name)
    roots = [s.folder.scan(s.state["files"]["roots"]) for s in segments if "roots" in s.state["files"]]
    scope = pl.concat(roots).unique().collect() if roots else None
    is_parsed = all(segment.state["parsed"] for segment in segments)
    shared = {
        "generated_at": now_ms(),
        "scope": segments[-1].state["scope"],
        "sources": sorted({name for s in segments for name in s.state["sources"] or [s.name]}),
        "starts": 1,
        "fetched": True,
        "parsed": is_parsed,
        "parse_version": int(is_parsed),
    }
    for number, state in slices.items():
        folder = merge.slice_folder(number)
        files = {} if scope is None else {"roots": folder.write_table("roots", scope)}
        Segment(folder).commit(**shared, **state, files=files, roots_id=files.get("roots", ""))
    return [str(merge.slice_folder(number)) for number in sorted(slices)]
