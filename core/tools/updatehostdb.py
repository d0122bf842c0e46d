"""Counts each host's URLs by status, checks its name, and reads the result."""

import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import attrs
import polars as pl

from cobnut.core.steps.context import Context
from cobnut.core.storage import local
from cobnut.core.store.crawldb import CrawlDb, host_of
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.manifest import require_own_place
from cobnut.core.store.segment import now_ms
from cobnut.core.store.table import Layout
from cobnut.extension_points import (
    DAG,
    ConfigError,
    Configuration,
    Counters,
    Edge,
    Expression,
    Movement,
    Task,
    Vertex,
    decode_text,
    dump_json,
    load_json,
    split_lines,
)

from .datums import STANDARD_METADATA, java_floats, one_line
from .hostcounts import STATUSES, HostCounts, variables_of
from .passes import Location, Vetting, dump_table, mapped, partitions_of, reading, scan, undone_on_failure
from .readdb import IS_FETCHED, numbers_in
from .variables import warn_of_unknown

CHECKS = ("new", "known", "failed")

_COUNTED = (*STATUSES, "connectionFailures")
_COUNTS = {name: HostCounts.schema[name] for name in ("host", *_COUNTED, "homepage")}
_VALUES = {"host": pl.String, "field": pl.String, "value": pl.String, "count": pl.UInt32}
_URLS_A_HOST = 10


@attrs.frozen
class HostUpdate:
    """The options of one updatehostdb, and its processors."""

    recount: bool = True
    top_hosts: Location | None = None
    check: frozenset[str] = frozenset()
    """Which hosts' names to look up: some of `CHECKS`."""
    force: bool = False
    vetting: Vetting = attrs.Factory(Vetting)
    url_limit: int = 0
    now: int = attrs.Factory(now_ms)

    def count(self, task: Task) -> None:
        conf: Configuration = task.shared.conf
        rows, url, origin = scan(task), pl.col("url"), pl.col("origin")
        redirect = pl.col("reason").str.extract(r"(?:^redirects to|moved\(\d+\).*?:) (\S+)$")
        counts = rows.group_by("origin").agg(
            **{name: (pl.col("status") == status.value).sum() for name, status in STATUSES.items()},
            connectionFailures=(pl.col("retries") != 0).sum(),
            homepage=pl.when(IS_FETCHED).then(url).otherwise(redirect).filter(url == origin + "/").first(),
        )
        frame = counts.collect()
        hosts = self._vetted(task, frame.select("origin", host=host_of(origin)))
        task.write("counts", frame.join(hosts, on="origin").select(list(_COUNTS)).cast(pl.Schema(_COUNTS)))
        for field in {*conf.get_list("hostdb.string.fields"), *conf.get_list("hostdb.numeric.fields")}:
            value = STANDARD_METADATA.get(field, pl.col("metadata").str.json_path_match(f'$["{field}"]'))
            values = rows.filter(IS_FETCHED).group_by("origin", value=value.cast(pl.String)).len("count")
            found = values.drop_nulls().collect().join(hosts, on="origin").with_columns(field=pl.lit(field))
            task.write("values", found.select(list(_VALUES)))

    def merge(self, task: Task) -> Layout:
        conf: Configuration = task.shared.conf
        counts = task.read("counts", _COUNTS)
        counts = counts.group_by("host").agg(pl.col(_COUNTED).sum(), pl.col("homepage").max())
        rows = task.read("known", HostCounts.schema)
        if self.recount:
            rows = rows.with_columns(**dict.fromkeys(_COUNTED, 0), metadata=pl.lit(None, pl.String))
            rows = rows.cast(pl.Schema(HostCounts.schema)).update(counts, on="host", how="full")
            rows = rows.update(_summaries(conf, task.read("values", _VALUES)), on="host")
        scores = task.read("scores", {"host": pl.String, "score": pl.Float32}).unique("host", keep="last")
        rows = rows.update(scores, on="host", how="full").with_columns(
            pl.col(pl.Int64, pl.Float32).fill_null(0), deleted=False
        )
        is_kept = pl.sum_horizontal(*STATUSES) >= self.url_limit
        task.counters.add("hostdb", "url_limit_not_reached", rows.filter(~is_kept).height)
        rows = self._checked(task, rows.filter(is_kept))
        task.counters.add("hostdb", "total_hosts", rows.height)
        return {task.index: [task.split.store(rows.sort("host"))]}

    def send_known(self, task: Task) -> None:
        rows = self._vetted(task, scan(task).with_columns(origin="http://" + pl.col("host")).collect())
        task.write("known", rows.drop("origin").unique("host"))

    def send_scores(self, task: Task) -> None:
        task.write("scores", self._vetted(task, task.split).drop("origin"))

    def _vetted(self, task: Task, rows: pl.DataFrame) -> pl.DataFrame:
        """Filters and normalizers judge a host by its root URL."""
        roots = self.vetting(task.shared, rows["origin"] + "/", "hostdb")
        task.counters.add("hostdb", "filtered_records", roots.null_count())
        return (
            rows.with_columns(host=roots).with_columns(host_of(pl.col("host"))).filter(pl.col("host") != "")
        )

    def _checked(self, task: Task, rows: pl.DataFrame) -> pl.DataFrame:
        conf: Configuration = task.shared.conf
        failures, last = pl.col("dnsFailures"), pl.col("lastCheck")
        kinds = {"new": last == 0, "known": (last > 0) & (failures == 0), "failed": failures > 0}
        is_due = last + (failures + 1) * conf.get_int("hostdb.recheck.interval") <= self.now
        is_asked = pl.any_horizontal(False, *(kinds[kind] for kind in self.check)) & (is_due | self.force)
        asked, answers = rows.filter(is_asked), []
        with ThreadPoolExecutor(conf.get_int("hostdb.num.resolvers.threads")) as threads:
            for answer in threads.map(_resolves, asked["host"]):
                task.guard(None)
                answers.append(answer)
        task.counters.add("hostdb", "checked_hosts", len(answers))
        task.counters.add("hostdb", "unknown_hosts", answers.count(False))
        asked = asked.with_columns(
            dnsFailures=pl.when(pl.Series(answers, dtype=pl.Boolean)).then(0).otherwise(failures + 1),
            lastCheck=pl.lit(self.now, pl.Int64),
        )
        kept = asked.filter(failures <= conf.get_limit("hostdb.purge.failed.hosts.threshold"))
        task.counters.add("hostdb", "purged_unknown_host", asked.height - kept.height)
        return pl.concat([rows.filter(~is_asked), kept])


