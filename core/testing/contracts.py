"""Holds a plugin to what its extension points promise the rest of the crawl."""

import asyncio
import inspect
import math
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import attrs
import orjson

from cobnut import extension_points as points
from cobnut.core.calls import check_call
from cobnut.core.config.layers import ConfFolders
from cobnut.extension_points import Content, CrawlDatum, Document, FetchError, Page, Parse, Request, Response

from .instances import load_plugin, make_plugin
from .site import Reply, Site

_URL = "https://example.org/docs/page.html"
_URLS = (
    _URL,
    "http://example.org/",
    "https://example.org:8443/caf%C3%A9/Report.PDF?b=2&a=1&a=&flag",
    "http://[2001:db8::1]/a//b/",
    "file:///notes/read%20me",
)
_HTML = '<html lang="en"><title>Café</title><h1>Hazelnuts</h1><p>Ripe in autumn. <a href="../next">Next</a>'
_NOW = datetime(2026, 1, 1, tzinfo=UTC)


class ContractError(AssertionError):
    """A plugin does not keep to its extension point's contract."""


def check_plugin(
    plugin: object,
    samples: Iterable[str | Content] = (),
    *,
    settings: Mapping[str, object] | None = None,
    conf: ConfFolders = (),
    parameters: Mapping[str, str] | None = None,
) -> None:
    """Raise `AssertionError` unless each extension of a plugin (id, class or instance) keeps its contract.

    `samples` are URLs and contents to try besides the kit's own; a protocol really fetches those URLs.
    `parameters` are for an exchange, or for an index writer, which really writes where they say.
    """
    __tracebackhide__ = True
    registry, given = load_plugin(plugin, settings, conf), list(samples)
    for setting in registry.settings:
        _expect(setting.description, f"the setting {setting.name} has no description")
    with tempfile.TemporaryDirectory() as folder:
        urls, contents = (
            [s for s in given if isinstance(s, str)],
            [s for s in given if isinstance(s, Content)],
        )
        trial = _Trial(urls, contents, parameters or {}, folder)
        for point, check in _CHECKS.items():
            for entry in registry.extensions:
                try:
                    if point in entry.points:
                        check(entry.instance, trial)
                except Exception as error:
                    cause = error if isinstance(error, ContractError) else f"it raised {error!r}"
                    message = f"{entry.kind.__name__} breaks the {point.__name__} contract: {cause}"
                    raise ContractError(message) from error


@attrs.frozen
class _Trial:
    urls: Sequence[str]
    contents: Sequence[Content]
    parameters: Mapping[str, str]
    folder: str

    def parsed(self) -> list[tuple[Content, Parse]]:
        """An HTML page, a text with no DOM, an empty page, and the samples."""
        html = make_plugin("parse-html")
        contents = [
            Content(_URL, _HTML.encode(), "text/html"),
            Content(_URL + ".txt", b"Prune the trees in winter.", "text/plain"),
            Content(_URLS[1], b"", "text/html"),
            *self.contents,
        ]
        return [
            (c, html.parse(c) if "html" in c.content_type else Parse(text=points.decode_text(c.body)))
            for c in contents
        ]

    def pages(self) -> list[tuple[Document, Page]]:
        """The last document has no field but its id, as when index-basic is off."""
        pages = [
            Page(c.url, p.title, p.text, c.content_type, _NOW, datum=_datum(c.url)) for c, p in self.parsed()
        ]
        documents = [Document(p.url, {"id": [p.url], "title": [p.title], "content": [p.text]}) for p in pages]
        documents[-1].fields = {"id": [documents[-1].id]}
        return list(zip(documents, pages, strict=True))


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise ContractError(otherwise)


def _datum(url: str) -> CrawlDatum:
    fetched_at = int(_NOW.timestamp() * 1000)
    return CrawlDatum(url, points.Status.FETCHED, 1.0, interval=86_400, fetched_at=fetched_at)


def _answers(method: Callable[[Any], Any], items: Sequence[Any], kind: Any, wanted: str) -> list[Any]:
    """The answers of a method that must give the same ones whenever it is asked."""
    answers = [method(item) for item in items]
    for item, answer in reversed(list(zip(items, answers, strict=True))):
        _expect(isinstance(answer, kind), f"it must return {wanted}, not {answer!r}")
        _expect(method(item) == answer, f"it gave two different answers for {item!r:.200}")
    return answers


def _check_json(*data: object) -> None:
    try:
        orjson.dumps(data)
    except TypeError as error:
        raise ContractError(f"fields and metadata must be JSON data: {error}") from None


