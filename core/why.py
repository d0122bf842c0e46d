"""Explains what became of any URL."""

import logging
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import product
from typing import Any

import attrs
import polars as pl

from cobnut.extension_points import CobnutError, Configuration, Status, origin_of

from .calls import PluginFailure
from .fetching.policy import robot_names
from .fetching.robots import Robots
from .gate import Gate, Verdicts, shown, url_options
from .outlets import outlets
from .runtime import Runtime
from .scope import OUT_OF_SCOPE, Scope
from .steps.context import Context
from .steps.index import document_for
from .steps.roots import crawl_roots
from .steps.seeds import Chunk
from .store.crawldb import HAS_PAGE, IS_INDEXED, CrawlDb
from .store.cursors import Cursors
from .store.hostdb import HostDb
from .store.linkdb import LinkDb
from .store.pages import POINTER_COLUMNS, documents, is_lost, page_from
from .store.segment import Kind, Outcome, Segment, Via, now_ms, segment_names
from .traps import large_families, path_trap, trap_reasons

log = logging.getLogger("cobnut")

MAX_SOURCES = 20

_SEGMENTS_AT_ONCE = 100
_OF_FETCH = ("url", "fetched_at", "outcome", "code", "reason", "location", "refused", "truncated", "elapsed")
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
            label = "withheld" if "robots.txt, line" in (fetch["reason"] or "") else "fetched"
            rows.append((label, f"{fetch['time']}: {', '.join(dict.fromkeys(filter(None, facts)))}"))
        rows += [("host", self.host), ("duplicate of", self.duplicate_of)]
        if self.known:
            rows.append(("status", f"{self.status}, score {self.score:.3g}, depth {self.depth}"))
            rows += [("indexed", "yes" if self.indexed else "no"), ("due", self.due)]
        return "\n".join([self.url, self.summary, *(f"  {name:<13}{value}" for name, value in rows if value)])


def explain(context: Context, asked: str) -> Explanation:
    with context.folders.crawldb.pinned(), context.folders.hostdb.pinned(), context.folders.linkdb.pinned():
        db = CrawlDb(context.folders.crawldb).require()
        context, asked = _as_crawled(context, db), asked.encode(errors="replace").decode()
        typed = Chunk("", 1, 1, asked).read()["url"]
        found = Explanation(shown(asked.strip()), typed[0] if len(typed) else asked)
        refusal = _normalize(context, found)
        rows = db.lookup(pl.Series([found.url]))
        if rows.is_empty() and (exact := db.lookup(pl.Series([asked]))).height:  # stored under earlier rules
            rows, found.url = exact, asked
        row = next(rows.with_columns(has_page=HAS_PAGE, is_indexed=IS_INDEXED).iter_rows(named=True), None)
        found.refusals = [refusal] if refusal else _refusals(context, db, found.url, rows)
        _add_host(context, found, is_waiting=bool(row) and not rows["fetched_at"].sum())
        _add_history(context, found)
        if row:
            _add_row(context, db, found, row)
            found.summary = _known(found, row, db.state["ended_by"], _left_out(context, found, rows))
        else:
            found.summary = _unknown(found, db)
        found.url = shown(found.url)
        return found


def _as_crawled(context: Context, db: CrawlDb) -> Context:
    """With the conf folder and the options of the last run, beneath any that are given now."""
    now, then = url_options(context.conf), db.state["options"]
    if then in (None, now) or not all(source.package for source in context.runtime.sources):
        return context
    try:
        runtime = Runtime.load(now["conf"] or then["conf"], then["settings"] | now["settings"])
    except CobnutError as error:
        log.warning("The crawl's own configuration cannot be loaded, so its rules are not shown: %s", error)
        return context
    return Context(runtime, context.folders)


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
    return refusal and gate.explained(found.url, refusal)


def trap_findings(db: CrawlDb, conf: Configuration) -> pl.DataFrame:
    """Those that the rounds go by. A large database keeps its last survey, which read every row."""
    kept = db.state["traps"]
    return db.folder.scan(kept["file"]).collect() if kept else large_families(db.scan_all(), conf)


