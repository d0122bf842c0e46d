"""A crawl from end to end, through the command line and through Python."""

import json
import subprocess
import sys
import threading
import time

import pytest

from cobnut.core import Crawler
from cobnut.core.testing import Reply
from cobnut.extension_points import LockedError, ParseFilter, Status
from support import QUICK, cobnut, html

PAGES = {
    "/": html("Home", "Welcome.", ("/nuts", "hazel orchard"), "/docs/a", "/missing", "/logo.png"),
    "/nuts": html("Nuts", "A cobnut is a cultivated filbert.", "/"),
    "/docs/a": html("A", "First chapter.", "b", "/nuts"),
    "/docs/b": html("B", "Second chapter.", "c"),
    "/docs/c": html("C", "Third chapter."),
}


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def titles(crawler):
    return sorted(page.title for page in crawler.pages())


def test_the_command_line_crawls_searches_and_exports(serve, tmp_path):
    site, folder = serve(PAGES), tmp_path / "crawl"
    done = cobnut("crawl", "-s", site.url(), folder, "--delay", 0)
    assert done.stdout == ""
    assert "5 pages fetched in 4 rounds" in done.stderr
    assert "1 HTTP 404" in done.stderr
    assert sorted(site.paths) == sorted([*PAGES, "/missing"])
    assert site.requests[0].headers["User-Agent"].startswith("cobnut/")
    assert lines(cobnut("search", folder, "filbert", "--json"))[0]["url"] == site.url("/nuts")
    assert {hit["title"] for hit in lines(cobnut("search", folder, "orchard", "--json"))} == {"Home", "Nuts"}
    statuses = {row["url"]: row["status"] for row in lines(cobnut("export", folder, "--what", "urls"))}
    assert statuses == {site.url(path): "db_fetched" for path in PAGES} | {site.url("/missing"): "db_gone"}
    assert "Nothing is due" in cobnut("crawl", "-s", site.url(), folder).stderr
    assert len(site.paths) == 6


def test_rounds_continue_where_they_stopped(serve, crawl):
    site = serve(PAGES)
    assert [(report.number, report.fetched) for report in crawl(site.url(), rounds=2).reports] == [
        (1, 1),
        (2, 2),
    ]
    assert [report.number for report in crawl().reports] == [3, 4]
    assert len(site.paths) == len(set(site.paths))


@pytest.mark.parametrize(
    ("seed", "settings", "expected"),
    [
        ("/", {"crawl.max.depth": 1}, ["A", "Home", "Nuts"]),
        ("/docs/a", {"crawl.scope": "path"}, ["A", "B", "C"]),
        ("/docs/a", {"crawl.max.pages": 2}, ["A", "B"]),
    ],
)
def test_limits(serve, crawl, seed, settings, expected):
    assert titles(crawl(serve(PAGES).url(seed), settings=settings)) == expected


def test_the_best_urls_go_first(serve, crawl):
    site = serve({"/": html("", "", "/once", "/twice", "/twice"), "*": "x"})
    crawl(site.url(), rounds=2, settings={"crawl.top.n": 1})
    assert site.paths == ["/", "/twice"]


def test_another_host_is_left_alone(serve, crawl):
    other = serve({"/": "elsewhere"})
    crawler = crawl(serve({"/": html("Home", "", other.url())}).url())
    assert other.requests == []
    assert crawler.reports[0].counters["refused"] == {"out of scope (crawl.scope)": 1}


def test_engines_and_partitions_give_the_same_crawl(serve, crawl, monkeypatch):
    from cobnut.core.store.crawldb import CrawlDb
    from cobnut.core.store.linkdb import LinkDb

    pages = {
        f"/{n}": html(f"Page {n}", f"w{n % 50}", *(f"/{n * k % 61}" for k in (2, 3, 7))) for n in range(61)
    }
    site = serve(pages)

    def outcome(crawler):
        datums = sorted((datum.url, datum.status, datum.score, datum.signature) for datum in crawler.urls())
        return datums, crawler.inlinks(site.url("/6")), [(hit.url, hit.title) for hit in crawler.search("w6")]

    expected = outcome(crawl(site.url("/1"), folder="local", settings={"dag.engine": "local"}))
    assert len(expected[0]) == 60
    monkeypatch.setattr(CrawlDb, "partition_rows", 10)
    monkeypatch.setattr(LinkDb, "partition_rows", 200)
    split = crawl(site.url("/1"), folder="split")
    assert CrawlDb(split.folders.crawldb).partitions >= 8
    assert outcome(split) == expected


def test_duplicates_stay_in_the_export_and_leave_the_index(serve, crawl):
    site = serve({"/": html("", "", "/a", "/longer"), "*": html("Twin", "mirrored words")})
    crawler = crawl(site.url())
    assert {datum.url for datum in crawler.urls() if datum.status is Status.DUPLICATE} == {
        site.url("/longer")
    }
    assert [hit.url for hit in crawler.search("mirrored")] == [site.url("/a")]
    assert titles(crawler) == ["", "Twin", "Twin"]
    site.pages["/a"] = Reply(status=410)
    assert [hit.url for hit in crawl(refresh=True).search("mirrored")] == [site.url("/longer")]


