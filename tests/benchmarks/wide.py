"""Times every command and built-in plugin at two sizes: python tests/benchmarks/wide.py [WORD...]

A cost that keeps pace with its input grows tenfold. Only the rows that contain a WORD are run. At the larger
size a page has about 10 MB or 100,000 links, and the stored crawl has 5,000 pages and 100,000 long URLs.
"""

import io
import os
import shutil
import sys
import tempfile
from contextlib import closing, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import tools
import wide_inputs as inputs
from measure import COBNUT, measure
from parsers import FILTERS, cpu

from cobnut import extension_points as points
from cobnut.core import Crawler, cli
from cobnut.core.testing import Site, make_plugin
from cobnut.extension_points import Content, CrawlDatum, Document, IndexTarget, Inlink, Page, PluginError

SIZES = (1000, 10_000)
URL = inputs.url(1)
SETTINGS = {
    "parsefilter.css.rules": "heading = h1\nparts[] = section, tr\nlinks[] = a::attr(href)",
    "headings.multivalued": True,
    "metatags.names": "*",
    "lang.extraction.policy": "detect",
    "index.jexl.filter": "size(text) >= 0 && url =~ 'http.*'",
    "index.replace.regexp": r"content=/\s+/ /",
    "index.static": "team:docs",
}
INDEXING = "index-basic index-anchor index-jexl-filter index-links index-metadata index-more index-replace"
INDEXING += " index-static mimetype-filter"
SIGNATURES = "signature-md5 signature-text-md5 signature-text-profile"
SCORING = "scoring-opic scoring-depth scoring-link scoring-metadata scoring-orphan scoring-similarity urlmeta"
COMMANDS = [
    *tools.COMMANDS,
    *(f"export . --format {format} -o out" for format in ("jsonl", "csv", "parquet", "markdown", "warc")),
    *f"""export . --what urls -o out
    export . --what links --format csv -o out
    search . {inputs.WORDS[0]} -{inputs.WORDS[3]}
    why . {tools.URL}
    history .
    plan .
    plugins
    config
    showproperties
    dump . -o out
    warc warcs -dir segments -includeParseText
    warc-import out warcs/{tools.SEGMENTS[0]}.warc.gz
    preview . -D urlfilter.regex.rules=+7
    filterchecker -stdin
    normalizerchecker -stdin
    inject out urls.txt
    generate crawldb out -Dcrawl.scope=any
    updatedb crawldb -dir segments -filter -normalize
    invertlinks out -dir segments
    dedup crawldb -group host
    index crawldb -dir segments -linkdb linkdb
    clean crawldb
    reparse .
    prune .""".split("\n    "),
]
ROWS = []
"""A name, and a function from a size to CPU seconds."""


def rows(template, *lists):
    """Adds a row for each set of arguments."""

    def add(function):
        ROWS.extend((template.format(*some), partial(function, *some)) for some in zip(*lists, strict=True))
        return function

    return add


def vet(plugin, urls):
    if isinstance(plugin, points.Normalizer):
        return plugin.normalize_many(urls, "outlink")
    if isinstance(plugin, points.URLFilter):
        return plugin.filter_many(urls)
    if isinstance(plugin, points.ExemptionFilter):
        return [plugin.exempts(URL, url) for url in urls]
    return [plugin.fetched(CrawlDatum(url, interval=600), True) for url in urls]


@rows("{}: N rules, N URLs", inputs.RULES)
def _(name, size):
    setting, rule, before, after = inputs.RULES[name]
    Path("rules").write_text("\n".join([before, inputs.repeated(rule, size, "\n"), after]))
    urls = inputs.urls(size)
    return cpu(lambda: vet(make_plugin(name.partition(",")[0], {setting: "rules"}, "."), urls))


