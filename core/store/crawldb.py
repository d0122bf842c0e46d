"""The crawl database: one row for each known URL."""

import os
from collections.abc import Mapping
from typing import Any

import polars as pl

from cobnut.extension_points import Status, datum_schema, load_json

from .table import KeyedTable

FETCHED_STATUSES = [Status.FETCHED.value, Status.NOTMODIFIED.value, Status.DUPLICATE.value]

HAS_PAGE = pl.col("parsed") & pl.col("status").is_in(FETCHED_STATUSES) & ~pl.col("noindex")
"""True for the rows whose page belongs in the export."""
IS_INDEXED = HAS_PAGE & (pl.col("status") != Status.DUPLICATE.value)
STATUS_LABEL = pl.col("status").replace_strict({s.value: s.label for s in Status}, return_dtype=pl.String)


def origin_of(url: pl.Expr) -> pl.Expr:
    """The column form of `extension_points.origin_of`."""
    # Three plain patterns are several times faster than one that captures, and few URLs need the last two.
    start = url.str.extract(r"^[^:/?#]*:(?://[^/?#]*)?", 0)
    return start.map_batches(_mended, pl.String, is_elementwise=True).fill_null("://")


def _mended(starts: pl.Series) -> pl.Series:
    if not (starts.str.ends_with(":") | starts.str.contains("@", literal=True)).any():
        return starts
    return starts.str.replace("//.*@", "//").str.replace("^[^/]*:$", "$0//")


def host_of(url: pl.Expr) -> pl.Expr:
    """The column form of `extension_points.host_of`."""
    return url.str.extract(r"^[^:/?#]*://(?:[^/?#]*@)?(\[[^\]/]*\]|[^:/?#]*)").fill_null("")


def variables_of(row: Mapping[str, Any]) -> dict[str, object]:
    """A row as a JEXL expression sees it, under Nutch's names."""
    return {name.replace("-", "_"): value for name, value in load_json(row["metadata"]).items()} | {
        "url": row["url"],
        "status": Status(row["status"]).label,
        "fetchTime": row["due"],
        "modifiedTime": row["modified_at"],
        "retries": row["retries"],
        "interval": row["interval"],
        "score": row["score"],
        "signature": (row["signature"] or b"").hex(),
        "depth": row["depth"],
        "Content_Type": row["content_type"],
    }


class CrawlDb(KeyedTable):
    kind = "crawl database"
    key = "url"
    partition_rows = 250_000
    schema = datum_schema() | {
        "origin": pl.String(),
        # How it was found
        "seed": pl.Boolean(),
        "sitemap": pl.Boolean(),
        "hops": pl.Int32(),  # redirects, or levels of sitemap index, that led to it
        "found_on": pl.String(),
        "found_in": pl.List(pl.UInt64()),  # the shapes of pages that link to it, until it is fetched
        "listed_at": pl.Int64(),  # its lastmod in a sitemap
        "generated_at": pl.Int64(),  # with generate.update.crawldb: when it went on a fetch list
        # Its last fetch
        "code": pl.Int32(),
        "reason": pl.String(),
        "elapsed": pl.Int32(),
        "etag": pl.String(),
        "last_modified": pl.String(),
        # Its latest content
        "segment": pl.String(),
        "part": pl.String(),
        "parsed": pl.Boolean(),
        "noindex": pl.Boolean(),
        "canonical": pl.String(),
        "duplicate_of": pl.String(),
        "shape": pl.UInt64(),
        "wording": pl.UInt32(),
        "children": pl.List(pl.String()),  # every document that has been found within it
        # The generations in which its page or status, and its score, last changed enough to be indexed again
        "changed": pl.Int64(),
        "rescored": pl.Int64(),
        "deleted": pl.Boolean(),
    }

    def blank(self) -> dict[str, Any]:
        return super().blank() | {
            "id": os.urandom(8).hex(),
            "roots": None,  # {"file", "mode"}: the scope's roots, kept until the seeds change
            "traps": None,  # {"file", "pages"}: what the last look at a large database found
            "changed": 0,  # the last generation in which any row's `changed` was set
            "deduplicated": 0,  # the generation up to which dedup has looked
            "dedup_rules": None,
            "run": None,  # the run of rounds that is under way, or was cut off
            "scope": None,  # as the last run had them, for explaining what it left out
            "max_depth": -1,
            "options": None,
            "refresh_before": 0,  # when a refresh began that has not reached every URL yet
            "ended_by": None,  # the limit at which the last run ended
            "pages_fetched": 0,
            "waiting": 0,  # about how many URLs have never been fetched
        }

    def live_files(self) -> list[str]:
        kept = [self.state[name]["file"] for name in ("roots", "traps") if self.state[name]]
        return [*super().live_files(), *kept]

    @classmethod
    def new_rows(cls, given: pl.DataFrame) -> pl.DataFrame:
        """Unfetched rows, with whichever columns `given` has taken from it."""

        def column(name: str, kind: pl.DataType) -> pl.Expr:
            if name in given.columns:
                return pl.col(name).cast(kind)
            if name == "origin":
                return origin_of(pl.col("url")).alias(name)
            is_zero = kind == pl.Boolean or kind.is_signed_integer() or kind.is_float()
            default = Status.UNFETCHED.value if name == "status" else 0 if is_zero else None
            return pl.lit(default).cast(kind).alias(name)

        return given.with_columns(column(name, kind) for name, kind in cls.schema.items()).select(
            list(cls.schema)
        )
