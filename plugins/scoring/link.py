"""Scoring by LinkRank, and what the filters that go by links share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, Page, ScoringFilter, Setting

if TYPE_CHECKING:
    import polars as pl


def with_link_scores(
    datums: pl.DataFrame, links: pl.DataFrame, summary: pl.Expr, score: pl.Expr
) -> pl.DataFrame:
    """Sets each datum's score to `score`, in which the column `linked` is the `summary` of its links."""
    summaries = links.group_by(url="target").agg(linked=summary)
    joined = datums.join(summaries, on="url", how="left", maintain_order="left")
    return joined.with_columns(score=score.cast(datums.schema["score"])).drop("linked")


class ScoreOrder(ScoringFilter):
    """Fetches the URLs with the highest scores first."""

    sort_columns = ("score",)

    def sort_values(self, datums: pl.DataFrame, values: pl.Series) -> pl.Series:
        return values * datums["score"]


class LinkScoringFilter(ScoreOrder):
    """Orders and boosts pages by the scores that `linkrank` and `scoreupdater` gave them."""

    settings = (Setting("link.analyze.normalize.score", 1.0, float, "Factor from a score to a boost.", 0),)

    def __init__(self, conf: Configuration) -> None:
        self._factor = conf.get_float("link.analyze.normalize.score")

    def indexer_score(self, page: Page, boost: float) -> float:
        return boost * self._factor * page.datum.score
