"""Parsers and parse filters within whole crawls."""

import re
from importlib.util import find_spec

import pytest

from cobnut.core import Crawler
from cobnut.core.testing import Reply, Site
from cobnut.extension_points import Counters
from support import QUICK, ROOT, html, need

from .documents import atom, docx, pdf, xlsx, zipped


def typed(body, content_type):
    return Reply(body, headers={"Content-Type": content_type})


def crawl(folder, pages, *plugins, unlinked=(), settings=QUICK, **options):
    """Crawl a site whose home page links to `pages`; returns the parsed pages by path, and the counters."""
    counters = Counters()
    with (
        Site({"/": html("Home", "", *pages), **pages, **dict(unlinked)}) as site,
        Crawler(folder / "crawl", settings=settings, plugins=plugins, **options) as crawler,
    ):
        crawler.inject([site.url()])
        for report in crawler.rounds(5):
            counters.merge(report.counters)
        return {page.url.removeprefix(site.origin): page for page in crawler.pages()}, counters


def test_bad_documents_cost_one_page_each(tmp_path):
    pages = {
        "/corrupt.pdf": typed(pdf("text")[:100], "application/pdf"),
        "/locked.pdf": typed(pdf("text", locked=True), "application/pdf"),
        "/bomb": typed(zipped({"zeros": bytes(40_000_000)}), "application/zip"),
        "/good.pdf": typed(pdf("Fine", link="/linked"), "application/pdf"),
        "/deep": "start" + "<div>" * 100_000,
    }
    found, counters = crawl(tmp_path, pages, "parse-zip", unlinked={"/linked": "end"})
    assert set(found) == {"/", "/good.pdf", "/linked", "/deep"}
    assert counters["errors"] == {"corrupt PDF": 1, "encrypted PDF": 1, "zip bomb": 1}
    assert (found["/deep"].text, found["/deep"].truncated) == ("start", "nesting")


@pytest.mark.parametrize("engine", ["inline", "local"])
def test_documents_that_need_too_much_memory_cost_one_page_each(tmp_path, engine):
    need(find_spec("anydoc"), "the extra office")
    excel = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    pages = {
        "/drawn.pdf": typed(pdf("x" * 10_000, repeats=30_000), "application/pdf"),
        "/good.pdf": typed(pdf("Fine"), "application/pdf"),
        "/shared.xlsx": typed(xlsx(1000, text="x" * 30_000), excel),
        "/small.xlsx": typed(xlsx(1), excel),
    }
    settings = QUICK | {"dag.engine": engine, "parser.memory.max.mb": 128}
    found, counters = crawl(tmp_path, pages, "parse-office", settings=settings)
    assert set(found) == {"/", "/good.pdf", "/small.xlsx"}
    assert counters["errors"] == {"too large to parse (parser.memory.max.mb)": 2}


def test_the_bytes_choose_the_parser(tmp_path):
    pages = {
        "/download": typed(pdf("In a PDF"), "application/octet-stream"),
        "/untyped": typed(html("T", "No type"), None),
        "/report.pdf": typed(html("T", "Really HTML"), "application/pdf"),
        "/archive": typed(zipped({"a.txt": "noise"}), "text/html"),
    }
    found, _ = crawl(tmp_path, pages)
    texts = {path: page.text for path, page in found.items() if path != "/"}
    assert texts == {"/download": "In a PDF", "/untyped": "No type", "/report.pdf": "Really HTML"}


def test_each_member_of_an_archive_is_a_page(tmp_path):
    members = {
        "read me.txt": "Plain",
        "d/a.html": html("T", "Marked"),
        "in.zip": zipped({"b.pdf": pdf("Deep")}),
    }
    found, _ = crawl(tmp_path, {"/files": typed(zipped(members), "application/zip")}, "parse-zip")
    paths = ["/files#read%20me.txt", "/files#d/a.html", "/files#in.zip/b.pdf"]
    assert [found[path].text for path in paths] == ["Plain", "Marked", "Deep"]


def test_feeds_and_office_documents_through_parse_tika(tmp_path):
    need(find_spec("feedparser") and find_spec("anydoc"), "the extras feeds and office")
    feed = atom('<link rel="self" href="1.atom"/><link href="posts/1"/>', attributes='xml:base="/blog/"')
    word = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
    pages = {"/feed": typed(feed, "text/xml"), "/plan": typed(docx("Plan", link="/"), word)}
    found, counters = crawl(tmp_path, pages, "parse-tika", unlinked={"/blog/posts/1": "Post"})
    assert (found["/blog/posts/1"].text, found["/plan"].text) == ("Post", "Plan\nmore")
    assert "errors" not in counters


def test_the_css_fields_in_the_docs_reach_the_pages(tmp_path):
    rules = re.search(r"```text\n(.*?)```", (ROOT / "docs/parsing.md").read_text("utf-8"), re.S)[1]
    (tmp_path / "css-fields.txt").write_text(rules)
    product = "<h1>Boot</h1><p class=product><b class=price>9</b><ul id=sizes><li>S<li>M</ul>"
    pages = {"/boot": product + "<img class=main src=//img.test/b.png>"}
    found, _ = crawl(tmp_path, pages, "parsefilter-css", "parsefilter-main", conf=tmp_path)
    fields = found["/boot"].fields
    assert fields.pop("markdown").startswith("# Boot\n\n**9**\n\n- S\n- M")
    assert fields.pop("main_text") == "Boot\n9\nS\nM"
    assert fields == {"name": "Boot", "price": "9", "photo": "http://img.test/b.png", "sizes": ["S", "M"]}


@pytest.mark.parametrize("listed", ["*", "text/html"])
def test_parse_tika_alone_reads_html_as_in_nutch(tmp_path, listed):
    rule = f'<mimeType name="{listed}"><plugin id="parse-tika"/></mimeType>'
    (tmp_path / "parse-plugins.xml").write_text(f"<parse-plugins>{rule}</parse-plugins>")
    settings = QUICK | {"plugin.includes": "protocol-http|parse-tika", "dag.engine": "inline"}
    found, _ = crawl(tmp_path, {"/a": html("Nuts", "Ripe")}, settings=settings, conf=tmp_path)
    assert (found["/a"].title, found["/a"].text) == ("Nuts", "Ripe")
