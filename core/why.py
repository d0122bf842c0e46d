"""Explains what became of any URL."""

from datetime import UTC, datetime
from typing import Any

import attrs
import polars as pl

from cobnut.extension_points import Status, origin_of

from .fetching.policy import Policy
from .fetching.robots import Robots
from .gate import Gate, Verdicts, shown
from .outlets import outlets
from .scope import Scope, roots_of
from .steps.context import Context
from .steps.seeds import Chunk
from .store.crawldb import HAS_PAGE, IS_INDEXED, CrawlDb
from .store.cursors import Cursors
from .store.hostdb import HostDb
from .store.linkdb import LinkDb
from .store.segment import Kind, Outcome, Segment, Via, now_ms, segment_names
from .traps import large_families, path_trap, trap_reasons

MAX_SOURCES = 20

_VIA = {Via.LINK: "link", Via.REDIRECT: "redirect", Via.SITEMAP: "announced", Via.SITEMAP_ENTRY: "sitemap"}


@attrs.define
class Explanation:
    """Times are ISO 8601 text, so that the whole is JSON data."""

    asked: str
    url: str
    """The spelling under which it is, or would be, stored."""
    summary: str = ""
    normalized: list[dict[str, str | None]] = attrs.Factory(list)
    """Each normalizer's `plugin` and the `url` that it gave."""
    refusals: list[str] = attrs.Factory(list)
    """Each filter rule, scope, trap, limit or robots.txt line that stands against it now."""
    known: bool = False
    seed: bool = False
    status: str | None = None
    score: float | None = None
    depth: int | None = None
    found: list[dict[str, str | None]] = attrs.Factory(list)
    """Some places where it was found: `source`, `via`, and why it was `refused` there, if it was."""
    fetches: list[dict[str, Any]] = attrs.Factory(list)
    duplicate_of: str | None = None
    exported: bool = False
    indexed: bool = False
    due: str | None = None
    host: str | None = None
    """Why its host is being left alone, if it is."""

    def as_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def __str__(self) -> str:
        rows: list[tuple[str, object]] = [("typed", self.asked if self.asked != self.url else None)]
        before = self.asked
        for step in self.normalized:
            rows.append(
                ("normalized", f"{step['plugin']}: {step['url'] if step['url'] != before else 'unchanged'}")
            )
            before = step["url"] or before
        rows += [("refused", refusal) for refusal in self.refusals]
        rows.append(("found", "as a seed" if self.seed else None))
        for place in self.found:
            how = f"refused: {place['refused']}" if place["refused"] else place["via"]
            rows.append(("found", f"on {place['source']} ({how})"))
        for fetch in self.fetches:
            facts = [
                fetch["outcome"],
                fetch["code"] and f"HTTP {fetch['code']}",
                fetch["reason"],
                fetch["parse"],
            ]
            facts += [
                fetch["location"] and f"to {fetch['location']}",
                fetch["truncated"] and f"cut: {fetch['truncated']}",
            ]
            rows.append(("fetched", f"{fetch['time']}: {', '.join(dict.fromkeys(filter(None, facts)))}"))
        rows += [("host", self.host), ("duplicate of", self.duplicate_of)]
        if self.known:
            rows.append(("status", f"{self.status}, score {self.score:.3g}, depth {self.depth}"))
            rows += [("indexed", "yes" if self.indexed else "no"), ("due", self.due)]
        return "\n".join([self.url, self.summary, *(f"  {name:<13}{value}" for name, value in rows if value)])


def explain(context: Context, asked: str) -> Explanation:
    with context.folders.crawldb.pinned(), context.folders.hostdb.pinned(), context.folders.linkdb.pinned():
        db = CrawlDb(context.folders.crawldb).require()
        typed = Chunk("", 1, 1, asked).read()["url"]
        found = Explanation(shown(asked.strip()), typed[0] if len(typed) else asked)
        refusal = _normalize(context, found)
        rows = db.lookup(pl.Series([found.url]))
        if rows.is_empty() and (exact := db.lookup(pl.Series([asked]))).height:  # stored under earlier rules
            rows, found.url = exact, asked
        row = next(rows.with_columns(has_page=HAS_PAGE, is_indexed=IS_INDEXED).iter_rows(named=True), None)
        found.refusals = [refusal] if refusal else _refusals(context, db, found.url, rows)
        _add_host(context, found)
        _add_history(context, found)
        if row:
            _add_row(context, db, found, row)
        found.url = shown(found.url)
        found.summary = _summary(found, row)
        return found


def _normalize(context: Context, found: Explanation) -> str | None:
    gate = context.runtime.service(Gate)
    steps = Verdicts([found.url])
    for plugin in gate.normalizers("outlink"):
        steps.apply(plugin, lambda urls, p=plugin: p.normalize_many(urls, "outlink"), "refused")  # type: ignore[misc]
        found.normalized.append(
            {"plugin": plugin.id, "url": None if steps.refusals else shown(steps.urls[0])}
        )
        if steps.refusals:
            break
    found.url, refusal = gate.admit([found.url], "outlink", filter=False)[0]
    return refusal


