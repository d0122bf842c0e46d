"""The host database: what politeness must remember of each origin, and how its requests went."""

import polars as pl

from .segment import Kind, Outcome
from .table import KeyedTable

_LATEST = ("last_request", "rest_until", "off_until", "penalty", "crawl_delay", "reason")
_ROBOTS = ("robots", "robots_at")
_TOTALS = ("requests", "errors", "bytes", "elapsed")


class HostDb(KeyedTable):
    kind = "host database"
    key = "origin"
    partition_rows = 100_000
    schema = pl.Schema(
        {
            "origin": pl.String(),
            "last_request": pl.Int64(),
            "rest_until": pl.Int64(),  # the host asked for this, by Retry-After
            "off_until": pl.Int64(),  # we gave up on it for now; a new run tries again
            "penalty": pl.Float32(),  # seconds between requests, after 429 or 503
            "crawl_delay": pl.Float32(),
            "reason": pl.String(),  # why it is resting or put off
            "robots": pl.Binary(),
            "robots_at": pl.Int64(),
            **dict.fromkeys(_TOTALS, pl.Int64()),
            "deleted": pl.Boolean(),
        }
    )

    @classmethod
    def summarize(cls, records: pl.LazyFrame) -> pl.DataFrame:
        """A segment's fetch records as rows for `combine`."""
        has_robots = (pl.col("kind") == Kind.ROBOTS.value) & (pl.col("outcome") == Outcome.SUCCESS.value)
        rows = records.select(
            "origin",
            "rest_until",
            "off_until",
            "penalty",
            "crawl_delay",
            "elapsed",
            "robots",
            last_request="fetched_at",
            reason="host_reason",
            robots_at=pl.when(has_robots).then("fetched_at"),
            requests=pl.col("requested"),
            errors=pl.col("requested") & (pl.col("outcome") == Outcome.RETRY.value),
            bytes="size",
            deleted=pl.lit(False),
        )
        return cls.combine(rows.select(list(cls.schema)).cast(pl.Schema(cls.schema)).collect())

    @classmethod
    def combine(cls, rows: pl.DataFrame) -> pl.DataFrame:
        """One row for each origin: the latest state, the latest robots.txt, and the sums."""
        combined = (
            rows.sort("last_request", maintain_order=True)
            .group_by("origin")
            .agg(
                pl.col(*_LATEST, "deleted").last(), pl.col(_ROBOTS).drop_nulls().last(), pl.col(_TOTALS).sum()
            )
        )
        return combined.select(list(cls.schema))
