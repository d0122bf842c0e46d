"""Inject: puts seeds into the crawl database."""

import logging
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import polars as pl

from cobnut.core.gate import NOT_A_URL, Gate, shown
from cobnut.core.parsing.sitemap import is_named_like_sitemap
from cobnut.core.runtime import Runtime
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.manifest import require_own_place
from cobnut.core.store.segment import now_ms
from cobnut.core.store.table import PLACE, Layout
from cobnut.extension_points import (
    DAG,
    ConfigError,
    Counters,
    Edge,
    Movement,
    Task,
    Vertex,
    dump_json,
    load_json,
)

from .context import Context
from .roots import update_roots
from .seeds import Chunk, Seeds, chunks
from .tables import make_room, score_each

log = logging.getLogger("cobnut")

MAX_LISTED = 1000
"""How many rejected lines are listed one by one."""

Remark = tuple[int, int, str]
"""A chunk's number, a line's number and what to say of it."""

_SEEDS = {
    "url": pl.String(),
    "chunk": pl.UInt32(),
    "line": pl.UInt32(),
    "sitemap": pl.Boolean(),
    "score": pl.Float32(),
    "interval": pl.Int64(),
    "metadata": pl.String(),
}


@attrs.frozen
class Injection:
    """The options of one inject, and its two processors."""

    overwrite: bool = False
    update: bool = False
    filter: bool = True
    normalize: bool = True
    sitemaps: bool = False
    """Whether the seeds are all sitemaps."""
    as_seeds: bool = True
    """Whether their sites join the scope."""
    now: int = attrs.Factory(now_ms)

    def read(self, task: Task) -> list[Remark]:
        runtime: Runtime = task.shared
        chunk: Chunk = task.split
        rows = chunk.read()
        sitemap = pl.repeat(self.sitemaps, rows.height, eager=True)
        if runtime.conf.get_bool("crawl.sitemaps"):
            named = rows["url"].str.contains("(?i)sitemap").arg_true()
            sitemap.scatter([at for at in named if is_named_like_sitemap(rows["url"][at])], True)
        remarks: list[Remark] = []
        groups = rows.with_columns(sitemap=sitemap, chunk=pl.lit(task.index, pl.UInt32))
        for (is_sitemap,), group in groups.partition_by("sitemap", as_dict=True).items():
            # The filters are about pages, and would refuse a sitemap for its .gz.
            seeds = self._admit(task, group, remarks, filter=self.filter and not is_sitemap)
            task.write("seeds", _with_fields(seeds, remarks).select(list(_SEEDS)))
        return remarks

    def merge(self, db: CrawlDb, task: Task) -> tuple[Layout, list[Remark], int]:
        runtime: Runtime = task.shared
        seeds = task.read("seeds", _SEEDS).sort("url", "chunk", "line")  # as the table wants them
        is_first = seeds["url"].ne_missing(seeds["url"].shift())
        repeats = seeds.filter(~is_first)
        task.counters.add("refused", "repeated seed", repeats.height)
        listed = repeats.head(MAX_LISTED).select("chunk", "line", "url").iter_rows()
        remarks = [(chunk, line, f"repeats an earlier seed: {url}") for chunk, line, url in listed]
        seeds = seeds.filter(is_first)
        known = db.lookup(seeds["url"], task.index, places=True)
        task.counters.add("injector", "urls_injected_unique", seeds.height)
        task.counters.add("injector", "urls_merged", known.height)
        fresh = seeds if self.overwrite else seeds.filter(~pl.col("url").is_in(known["url"].implode()))
        fresh = fresh.with_columns(
            pl.col("score").fill_null(runtime.conf.get_float("db.score.injected")),
            pl.col("interval").fill_null(runtime.conf.get_int("db.fetch.interval.default")),
            due=pl.lit(self.now),
            seed=pl.lit(self.as_seeds),
            depth=pl.lit(0 if self.as_seeds else 1),
        )
        rows = score_each(runtime, "injected_score", CrawlDb.new_rows(fresh))
        if self.overwrite:  # the stored page stays until it is fetched anew
            kept = known.select("url", "segment", "part", "parsed", "noindex", "children", "changed")
            rows = rows.update(kept, on="url")
        elif known.height:
            rows = pl.concat([rows, self._revise(known, seeds)])
        if db.files(task.index):
            rows = rows.join(known[["url", PLACE]], on="url", how="left", maintain_order="left")
        were_waiting = (known["fetched_at"] == 0).sum() if self.overwrite else 0
        return db.write(task.index, rows), remarks, fresh.height - int(were_waiting)

    def _admit(self, task: Task, rows: pl.DataFrame, remarks: list[Remark], *, filter: bool) -> pl.DataFrame:
        gate = task.shared.service(Gate)
        verdicts = gate.admit(rows["url"].to_list(), "inject", normalize=self.normalize, filter=filter)
        for position in rows["url"].str.contains(r"(?i)(?:\s|[,;]\s*)https?://|\x{fffd}").arg_true():
            url = rows["url"][position]
            if "\ufffd" in url:
                verdicts.refusals[position] = "not UTF-8; save the file as UTF-8"
            elif " http" in url or "?" not in url:
                verdicts.refusals[position] = "more than one URL on the line"
        logins = rows.filter(rows["url"].str.contains("@", literal=True))
        for line in logins.filter(pl.col("url").str.contains(r"(?i)^https?://[^/?#]*@"))["line"].head(10):
            remarks.append((task.index, line, "a login in a URL is dropped; put it in http.auth.basic"))
        for position, reason in sorted(verdicts.refusals.items()):
            task.counters.add("refused", reason)
            if len(remarks) < MAX_LISTED:
                url = rows["url"][position] if reason == NOT_A_URL else verdicts.urls[position]
                remarks.append(
                    (task.index, rows["line"][position], f"{gate.explained(url, reason)}: {shown(url)}")
                )
        admitted = pl.repeat(True, rows.height, eager=True).scatter(list(verdicts.refusals), False)
        task.counters.add("injector", "urls_filtered", len(verdicts.refusals))
        task.counters.add("injector", "urls_injected", rows.height - len(verdicts.refusals))
        return rows.with_columns(url=pl.Series(verdicts.urls, dtype=pl.String)).filter(admitted)

    def _revise(self, known: pl.DataFrame, seeds: pl.DataFrame) -> pl.DataFrame:
        """The known rows that change: those that become seeds, and with `update` all."""
        rows = known.join(seeds, on="url", suffix="_new")
        if self.update:
            pairs = zip(rows["metadata"], rows["metadata_new"], strict=True)
            rows = rows.with_columns(
                score=pl.coalesce("score_new", "score"),
                interval=pl.coalesce("interval_new", "interval"),
                metadata=pl.Series(
                    [dump_json(load_json(a) | load_json(b)) for a, b in pairs], dtype=pl.String
                ),
            )
        else:
            rows = rows.filter(~pl.col("seed") | pl.col("sitemap") | pl.lit(self.sitemaps))
        # A sitemap that is given again is read again, since its lastmods may have moved.
        is_sitemap, due = pl.col("sitemap") | self.sitemaps, pl.col("due")
        rows = rows.with_columns(
            sitemap=is_sitemap, due=pl.when(is_sitemap).then(due.clip(None, self.now)).otherwise(due)
        )
        if self.as_seeds:
            rows = rows.with_columns(seed=True, depth=pl.lit(0, pl.Int32))
        return rows.select(list(CrawlDb.schema))


