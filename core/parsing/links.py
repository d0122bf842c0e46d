"""Vets the links of pages, sitemaps and robots.txt files, and collects them as rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from cobnut.core.calls import call
from cobnut.core.gate import Gate, shown
from cobnut.core.runtime import Runtime
from cobnut.core.scope import OUT_OF_SCOPE, Judge
from cobnut.core.store.segment import LINKS, Via, frame_of
from cobnut.extension_points import (
    CrawlDatum,
    ExemptionFilter,
    Outlink,
    Parse,
    ScoringFilter,
    current_counters,
    dump_json,
    path_of,
    site_of,
)

from .sitemap import Entry

MAX_SITEMAP_LEVELS = 5

_TOO_MANY = "too many links (db.max.outlinks.per.page)"
_OF_LINK = ("target", "anchor", "score", "metadata")
_OF_PAGE = ("source", "depth", "shape")


class Links:
    """The links of one part."""

    def __init__(self, runtime: Runtime, judge: Judge) -> None:
        self._judge = judge
        self._gate = runtime.service(Gate)
        self._exemptions = runtime.chain(ExemptionFilter)
        self._scoring = runtime.chain(ScoringFilter, "distribute_score")
        self._most = runtime.conf.get_limit("db.max.outlinks.per.page")
        self._most_hops = runtime.conf.get_int("http.redirect.chain.max")
        self._columns: dict[str, list[Any]] = {name: [] for name in (*_OF_LINK, "page")}
        self._pages: list[tuple[str, int, int]] = []
        self._others: list[dict[str, Any]] = []
        self._refused: dict[str, tuple[str, str]] = {}
        self._refusals: Counter[str] = Counter()

    def add_page(self, datum: CrawlDatum, parse: Parse, shape: int) -> int:
        """Returns how many links are followed. Their verdicts must have been learnt."""
        source = datum.url
        links = self._admit(datum, parse)
        before = list(links)
        for plugin in self._scoring:
            call(plugin, source, plugin.distribute_score, datum, parse, links)
            if len(links) < len(before):
                for target in {link.url for link in before} - {link.url for link in links}:
                    self._refuse(source, target, f"dropped by {plugin.id}")
                before = list(links)
        columns = self._columns
        columns["target"] += [link.url for link in links]
        columns["anchor"] += [link.anchor for link in links]
        columns["score"] += [link.score for link in links]
        columns["metadata"] += [dump_json(link.metadata) if link.metadata else None for link in links]
        columns["page"] += [len(self._pages)] * len(links)
        self._pages.append((source, datum.depth + 1, shape))
        return len(links)

    def add_refresh(self, record: Mapping[str, Any], url: str) -> None:
        source, hops = record["url"], record["hops"] + 1
        target, refusal = self._judge.verdicts[url]
        if refusal == OUT_OF_SCOPE and record["depth"] == 0:
            refusal = None  # a crawl goes where its seeds redirect to
        if hops > self._most_hops:
            refusal = "too many redirects (http.redirect.chain.max)"
        if self._judge.minds_source:
            refusal = refusal or self._judge.source_refusal(source, target)
        if target != source:
            details = {"depth": record["depth"], "hops": hops, "metadata": record["metadata"]}
            self._add(source, target, refusal, Via.REDIRECT, **details)

    def add_entries(self, source: str, entries: Sequence[Entry]) -> None:
        """The pages that a sitemap lists."""
        self._judge.learn(entry.url for entry in entries)
        for entry in entries:
            score = entry.priority or 0.5
            details = {"score": score, "lastmod": entry.lastmod, "interval": entry.interval}
            target, refusal = self._judge.verdicts[entry.url]
            self._add(source, target, refusal, Via.SITEMAP_ENTRY, **details)

    def add_sitemaps(self, source: str, sitemaps: Iterable[tuple[str, int]], level: int) -> None:
        """Sitemaps, each with its lastmod. The filters are about pages, so they have no say."""
        lastmods = dict(sitemaps)
        verdicts = self._gate.admit(list(lastmods), "outlink", filter=False)
        # A site's robots.txt may keep its sitemaps on another host (sitemaps.org), but that host's may not.
        has_site, is_robots = self._judge.scope.has_site, path_of(source) == "/robots.txt"
        if not (is_robots and has_site(source)):
            own = None if is_robots else site_of(source)
            verdicts.refuse(lambda url: None if has_site(url) or site_of(url) == own else OUT_OF_SCOPE)
        verdicts.refuse(lambda url: "not a sitemap" if path_of(url) == "/robots.txt" else None)
        verdicts.refuse(
            lambda url: "not a sitemap" if url.startswith("file:") != source.startswith("file:") else None
        )
        verdicts.refuse(lambda _: "sitemaps nested too deeply" if level > MAX_SITEMAP_LEVELS else None)
        for position, lastmod in enumerate(lastmods.values()):
            self._add(source, *verdicts[position], Via.SITEMAP, score=1.0, hops=level, lastmod=lastmod)

    def frame(self) -> pl.DataFrame:
        """Repeats within a page come as one row with their scores added, and each refused URL comes once."""
        for reason, count in self._refusals.items():
            current_counters().add("refused", reason, count)
        schema = {name: LINKS[name] for name in _OF_LINK} | {"page": pl.UInt32()}
        links = frame_of(self._columns, schema).lazy()
        pages = pl.LazyFrame(self._pages, {name: LINKS[name] for name in _OF_PAGE}, orient="row")
        combined = links.group_by("page", "target", "anchor", "metadata", maintain_order=True).agg(
            pl.col("score").cast(pl.Float64).sum().cast(pl.Float32)
        )
        found = combined.join(pages.with_row_index("page"), on="page", maintain_order="left").drop("page")
        found = found.with_columns(via=pl.lit(Via.LINK.value, pl.UInt8), hops=pl.lit(0, pl.Int32))
        rows = [(source, target, reason) for target, (source, reason) in self._refused.items()]
        refused = pl.LazyFrame(rows, dict.fromkeys(("source", "target", "refused"), pl.String), orient="row")
        others = frame_of(self._others, LINKS).lazy()
        return pl.concat([others, found, refused], how="diagonal").collect()

    def _admit(self, datum: CrawlDatum, parse: Parse) -> list[Outlink]:
        source, judge = datum.url, self._judge
        verdicts, most = judge.verdicts, self._most
        is_plain = not (parse.nofollow or judge.minds_source or len(parse.outlinks) > most)
        links: list[Outlink] = []
        for link in parse.outlinks:
            if link.url == source:
                continue
            target, refusal = verdicts[link.url]
            if refusal == OUT_OF_SCOPE and datum.depth == 0 and judge.scope.shares_root(source, target):
                refusal = None  # the scope does not know yet where this seed redirected to
            if not (is_plain or refusal):
                refusal = self._page_refusal(source, target, parse) or (
                    _TOO_MANY if len(links) >= most else None
                )
            if refusal:
                self._refuse(source, target, refusal)
            else:
                link.url = target
                links.append(link)
        for url in parse.unfollowed:
            self._refuse(source, shown(verdicts[url][0]), "marked rel=nofollow")
        return links

    def _page_refusal(self, source: str, target: str, parse: Parse) -> str | None:
        if parse.nofollow:
            return "on a nofollow page"
        refusal = self._judge.source_refusal(source, target) if self._judge.minds_source else None
        if refusal and refusal.startswith("external") and self._exemptions:
            return (
                None if all(call(p, source, p.exempts, source, target) for p in self._exemptions) else refusal
            )
        return refusal

    def _add(self, source: str, target: str, refusal: str | None, via: Via, **details: Any) -> None:
        if refusal:
            self._refuse(source, shown(target), refusal)
        else:
            usual = {
                "source": source,
                "target": target,
                "via": via.value,
                "score": 0.0,
                "depth": 1,
                "hops": 0,
            }
            self._others.append(usual | details)

    def _refuse(self, source: str, target: str, reason: str) -> None:
        self._refusals[reason] += 1
        if target not in self._refused:
            self._refused[target] = source, reason
