"""The link database: who links to each URL, and with what anchor."""

import polars as pl

from .table import Table, among

_IS_LINK = pl.col("target").is_not_null() & pl.col("source").is_not_null()
_LOST_AT = pl.when(pl.col("source").is_null()).then("generation").otherwise("voided")
_ANCHORED_AT = pl.when(pl.col("anchor") != "").then(pl.col("generation").min().over("target", "anchor"))
_IS_NEWS = pl.max_horizontal(_LOST_AT, _ANCHORED_AT) > pl.col("since")


def _by_target(rows: pl.DataFrame) -> pl.DataFrame:
    """Sorted, which is quicker for the few distinct targets than for all their links."""
    groups = rows.lazy().with_row_index().group_by("target").agg("index").sort("target")
    return rows[groups.select(pl.col("index").explode()).drop_nulls().collect().to_series()]


class LinkDb(Table):
    """Partitioned by target. Beside links it stores two kinds of marker.

    A row without a target says that its source was fetched anew, which voids that source's older links.
    A row without a source says that its target lost a link, so that an index can notice.
    """

    kind = "link database"
    key = "target"
    partition_rows = 250_000
    schema = pl.Schema(
        {"target": pl.String(), "source": pl.String(), "anchor": pl.String(), "generation": pl.Int64()}
    )

    def scan(self, partition: int) -> pl.LazyFrame:
        return self._live(self.raw(partition))

    def inlinks(self, targets: pl.Series) -> pl.DataFrame:
        """The links to these URLs."""
        wanted = self.by_partition(targets.to_frame("target"))
        if not (found := [self._to(number, some["target"]) for number, some in wanted.items()]):
            return self.empty()
        rows = pl.concat(found)  # a marker holds for all partitions alike
        return self._live(rows.lazy()).collect() if rows["target"].has_nulls() else rows.drop_nulls("source")

    def retitled(self, pages: pl.DataFrame) -> pl.Series:
        """Each `target` that has gained a new anchor text, or lost a link, after its generation `since`."""
        found = [self.empty()["target"]]
        for number, some in self.by_partition(pages).items():
            since = min(some["since"].unique())
            recent = self._read(self.files(number, since)).filter(pl.col("generation") > since)
            targets = recent.select(pl.col("target").unique()).collect().to_series()
            if not targets.has_nulls():  # a page that was fetched anew may have had a link to any of them
                some = some.filter(some["target"].is_in(targets.implode()))
            if some.height:
                rows = self._with_voided(self._to(number, some["target"]).lazy())
                news = rows.join(some.lazy(), on="target").filter(_IS_NEWS).select(pl.col("target").unique())
                found.append(news.collect().to_series())
        return pl.concat(found)

    def _to(self, partition: int, targets: pl.Series) -> pl.DataFrame:
        """The stored rows of these targets, and the markers that may void them."""
        markers = self._read(self.files(partition)[1:]).filter(pl.col("target").is_null())  # a base has none
        return pl.concat([among(self.raw(partition), "target", targets), markers]).collect()

    def _live(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return self._with_voided(rows).filter(_IS_LINK & pl.col("voided").is_null()).drop("voided")

    def merge(self, rows: pl.DataFrame, *, is_base: bool) -> pl.DataFrame:
        if not rows["target"].has_nulls():
            return _by_target(rows)
        judged = self._with_voided(rows.lazy()).collect()
        is_void = _IS_LINK & pl.col("voided").is_not_null()
        markers = judged.filter(~_IS_LINK | is_void).select(
            "target",
            source=pl.when(pl.col("target").is_null()).then("source"),
            anchor=pl.lit(None, pl.String),
            generation=pl.max_horizontal("voided", "generation"),
        )
        markers = markers.group_by("target", "source", "anchor").agg(pl.col("generation").max())
        if is_base:
            markers = markers.drop_nulls("target")
        return pl.concat([judged.filter(_IS_LINK & ~is_void).drop("voided"), markers]).pipe(_by_target)

    @staticmethod
    def _with_voided(rows: pl.LazyFrame) -> pl.LazyFrame:
        """Adds `voided`: the generation in which a link's source was fetched anew, if that has happened."""
        refetched = (
            rows.filter(pl.col("target").is_null()).group_by("source").agg(voided=pl.col("generation").max())
        )
        voided = pl.when(pl.col("voided") > pl.col("generation")).then("voided")
        return rows.join(refetched, on="source", how="left").with_columns(voided=voided)