def _with_fields(seeds: pl.DataFrame, remarks: list[Remark]) -> pl.DataFrame:
    """Reads the `key=value` fields that follow a URL."""
    schema = {"line": pl.UInt32()} | {name: _SEEDS[name] for name in ("score", "interval", "metadata")}
    rows = []
    for chunk, line, extra in seeds.select("chunk", "line", "extra").drop_nulls().iter_rows():
        pairs = (field.split("=", 1) for field in extra.split("\t") if "=" in field)
        metadata: dict[str, Any] = {key.strip(): value.strip() for key, value in pairs}
        numbers: dict[str, float] = {}
        for key in ("nutch.score", "nutch.fetchInterval", "nutch.fetchInterval.fixed"):
            if (text := metadata.pop(key, None)) is not None:
                try:
                    numbers[key] = _number(text)
                except ValueError:
                    remarks.append(
                        (chunk, line, f"{key} is ignored, since {text!r} is not a number from 0 up")
                    )
        if (fixed := numbers.get("nutch.fetchInterval.fixed")) is not None:
            metadata["fixedInterval"] = int(fixed)
        interval = numbers.get("nutch.fetchInterval") if fixed is None else fixed
        rows.append((line, numbers.get("nutch.score"), interval and int(interval), dump_json(metadata)))
    fields = pl.DataFrame(rows, schema, orient="row", strict=False)
    return seeds.join(fields, on="line", how="left", maintain_order="left")


