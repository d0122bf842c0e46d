"""Reports on crawl databases and link databases."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import attrs
import polars as pl

from cobnut.core.steps.context import Context
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb, host_of, variables_of
from cobnut.core.store.linkdb import LinkDb
from cobnut.extension_points import (
    REGEX_TIMEOUT,
    ConfigError,
    Configuration,
    Expression,
    Status,
    datum_schema,
    domain_of,
    java_regex,
)

from . import datums
from .datums import STANDARD_METADATA, java_floats, java_number, one_line
from .passes import PART_FILE, Location, Vetting, as_bytes, dump_table, mapped, reading, summarize, write_text
from .variables import warn_of_unknown

log = logging.getLogger("cobnut")

IS_FETCHED = pl.col("status").is_in([Status.FETCHED.value, Status.NOTMODIFIED.value])

_FORMATS = {"normal": datums.as_normal, "csv": datums.as_csv, "json": datums.as_json}
_RANKS = 2000
"""How many scores stand for those of a partition."""
_GROUPS: dict[str, Callable[[str], str]] = {
    "host": str,
    "domain": domain_of,
    "suffix": lambda host: "" if _is_address(host) else domain_of(host).split(".", 1)[-1],
    "tld": lambda host: "" if _is_address(host) else host.rpartition(".")[2],
}


@attrs.frozen
class Statistics:
    """Of a crawl database. Each range is the least, the mean and the greatest; `due` is in milliseconds."""

    total: int
    statuses: dict[Status, int]
    retries: dict[int, int]
    hosts: dict[Status, dict[str, int]]
    quantiles: dict[float, float]
    """Of the score. Above 2,000 URLs they are within 0.05% of their rank."""
    score: tuple[float, float, float]
    interval: tuple[float, float, float]
    due: tuple[float, float, float]

    def lines(self) -> Iterator[str]:
        yield f"TOTAL urls:\t{self.total}"
        if not self.total:
            return
        for name, seconds in zip(("shortest", "avg", "longest"), map(int, self.interval), strict=True):
            clock = f"{datetime.fromtimestamp(seconds % 86_400, UTC):%H:%M:%S}"
            yield f"{name} fetch interval:\t{f'{seconds // 86_400} days, ' * (seconds >= 86_400)}{clock}"
        names = ("earliest fetch time", "avg of fetch times", "latest fetch time")
        for name, time in zip(names, self.due, strict=True):
            yield f"{name}:\t{datetime.fromtimestamp(time // 1000, UTC):%Y-%m-%dT%H:%M}:00.000+0000"
        yield from (f"retry {number}:\t{count}" for number, count in self.retries.items())
        yield from (f"score quantile {q}:\t{java_number(score)}" for q, score in self.quantiles.items())
        for name, score in zip(("min", "avg", "max"), self.score, strict=True):
            yield f"{name} score:\t{java_number(score)}"
        for status, count in self.statuses.items():
            yield f"status {status.value} ({status.label}):\t{count}"
            yield from (f"   {host} :\t{number}" for host, number in self.hosts.get(status, {}).items())


def numbers_in(conf: Configuration, name: str, most: float) -> list[float]:
    try:
        numbers = sorted(map(float, conf.get_list(name)))
        if all(0 <= number <= most for number in numbers):
            return numbers
    except ValueError:
        pass
    raise conf.error(name, f"expected numbers from 0 to {most}, not {conf[name]!r}")


def statistics(context: Context, *, by_host: bool) -> Statistics:
    quantiles = numbers_in(context.conf, "db.stats.score.quantiles", 1)
    with reading(CrawlDb, context.folders.crawldb) as tables:
        tallies = summarize(context, "stats", tables, partial(_tally, by_host), _add_up)
    tallies = _add_up(tallies.with_columns(host_of(pl.col("host"))))  # they were counted by origin

    def of(name: str) -> pl.DataFrame:
        return tallies.filter(name=name).sort("value", "host").select("value", "host", "count")

    def counts(name: str) -> dict[int, int]:
        return {int(value): int(count) for value, _, count in of(name).iter_rows()}

    def spread(name: str) -> tuple[float, float, float]:
        value, mean = pl.col("value"), (pl.col("value") * pl.col("count")).sum() / pl.col("count").sum()
        least, average, most = of(name).select(least=value.min(), mean=mean, most=value.max()).row(0)
        return (0, 0, 0) if least is None else (least, average, most)

    hosts: dict[Status, dict[str, int]] = {}
    for status, host, count in of("host").iter_rows():
        hosts.setdefault(Status(int(status)), {})[host] = int(count)
    ranks = of("rank")
    shares = ranks["count"].cum_sum() / ranks["count"].sum()
    return Statistics(
        sum(counts("status").values()),
        {Status(status): count for status, count in counts("status").items()},
        counts("retries"),
        hosts,
        {
            q: ranks["value"][min(int((shares < q).sum()), ranks.height - 1)]
            for q in quantiles
            if ranks.height
        },
        *map(spread, ("score", "interval", "due")),
    )


def _tally(by_host: bool, rows: pl.LazyFrame) -> pl.LazyFrame:
    """How often each value of each figure occurs. A range is its mean, and its ends with no weight."""
    names = ("status", "retries", "score", "interval", "due", *(["origin"] if by_host else []))
    frame = rows.select(names).with_columns(pl.col("score").cast(pl.Float64).fill_nan(None)).collect()
    pieces = {name: frame.group_by(value=name).len("count") for name in ("status", "retries")}
    for name in ("score", "interval", "due"):
        values = frame[name]
        ends = {"value": [values.min(), values.mean(), values.max()], "count": [0, values.count(), 0]}
        pieces[name] = pl.DataFrame(ends, {"value": pl.Float64, "count": pl.Int64}).drop_nulls()
    scores = frame["score"].drop_nulls().sort()
    sample = scores.gather_every(step := len(scores) // _RANKS + 1, step // 2)
    pieces["rank"] = sample.to_frame("value").with_columns(count=step)
    if by_host:
        pieces["host"] = frame.group_by(host="origin", value="status").len("count")
    empty = pl.DataFrame(schema={"host": pl.String})
    named = (piece.with_columns(name=pl.lit(name)) for name, piece in pieces.items())
    return pl.concat([empty, *named], how="diagonal_relaxed").lazy()


def _add_up(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(pl.exclude("count")).agg(pl.col("count").cast(pl.Int64).sum()).select(rows.columns)


def entry(context: Context, url: str) -> str | None:
    with reading(CrawlDb, context.folders.crawldb) as (db,):
        rows = db.lookup(pl.Series([url]))
    return str(datums.as_text(rows)[0]) if rows.height else None


class UrlPattern:
    """Nutch's -regex, which must match a whole URL."""

    def __init__(self, text: str) -> None:
        self._pattern = java_regex(text, "-regex")

    def __call__(self, rows: pl.DataFrame, column: str) -> pl.DataFrame:
        match = partial(self._pattern.fullmatch, timeout=REGEX_TIMEOUT)
        try:
            matching = pl.Series(list(filter(match, rows[column].unique().to_list())), dtype=pl.String)
        except TimeoutError:
            raise ConfigError(f"-regex takes more than {REGEX_TIMEOUT:g} s on a URL; simplify it") from None
        return rows.filter(pl.col(column).is_in(matching.implode()))


