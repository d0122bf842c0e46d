"""A depth limit that can differ from seed to seed. As in Nutch, seeds are level 1."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, CrawlDatum, Outlink, Parse, ScoringFilter, Setting

from ..urlfilter.patterns import Pattern
from .metadata import pass_to_links

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("cobnut")

_LIMIT = "_maxdepth_"
_PATTERN = "scoring.depth.override.pattern"


class DepthScoringFilter(ScoringFilter):
    """Follows no links from pages at the deepest level, and fetches shallow pages first."""

    sort_columns = ("depth", "metadata")
    settings = (
        Setting(
            "scoring.depth.max", 1000, int, f"The deepest level, for seeds without their own {_LIMIT}.", 1
        ),
        Setting(_PATTERN, "", str, "A regular expression for pages whose links have the other limit."),
        Setting("scoring.depth.max.override", 10, int, "That other limit.", 1),
    )

    def __init__(self, conf: Configuration) -> None:
        self._limit = conf.get_int("scoring.depth.max")
        self._other_limit = conf.get_int("scoring.depth.max.override", 10)
        self._pattern = conf[_PATTERN] and Pattern(conf[_PATTERN], f"{conf.origin(_PATTERN)}: {_PATTERN}")

    def injected_score(self, datum: CrawlDatum) -> None:
        if not str(datum.metadata.get(_LIMIT, 1)).isdecimal():
            log.warning(
                "%s: %s=%s is not a whole number, and is ignored",
                datum.url,
                _LIMIT,
                datum.metadata.pop(_LIMIT),
            )

    def sort_values(self, datums: pl.DataFrame, values: pl.Series) -> pl.Series:
        import polars as pl

        limits = datums["metadata"].str.json_path_match(f"$.{_LIMIT}").cast(pl.Int64, strict=False)
        return (values * (limits.fill_null(self._limit) - datums["depth"])).cast(pl.Float32)

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        limit = int(datum.metadata.get(_LIMIT, self._limit))
        if self._pattern and self._pattern.finds(datum.url):
            limit = self._other_limit
        elif self._pattern:
            limit = self._limit
        if datum.depth + 1 >= limit:
            links.clear()
        elif limit != self._limit:  # the usual limit is not stored, so raising it takes effect
            pass_to_links({_LIMIT: limit}, links)
