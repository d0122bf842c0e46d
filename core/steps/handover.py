"""What the parse vertex hands to updatedb and invertlinks."""

import polars as pl

from cobnut.core.store.crawldb import host_of
from cobnut.core.store.segment import FETCH, IS_RESULT, PARSE, Outcome, Via
from cobnut.core.traps import MAX_FAMILIES
from cobnut.extension_points import Configuration, Task

OF_ROW = ("url", "score", "interval", "depth", "hops", "sitemap", "metadata")
_OF_FETCH = (*OF_ROW, "fetched_at", "outcome", "code", "reason", "elapsed", "content_type", "etag")
_OF_FETCH += ("last_modified", "location", "refused")  # type: ignore[assignment]
_OF_PARSE = ("failure", "plugin_fault", "is_sitemap", "signature", "noindex", "canonical", "shape", "wording")
_OF_PARSE += ("children", "db_metadata")  # type: ignore[assignment]
RESULTS = {n: FETCH[n] for n in _OF_FETCH} | {n: PARSE[n] for n in _OF_PARSE} | {"part": pl.String()}
FOUND = {
    "target": pl.String(),
    "metadata": pl.String(),
    "via": pl.UInt8(),
    "depth": pl.Int32(),
    "hops": pl.Int32(),
    "score": pl.Float64(),
    "best": pl.Float32(),
    "source": pl.String(),
    "lastmod": pl.Int64(),
    "interval": pl.Int64(),
    "found_in": pl.List(pl.UInt64()),
}
INLINKS = dict.fromkeys(("target", "source", "anchor"), pl.String())


def hand_on(
    task: Task, part: str | None, fetched: pl.LazyFrame, parses: pl.LazyFrame, links: pl.LazyFrame
) -> None:
    """For several parts, `part` is None and `fetched` has it as a column."""
    _to_updatedb(task, part, fetched, parses, links)
    _to_invertlinks(task, fetched, parses, links)


def _to_updatedb(
    task: Task, part: str | None, fetched: pl.LazyFrame, parses: pl.LazyFrame, links: pl.LazyFrame
) -> None:
    """What became of each URL, and the links to each URL combined."""
    if not task.wants("results"):
        return
    fetched = fetched.filter(IS_RESULT).with_columns(part=pl.lit(part) if part else "part")
    pages = parses.filter(pl.col("url") == pl.col("source")).select("url", "fetched_at", *_OF_PARSE)
    results = fetched.select(*_OF_FETCH, "part").join(
        pages, on=["url", "fetched_at"], how="left", maintain_order="left"
    )
    task.write("results", results.select(list(RESULTS)).collect())
    inherits = task.shared.conf.get_bool("db.score.redirect.inherit")
    redirects = fetched.filter(pl.col("location").is_not_null(), pl.col("refused").is_null()).select(
        "depth",
        "metadata",
        source="url",
        target="location",
        lastmod="listed_at",
        score=pl.col("score") * inherits,
        via=pl.when("sitemap").then(Via.SITEMAP.value).otherwise(Via.REDIRECT.value).cast(pl.UInt8),
        hops=pl.col("hops") + 1,
    )
    every = pl.concat([links.filter(pl.col("refused").is_null()), redirects], how="diagonal_relaxed")
    found = every.group_by("target", "metadata", "via", "depth", "hops").agg(
        # Sums of float32 values are exact in float64, so they do not depend on how parts were cut.
        score=pl.col("score").cast(pl.Float64).sum(),
        best=pl.col("score").max(),
        source=pl.col("source").min(),
        lastmod=pl.col("lastmod").max(),
        interval=pl.col("interval").max(),
        found_in=pl.col("shape").fill_null(0).unique().sort().head(MAX_FAMILIES),
    )
    task.write("found", found.collect())


def _to_invertlinks(task: Task, fetched: pl.LazyFrame, parses: pl.LazyFrame, links: pl.LazyFrame) -> None:
    """The links, and the pages whose earlier links they replace."""
    if not task.wants("inlinks"):
        return
    conf: Configuration = task.shared.conf
    source, target = pl.col("source"), pl.col("target")
    links = links.filter(pl.col("via") == Via.LINK.value, source != target)
    if conf.get_bool("linkdb.ignore.internal.links"):
        links = links.filter(host_of(source) != host_of(target))
    if conf.get_bool("linkdb.ignore.external.links"):
        links = links.filter(host_of(source) == host_of(target))
    anchor = pl.col("anchor").fill_null("").str.slice(0, conf.get_int("linkdb.max.anchor.length"))
    task.write("inlinks", links.select(target, source, anchor).collect())
    is_parsed = pl.col("url").is_in(
        parses.filter(~pl.col("plugin_fault")).select("source").collect()["source"].implode()
    )
    has_left = pl.col("outcome").is_in(
        [Outcome.GONE.value, Outcome.REDIR_PERM.value, Outcome.REDIR_TEMP.value]
    )
    task.write("refetched", fetched.filter(IS_RESULT, is_parsed | has_left).select("url", "stored").collect())