class Choice:
    """The filters of `readdb -dump`."""

    def __init__(
        self, regex: str | None, status: str | None, retry: int, expression: str | None, sample: float
    ) -> None:
        labels = {status.label: status.value for status in Status}
        if status and status.lower() not in labels:
            raise ConfigError(f"-status: expected one of {', '.join(labels)}, not {status}")
        if not 0 <= sample <= 1:
            raise ConfigError(f"-sample: expected a fraction from 0 to 1, not {sample:g}")
        self._statuses = [labels[status.lower()]] if status else list(labels.values())
        self._retry, self._sample = retry, sample
        self._pattern = UrlPattern(regex) if regex else None
        self.expression = Expression(expression, "-expr") if expression else None
        self._seed = random.getrandbits(32)

    def __call__(self, partition: pl.LazyFrame) -> pl.DataFrame:
        is_sampled = pl.col("url").hash(self._seed) % 10**9 < self._sample * 10**9
        rows = partition.filter(
            pl.col("status").is_in(self._statuses), pl.col("retries") >= self._retry, is_sampled
        ).collect()
        if self._pattern:
            rows = self._pattern(rows, "url")
        if expression := self.expression:
            standard = {name: value for name, value in STANDARD_METADATA.items() if name in expression.names}
            seen = rows.select(*datum_schema(), **standard).iter_rows(named=True)
            passes = [expression.test({n: row[n] for n in standard} | variables_of(row)) for row in seen]
            rows = rows.filter(pl.Series(passes, dtype=pl.Boolean))
        return rows