@rows("{}: 1,000 URLs of N/2 bytes", ["urlfilter-regex", "urlfilter-validator"])
@rows("{}: 1,000 URLs of N/2 bytes", [f"urlnormalizer-{name}" for name in ("basic", "regex", "querystring")])
def _(name, size):
    path, query = inputs.repeated("{n}é/", size // 40), inputs.repeated("k{n}=v&", size // 40)
    return cpu(vet, make_plugin(name), [points.resolve(URL, f"/{n}/{path}?{query}") for n in range(1000)])


@cache
def content(kind, size):
    headers = {"content-type": "text/html; charset=utf-8"}
    return Content(URL, inputs.PAGES[kind](size).encode(), "text/html", headers)


def parsed(kind, size):
    return content(kind, size), make_plugin("parse-html").parse(content(kind, size))


@rows("parse-html: {}", inputs.PAGES)
def _(kind, size):
    return cpu(make_plugin("parse-html").parse, content(kind, size))


for kind in inputs.PAGES:

    @rows(f"{{}}: {kind}", FILTERS)
    def _(name, size, kind=kind):
        page, parse = parsed(kind, size)
        assert parse.dom
        return cpu(make_plugin(name, SETTINGS, point=points.ParseFilter).filter, page, parse)


@rows("{}", inputs.DOCUMENTS)
def _(name, size):
    media_type, body = inputs.DOCUMENTS[name]
    parse = make_plugin(name.partition(",")[0]).parse
    parse(Content(URL, body(20), media_type))  # imports its library
    read = (lambda archive: list(parse(archive))) if name == "parse-zip" else parse
    return cpu(read, Content(URL, body(size), media_type))


@rows("{}: prose", SIGNATURES.split())
def _(name, size):
    return cpu(make_plugin(name).calculate, *parsed("prose", size))


@rows("{}: prose", SCORING.split())
def _(name, size):
    Path("goldstandard.txt").write_text(inputs.words(size))
    plugin, (page, parse) = make_plugin(name, {"urlmeta.tags": "tag"}, "."), parsed("prose", size)
    datum = CrawlDatum(URL, score=1, metadata={"tag": "a", "_maxdepth_": 9})
    return cpu(plugin.after_parse, datum, page, parse) + cpu(
        plugin.distribute_score, datum, parse, parse.outlinks
    )


@rows("{}: prose with N inlinks", [*INDEXING.split(), "indexer-local", "indexer-jsonl", "indexer-csv"])
def _(name, size):
    plugin, parse = make_plugin(name, SETTINGS), parsed("prose", size)[1]
    links = {"inlinks": [Inlink(url, url[-30:]) for url in inputs.urls(size)], "outlinks": parse.outlinks}
    page = Page(URL, "All", parse.text, "text/html", datetime.now(UTC), **links)
    document = Document(URL, {"id": [URL], "content": [page.text], "anchor": inputs.words(size).split()})
    if isinstance(plugin, points.IndexingFilter):
        return cpu(plugin.filter, document, page)
    with closing(plugin):
        plugin.open(IndexTarget(name, "out", {}))
        return cpu(plugin.write, document) + cpu(plugin.commit)


def crawl_of(pages, *options):
    with Site() as site:
        site.pages = pages(site.origin)
        return measure(*COBNUT, "crawl", "-s", site.url(), "out", "--delay", 0, *options).cpu


@rows("`crawl` of one page, with every parse and indexing filter: {}", ["prose", "links"])
def _(kind, size):
    names = ["protocol-http|parse-html|urlfilter-regex|urlnormalizer-.*|scoring-opic|indexer-local"]
    names += [*FILTERS, *INDEXING.split()]
    settings = SETTINGS | {"plugin.includes": "|".join(names), "http.content.limit": -1}
    options = [f"-D{name}={value}" for name, value in settings.items()]
    return crawl_of(lambda _: {"/": content(kind, size).body}, "--max-pages", 1, *options)


@rows(
    "`crawl`: {}",
    ["a sitemap of 5N URLs", "N robots.txt rules, N/10 pages"],
    [inputs.sitemap_site, inputs.robots_site],
)
def _(name, pages, size):
    return crawl_of(partial(pages, size), "--max-pages", size // 10)


@cache
def stored(size):
    """The folder of a crawl of half that many pages, which knows 20 URLs for each."""
    settings = {"fetcher.server.delay": 0, "fetcher.threads.per.queue": 8, "crawl.scope": "any"}
    settings["crawl.max.pages"] = size // 2
    with Crawler(folder := f"crawl{size}", settings=settings, plugins=[inputs.LongUrlWeb]) as crawler:
        crawler.crawl(map(inputs.url, range(size // 10)))
        Path(folder, "urls.txt").write_text("\n".join(datum.url for datum in crawler.urls()))
    return Path(folder).resolve()


@rows("`Crawler.{}`", ["pages()", "urls()"], [Crawler.pages, Crawler.urls])
def _(name, method, size):
    with Crawler(stored(size)) as crawler:
        return cpu(list, method(crawler))


@rows("UI: /{}", ["", "hosts", "broken", "drops", "run", "url", "copy", "metrics"])
def _(path, size):
    with Crawler(stored(size)) as crawler, crawler.ui(0) as server:
        address = f"{server.url}{path}?{urlencode({'url': inputs.url(0)})}"
        return cpu(lambda: build_opener(ProxyHandler({})).open(address).read())


@rows("`{}`", [line.replace(tools.URL, "URL").replace(tools.SEGMENTS[0], "LAST") for line in COMMANDS])
def command(line, size):
    """Start-up is a whole process on a crawl of ten pages. The rest run here, to show their growth."""
    os.chdir(stored(size or 20))
    segment = max(Path("segments").iterdir()).name
    words = [word.replace("URL", URL).replace("LAST", segment) for word in line.split()]
    if not size:
        return measure(*COBNUT, *words).cpu
    with Path("urls.txt").open() as sys.stdin, Path(os.devnull).open("w") as null:
        return cpu(run_here, [*words, "-Ddag.engine=inline"], null)


def run_here(words, output):
    with redirect_stdout(output), redirect_stderr(io.StringIO()) as errors:
        if cli.main(words):
            sys.exit(f"{words} failed: {errors.getvalue()}")


def main(folder, words):
    def seconds(work, size):
        os.chdir(folder)
        taken = work(size)
        shutil.rmtree("out", ignore_errors=True) if Path("out").is_dir() else Path("out").unlink(True)
        return taken

    print("\n| CPU seconds | Start-up | N = {:,} | N = {:,} | Growth |\n|---|--:|--:|--:|--:|".format(*SIZES))
    for name, work in ROWS:
        if any(word in name for word in words or [""]):
            try:
                start = f"{seconds(work, 0):.2f}" if work.func is command else ""
                small, large = (seconds(work, size) for size in SIZES)
            except PluginError as error:  # an extra is missing
                print(f"| {name}: {error} |")
                continue
            growth = f"{large / small:.0f}x" if large > 0.05 else ""
            print(f"| {name} | {start} | {small:.2f} | {large:.2f} | {growth} |", flush=True)


if __name__ == "__main__":
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # for the commands that read it
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, sys.argv[1:])