def _check_parse(parse: Parse) -> None:
    _expect(isinstance(parse.title, str) and isinstance(parse.text, str), "title and text must be str")
    for link in parse.outlinks:
        is_absolute = isinstance(link, points.Outlink) and ":" in link.url.partition("/")[0]
        _expect(is_absolute, f"each link must be an Outlink with an absolute URL, unlike {link!r}")
    _check_json(parse.fields, parse.metadata)


def _url_filter(plugin: points.URLFilter, trial: _Trial) -> None:
    urls = [*_URLS, *trial.urls]
    answers = _answers(plugin.filter, urls, str | None, "the URL or None")
    _expect(list(plugin.filter_many(urls)) == answers, "filter_many and filter disagree")


def _normalizer(plugin: points.Normalizer, trial: _Trial) -> None:
    urls = [*_URLS, *trial.urls]
    for scope in ("inject", "outlink", "fetcher", "default"):
        answers = _answers(partial(_normalized, plugin, scope), urls, str | None, "a URL or None")
        _expect(list(plugin.normalize_many(urls, scope)) == answers, "normalize_many and normalize disagree")
        _expect(any(answers), "it refuses every URL; return the URL even if it is unchanged")
        for url in filter(None, answers):
            _expect(plugin.normalize(url, scope) == url, f"it changes its own answer {url} again")


def _normalized(plugin: points.Normalizer, scope: str, url: str) -> str | None:
    return plugin.normalize(url, scope)


def _exemption_filter(plugin: points.ExemptionFilter, trial: _Trial) -> None:
    _answers(partial(plugin.exempts, _URL), [*_URLS, *trial.urls], bool, "a bool")


def _parser(plugin: points.Parser, trial: _Trial) -> None:
    def check(content: Content) -> None:
        answer: Any = plugin.parse(content)
        items = list(answer) if isinstance(answer, Iterable) else [answer]
        _expect(items and isinstance(items[0], Parse), f"it must give a Parse first, not {answer!r:.200}")
        _expect(all(item.url for item in items[1:]), "each document after the first must have a url")
        for item in items:
            if isinstance(item, Parse):
                _check_parse(item)

    for content in trial.contents:
        check(content)
    for body in (b"", bytes(range(256)), _HTML.encode()):
        with suppress(points.ParseError):
            check(Content(_URL, body, plugin.content_types[0].replace("*", "plain")))


def _parse_filter(plugin: Any, trial: _Trial) -> None:
    for content, parse in trial.parsed():
        answer = plugin.filter(content, parse)
        _expect(answer is None or answer is parse, "it must change parse in place; its answer is not used")
        _check_parse(parse)


def _signature(plugin: points.Signature, trial: _Trial) -> None:
    pages = trial.parsed()
    answers = _answers(lambda page: plugin.calculate(*page), [*pages, (pages[0][0], Parse())], bytes, "bytes")
    _expect(answers[0] != answers[1], "it gives unrelated pages the same signature")


def _fetch_schedule(plugin: points.FetchSchedule, trial: _Trial) -> None:
    datums = [_datum(_URL) for _ in range(4)]
    for datum, modified in zip(datums[1:], (None, True, False), strict=True):
        plugin.fetched(datum, modified)
    plugin.gone(datums[0])
    for datum in datums:
        _expect(
            isinstance(datum.due, int) and isinstance(datum.interval, int), "due and interval must be int"
        )
        _expect(datum.due > datum.fetched_at, "it must set due, in milliseconds, to after fetched_at")


def _scoring_filter(plugin: Any, trial: _Trial) -> None:
    for (content, parse), (_, page) in zip(trial.parsed(), trial.pages(), strict=True):
        datum, links = page.datum, list(parse.outlinks)
        check_call(plugin.injected_score(datum), datum)
        plugin.before_parse(datum, content)
        check_call(plugin.after_parse(datum, content, parse), parse)
        check_call(plugin.distribute_score(datum, parse, links), links)
        check_call(plugin.initial_score(found := CrawlDatum(_URL)), found)
        plugin.update_score(found, [points.Inlink(datum.url, "", x.score, x.metadata) for x in links])
        plugin.update_score(datum, [])
        plugin.orphaned_score(datum)
        scores = [plugin.sort_value(datum, 1.0), plugin.indexer_score(page, 1.0), datum.score, found.score]
        for score in (*scores, *(link.score for link in links)):
            _expect(isinstance(score, int | float) and math.isfinite(score), f"{score!r} is not a score")
        _check_json(datum.metadata, found.metadata, parse.metadata, [link.metadata for link in links])


