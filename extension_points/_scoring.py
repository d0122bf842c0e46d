"""The scoring extension point."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ._columns import datums_from, datums_to_frame, dump_json, load_json
from ._points import Extension
from ._records import Content, CrawlDatum, Inlink, Outlink, Page, Parse

if TYPE_CHECKING:
    import polars as pl


class ScoringFilter(Extension):
    """Decides what is fetched first and what ranks higher. Override only the hooks you need.

    Filters run in order, and each gets what the one before it left. Two hooks have a batch form on Polars
    frames, whose columns are the fields of `CrawlDatum` with `metadata` as JSON text; write either form.
    """

    sort_columns: tuple[str, ...] = ()
    """The only columns that `sort_values` reads, if it names them. A large crawl then loads no others."""

    def injected_score(self, datum: CrawlDatum) -> None:
        """Inject: adjust a seed."""

    def initial_score(self, datum: CrawlDatum) -> None:
        """Updatedb: adjust a newly found URL, which starts at score 0 with its best link's metadata."""

    def sort_value(self, datum: CrawlDatum, value: float) -> float:
        """Generate: the URL's priority, given the value so far (1.0 at first). Higher goes first."""
        if not self.overrides(ScoringFilter, "sort_values"):
            return value
        import polars as pl

        return float(self.sort_values(datums_to_frame([datum]), pl.Series([value]))[0])

    def sort_values(self, datums: pl.DataFrame, values: pl.Series) -> pl.Series:
        """The batch form of `sort_value`."""
        import polars as pl

        pairs = zip(datums_from(datums), values, strict=True)
        return pl.Series([self.sort_value(datum, value) for datum, value in pairs], dtype=pl.Float32)

    def before_parse(self, datum: CrawlDatum, content: Content) -> None:
        """Parse: pass something from the datum to parsers, in `content.metadata`."""

    def after_parse(self, datum: CrawlDatum, content: Content, parse: Parse) -> None:
        """Parse: look at the parsed page, or add to `parse.metadata`."""

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        """Parse: set `score` and `metadata` on the links that passed the filters, repeats included.

        A link removed from the list is not followed. `parse.outlinks` holds all that the parser found.
        """

    def update_score(self, datum: CrawlDatum, links: Sequence[Inlink]) -> None:
        """Updatedb: adjust a URL that was fetched or linked to in this round. The best link comes first."""
        if self.overrides(ScoringFilter, "update_scores"):
            import polars as pl

            rows = [(datum.url, x.source, x.score, dump_json(x.metadata)) for x in links]
            schema = pl.Schema(
                {"target": pl.String(), "source": pl.String(), "score": pl.Float32(), "metadata": pl.String()}
            )
            frame = self.update_scores(datums_to_frame([datum]), pl.DataFrame(rows, schema, orient="row"))
            (updated,) = datums_from(frame)
            for name in frame.columns:
                setattr(datum, name, getattr(updated, name))

    def update_scores(self, datums: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
        """The batch form of `update_score`: return `datums`, changed but in the same order.

        `links` has the columns target, source, score and metadata, in no particular order. Links to one
        target with the same metadata may come as one row, with the sum of their scores.
        """
        inlinks: defaultdict[str, list[Inlink]] = defaultdict(list)
        ranked = links.sort("score", "source", descending=[True, False])
        rows: Iterable[tuple[str, str, float, str | None]]
        rows = ranked.select("target", "source", "score", "metadata").iter_rows()
        for target, source, score, metadata in rows:
            inlinks[target].append(Inlink(source, "", score, load_json(metadata)))
        records = datums_from(datums)
        for datum in records:
            self.update_score(datum, inlinks[datum.url])
        return datums_to_frame(records)

    def orphaned_score(self, datum: CrawlDatum) -> None:
        """Updatedb: adjust a URL that was neither fetched nor linked to. Costs a pass over the database."""

    def indexer_score(self, page: Page, boost: float) -> float:
        """Index: the document's boost, given the value so far (1.0 at first)."""
        return boost
