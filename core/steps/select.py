"""The first half of generate: each partition offers its best URLs that are due."""

import math
from collections import Counter
from functools import partial

import attrs
import polars as pl

from cobnut.core.fetching.policy import base_delay
from cobnut.core.gate import Gate, Verdicts
from cobnut.core.runtime import Runtime
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb, variables_of
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.segment import now_ms
from cobnut.core.store.table import PLACE
from cobnut.core.traps import large_families, trap_reasons
from cobnut.extension_points import (
    Configuration,
    Expression,
    ScoringFilter,
    Status,
    Task,
    datum_schema,
)

from .hostrules import expression_in, most_urls
from .roots import Scopes
from .tables import score_batch

_COLUMNS = [*datum_schema(), "origin", "sitemap", "hops", "etag", "last_modified"]
_COLUMNS += ["listed_at", "parsed", "segment", "part"]
_FEW_ROWS = 20_000
_ABOVE_ANY_SCORE = 1e20
_LARGE_ROWS, _ROWS_FOR_A_PAGE = 300_000, 300
_ORDER = [-pl.col("value"), pl.col("depth"), pl.col(PLACE)]
_FITS = pl.int_range(pl.len()).over("origin") < pl.col("share")
_IS_FAILING = (pl.col("retries") > 0) & (pl.col("status") != Status.GONE.value)
_IS_PASSING = ~pl.col("code").is_between(400, 499) | pl.col("code").is_in([408, 425, 429])


@attrs.frozen
class Selection:
    """What to choose. Times are in milliseconds, and 0 turns their rule off."""

    top_n: float = math.inf
    segments: int = 1
    """How many segments may be made, each with `top_n` URLs."""
    add_days: float = 0
    filter: bool = True
    expression: str | None = None
    only_sitemaps: bool = False
    seconds: float = math.inf
    """The round's time box."""
    retry_before: int = 0
    """Whatever failed in passing before this time is due."""
    refresh_before: int = 0
    """Whatever was fetched before this time is due."""
    stalest_first: bool = False
    """Those URLs go first, by age, so that refreshes with a limit do not repeat each other."""
    once_since: int = 0
    """Whatever was fetched after this time is not, however short its interval."""
    now: int = attrs.Factory(now_ms)

    def is_due(self, conf: Configuration) -> pl.Expr:
        now, fetched_at = self.now + int(self.add_days * 86_400_000), pl.col("fetched_at")
        due = (pl.col("due") <= now) | (pl.col("due") > now + conf.get_int("db.fetch.interval.max") * 1000)
        if self.once_since:
            due &= (fetched_at < self.once_since) | _IS_FAILING
        if self.retry_before:
            # A seed that was refused may have been given its password since.
            is_locked_seed = pl.col("seed") & pl.col("code").is_in([401, 403, 407])
            again = (_IS_FAILING & _IS_PASSING | is_locked_seed) & (fetched_at < self.retry_before)
            # Polars skips the branch for a batch of rows of which none has failed, and that is most.
            due |= pl.when((pl.col("retries") > 0) | (pl.col("code") > 400)).then(again).otherwise(False)
        if self.refresh_before:
            due |= fetched_at < self.refresh_before
        due &= pl.col("generated_at") + conf.get_int("crawl.gen.delay") <= now
        return due & pl.col("sitemap") if self.only_sitemaps else due


def restricted_status(conf: Configuration) -> Status | None:
    if not conf.get("generate.restrict.status"):
        return None
    label = conf.get_choice("generate.restrict.status", [status.label for status in Status])
    return Status[label.removeprefix("db_").upper()]


def expression_of(selection: Selection, conf: Configuration) -> Expression | None:
    if selection.expression:
        return Expression(selection.expression, "-expr")
    return expression_in(conf, "generate.expr")


