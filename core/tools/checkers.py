"""Fetches and parses single URLs as a crawl would, keeping nothing."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import attrs

from cobnut.core.calls import PluginFailure, call
from cobnut.core.fetching.policy import robot_names
from cobnut.core.gate import NOT_A_URL, shown
from cobnut.core.outlets import outlets
from cobnut.core.parsing.directives import apply_headers
from cobnut.core.parsing.parsers import Parsers
from cobnut.core.runtime import Runtime
from cobnut.core.steps.context import Context
from cobnut.core.steps.fetch import fetch
from cobnut.core.steps.generate import generate
from cobnut.core.steps.index import document_for
from cobnut.core.steps.inject import Injection, inject
from cobnut.core.steps.select import Selection
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.pages import header_dict
from cobnut.core.store.segment import IS_RESULT, Outcome, Segment, frame_of, now_ms
from cobnut.extension_points import (
    CobnutError,
    ConfigError,
    Configuration,
    Content,
    Document,
    Page,
    Parse,
    ParseError,
    ScoringFilter,
    Signature,
    Status,
    datum_from,
    load_json,
    resolve,
)

_ALWAYS = {
    "dag.engine": "inline",
    "crawl.sitemaps": False,
    "generate.expr": "",
    "generate.max.count.expr": "",
    "generate.restrict.status": "",
    "generate.min.interval": -1,
    "generate.min.score": -1,
}


class CheckFailed(CobnutError):
    """One URL could not be fetched or parsed."""


@attrs.frozen
class Checked:
    """A URL's content, its parse and those of the documents within it, and what an index would get."""

    content: Content
    headers: list[tuple[str, str]]
    signature: bytes
    parses: list[Parse]
    pages: list[Page]
    """One for each parse that is not marked noindex."""


