"""Updatedb: applies a segment's fetches and links to the crawl database."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs
import polars as pl

from cobnut.core.runtime import Runtime
from cobnut.core.store.crawldb import HAS_PAGE, IS_INDEXED, CrawlDb, origin_of
from cobnut.core.store.cursors import note_removed
from cobnut.core.store.segment import Outcome, Segment, Via, frame_of
from cobnut.core.store.table import PLACE
from cobnut.core.traps import MAX_FAMILIES
from cobnut.extension_points import (
    DAG,
    Counters,
    Edge,
    FetchSchedule,
    Movement,
    Part,
    ScoringFilter,
    Status,
    Task,
    Vertex,
    datum_schema,
)

from .context import Context
from .handover import FOUND, OF_ROW, RESULTS
from .status import StatusTable
from .tables import score_batch, score_each, tasks_for, with_datums

_IS_REDIRECT = pl.col("status").is_in([Status.REDIR_PERM.value, Status.REDIR_TEMP.value])
_COMPARED = {
    "has_page": HAS_PAGE,
    "is_indexed": IS_INDEXED,
    "signature": pl.col("signature"),
    # An imported page was never stored here, but the index that Nutch filled has it.
    "has_left": pl.col("signature").is_not_null() & (pl.col("status") == Status.GONE.value),
    "part": pl.col("part"),
    "magnitude": pl.col("score").log(2).floor(),
    "is_waiting": pl.col("fetched_at") == 0,
    "root": pl.when(pl.col("depth") == 0).then(_IS_REDIRECT),
}


@attrs.frozen
class Update:
    """The updatedb vertex's processor."""

    db: CrawlDb
    segment: Segment
    additions: bool = True

    def __call__(self, task: Task) -> dict[str, Any]:
        runtime: Runtime = task.shared
        db = self.db
        results = task.read("results", RESULTS).sort("fetched_at", pl.col("outcome") == Outcome.SUCCESS.value)
        results = results.filter(pl.col("url").is_last_distinct())
        found = task.read("found", FOUND)
        known = db.lookup(pl.concat([results["url"], found["target"]]).unique(), places=True)
        if self._earlier is not None:  # what has been removed since must not come back by an old redirect
            found = found.filter(
                (pl.col("via") != Via.REDIRECT.value) | pl.col("target").is_in(known["url"].implode())
            )
        found = self._unscored_repeats(found, known)
        linked = _by_target(found)
        rows = pl.concat([self._linked_again(known, linked), self._new(task, known, linked, results, found)])
        rows = self._fetched(runtime, rows, results)
        for plugin in runtime.chain(ScoringFilter, "update_score", "update_scores"):
            rows = score_batch(plugin, partial(_rescore, plugin, found), rows)
        rows = self._with_others(task, rows)
        if rows.height > known.height and _needs_whole_pass(runtime):
            known = db.lookup(rows["url"], places=True)
        return self._write(task, known, rows)

    @property
    def _earlier(self) -> int | None:
        """The version of the segment's parse that has been applied already."""
        return self.db.version_of(self.segment)

    def _unscored_repeats(self, found: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
        """A sitemap, or a segment that is applied again, gives no score to the URLs that are known."""
        via = pl.col("via")
        repeats = via >= Via.SITEMAP.value
        if self._earlier is not None:
            repeats = pl.lit(True) if self._earlier else via != Via.LINK.value
        repeats &= pl.col("target").is_in(known["url"].implode())
        return found.with_columns(score=pl.when(repeats).then(0.0).otherwise("score"))

    def _linked_again(self, known: pl.DataFrame, linked: pl.DataFrame) -> pl.DataFrame:
        now, lastmod = self.segment.state["generated_at"], pl.col("lastmod")
        # A lastmod often names only the day, so a change on the day of the fetch shows as a new value.
        is_newer = (lastmod > pl.col("fetched_at")) | (lastmod > pl.col("listed_at")) & (
            pl.col("listed_at") > 0
        )
        is_stale = is_newer & (lastmod != pl.col("listed_at")) & (pl.col("fetched_at") > 0)
        families = (
            pl.concat_list(pl.col("found_in").fill_null([]), pl.col("found_in_new").fill_null([]))
            .list.unique()
            .list.sort()
            .list.head(MAX_FAMILIES)
        )
        rows = known.join(linked, on="url", how="left", suffix="_new").with_columns(
            depth=pl.min_horizontal("depth", "depth_new"),
            hops=pl.min_horizontal("hops", "hops_new"),
            sitemap=pl.col("sitemap") | (pl.col("sitemap_new").fill_null(False) & ~pl.col("parsed")),
            found_in=pl.when(pl.col("found_in").is_not_null()).then(families),
            due=pl.when(is_stale).then(pl.col("due").clip(upper_bound=now)).otherwise("due"),
            listed_at=pl.when(lastmod > 0).then(lastmod).otherwise("listed_at"),
        )
        return rows[list(CrawlDb.schema)]

    def _new(
        self,
        task: Task,
        known: pl.DataFrame,
        linked: pl.DataFrame,
        results: pl.DataFrame,
        found: pl.DataFrame,
    ) -> pl.DataFrame:
        conf = task.shared.conf
        # Fetched though unknown: a redirect's target, which gets its score by that link, or from freegen.
        is_linked = pl.col("url").is_in(found["target"].implode())
        unlisted = results.select(OF_ROW).filter(~is_linked, self._earlier is None)
        new = pl.concat([linked.rename({"lastmod": "listed_at"}), unlisted], how="diagonal_relaxed")
        new = new.join(known, on="url", how="anti")
        if not (self.additions and conf.get_bool("db.update.additions.allowed")):
            task.counters.add("refused", "no additions (db.update.additions.allowed)", new.height)
            return self.db.empty()
        task.counters.add("crawldb", "urls_added", new.height)
        usual, longest = conf.get_int("db.fetch.interval.default"), conf.get_int("db.fetch.interval.max")
        interval = pl.col("interval")
        new = new.with_columns(
            pl.col("score", "listed_at").fill_null(0),
            interval=pl.when(interval > 0).then(interval.clip(upper_bound=longest)).otherwise(usual),
            due=self.segment.state["generated_at"],
        )
        is_start = (pl.col("depth") == 0) & (pl.col("hops") == 0)
        if new.filter(is_start).height:  # a database that is rebuilt from segments gets its seeds back
            roots = self.segment.read("roots", {"site": pl.String, "seed": pl.Boolean}).filter("seed")
            site = origin_of(pl.col("url")).str.replace(r"^[^/]*//", "")
            new = new.with_columns(seed=is_start & site.is_in(roots["site"].implode()))
        return score_each(task.shared, "initial_score", CrawlDb.new_rows(new))

    def _fetched(self, runtime: Runtime, rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
        schedule = runtime.chosen(FetchSchedule, "db.fetch.schedule.class")
        table = StatusTable(runtime.conf, schedule, self.segment.name)
        apply = table.fetched if self._earlier is None else table.reparsed
        is_fetched = pl.col("url").is_in(results["url"].implode())
        pieces = [rows.filter(~is_fetched)]
        for some in rows.filter(is_fetched).iter_slices(10_000):
            theirs = some.select("url").join(results, on="url", maintain_order="left")
            changed = some.to_dicts()
            for row, result in zip(changed, theirs.iter_rows(named=True), strict=True):
                apply(row, result)
            pieces.append(frame_of(changed, CrawlDb.schema))
        return pl.concat(pieces)

    def _with_others(self, task: Task, rows: pl.DataFrame) -> pl.DataFrame:
        """Adds the rows that this segment did not touch, where a purge or a scoring filter changes them."""
        runtime: Runtime = task.shared
        if not _needs_whole_pass(runtime):
            return rows
        others = self.db.scan(task.index).join(rows.lazy(), on="url", how="anti").collect()
        is_purged = pl.col("status").is_in(purged_statuses(runtime))
        purged, others = others.filter(is_purged), others.filter(~is_purged)
        task.counters.add("crawldb", "records_removed", purged.height)
        note_removed(self.db, purged)
        pieces = [rows, purged.with_columns(deleted=True)]
        for some in others.iter_slices(10_000):
            scored = score_each(runtime, "orphaned_score", some)
            pieces.append(scored.filter(scored.to_struct().ne_missing(some.to_struct())))
        return pl.concat(pieces)

    def _write(self, task: Task, known: pl.DataFrame, rows: pl.DataFrame) -> dict[str, Any]:
        before = known.select("url", PLACE, **{f"old_{name}": value for name, value in _COMPARED.items()})
        rows = rows.with_columns(**{f"new_{name}": value for name, value in _COMPARED.items()})
        rows = rows.join(before, on="url", how="left").with_columns(
            pl.col("old_has_page", "old_is_indexed", "old_is_waiting").fill_null(False)
        )

        def differs(name: str) -> pl.Expr:
            return pl.col(f"old_{name}").ne_missing(pl.col(f"new_{name}"))

        had, has = pl.col("old_has_page"), pl.col("new_has_page")
        is_changed = (
            differs("is_indexed") | differs("signature") | differs("has_left") & pl.col("new_has_left")
        )
        if self._earlier is not None:
            is_changed |= pl.col("segment").eq_missing(self.segment.name)
        elif not task.shared.conf.get_bool("indexer.skip.notmodified"):
            is_changed |= differs("part")
        generation = self.db.generation + 1
        rows = rows.with_columns(
            changed=pl.when(is_changed).then(generation).otherwise("changed"),
            rescored=pl.when(has & differs("magnitude")).then(generation).otherwise("rescored"),
        )
        totals = rows.select(
            new=(has & ~had).sum(),
            changed=(has & had & differs("signature")).sum(),
            gone=(had & ~has).sum(),
            any_changed=is_changed.any(),
            roots=differs("root").any(),
            waiting=pl.col("new_is_waiting").sum().cast(pl.Int64) - pl.col("old_is_waiting").sum(),
        ).row(0, named=True)
        for name in ("new", "changed", "gone"):
            task.counters.add("changes", name, totals[name])
        return totals | {"layout": self.db.write_all(rows)}


def _by_target(found: pl.DataFrame) -> pl.DataFrame:
    ranked = found.sort("depth", "best", "source", "metadata", descending=[False, True, False, False])
    return ranked.group_by(url="target").agg(
        pl.col("depth", "hops").min(),
        pl.col("lastmod", "interval").max(),
        pl.col("metadata").first(),
        pl.col("found_in").explode().unique().sort().head(MAX_FAMILIES),
        found_on=pl.col("source").first(),
        sitemap=(pl.col("via") == Via.SITEMAP.value).any(),
    )


def _rescore(plugin: ScoringFilter, found: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    links = found.select("target", "source", "score", "metadata").filter(
        pl.col("target").is_in(rows["url"].implode())
    )
    return with_datums(rows, plugin.update_scores(rows.select(list(datum_schema())), links))


def purged_statuses(runtime: Runtime) -> list[int]:
    settings = {"db.update.purge.404": Status.GONE, "db.update.purge.orphans": Status.ORPHAN}
    return [status.value for setting, status in settings.items() if runtime.conf.get_bool(setting)]


def _needs_whole_pass(runtime: Runtime) -> bool:
    return bool(purged_statuses(runtime) or runtime.chain(ScoringFilter, "orphaned_score"))


def add_updatedb(context: Context, dag: DAG, update: Update) -> None:
    db, segment = update.db, update.segment

    def commit(parts: Sequence[Part]) -> None:
        if not segment.exists:
            return
        context.watch.check(Counters.total(part.counters for part in parts), nothing_stored=False)
        totals, state = [part.result for part in parts], db.state
        is_new = db.version_of(segment) is None
        db.publish(
            (total["layout"] for total in totals),
            applied=db.applied | {segment.name: segment.state["parse_version"]},
            changed=db.generation + 1 if any(total["any_changed"] for total in totals) else state["changed"],
            roots=None if any(total["roots"] for total in totals) else state["roots"],
            waiting=max(state["waiting"] + sum(total["waiting"] for total in totals), 0),
            pages_fetched=state["pages_fetched"] + is_new * segment.counters().value("fetcher", "pages"),
        )

    skip_idle = not _needs_whole_pass(context.runtime)
    tasks = min(tasks_for(context, segment), db.partitions) if skip_idle else db.partitions
    dag.add(
        Vertex("updatedb", update, tasks, skip_idle=skip_idle, on_finish=commit),
        Edge("parse", "updatedb", Movement.SCATTER_GATHER, "url", "results"),
        Edge("parse", "updatedb", Movement.SCATTER_GATHER, "target", "found"),
    )