def _refusals(context: Context, db: CrawlDb, url: str, rows: pl.DataFrame) -> list[str]:
    conf, gate = context.conf, context.runtime.service(Gate)
    reasons: list[str | None] = []
    if not rows["sitemap"].any():
        filtered = gate.filter(Verdicts([url]))[0][1]
        reasons.append(filtered and gate.explained(url, filtered))
        mode = db.state["scope"] or conf.get_choice("crawl.scope")
        kept = db.state["roots"] or {}
        roots = db.folder.scan(kept["file"]).collect() if kept.get("mode") == mode else crawl_roots(db, mode)
        reasons.append(Scope(conf, mode, roots).refusal(url))
    if conf.get_bool("crawl.traps"):
        reasons.append(path_trap(url, conf.get_int("crawl.traps.repeats.max")))
        if (waiting := rows.drop_nulls("found_in")).height:
            reasons.extend(trap_reasons(waiting, trap_findings(db, conf), conf)["trap"])
    if 0 <= (most := db.state["max_depth"]) < rows["depth"].sum() and not rows["fetched_at"].sum():
        reasons.append(f"deeper than {most} (crawl.max.depth)")
    return list(filter(None, reasons))


def _add_host(context: Context, found: Explanation, *, is_waiting: bool) -> None:
    host = HostDb(context.folders.hostdb).get(origin_of(found.url))
    if host is None:
        return
    if (until := max(host["rest_until"], host["off_until"])) > now_ms():
        found.host = f"{host['reason']}; left alone until {_time(until)}"
    elif until and is_waiting:
        found.host = f"{host['reason']}, at {_time(host['last_request'])}; the next run tries again"
    if host["robots"] and (rule := Robots(host["robots"], robot_names(context.conf)).refusal(found.url)):
        found.refusals.append(f"forbidden by {host['origin']}/robots.txt, line {rule.line}: {rule.text}")


def _traces(context: Context, names: list[str], url: str) -> list[pl.DataFrame]:
    """What these segments hold of the URL: fetches, parses and links."""
    with ExitStack() as pins:
        for name in names:
            pins.enter_context((context.folders.segments / name).pinned())
        segments = [Segment(context.folders.segments / name) for name in names]
        fetches = pl.concat(s.scan("fetch").with_columns(segment=pl.lit(s.name)) for s in segments)
        fetches = fetches.filter((pl.col("url") == url) | (pl.col("location") == url), kind=Kind.PAGE.value)
        parses = pl.concat(segment.scan("parse") for segment in segments).filter(url=url)
        links = pl.concat(segment.scan("links") for segment in segments).filter(target=url)
        queries = [
            fetches.select(*_OF_FETCH, "segment").sort("fetched_at", maintain_order=True),
            parses.select("fetched_at", "failure", "noindex", "truncated"),
            links.select("source", "via", "refused").head(MAX_SOURCES),
        ]
        return pl.collect_all(queries)