def dump(context: Context, output: Location, format: str, choice: Choice) -> None:
    with reading(CrawlDb, context.folders.crawldb) as (db,):
        warn_of_unknown(choice.expression, "-expr", db, variables_of, *STANDARD_METADATA)
    if format == "crawldb":
        from .mergedb import mergedb

        mergedb(context, Folder(output), [context.folders.crawldb], Vetting(), choice)
        return
    if format not in _FORMATS:
        raise ConfigError(f"-format: expected {', '.join(_FORMATS)} or crawldb, not {format}")
    head = datums.CSV_HEADER if format == "csv" else ""
    with reading(CrawlDb, context.folders.crawldb) as (db,):
        dump_table(context, db, lambda rows: _FORMATS[format](choice(rows).sort("url")), output, head)


def top(context: Context, count: int, least: float) -> pl.DataFrame:
    def best(rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.select("score", "url").filter(pl.col("score").fill_nan(None) >= least)
        return rows.top_k(min(count, 2**31), by=["score", "url"], reverse=[False, True])

    with reading(CrawlDb, context.folders.crawldb) as tables:
        rows = summarize(context, "topN", tables, best, lambda rows: best(rows.lazy()).collect())
    return rows.sort("score", "url", descending=[True, False])


def report(pairs: pl.DataFrame, output: Location | None) -> dict[str, Any]:
    """Numbers by name. The output has a number, a tab and a name on each line."""
    number, name = map(pl.col, pairs.columns)
    number = java_floats(number) if pairs.dtypes[0].is_float() else number
    if output is not None:
        lines = pairs.select(pl.format("{}\t{}\n", number, name)).to_series()
        write_text(output, PART_FILE, [as_bytes(lines)])
    return dict(pairs.select(reversed(pairs.columns)).iter_rows())


def domainstats(context: Context, crawldbs: Sequence[Folder], mode: str) -> pl.DataFrame:
    if mode not in _GROUPS:
        raise ConfigError(f"expected one of {', '.join(_GROUPS)}, not {mode}")

    def fetched(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(IS_FETCHED).group_by("origin").len("count")

    with reading(CrawlDb, *crawldbs) as tables:
        origins = summarize(context, "domainstats", tables, fetched, _add_up)
    names = mapped(origins.select(host_of(pl.col("origin"))).to_series(), _GROUPS[mode])
    return _add_up(origins.select("count", name=names)).sort("name")


def protocolstats(context: Context, crawldbs: Sequence[Folder]) -> pl.DataFrame:
    name = STANDARD_METADATA["nutch.protocol.code"].fill_null("UNFETCHED")
    with reading(CrawlDb, *crawldbs) as tables:
        codes = summarize(
            context, "protocolstats", tables, lambda rows: rows.group_by(name=name).len("count"), _add_up
        )
    return codes.select("count", "name").sort("name")


def _is_address(host: str) -> bool:
    return host.startswith("[") or host.rpartition(".")[2].isdigit()


_INLINK = pl.format("fromUrl: {} anchor: {} metadata: \n", "source", one_line(pl.col("anchor").fill_null("")))


def inlinks(context: Context, url: str) -> str | None:
    with reading(LinkDb, context.folders.linkdb) as (links,):
        rows = links.inlinks(pl.Series([url])).sort("source", "anchor")
    return "".join(rows.select(_INLINK).to_series()) or None


def dump_links(context: Context, output: Location, regex: str | None) -> None:
    pattern = UrlPattern(regex) if regex else None

    def text(partition: pl.LazyFrame) -> pl.Series:
        rows = pattern(partition.collect(), "target") if pattern else partition.collect()
        target = pl.col("target")
        head = pl.when(target.is_first_distinct()).then(target + "\tInlinks:\n")
        tail = pl.when(target.is_last_distinct()).then(pl.lit("\n"))
        line = pl.concat_str(head, pl.lit(" "), _INLINK, tail, ignore_nulls=True)
        return rows.sort("target", "source", "anchor").select(line).to_series()

    with reading(LinkDb, context.folders.linkdb) as (links,):
        dump_table(context, links, text, output)
