"""On-line Page Importance Computation, as Nutch does it: a page shares its score among its links."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, CrawlDatum, Outlink, Page, Parse, Setting, host_of

from .link import ScoreOrder, with_link_scores

if TYPE_CHECKING:
    import polars as pl


class OpicScoringFilter(ScoreOrder):
    """Fetches first, and ranks higher, the pages that important pages link to."""

    settings = (
        Setting("db.score.link.internal", 1.0, float, "Factor on the score passed to the same host.", 0),
        Setting("db.score.link.external", 1.0, float, "Factor on the score passed to another host.", 0),
        Setting("db.score.count.filtered", False, bool, "Count refused links too when sharing out a score."),
        Setting("indexer.score.power", 0.5, float, "A document's boost is its score to this power.", 0),
    )

    def __init__(self, conf: Configuration) -> None:
        self._internal = conf.get_float("db.score.link.internal")
        self._external = conf.get_float("db.score.link.external")
        self._count_filtered = conf.get_bool("db.score.count.filtered")
        self._power = conf.get_float("indexer.score.power")

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        if not links:
            return
        share = datum.score / max(len(links), len(parse.outlinks) if self._count_filtered else 0)
        internal, external = share * self._internal, share * self._external
        host = host_of(datum.url)
        for link in links:
            link.score = internal if internal == external or host_of(link.url) == host else external

    def update_scores(self, datums: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
        import polars as pl

        # Sorted, so that the sum does not depend on the order in which pages were parsed.
        total = pl.col("score").cast(pl.Float64).sort().sum()
        return with_link_scores(datums, links, total, pl.col("score") + pl.col("linked").fill_null(0))

    def indexer_score(self, page: Page, boost: float) -> float:
        return boost * float(max(page.datum.score, 0.0) ** self._power)