@attrs.define
class Checker:
    """The typed URL counts as a seed, so it may be on a private address, and no filter refuses it."""

    _context: Context
    normalize: bool = False
    follow_redirects: bool = False
    robots: bool = False
    force_type: str | None = None
    metadata: Mapping[str, str] = attrs.Factory(dict)
    _own: Context | None = attrs.field(default=None, init=False)

    def __enter__(self) -> "Checker":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._own:
            self._own.close()

    def check(self, typed: str) -> Checked:
        """Raises `CheckFailed` if there is no page to show."""
        typed = typed.strip()
        try:
            url = typed if "://" in typed or typed.startswith("file:") else f"http://{typed}"
            record = self._fetch(resolve(url, url).partition("#")[0])
        except ValueError:
            raise CheckFailed(f"{NOT_A_URL}: {shown(typed)}") from None
        try:
            return self._parse(record)
        except (ParseError, PluginFailure) as error:
            raise CheckFailed(f"Parse failed: {record['url']}: {error}") from error

    def documents(self, checked: Checked) -> Iterator[Document]:
        """What the indexing filters make of the pages, leaving out those that they refuse."""
        try:
            yield from filter(None, (document_for(self._context.runtime, page) for page in checked.pages))
        except PluginFailure as error:
            raise CheckFailed(str(error)) from error

    def index(self, documents: Iterable[Document]) -> None:
        """Send documents to every index writer. Those that keep files use the crawl's index folder."""
        folder, documents = self._context.folders.index, list(documents)
        if folder.is_remote:
            raise ConfigError(f"a checked page can be indexed only under a folder on disk, not {folder}")
        with self._context.writing(folder):
            for outlet in self._context.runtime.service(outlets):
                with closing(outlet):
                    outlet.open(str(folder), {})
                    for document in documents:
                        outlet.write(document)
                    for url, reason in outlet.commit().items():
                        raise CheckFailed(f"{outlet.name} refused {url}: {reason}")

    def _fetch(self, url: str) -> dict[str, Any]:
        """A crawl of one seed, in a folder of its own. The fetcher lasts, so its delays hold between URLs."""
        if (context := self._own) is None:
            context = self._own = self._new_context()
        with tempfile.TemporaryDirectory(prefix="cobnut-check-") as scratch:
            context.folders = CrawlFolders.under(scratch)
            seed = "\t".join([url, *(" ".join(f"{k}={v}".split()) for k, v in self.metadata.items())])
            inject(context, [seed], Injection(filter=False, normalize=self.normalize))
            if not self.robots:
                _waive_robots(context.folders)
            if not (segments := generate(context, Selection(filter=False))[0]):
                raise CheckFailed(
                    f"Fetch failed: {shown(url)}: the configuration keeps it off the fetch list"
                )
            fetch(context, segments[0].folder)
            records = Segment(segments[0].folder).scan("fetch").collect()
        put_off = "; ".join(records["host_reason"].drop_nulls().unique())
        if (results := records.filter(IS_RESULT)).is_empty():
            raise CheckFailed(f"Fetch failed: {shown(url)}: {put_off or 'no answer'}")
        last = results.row(-1, named=True)
        if last["outcome"] == Outcome.SUCCESS:
            return last
        reason = last["reason"] or f"HTTP {last['code']}"
        if last["location"]:
            hint = last["refused"] or put_off or "not followed; see -followRedirects"
            reason += f", a redirect to {last['location']} ({hint})"
        raise CheckFailed(f"Fetch failed: {shown(last['url'])}: {reason}")

    def _new_context(self) -> Context:
        runtime, conf = self._context.runtime, self._context.conf
        runtime.require_protocol()
        hops = conf.get_int("http.redirect.chain.max") if self.follow_redirects else 0
        values = {**conf.values, **_ALWAYS, "http.redirect.max": hops}
        own = Runtime(Configuration(values, conf.folders, conf.settings), runtime.sources)
        return Context(own, self._context.folders)

    def _parse(self, record: Mapping[str, Any]) -> Checked:
        runtime, url, datum = self._context.runtime, record["url"], datum_from(record)
        kind = (self.force_type or record["content_type"]).lower()
        content = Content(url, record["body"], kind, header_dict(record["headers"]), record["truncated"])
        for plugin in runtime.chain(ScoringFilter, "before_parse"):
            call(plugin, url, plugin.before_parse, datum, content)
        parses = runtime.service(Parsers).parse(content)
        apply_headers(content, parses[0], [name.lower() for name in robot_names(runtime.conf)])
        for plugin in runtime.chain(ScoringFilter, "after_parse"):
            call(plugin, url, plugin.after_parse, datum, content, parses[0])
        signer = runtime.chosen(Signature, "db.signature.class")
        signature = call(signer, url, signer.calculate, content, parses[0])
        datum = attrs.evolve(datum, status=Status.FETCHED, signature=signature, content_type=kind)
        pages = [
            Page(
                parse.url or url,
                parse.title,
                parse.text,
                parse.metadata.get("Content-Type", kind) if parse.url else kind,
                datetime.fromtimestamp(record["fetched_at"] / 1000, UTC),
                parse.fields,
                content.truncated or parse.truncated,
                datum=datum,
                headers=content.headers,
                metadata=content.metadata | parse.metadata,
                outlinks=parse.outlinks,
            )
            for parse in parses
            if not parse.noindex
        ]
        return Checked(content, list(map(tuple, load_json(record["headers"]))), signature, parses, pages)


def _waive_robots(folders: CrawlFolders) -> None:
    """Record an empty robots.txt for the seed's origin. One that a redirect leads to is still asked."""
    hosts, origin = HostDb(folders.hostdb), CrawlDb(folders.crawldb).scan(0).collect()["origin"].item()
    row = {name: 0 for name, kind in HostDb.schema.items() if kind.is_numeric()}
    known = {"origin": origin, "robots": b"", "robots_at": now_ms(), "deleted": False}
    hosts.publish([hosts.write(0, frame_of([row | known], HostDb.schema))])