def survey(db: CrawlDb, hosts: HostDb, selection: Selection, task: Task) -> dict[str, object] | None:
    """Tells every partition of the resting hosts and the traps. Returns findings that are to be kept."""
    conf: Configuration = task.shared.conf
    # A short rest is waited out within the round.
    rested = pl.col("rest_until") - int(conf.get_float("fetcher.rest.max") * 1000)
    is_put_off = (pl.col("off_until") > selection.now) & (pl.col("last_request") >= selection.retry_before)
    resting = hosts.scan_all().filter(is_put_off | (rested > selection.now))
    wake = pl.when(~is_put_off).then(rested)
    task.write(
        "resting", resting.select("origin", rest=pl.col("reason").fill_null("resting"), wake=wake).collect()
    )
    pages, kept = db.state["pages_fetched"], db.state["traps"]
    if not (pages and conf.get_bool("crawl.traps")):
        return None
    # Looking for traps reads every row, so a large database waits until enough has been fetched.
    is_large = db.stored_rows > _LARGE_ROWS
    if is_large and kept and (pages - kept["pages"]) * _ROWS_FOR_A_PAGE < db.stored_rows:
        task.write("families", db.folder.scan(kept["file"]).collect())
        return None
    found = large_families(db.scan_all().filter((pl.col("depth") > 0) | pl.col("shape").is_not_null()), conf)
    task.write("families", found)
    return {"file": db.folder.write_table("traps", found), "pages": pages} if is_large else None


def select(db: CrawlDb, hostdb: Folder, selection: Selection, task: Task) -> int | None:
    """Returns when the first URL that is held back will be free, if any is."""
    conf: Configuration = task.shared.conf
    resting, families = task.read("resting"), task.read("families")
    # Of a large partition, only what ranks the rows is read; the rest follows for the best of them.
    columns = ["due", "depth", *(name for plugin in _sorters(task.shared) for name in _sort_columns(plugin))]
    tests = _tests(conf)
    columns += [name for test in tests.values() for name in test.meta.root_names() if name != "value"]
    columns += ["origin"] * bool(resting.height) + ["url", "found_in"] * bool(families.height)
    columns += ["fetched_at"] * selection.stalest_first
    if sum(file["rows"] for file in db.files(task.index)) <= _FEW_ROWS:
        columns += _COLUMNS
    due = selection.is_due(conf)
    rows = db.columns(task.index, *dict.fromkeys(columns), is_due=due, is_failing=_IS_FAILING)
    failing = rows["due"].filter(rows["is_failing"] & ~rows["is_due"])
    task.counters.add("owed", "failed and to be tried again", len(failing))
    wakes = [failing.filter(failing > selection.now).min()]
    rows = rows.drop("is_due", "is_failing").filter(rows["is_due"])
    if resting.height:
        is_held = rows["origin"].is_in(resting["origin"].implode())
        held = rows.select("origin").filter(is_held).join(resting, on="origin")
        _owe(task, "host put off: " + held["rest"])
        wakes.append(held["wake"].min())
        rows = rows.filter(~is_held)
    if families.height:
        trapped = trap_reasons(rows.filter(pl.col("found_in").is_not_null()), families, conf)
        _owe(task, trapped["trap"])
        rows = rows.filter(~pl.col("url").is_in(trapped["url"].implode()))
    rows = _valued(task.shared, rows)
    for reason, test in tests.items():
        before, rows = rows.height, rows.filter(test)
        task.counters.add("owed", reason, before - rows.height)
    if selection.stalest_first:
        age = (selection.refresh_before - pl.col("fetched_at")).cast(pl.Float32) * _ABOVE_ANY_SCORE
        is_stale = pl.col("fetched_at").is_between(1, selection.refresh_before - 1)
        rows = rows.with_columns(value=pl.when(is_stale).then(age).otherwise("value"))
    task.counters.add("generator", "due", rows.height)
    if rows.height:
        task.write("candidates", _best(task, db, hostdb, selection, rows).drop("share"))
    return min((wake for wake in wakes if isinstance(wake, int)), default=None)


def _owe(task: Task, reasons: pl.Series) -> None:
    for reason, count in reasons.value_counts().iter_rows():
        task.counters.add("owed", reason, count)


def _sorters(runtime: Runtime) -> list[ScoringFilter]:
    return runtime.chain(ScoringFilter, "sort_value", "sort_values")


def _sort_columns(plugin: ScoringFilter) -> list[str]:
    return list(plugin.sort_columns or datum_schema())


def _valued(runtime: Runtime, rows: pl.DataFrame) -> pl.DataFrame:
    def revalue(plugin: ScoringFilter, some: pl.DataFrame) -> pl.DataFrame:
        values = plugin.sort_values(some[_sort_columns(plugin)], some["value"])
        if values.has_nulls():
            raise TypeError("a sort value must be a number, not None")
        return some.with_columns(value=values.cast(pl.Float32).fill_nan(0.0))

    rows = rows.with_columns(value=pl.lit(1.0, pl.Float32))
    for plugin in _sorters(runtime):
        rows = score_batch(plugin, partial(revalue, plugin), rows)
    return rows


