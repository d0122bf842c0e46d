"""`why` names the cause for every kind of missing URL, also when run without the crawl's options."""

import json

import pytest
from web.routes import NO_RETRIES, chain, fan, moved, plain, urlset

from cobnut.core import Crawler
from cobnut.core.testing import Reply, Site
from cobnut.extension_points import IndexingFilter
from support import QUICK, cobnut, html

LONG = "/" + "x" * 5000
CAUSES = {
    "/": "Fetched and indexed",
    "/secret/a": "regex-urlfilter.txt:2",
    "/secret/unlinked": "regex-urlfilter.txt:2",
    "/private/a": "robots.txt, line 4: Disallow: /private",
    "/private/unlinked": "robots.txt, line 4: Disallow: /private",
    "/missing": "HTTP 404",
    "/broken": "HTTP 500",
    "/old": "redirects to",
    "/twin-b": "duplicate of",
    "/shy": "noindex",
    "/behind-shy": "nofollow",
    "/sponsored": "nofollow",
    "/picture": "no parser for image/png",
    "/a/a/a/a/a/": "repeating path",
    "/map.xml": "a sitemap",
    "/unlinked": "no link to it",
    "/twin-a/": "does know",
    LONG: "too long",
}


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    conf = tmp_path_factory.mktemp("conf")
    (conf / "regex-urlfilter.txt").write_text("# ours\n-/secret/\n+.\n")
    with Site() as site, Site(host="127.0.0.2") as other:
        links = [
            path
            for path in CAUSES
            if not path.endswith(("unlinked", "behind-shy", "sponsored", "-a/", ".xml"))
        ]
        site.pages = {
            "/": html("home", "", "/twin-a", *links, other.url())
            + '<a rel=nofollow href="/sponsored">ad</a>',
            "/robots.txt": plain(
                "User-agent: *\nDisallow: /\nUser-agent: mybot\nDisallow: /private\nSitemap: /map.xml"
            ),
            "/map.xml": urlset(site.url("/listed")),
            "/listed": html("listed"),
            "/broken": Reply("", 500),
            "/old": moved("/twin-a", 301),
            "/shy": html("shy", "", "/behind-shy", head='<meta name="robots" content="none">'),
            "/picture": plain(b"\x89PNG", "image/png"),
        } | dict.fromkeys(["/twin-a", "/twin-b"], html("twin"))
        settings = QUICK | NO_RETRIES | {"dag.engine": "inline", "http.agent.name": "mybot"}
        with Crawler(conf / "crawl", conf, settings) as crawler:
            crawler.crawl([site.url()])
    with Crawler(conf / "crawl") as reader:
        yield reader, site, other


@pytest.mark.parametrize("path", CAUSES, ids=lambda path: path[:20])
def test_the_summary_names_the_cause(crawled, path):
    reader, site, _ = crawled
    explanation = reader.why(site.url(path))
    assert CAUSES[path] in explanation.summary
    assert explanation.indexed is (path == "/")


def test_where_a_url_was_found(crawled):
    reader, site, other = crawled
    assert reader.why(other.url()).found == [
        {"source": site.url(), "via": "link", "refused": "out of scope (crawl.scope)"}
    ]
    assert [place["via"] for place in reader.why(site.url("/listed")).found] == ["sitemap"]
    assert {place["via"] for place in reader.why(site.url("/twin-a")).found} == {"link", "redirect"}


@pytest.mark.parametrize(
    "text", ["", "not a url", "mailto:x", "http://[", "ftp://example.org/", "\udcff", "#"]
)
def test_whatever_is_typed_gets_an_answer(crawled, text):
    assert crawled[0].why(text).summary.startswith("Not crawled")


def test_the_command_follows_a_messy_spelling(crawled):
    reader, site, _ = crawled
    typed = site.url("/x/../twin-a?utm_source=mail#top").removeprefix("http://")
    told = json.loads(cobnut("why", reader.folders.root, typed, "--json").stdout)
    assert (told["url"], told["status"], told["refusals"]) == (site.url("/twin-a"), "db_fetched", [])
    assert [step["url"] for step in told["normalized"]][:2] == [
        site.url("/twin-a?utm_source=mail"),
        told["url"],
    ]
    assert [fetch["code"] for fetch in told["fetches"]] == [200]
    assert "due" in str(reader.why(typed))


@pytest.mark.parametrize("limit", ["crawl.max.depth", "crawl.max.pages"])
def test_a_limit_of_the_last_run_is_named(serve, crawl, limit):
    site = serve(chain(4))
    folder = crawl(site.url(), settings={limit: 1 if "depth" in limit else 2}).folders.root
    with Crawler(str(folder)) as reader:
        assert limit in reader.why(site.url("/2")).summary


def test_a_page_that_an_indexing_filter_drops(serve, crawl):
    class Drop(IndexingFilter):
        def filter(self, document, page):
            return None

    site = serve(fan(0))
    explanation = crawl(site.url(), plugins=[Drop]).why(site.url())
    assert not explanation.indexed
    assert "indexing filter" in explanation.summary