def _indexing_filter(plugin: points.IndexingFilter, trial: _Trial) -> None:
    for document, page in trial.pages():
        if (answer := plugin.filter(document, page)) is not None:
            _expect(isinstance(answer, Document), f"it must return the document or None, not {answer!r}")
            _expect(answer.id == page.url, "the id must stay the URL, by which documents are deleted")
            _expect(all(isinstance(v, list) for v in answer.fields.values()), "every field must be a list")


def _index_writer(plugin: points.IndexWriter, trial: _Trial) -> None:
    plugin.check(trial.parameters, "parameters")
    _answers(plugin.destination, [trial.parameters], str, "a str from destination")
    for _ in range(2):  # as after a killed run
        with closing(plugin):
            plugin.open(points.IndexTarget("contract", trial.folder, trial.parameters))
            plugin.delete("https://example.org/never-written")
            for document, _page in trial.pages():
                plugin.write(document)
            refused = plugin.commit()
        _expect(refused in (None, {}), f"commit must return only refusals, by id, and gave {refused!r}")


def _exchange(plugin: points.Exchange, trial: _Trial) -> None:
    plugin.check(trial.parameters, "parameters")
    _answers(lambda pair: plugin.matches(pair[0], trial.parameters), trial.pages(), bool, "a bool")


def _searcher(plugin: points.Searcher, trial: _Trial) -> None:
    for query in ("hazelnuts", "hazelnuts OR winter", '"unclosed (*: \\', ""):
        with suppress(points.CobnutError):  # there may be no index, and a query may be refused
            hits = plugin.search(trial.folder, query, 1, 0)
            _expect(all(isinstance(hit, points.Hit) for hit in hits), "it must return a list of Hit")
            _expect(len(hits) <= 1, "it returns more hits than the limit")


def _protocol(plugin: points.Protocol, trial: _Trial) -> None:
    with Site({"/": _HTML, "/moved": Reply(status=302, headers={"Location": "/"})}) as site:
        statuses = {site.url(path): code for path, code in {"/": 200, "/moved": 302, "/none": 404}.items()}
        urls = [*filter(plugin.handles, statuses), *trial.urls]
        _expect(urls, "give check_plugin a sample URL for it to fetch")
        asyncio.run(_fetch_all(plugin, urls, statuses))


async def _fetch_all(plugin: points.Protocol, urls: Sequence[str], statuses: Mapping[str, int]) -> None:
    plain = make_plugin("protocol-http")

    def forbid(address: str) -> None:
        raise FetchError("forbidden address", address, retry=False)

    async def run(method: Callable[..., Any], *arguments: object) -> Any:
        is_async = inspect.iscoroutinefunction(method)
        return await (method(*arguments) if is_async else asyncio.to_thread(method, *arguments))

    async def fetch(url: str, check: Callable[[str], None]) -> Any:
        request = Request(url, {"User-Agent": "cobnut"}, 2**25, check)
        nested = attrs.evolve(request, subrequest=lambda url: plain.fetch(attrs.evolve(request, url=url)))
        return await run(plugin.fetch, nested)

    try:
        with suppress(FetchError):
            await fetch(urls[0], forbid)
            _expect(not plugin.polite, "it must call request.check_address, or set polite = False")
        for url in urls:
            _expect(plugin.handles(url), f"it does not handle {url}")
            response = await fetch(url, lambda address: None)
            _expect(isinstance(response, Response), f"it must return a Response, not {response!r}")
            _expect(isinstance(response.body, bytes), "the body must be bytes")
            _expect(not isinstance(response.headers, Mapping), "headers must be a list of pairs")
            status = statuses.get(url, response.status)
            _expect(response.status == status, f"it must return the status {status}, and follow no redirect")
    finally:
        await asyncio.gather(run(plugin.close), plain.close())


_CHECKS: dict[type[points.Extension], Callable[[Any, _Trial], None]] = {
    points.Normalizer: _normalizer,
    points.URLFilter: _url_filter,
    points.ExemptionFilter: _exemption_filter,
    points.Protocol: _protocol,
    points.Parser: _parser,
    points.ParseFilter: _parse_filter,
    points.Signature: _signature,
    points.ScoringFilter: _scoring_filter,
    points.FetchSchedule: _fetch_schedule,
    points.IndexingFilter: _indexing_filter,
    points.IndexWriter: _index_writer,
    points.Exchange: _exchange,
    points.Searcher: _searcher,  # after the writer, whose index it may read
}