def _number(text: str) -> float:
    if not (math.isfinite(number := float(text)) and 0 <= number < 1e12):
        raise ValueError(text)
    return number


def inject(context: Context, seeds: Seeds, options: Injection) -> Counters:
    require_own_place(context.folders.crawldb)
    seeds = [seeds] if isinstance(seeds, str | os.PathLike) else list(seeds)
    hint = _folder_hint(seeds)
    try:
        sources = chunks(seeds)
    except ConfigError as error:
        raise ConfigError(f"{error}{hint}") from None
    with context.writing(context.folders.crawldb):
        db = CrawlDb(context.folders.crawldb)
        make_room(context, db, sum(chunk.lines for chunk in sources))
        dag = DAG("inject").add(
            Vertex("read", options.read, splits=sources),
            Vertex("merge", partial(options.merge, db), db.partitions, skip_idle=True),
            Edge("read", "merge", Movement.SCATTER_GATHER, "url", "seeds"),
        )
        run = context.run(dag)
        merged = [part.result for part in run.parts["merge"]]
        remarks = [r for part in run.parts["read"] for r in part.result] + [r for m in merged for r in m[1]]
        _report(sorted(remarks), sources, run.counters.value("refused"))
        context.watch.check(run.counters, nothing_stored=False)
        if not merged:
            rejected = run.counters.value("refused")
            raise ConfigError(
                f"no seed is left: {rejected} rejected{hint}" if rejected else "the seeds hold no URL"
            )
        if hint and run.counters.value("refused", NOT_A_URL) > run.counters.value(
            "injector", "urls_injected"
        ):
            log.warning("Most lines are not URLs%s", hint)
        if any(layout for layout, _, _ in merged):
            waiting = db.state["waiting"] + sum(fresh for _, _, fresh in merged)
            db.publish((layout for layout, _, _ in merged), roots=None, waiting=waiting)
        update_roots(context, db)
        db.sweep()
    return run.counters


def _folder_hint(seeds: Sequence[str | os.PathLike[str]]) -> str:
    """For whoever names a folder of documents, where one of seed files is expected."""
    for seed in seeds:
        if "://" not in str(seed) and seed and os.path.isdir(seed):  # noqa: PTH112
            url = Path(seed).resolve().as_uri()
            return (
                f". To crawl the documents in a folder, give {url}/ and add protocol-file to plugin.includes"
            )
    return ""


def _report(remarks: Sequence[Remark], sources: Sequence[Chunk], rejected: int) -> None:
    for chunk, line, text in remarks[:MAX_LISTED]:
        log.warning("%s:%d: %s", sources[chunk].name, line, text)
    if rejected > MAX_LISTED:
        log.warning("%d more lines were rejected", rejected - MAX_LISTED)
