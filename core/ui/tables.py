"""The questions that pages ask of the stores. Each reads only the columns that it needs."""

from typing import Any

import attrs
import polars as pl

from cobnut.core.diagnosis import traffic
from cobnut.core.history import Record
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import FETCHED_STATUSES, STATUS_LABEL, CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.segment import IS_RESULT, Segment, now_ms
from cobnut.core.traps import trap_reasons
from cobnut.core.why import trap_findings
from cobnut.extension_points import Configuration, Status

EXAMPLES = 3
_HORIZONS = {"now": 0, "within an hour": 3600, "within a day": 86_400, "within a week": 604_800}


@attrs.frozen
class Census:
    """The crawl database, summed up."""

    statuses: dict[str, int]
    due: dict[str, int]
    origins: pl.DataFrame
    broken: pl.DataFrame
    traps: dict[str, tuple[int, list[str]]]
    """By reason, how many URLs are set aside, and some of them."""


def census(folder: Folder, conf: Configuration) -> Census:
    with folder.pinned():
        db, now = CrawlDb(folder), now_ms()
        rows = db.scan_all()
        horizon = pl.coalesce(
            *(pl.when(pl.col("due") <= now + s * 1000).then(n) for n, s in enumerate(_HORIZONS.values())),
            len(_HORIZONS),
        )
        # robots.txt makes a URL gone too, but without a request.
        is_gone = (pl.col("status") == Status.GONE.value) & (pl.col("code") > 0) & (pl.col("retries") == 0)
        is_broken = is_gone | (pl.col("retries") > 0)
        groups, broken = pl.collect_all(
            [
                rows.group_by("origin", "status", horizon=horizon, is_gone=is_gone).len("urls"),
                rows.filter(is_broken).select("url", "code", "reason", "found_on").sort("url"),
            ]
        )
        families = trap_findings(db, conf)
        linked = rows.select("url", "origin", "found_in").drop_nulls("found_in")
        waiting = (linked if families.height and conf.get_bool("crawl.traps") else linked.clear()).collect()
        trapped = trap_reasons(waiting, families, conf).join(waiting.select("url", "origin"), on="url")
    urls = pl.col("urls").cast(pl.Int64)
    origins = groups.group_by("origin").agg(
        urls.sum(),
        fetched=urls.filter(pl.col("status").is_in(FETCHED_STATUSES)).sum(),
        gone=urls.filter("is_gone").sum(),
        backlog=urls.filter(pl.col("horizon") == 0).sum(),
    )
    origins = origins.join(trapped.group_by("origin").len("traps"), on="origin", how="left").fill_null(0)
    due = dict(groups.group_by("horizon").agg(urls.sum()).iter_rows())
    due[0] = max(due.get(0, 0) - trapped.height, 0)
    traps = trapped.sort("url").group_by("trap").agg(pl.len(), pl.col("url").head(EXAMPLES))
    return Census(
        dict(groups.group_by(STATUS_LABEL).agg(urls.sum()).sort("urls", descending=True).iter_rows()),
        {name: due.get(number, 0) for number, name in enumerate([*_HORIZONS, "later"])},
        origins.with_columns(backlog=(pl.col("backlog") - pl.col("traps")).clip(0)),
        broken,
        {reason: (count, some) for reason, count, some in traps.iter_rows()},
    )


def hosts(folders: CrawlFolders, counted: Census, rounds: list[Record]) -> pl.DataFrame:
    """Each origin's figures. Its rate, in requests a second, is that of these rounds."""
    delay = rounds[-1]["settings"]["delay"] if rounds else None
    with folders.hostdb.pinned():
        known = HostDb(folders.hostdb).scan_all()
        known = known.select(
            "origin",
            "requests",
            "errors",
            "bytes",
            response=pl.when(pl.col("requests") > 0).then(pl.col("elapsed") / pl.col("requests") / 1000),
            delay=pl.max_horizontal("crawl_delay", "penalty", pl.lit(delay, pl.Float64)),
            resting=pl.when(pl.max_horizontal("rest_until", "off_until") > now_ms()).then("reason"),
        )
        rows = counted.origins.join(known.collect(), on="origin", how="left")
    rows = rows.with_columns(pl.col("errors") + pl.col("gone")).drop("gone")
    if not rounds:
        return rows.with_columns(rate=pl.lit(None, pl.Float64))
    recent = pl.concat(traffic(folders.segments / run["segment"], "origin") for run in rounds)
    # Each request owns the delay that follows it.
    seconds = pl.col("seconds") + pl.max_horizontal("crawl_delay", "penalty", pl.lit(delay))
    rates = recent.group_by("origin").agg(rate=pl.col("requests").sum() / seconds.sum().clip(0.001))
    return rows.join(rates, on="origin", how="left")


def inlinks(folder: Folder, targets: pl.Series) -> pl.DataFrame:
    with folder.pinned():
        return LinkDb(folder).inlinks(targets).select("target", "source", "anchor").sort(pl.all())


def with_sources(linkdb: Folder, broken: pl.DataFrame) -> list[dict[str, Any]]:
    """Adds the number of pages that link to each URL, and some of them."""
    sources = pl.col("source").unique(maintain_order=True)
    links = inlinks(linkdb, broken["url"]).group_by(url="target")
    linked = links.agg(sources=sources.head(2 * EXAMPLES), linked_from=sources.len())
    rows = broken.join(linked, on="url", how="left", maintain_order="left")
    rows = rows.with_columns(pl.col("sources").fill_null(pl.concat_list("found_on").list.drop_nulls()))
    counted = pl.col("linked_from").fill_null(pl.col("sources").list.len())
    return rows.with_columns(counted).drop("found_on").to_dicts()


def examples(segments: Folder, name: str, version: object) -> list[tuple[str, str]]:
    """Some (reason, URL) pairs for whatever a segment dropped. `version` is only for a cache."""
    with (segments / name).pinned():
        segment = Segment(segments / name)
        fetches, parses = segment.scan("fetch").filter(IS_RESULT), segment.scan("parse")
        noindex = pl.when("noindex").then(pl.lit("noindex"))
        redirect = "redirect: " + pl.col("refused")
        found = [
            segment.scan("links").select(reason="refused", url="target"),
            fetches.select(reason=pl.coalesce("cause", redirect, "truncated"), url="url"),
            parses.select(reason=pl.coalesce("failure", noindex, "truncated"), url="url"),
        ]
        pairs = pl.concat(rows.filter(pl.col("reason").is_not_null()) for rows in found)
        some = pairs.group_by("reason").agg(pl.col("url").head(10 * EXAMPLES).unique().sort().head(EXAMPLES))
        return some.explode("url").sort(pl.all()).collect().rows()
