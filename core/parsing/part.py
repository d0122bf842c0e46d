"""Parses one part's fetch records."""

import ctypes
from contextlib import suppress
from typing import Any

import attrs
import polars as pl

from cobnut.core.calls import PluginFailure, call
from cobnut.core.fetching.policy import robot_names
from cobnut.core.fetching.robots import Robots
from cobnut.core.runtime import Runtime
from cobnut.core.scope import Judge
from cobnut.core.store.pages import header_dict
from cobnut.core.store.segment import PARSE, Kind, Outcome, frame_of
from cobnut.core.traps import fingerprints
from cobnut.extension_points import (
    Content,
    CrawlDatum,
    Parse,
    ParseError,
    ScoringFilter,
    Signature,
    Task,
    datum_from,
    dump_json,
    resolve,
)

from .directives import apply_headers
from .links import Links
from .parsers import NO_PARSER, Parsers
from .sitemap import is_named_like_sitemap, read_sitemap

Row = dict[str, Any]

_LARGE_BYTES = 2 * 1024 * 1024


@attrs.define
class _Parsed:
    """A page that waits for its links to be vetted, which is done for many pages at once."""

    record: Row
    datum: CrawlDatum
    parse: Parse
    rows: list[Row]


def _release_memory(size: int) -> None:
    """Around a large page. glibc keeps what has been freed, where Python and Polars cannot use it."""
    if size > _LARGE_BYTES and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class PartParser:
    def __init__(self, task: Task, judge: Judge, *, for_sitemaps: bool = False) -> None:
        runtime: Runtime = task.shared
        self._task = task
        self._judge = judge
        self._parsers = runtime.service(Parsers)
        self._signature = runtime.chosen(Signature, "db.signature.class")
        self._before = runtime.chain(ScoringFilter, "before_parse")
        self._after = runtime.chain(ScoringFilter, "after_parse")
        self._links = Links(runtime, judge)
        conf = runtime.conf
        self._agents = [name.lower() for name in robot_names(conf)]
        self._skip_truncated = conf.get_bool("parser.skip.truncated")
        self._skip_by_length = conf.get_bool("parser.skip.truncated.by.length")
        self._store_text = conf.get_bool("parser.store.text")
        self._canonical = conf.get_bool("crawl.canonical")
        self._traps = conf.get_bool("crawl.traps")
        self._sitemaps = for_sitemaps or (
            conf.get_bool("crawl.sitemaps") and conf.get_int("crawl.max.depth") < 0
        )
        self._sitemap_bytes = conf.get_limit("sitemap.size.max")
        self._to_crawldb = conf.get_list("db.parsemeta.to.crawldb")
        self._rows: list[Row] = []

    def parse(self, records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The part's parse and links tables."""
        largest = max(records["size"], default=0)
        _release_memory(largest)
        pages = []
        for record in records.filter(pl.col("outcome") == Outcome.SUCCESS.value).iter_rows(named=True):
            if record["kind"] == Kind.ROBOTS:
                self._announce_sitemaps(record)
            elif page := self._read(record):
                pages.append(page)
            _release_memory(record["size"])
        self._task.guard(None)
        urls = {link.url for page in pages for link in page.parse.outlinks}
        urls.update(url for page in pages for url in page.parse.unfollowed)
        self._judge.learn(urls | {url for p in pages for url in (p.parse.canonical, p.parse.refresh) if url})
        pages.reverse()
        while pages:  # each page's links are let go before the next, and before the tables are built
            self._link(pages.pop())
        self._judge.trim()
        _release_memory(largest)
        return frame_of(self._rows, PARSE), self._links.frame()

    def _announce_sitemaps(self, record: Row) -> None:
        sitemaps = []
        for line in Robots(record["robots"], ()).sitemaps if self._sitemaps else ():
            with suppress(ValueError):
                sitemaps.append((resolve(record["url"], line), 0))
        if sitemaps:
            self._links.add_sitemaps(record["url"], sitemaps, 0)

    def _read(self, record: Row) -> _Parsed | None:
        url = record["url"]
        body = record.pop("body")
        content = Content(
            url, body, record["content_type"], header_dict(record["headers"]), record["truncated"]
        )
        row = {name: record[name] for name in ("url", "fetched_at", "content_type", "headers", "truncated")}
        row.update(source=url, noindex=False, plugin_fault=False, is_sitemap=False)
        if cause := self._task.blamed.get(url):
            reason = "too slow to parse (parser.timeout)" if "longer" in cause else "crashed its parser"
            self._fail(row, reason, f"{reason}: {cause}", plugin_fault=True)
            return None
        self._task.guard(url)
        try:
            try:
                if not self._read_sitemap(record, content, row):
                    return self._read_page(record, content, row)
            except ParseError as error:
                if not self._is_skipped(content):
                    row["signature"] = call(self._signature, url, self._signature.calculate, content, Parse())
                self._fail(row, error.reason, str(error), plugin_fault=False)
        except PluginFailure as failure:
            self._fail(row, failure.reason, str(failure), plugin_fault=True)
        return None

    def _is_skipped(self, content: Content) -> bool:
        if not (content.truncated and self._skip_truncated):
            return False
        promised = content.headers.get("content-length", "").partition("\n")[0]
        return not self._skip_by_length or (promised.isdecimal() and float(promised) > len(content.body))

    def _read_sitemap(self, record: Row, content: Content, row: Row) -> bool:
        if not (record["sitemap"] or record["depth"] == 0 or self._sitemaps):
            return False
        sitemap = read_sitemap(content.body, max_bytes=self._sitemap_bytes, expected=record["sitemap"])
        counters = self._task.counters
        if sitemap is None:
            is_stand_in = record["sitemap"] and record["depth"] > 0 and is_named_like_sitemap(content.url)
            counters.add("errors", "not a sitemap", record["sitemap"])
            if is_stand_in:  # what a site answers for any path is no page
                self._rows.append(row | {"is_sitemap": True, "failure": "not a sitemap"})
            return bool(is_stand_in)
        self._task.guard(None)
        for entry in (*sitemap.entries, *sitemap.children):
            if entry.url.startswith("/"):  # against the protocol, but some site generators write them
                with suppress(ValueError):
                    entry.url = resolve(content.url, entry.url)
        self._links.add_entries(content.url, sitemap.entries)
        self._links.add_sitemaps(
            content.url, ((c.url, c.lastmod) for c in sitemap.children), record["hops"] + 1
        )
        counters.add("sitemap", "sitemaps")
        counters.add("sitemap", "entries", len(sitemap.entries))
        if sitemap.truncated:
            counters.add("truncated", f"sitemap: {sitemap.truncated}")
        self._rows.append(row | {"is_sitemap": True, "failure": "a sitemap, not a page"})
        return True

    def _read_page(self, record: Row, content: Content, row: Row) -> _Parsed:
        url, datum = content.url, datum_from(record)
        if self._is_skipped(content):
            raise ParseError("truncated (parser.skip.truncated)")
        if not content.body:
            raise ParseError("empty body")
        for plugin in self._before:
            call(plugin, url, plugin.before_parse, datum, content)
        parse, *children = self._parsers.parse(content)
        apply_headers(content, parse, self._agents)
        for plugin in self._after:
            call(plugin, url, plugin.after_parse, datum, content, parse)
        main = row | self._document(content, parse)
        main["signature"] = call(self._signature, url, self._signature.calculate, content, parse)
        if self._traps:
            main["shape"], main["wording"] = fingerprints(url, parse)
        if self._to_crawldb:
            main["db_metadata"] = dump_json(
                {k: parse.metadata[k] for k in self._to_crawldb if k in parse.metadata}
            )
        rows = [main]
        for child in children:
            kind = child.metadata.get("Content-Type", content.content_type)
            rows.append(row | self._document(content, child) | {"url": child.url, "content_type": kind})
            parse.outlinks += child.outlinks
        main["children"] = [child.url for child in children] or None
        # Without the markup and its tree, which would otherwise be held for the whole part.
        return _Parsed(record, datum, attrs.evolve(parse, markup=None), rows)

    def _document(self, content: Content, parse: Parse) -> Row:
        if parse.truncated:
            self._task.counters.add("truncated", parse.truncated)
        return {
            "title": str(parse.title or ""),
            "text": str(parse.text or "") if self._store_text else "",
            "fields": dump_json(parse.fields),
            "metadata": dump_json(content.metadata | parse.metadata),
            "truncated": content.truncated or parse.truncated,
            "noindex": bool(parse.noindex),
        }

    def _link(self, page: _Parsed) -> None:
        parse, main = page.parse, page.rows[0]
        try:
            main["outlinks"] = self._links.add_page(page.datum, parse, main.get("shape", 0))
        except PluginFailure as failure:
            return self._fail(main, failure.reason, str(failure), plugin_fault=True)
        if parse.refresh:
            self._links.add_refresh(page.record, parse.refresh)
        if parse.canonical and self._canonical:
            target, refusal = self._judge.verdicts[parse.canonical]
            main["canonical"] = None if refusal or target == main["url"] else target
        self._rows += page.rows
        self._task.counters.add("parser", "success")
        self._task.counters.add("skipped", "noindex", main["noindex"])
        return None

    def _fail(self, row: Row, reason: str, detail: str, *, plugin_fault: bool) -> None:
        self._task.counters.add("parser", "failed")
        self._task.counters.add("skipped" if reason.startswith(NO_PARSER) else "errors", reason)
        self._rows.append(row | {"failure": detail[:500], "plugin_fault": plugin_fault})