def _resolves(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host.strip("[]"), None))
    except (OSError, UnicodeError):
        return False


def _summaries(conf: Configuration, values: pl.DataFrame) -> pl.DataFrame:
    """Each host's metadata: how often each text occurs, and how the numbers are spread."""
    field, value, count = pl.col("field"), pl.col("value"), pl.col("count")
    texts = values.filter(field.is_in(conf.get_list("hostdb.string.fields")))
    texts = texts.group_by("host", key=field + "." + value).agg(figure=count.sum())
    numbers = values.filter(field.is_in(conf.get_list("hostdb.numeric.fields")))
    numbers = (
        numbers.with_columns(value.cast(pl.Float64, strict=False)).filter(value.is_finite()).sort("value")
    )
    percentiles = {
        f"pct{percent:g}": value.filter(count.cum_sum() * 100.0 >= count.sum() * percent).first()
        for percent in numbers_in(conf, "hostdb.percentiles", 100)
    }
    spreads = numbers.group_by("host", "field").agg(
        min=value.min(), max=value.max(), avg=(value * count).sum() / count.sum(), **percentiles
    )
    spreads = spreads.unpivot(index=["host", "field"]).select("host", pl.col("variable") + "." + field, value)
    metadata: dict[str, dict[str, float]] = {}
    for frame in (texts.sort("key"), spreads):
        for host, key, figure in frame.iter_rows():
            metadata.setdefault(host, {})[key] = figure
    columns = {"host": list(metadata), "metadata": list(map(dump_json, metadata.values()))}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _top_hosts(location: Location) -> pl.DataFrame:
    """A file, or a folder of files, with a host and its score on each line."""
    path, rows = local(location), []
    for file in sorted(path.glob("[!._]*")) if path.is_dir() else [path]:
        for number, line in enumerate(split_lines(decode_text(file.read_bytes())), 1):
            if fields := line.partition("#")[0].lower().split():
                try:
                    host, score = fields
                    rows.append((host if "://" in host else f"http://{host}", float(score)))
                except ValueError:
                    raise ConfigError(f"{file}:{number}: expected a host, a tab and a score") from None
    return pl.DataFrame(rows, {"origin": pl.String, "score": pl.Float32}, orient="row")