def _add_history(context: Context, found: Explanation) -> None:
    url, places, names = found.url, {}, segment_names(context.folders.segments)
    for start in range(0, len(names), _SEGMENTS_AT_ONCE):
        fetches, parses, links = _traces(context, names[start : start + _SEGMENTS_AT_ONCE], url)
        parsed = {
            at: {"parse": failure or ("noindex" if noindex else "parsed"), "truncated": truncated}
            for at, failure, noindex, truncated in parses.iter_rows()
        }
        for record in fetches.iter_rows(named=True):
            if (source := record.pop("url")) != url:
                places[source] = ("redirect", record["refused"])
                continue
            at, outcome = record.pop("fetched_at"), Outcome(record["outcome"]).label
            parse = parsed.get(at) if record["outcome"] == Outcome.SUCCESS else None
            found.fetches.append(
                record | {"time": _time(at), "outcome": outcome} | (parse or {"parse": None})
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
    for last in found.fetches[-1:]:
        if last["refused"] and row["reason"]:  # a redirect's target; name the rule too
            rule = context.runtime.service(Gate).explained(last["location"], last["refused"])
            row["reason"] = row["reason"].replace(last["refused"], rule)
    if row["found_on"] and not found.found:
        found.found.append({"source": row["found_on"], "via": "link", "refused": None})


def _left_out(context: Context, found: Explanation, rows: pl.DataFrame) -> str | None:
    """Why the indexes do not get a page that they are due, if so."""
    if rows.filter(HAS_PAGE, is_lost(rows["segment"].drop_nulls(), context.folders.segments)).height:
        return "its segment has been deleted, so it is not exported; `cobnut crawl --refresh` brings it back"
    pointers = rows.filter(IS_INDEXED).select(POINTER_COLUMNS)
    for frame in documents(pointers, context.folders.segments):
        for row in frame.filter(document=found.url).iter_rows(named=True):
            try:
                reason = (
                    None if document_for(context.runtime, page_from(row)) else "an indexing filter drops it"
                )
            except PluginFailure as failure:
                reason = str(failure)
            found.indexed &= not reason
            return reason
    return None


def _unknown(found: Explanation, db: CrawlDb) -> str:
    if found.refusals:
        return f"Not crawled: {_brief(found.refusals[0])}."
    for place in found.found:
        if (reason := place["refused"] or "").startswith((OUT_OF_SCOPE, "filtered by")):
            cure = "the next fetch of its source" if place["via"] == "redirect" else "`cobnut reparse`"
            return f"Not crawled: {_brief(reason)} when it was found. It passes now, and {cure} adds it."
        if reason:
            return f"Not crawled: {_brief(reason)}."
    if found.found:
        return "Found, but not yet in the crawl database."
    rest = found.url.partition("://")[2].removeprefix("www.").removesuffix("/")
    twins = ["".join(parts) for parts in product(("http://", "https://"), ("", "www."), [rest], ("", "/"))]
    hint = "".join(f" The crawl does know {url}." for url in db.lookup(pl.Series(twins))["url"].head(1))
    return f"Not crawled: no link to it has been found.{hint}"


def _known(found: Explanation, row: dict[str, Any], ended_by: str | None, left_out: str | None) -> str:
    if not row["fetched_at"]:
        if reasons := [*found.refusals, *filter(None, [found.host])]:
            tries = (f" A try failed: {fetch['reason']}." for fetch in found.fetches if fetch["reason"])
            return f"Not fetched: {reasons[0]}.{next(tries, '')}"
        return "Not fetched yet: it is due" + (
            f", but the last run ended at {ended_by}." if ended_by else "."
        )
    if found.duplicate_of:
        return f"Fetched, and left out of the index as a duplicate of {found.duplicate_of}."
    last: dict[str, Any] = next((fetch for fetch in reversed(found.fetches) if fetch["parse"]), {})
    if found.exported:
        sentences = [
            "Fetched and indexed" if found.indexed else "Fetched and parsed, but in no index",
            left_out and left_out[0].upper() + left_out[1:],
            last.get("truncated") and f"It is truncated ({last['truncated']})",
            row["reason"] and f"Its last fetch failed: {row['reason']}",
        ]
        return ". ".join(filter(None, sentences)) + "."
    if row["noindex"]:
        return "Fetched, but the page asks not to be indexed (noindex)."
    if row["status"] == Status.UNFETCHED:
        return f"Not fetched: {row['reason']}. It will be tried again."
    if row["segment"]:
        reason = row["reason"] or last.get("parse") or "it has not been parsed"
        return f"Fetched, but not stored as a page: {reason}."
    return f"No page: {row['reason'] or found.status}."


def _brief(reason: str) -> str:
    """The details below give a long rule in full."""
    return reason if len(reason) <= 200 else f"{reason[:180]}...)"


def _time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds")