def _tests(conf: Configuration) -> dict[str, pl.Expr]:
    """What a due row must pass, by the reason for leaving it out."""
    tests = {"score too low (generate.min.score)": pl.col("value") >= conf.get_float("generate.min.score")}
    if (depth := conf.get_int("crawl.max.depth")) >= 0:
        tests["too deep (crawl.max.depth)"] = (pl.col("depth") <= depth) | pl.col("sitemap")
    if (interval := conf.get_int("generate.min.interval")) >= 0:
        tests["interval too long (generate.min.interval)"] = pl.col("interval") <= interval
    if status := restricted_status(conf):
        tests["other status (generate.restrict.status)"] = pl.col("status") == status.value
    return tests


def _best(task: Task, db: CrawlDb, hostdb: Folder, selection: Selection, rows: pl.DataFrame) -> pl.DataFrame:
    """The first rows that pass the checks which cost too much to make on all of them."""
    conf: Configuration = task.shared.conf
    wanted = _share(selection.top_n * selection.segments, db.partitions)
    in_time = max(selection.seconds / delay, 1) if (delay := base_delay(conf)) else math.inf
    chosen, size = pl.DataFrame(), max(math.ceil(min(wanted, rows.height)), 1)
    while rows.height:
        first = _with(["origin"] if "origin" in rows else _COLUMNS, _first(rows, size), db, task.index)
        most = most_urls(conf, hostdb, first["origin"])
        shares = {n: _share(min(n * selection.segments, in_time), db.partitions) for n in most.unique()}
        first = first.with_columns(most=most, share=pl.Series([shares[n] for n in most], dtype=pl.Float64))
        is_limited = min(shares.values()) < chosen.height + first.height
        fitting = first.filter(_FITS) if is_limited else first
        batch = _vetted(task, db, selection, fitting)
        if batch.height < fitting.height < first.height:  # others may take the place of those refused
            batch = pl.concat([batch, _vetted(task, db, selection, first.filter(~_FITS))]).sort(_ORDER)
        batch = batch[[*_COLUMNS, "value", "most", "share"]]
        chosen = pl.concat([chosen, batch]) if chosen.height else batch
        chosen = chosen.filter(_FITS) if is_limited else chosen
        if chosen.height >= wanted or first.height == rows.height:
            break
        full = chosen.filter(pl.len().over("origin") >= pl.col("share"))["origin"].unique()
        rows, size = _with(["origin"], rows, db, task.index), max(2 * size, 100)
        rows = rows.filter(~rows[PLACE].is_in(first[PLACE].implode()) & ~rows["origin"].is_in(full.implode()))
    return chosen.head(int(min(wanted, chosen.height)))


def _first(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    if count < rows.height:  # a sort by one column is the quicker, and mostly leaves few rows
        rows = rows.filter(rows["value"] >= rows["value"].top_k(count).min())
    return rows.lazy().sort(_ORDER).head(count).collect()


def _with(columns: list[str], rows: pl.DataFrame, db: CrawlDb, partition: int) -> pl.DataFrame:
    """Reads whichever of these columns the rows lack."""
    missing = [name for name in columns if name not in rows]
    return rows.hstack(db.at(partition, rows[PLACE], missing)) if missing else rows


def _share(total: float, partitions: int) -> float:
    """How many of the best `total` URLs one partition can hold, since each is a random sample."""
    mean = total / partitions
    return float(min(total, mean + 6 * math.sqrt(mean) + 10))


def _vetted(task: Task, db: CrawlDb, selection: Selection, rows: pl.DataFrame) -> pl.DataFrame:
    """The scope and the filters may have changed since these URLs were admitted."""
    runtime: Runtime = task.shared
    rows = _with(_COLUMNS, rows, db, task.index)
    verdicts = Verdicts(rows["url"].to_list())
    if rows["depth"].sum():  # seeds make the scope, and are within it
        verdicts.refuse(runtime.service(Scopes).of_crawl(db).refusal)
    if selection.filter:
        runtime.service(Gate).filter(verdicts)
    sitemaps = set(rows["sitemap"].arg_true())
    refusals = {
        position: reason for position, reason in verdicts.refusals.items() if position not in sitemaps
    }
    if expression := expression_of(selection, runtime.conf):
        for position, row in enumerate(rows.iter_rows(named=True)):
            if not expression.test(variables_of(row)):
                refusals.setdefault(position, "left out by the expression")
    for reason, count in Counter(refusals.values()).items():
        task.counters.add("owed", reason, count)
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(list(refusals), False))