def updatehostdb(context: Context, update: HostUpdate) -> Counters:
    if unknown := update.check - set(CHECKS):
        raise ConfigError(f"check: expected some of {', '.join(CHECKS)}, not {min(unknown)}")
    scores = [_top_hosts(update.top_hosts)] if update.top_hosts else []
    folder = HostCounts.within(context.folders.hostdb)
    require_own_place(context.folders.hostdb)
    HostDb(context.folders.hostdb)  # refuses a folder that is another kind of store
    if not (update.recount or scores):
        HostCounts(folder).require()
    with (
        reading(CrawlDb, *[context.folders.crawldb][: update.recount]) as sources,
        undone_on_failure(folder),
        context.writing(folder),
    ):
        counts = HostCounts(folder)
        expected = max(counts.stored_rows, sum(db.stored_rows for db in sources) // _URLS_A_HOST)
        partitions = counts.partitions_for(expected)
        dag = DAG("updatehostdb").add(
            Vertex("count", update.count, splits=partitions_of(sources)),
            Vertex("known", update.send_known, splits=partitions_of([counts])),
            Vertex("scores", update.send_scores, splits=scores),
            Vertex("merge", update.merge, splits=[counts] * partitions),
            *(Edge("count", "merge", Movement.SCATTER_GATHER, "host", name) for name in ("counts", "values")),
            *(Edge(name, "merge", Movement.SCATTER_GATHER, "host") for name in ("known", "scores")),
        )
        run = context.run(dag)
        counts.publish((part.result for part in run.parts["merge"]), partitions)
        counts.sweep()
    return run.counters


def host_lines(rows: pl.DataFrame) -> pl.Series:
    """What Nutch prints of a host after its name."""
    pairs = mapped(rows["metadata"], lambda text: "".join(f"{k}:{v}|||" for k, v in load_json(text).items()))
    failures = ("dnsFailures", "connectionFailures")
    line = pl.concat_str(
        *(*STATUSES, pl.sum_horizontal(*STATUSES), *failures, pl.sum_horizontal(*failures)),
        java_floats(pl.col("score")),
        pl.from_epoch("lastCheck", "ms").dt.strftime("%Y-%m-%d %H:%M:%S"),
        *(one_line(text.fill_null("")) for text in (pl.col("homepage"), pl.lit(pairs))),
        separator="\t",
    )
    return rows.select(line).to_series()


def host_entry(context: Context, host: str) -> str | None:
    with reading(HostCounts, HostCounts.within(context.folders.hostdb)) as (counts,):
        return next(iter(host_lines(counts.lookup(pl.Series([host.lower()])))), None)


def dump_hosts(context: Context, output: Location, only: str | None, expression: str | None) -> None:
    if only not in (None, "host", "homepage"):
        raise ConfigError(f"only: expected host or homepage, not {only}")
    test = Expression(expression, "-expr") if expression else None
    with reading(HostCounts, HostCounts.within(context.folders.hostdb)) as (counts,):
        warn_of_unknown(test, "-expr", counts, variables_of)
        dump_table(context, counts, partial(_host_text, only, test), output)


def _host_text(only: str | None, expression: Expression | None, partition: pl.LazyFrame) -> pl.Series:
    rows = partition.collect()
    if expression:
        passes = [expression.test(variables_of(row)) for row in rows.iter_rows(named=True)]
        rows = rows.filter(pl.Series(passes, dtype=pl.Boolean))
    return rows[only].drop_nulls() + "\t\n" if only else rows["host"] + "\t" + host_lines(rows) + "\n"