def test_stop_ends_the_run_and_the_rest_stays_due(serve, tmp_path):
    site = serve({"/": html("", "", *(f"/{n}" for n in range(200))), "*": lambda seen: html(seen.path)})
    with Crawler(tmp_path, settings={"fetcher.server.delay": 0.05}) as crawler:
        site.pages["/1"] = lambda seen: threading.Thread(target=crawler.stop).start() or "x"
        crawler.crawl(site.url())
        assert 1 < len(list(crawler.pages())) < 200
    with Crawler(tmp_path, settings=QUICK) as crawler:
        crawler.crawl()
        assert len(list(crawler.pages())) == 201


def test_a_second_writer_is_refused_and_a_reader_is_not(serve, crawl, tmp_path):
    with Crawler(tmp_path / "crawl", settings=QUICK | {"dag.engine": "inline"}) as first:
        first.inject(serve(PAGES).url())
        for _ in first.rounds(1):
            with pytest.raises(LockedError, match="is being written by process"):
                crawl()
            assert len(lines(cobnut("export", tmp_path / "crawl"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["crawl", "nowhere"], "give it some seeds"),
        (["crawl", "-s", "seeds.txt", "nowhere"], "seeds.txt is neither a URL nor a seed file"),
        (["crawl", "-s", "http://127.0.0.1/", "nowhere", "--per-host", "0"], "expected at least 1"),
        (["crawl", "nowhere", "--max-time", "soon"], "expected a time"),
        (["export", "nowhere"], "there is no crawl database"),
        (["search", "nowhere", "x"], "there is no search index"),
        (["serach"], "did you mean search?"),
    ],
)
def test_mistakes_get_a_message_and_create_nothing(tmp_path, arguments, message):
    assert message in cobnut(*arguments, status=1, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_crawl_that_fetched_nothing_says_why(serve, tmp_path):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /"})
    assert "robots.txt, line 2" in cobnut("crawl", "-s", site.url(), tmp_path / "crawl", status=1).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["search", "crawl", "x"]])
def test_quick_commands_import_nothing_slow(tmp_path, arguments):
    script = "import sys\nfrom cobnut.core.cli import main\nmain(sys.argv[1:])\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    modules = done.stdout.split()
    assert "cobnut.core.cli" in modules
    assert {"polars", "aiohttp", "httpx", "rich"}.isdisjoint(modules)


@pytest.mark.parametrize(("hidden", "names"), [(False, ["a.txt"]), (True, [".env", "a.txt"])])
def test_dot_files_stay_out_of_a_folder_crawl(crawl, tmp_path, hidden, names):
    (notes := tmp_path / "notes").mkdir()
    for name in (".env", "a.txt"):
        (notes / name).write_text(name)
    crawler = crawl(notes.as_uri(), plugins=["protocol-file"], settings={"file.crawl.hidden": hidden})
    assert sorted(page.text for page in crawler.pages() if page.content_type == "text/plain") == names


def test_fetching_stops_when_parsing_needs_the_time_that_is_left(serve, crawl):
    class Slow(ParseFilter):
        def filter(self, content, parse):
            time.sleep(0.1)

    site = serve({f"/{number}": f"page {number}" for number in range(150)})
    settings = {"dag.engine": "local", "dag.workers": 1, "fetcher.server.delay": 0.05, "crawl.max.time": 11}
    crawler = crawl(*map(site.url, site.pages), settings=settings, plugins=[Slow])
    assert len(list(crawler.pages())) == sum(report.fetched for report in crawler.reports) < 150


def test_indexing_beside_the_next_fetch_gives_the_same_index(serve, tmp_path):
    site, found = serve(PAGES), {}
    for overlap in (False, True):
        with Crawler(tmp_path / str(overlap), settings=QUICK | {"dag.engine": "inline"}) as crawler:
            crawler.inject([site.url()])
            sizes = [done.counters.value("indexer", "indexed") for done in crawler.rounds(3, overlap=overlap)]
            found[overlap] = [{hit.url for hit in crawler.search(word)} for word in ("chapter", "orchard")]
        assert sizes == ([0, 1, 2] if overlap else [1, 2, 1])
    assert found[True] == found[False] and all(found[True])


def test_seeds_that_are_overwritten_are_not_counted_twice(serve, tmp_path):
    site = serve(PAGES)
    with Crawler(tmp_path / "c") as crawler:
        for _ in range(2):
            crawler.inject([site.url("/docs/c"), site.url("/gone")], overwrite=True)
    said = cobnut("crawl", tmp_path / "c", "--top-n", 1, "--delay", 0, 1).stderr
    assert "with about 1 URL left" in said


def test_fetching_waits_while_many_parts_are_unparsed(serve, crawl, tmp_path, monkeypatch):
    """The first page's parse waits until the requests have ceased, and notes how many there were."""
    monkeypatch.setattr("cobnut.core.steps.round._PARTS_A_WORKER", 1)
    asked, seen = tmp_path / "asked", tmp_path / "seen"

    def page(request):
        with asked.open("a") as file:
            file.write(".")
        return f"page {request.path}"

    class Stuck(ParseFilter):
        def filter(self, content, parse):
            size = 0
            while not seen.exists() and size < (size := asked.stat().st_size):
                time.sleep(2)
            if not seen.exists():
                seen.write_text(str(size))

    site = serve({"*": page})
    settings = {"dag.engine": "local", "dag.workers": 1, "fetcher.server.delay": 0.01, "crawl.index": False}
    crawler = crawl(*(site.url(f"/{n}") for n in range(400)), settings=settings, plugins=[Stuck])
    assert int(seen.read_text()) < 400 == len(list(crawler.pages()))