def _refusals(context: Context, db: CrawlDb, url: str, rows: pl.DataFrame) -> list[str]:
    conf, gate = context.conf, context.runtime.service(Gate)
    reasons: list[str | None] = []
    if not rows["sitemap"].any():
        filtered = gate.filter(Verdicts([url]))[0][1]
        reasons.append(filtered and gate.explained(url, filtered))
        mode = db.state["scope"] or conf.get_choice("crawl.scope")
        roots = roots_of(db.scan_all().filter(pl.col("depth") == 0), mode).collect(engine="streaming")
        reasons.append(Scope(conf, mode, roots.iter_rows()).refusal(url))
    if conf.get_bool("crawl.traps"):
        reasons.append(path_trap(url, conf.get_int("crawl.traps.repeats.max")))
        if (waiting := rows.drop_nulls("found_in")).height:
            reasons += trap_reasons(waiting, large_families(db.scan_all(), conf), conf)["trap"]
    if 0 <= (most := db.state["max_depth"]) < rows["depth"].sum() and not rows["fetched_at"].sum():
        reasons.append(f"deeper than {most} (crawl.max.depth)")
    return list(filter(None, reasons))


def _add_host(context: Context, found: Explanation) -> None:
    host = HostDb(context.folders.hostdb).get(origin_of(found.url))
    if host is None:
        return
    if (until := max(host["rest_until"], host["off_until"])) > now_ms():
        found.host = f"{host['reason']}; left alone until {_time(until)}"
    if host["robots"] and (rule := Robots(host["robots"], Policy(context.conf).agents).refusal(found.url)):
        found.refusals.append(f"forbidden by {host['origin']}/robots.txt, line {rule.line}: {rule.text}")


def _add_history(context: Context, found: Explanation) -> None:
    url, places = found.url, {}
    for name in segment_names(context.folders.segments):
        with (folder := context.folders.segments / name).pinned():
            segment = Segment(folder)
            records = segment.scan("fetch").filter(pl.col("kind") == Kind.PAGE.value)
            columns = (
                "url",
                "fetched_at",
                "outcome",
                "code",
                "reason",
                "location",
                "refused",
                "truncated",
                "elapsed",
            )
            queries = [
                records.filter((pl.col("url") == url) | (pl.col("location") == url)).select(columns),
                segment.scan("parse").filter(pl.col("url") == url).select("fetched_at", "failure", "noindex"),
                segment.scan("links")
                .filter(pl.col("target") == url)
                .select("source", "via", "refused")
                .head(MAX_SOURCES),
            ]
            fetches, parses, links = pl.collect_all(queries)
        parsed = {
            at: failure or ("noindex" if noindex else "parsed") for at, failure, noindex in parses.iter_rows()
        }
        for record in fetches.sort("fetched_at").iter_rows(named=True):
            if (source := record.pop("url")) != url:
                places[source] = ("redirect", record["refused"])
                continue
            at, outcome = record.pop("fetched_at"), Outcome(record["outcome"]).label
            found.fetches.append(
                record | {"time": _time(at), "segment": name, "outcome": outcome, "parse": parsed.get(at)}
            )
        places |= {source: (_VIA.get(via, "link"), refused) for source, via, refused in links.iter_rows()}
    for source in LinkDb(context.folders.linkdb).inlinks(pl.Series([url]))["source"].sort().head(MAX_SOURCES):
        places.setdefault(source, ("link", None))
    for source, (via, refused) in list(places.items())[:MAX_SOURCES]:
        found.found.append({"source": source, "via": via, "refused": refused})


def _add_row(context: Context, db: CrawlDb, found: Explanation, row: dict[str, Any]) -> None:
    found.known, found.seed, found.status = True, row["seed"], Status(row["status"]).label
    found.score, found.depth, found.due = row["score"], row["depth"], _time(row["due"])
    found.duplicate_of, found.exported = row["duplicate_of"], row["has_page"]
    cursors = Cursors(context.folders.index)
    found.indexed = row["is_indexed"] and any(
        row["changed"] <= cursor.content and found.url not in cursor.refused
        for cursor in (
            cursors.of(o.name, f"{o.identity} {db.state['id']}") for o in context.runtime.service(outlets)
        )
    )
    if row["found_on"] and not found.found:
        found.found.append({"source": row["found_on"], "via": "link", "refused": None})


def _summary(found: Explanation, row: dict[str, Any] | None) -> str:
    if row is None:
        reasons = [*found.refusals, *(place["refused"] for place in found.found if place["refused"])]
        if reasons:
            return f"Not crawled: {reasons[0]}."
        return (
            "Found, but not yet in the crawl database."
            if found.found
            else "Not crawled: no followed link leads to it."
        )
    if not row["fetched_at"]:
        reasons = [*found.refusals, *filter(None, [found.host])]
        return (
            f"Not fetched: {reasons[0]}." if reasons else "Not fetched yet: it is due, and waits for a round."
        )
    if found.duplicate_of:
        return f"Fetched, and left out of the index as a duplicate of {found.duplicate_of}."
    if found.exported:
        lately = f" Its last fetch failed: {row['reason']}." if row["reason"] else ""
        return ("Fetched and indexed." if found.indexed else "Fetched and parsed, but in no index.") + lately
    if row["noindex"]:
        return "Fetched, but the page asks not to be indexed (noindex)."
    if row["status"] == Status.UNFETCHED:
        return f"Not fetched: {row['reason']}. It will be tried again."
    if row["segment"]:
        return f"Fetched, but not stored as a page: {row['reason'] or 'it has not been parsed'}."
    return f"No page: {row['reason'] or found.status}."


def _time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds")
