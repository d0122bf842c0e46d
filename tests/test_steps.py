"""The steps alone, with bin/nutch's arguments, and the options of bin/crawl."""

import shutil
from pathlib import Path

import pytest

from cobnut.core import Crawler
from cobnut.core.store.segment import LIST, Segment
from cobnut.core.testing import Reply
from cobnut.extension_points import IndexWriter, Normalizer
from support import QUICK, cobnut, html

INLINE = ("-D", "dag.engine=inline", "-Dfetcher.server.delay=0")
URLS = [f"http://{host}.example/{number}" for host in "ab" for number in range(4)]


@pytest.fixture
def opened(tmp_path):
    return lambda plugins=(), **settings: Crawler(
        tmp_path / "crawl", settings=QUICK | {"dag.engine": "inline"} | settings, plugins=plugins
    )


def listed(segment):
    return Segment(segment).read("list", LIST)["url"].to_list()


def test_a_life_cycle_with_stores_anywhere(serve, tmp_path):
    site = serve({"/": html("Home", "", ("/a", "hazel")), "/a": html("A", "words")})

    def run(*arguments, status=0):
        return cobnut(*arguments, *INLINE, cwd=tmp_path, status=status).stdout.strip()

    run("inject", "c/db", site.url())
    for _ in range(2):
        segment = run("generate", "c/db", "c/segs", "-TOPN", 5, "-numFetchers", 1, "-noFilter")
        run("parse", segment, status=1)
        run("fetch", segment, "-threads", 2)
        run("parse", segment)
        run("updatedb", "c/db", segment)
    run("generate", "c/db", "c/segs", status=1)
    run("invertlinks", "c/links", "-dir", "c/segs")
    run("dedup", "c/db")
    run("index", "c/db", "-linkdb", "c/links", "-dir", "c/segs", "-deleteGone")
    assert site.url("/a") in run("search", "c", "hazel words")
    assert site.paths == ["/", "/a"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["inject"], 255), (["generate", "x", "y"], 255), (["fetch", "x"], 255), (["dedup"], 1), ([], 1)],
)
def test_exit_codes(tmp_path, arguments, status):
    assert cobnut(*arguments, status=status, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_repeating_a_step_changes_nothing(serve, opened):
    site = serve({"/": html("Home", "", "/a", "/b")})
    with opened() as crawler:
        crawler.inject(site.url())
        segment = crawler.generate()
        states = []
        for _ in range(2):
            crawler.inject(site.url())
            for step in (crawler.fetch, crawler.parse, crawler.updatedb, crawler.invertlinks):
                step(segment)
            states.append((list(crawler.urls()), crawler.inlinks(site.url("/a"))))
    assert states[0] == states[1]
    assert [datum.score for datum in states[0][0]] == [1, 0.5, 0.5]
    assert site.paths == ["/"]


def test_a_page_whose_segment_was_deleted_is_fetched_whole(serve, crawl, tmp_path):
    page = Reply(html("Home"), headers={"ETag": '"1"'})
    site = serve({"/": lambda seen: Reply(status=304) if seen.headers["If-None-Match"] else page})
    crawl(site.url())
    assert crawl(refresh=True).reports[0].counters.value("fetcher", "notmodified") == 1
    shutil.rmtree(tmp_path / "crawl/segments")
    assert [page.title for page in crawl(refresh=True).pages()] == ["Home"]


def test_seed_fields_and_known_urls(opened):
    with opened() as crawler:

        def inject(line, **options):
            crawler.inject(f"http://a.example/\t{line}", **options)
            (datum,) = crawler.urls()
            return datum.score, datum.interval, datum.metadata

        assert inject("nutch.score=2\tnutch.fetchInterval=60\ta=1") == (2, 60, {"a": "1"})
        assert inject("nutch.score=3\tb=2") == (2, 60, {"a": "1"})
        assert inject("nutch.score=3\tb=2", update=True) == (3, 60, {"a": "1", "b": "2"})
        assert inject("c=3", overwrite=True) == (1, 2_592_000, {"c": "3"})


def test_generate_caps_hosts_and_overflows_into_further_segments(opened):
    with opened(**{"generate.max.count": 3}) as crawler:
        crawler.inject(URLS)
        lists = [listed(segment) for segment in crawler.generate_many(5)]
    assert [len(urls) for urls in lists] == [6, 2]
    assert sorted(lists[0] + lists[1]) == URLS


def test_a_refused_url_gives_its_place_to_the_next_of_its_host(opened, monkeypatch):
    monkeypatch.setattr("cobnut.core.steps.select._FEW_ROWS", 0)
    with opened() as crawler:
        crawler.inject(URLS)
    with opened(**{"generate.max.count": 2, "urlfilter.regex.rules": "-a.example/[01]\n+."}) as crawler:
        assert listed(crawler.generate(3)) == URLS[2:5]


def test_generate_marks_urls_if_asked(opened):
    with opened(**{"generate.update.crawldb": True}) as crawler:
        crawler.inject(URLS)
        assert sorted(listed(crawler.generate(5)) + listed(crawler.generate(5))) == URLS
        assert crawler.generate() is None


def test_generate_by_expressions(opened):
    rules = {
        "generate.max.count.expr": "unfetched > 4 ? 1 : 3",
        "generate.fetch.delay.expr": "unfetched * 100",
    }
    with opened(**rules) as crawler:
        crawler.inject([*URLS, "http://b.example/best\tnutch.score=9"])
        assert listed(crawler.generate(expression="score > 5")) == ["http://b.example/best"]
        crawler.updatehostdb()
        segment = crawler.generate()
    assert listed(segment) == ["http://b.example/best", *URLS[:3]]
    assert Segment(segment).state["delays"] == {"a.example": 0.4, "b.example": 0.5}


def test_changed_filters_hold_back_known_urls_or_remove_them(opened, tmp_path):
    with opened() as crawler:
        crawler.inject(URLS)
    rules = "-//a\\.\n+."
    with opened(**{"urlfilter.regex.rules": rules}) as crawler:
        assert listed(crawler.generate()) == URLS[4:]
        assert crawler.owed == {"filtered by urlfilter-regex": 4}
        assert listed(crawler.generate(filter=False)) == URLS
        options = ("-filterNormalizeAll", f"-Durlfilter.regex.rules={rules}", *INLINE)
        cobnut("inject", crawler.folders.crawldb, URLS[4], *options)
        assert [datum.url for datum in crawler.urls()] == URLS[4:]


def test_index_filters_normalizes_and_adds_bodies(serve, crawl):
    class Keep(IndexWriter):
        def write(self, document):
            sent[document.id] = document.first("binaryContent")

    class Public(Normalizer):
        def normalize(self, url, scope):
            return url.replace(site.origin, "https://example.org") if scope == "indexer" else url

    site, sent = serve({"/": html("", "", "/a", "/b"), "/a": "<p>é", "/b": "<p>b"}), {}
    crawl(site.url(), settings={"crawl.index": False})
    settings = {"crawl.index": False, "urlfilter.regex.rules": "+/a$"}
    crawl(settings=settings, plugins=[Keep, Public]).index(filter=True, normalize=True, binary="base64")
    assert sent == {"https://example.org/a": "PHA+w6k="}


def test_a_page_is_indexed_again_only_for_anchors_that_came_after_it(serve, opened):
    sent = []

    class Recorder(IndexWriter):
        def write(self, document):
            sent.append((document.id.removeprefix(site.origin), document.fields.get("anchor")))

        def delete(self, url):
            raise AssertionError(url)

    site = serve(
        {
            "/": html("Home", "home", ("/a", "first"), ("/b", "bee")),
            "/a": html("A", "one", ("/b", "sibling"), ("/c", "sea")),
            "/b": html("B", "two"),
            "/c": html("C", "three", ("/a", "late"), ("/b", "bee")),
        }
    )
    with opened(plugins=[Recorder()], **{"plugin.excludes": "scoring-opic|indexer-local"}) as crawler:
        crawler.inject(site.url())
        list(crawler.rounds())
    assert [path for path, _ in sent] == ["/", "/a", "/b", "/c", "/a"]
    assert sorted(sent[-1][1]) == ["first", "late"]


def test_the_options_of_bin_crawl(serve, tmp_path):
    site = serve({"/": html("", "", "/a", "/b"), "*": lambda seen: html(seen.path)})
    site.pages["/map.txt"] = site.url("/listed")
    options = ["--size-fetchlist", 1, "--num-threads", 2, "--num-tasks", 1, "--dedup-group", "host", *INLINE]
    cobnut("crawl", "-i", "-s", site.url(), "--hostdbupdate", *options, "c", 2, cwd=tmp_path)
    assert site.paths == ["/", "/a"]
    Path(tmp_path, ".STOP").touch()
    assert ".STOP" in cobnut("crawl", *options, "c", -1, cwd=tmp_path).stderr
    assert site.paths == ["/", "/a"]
    Path(tmp_path, ".STOP").unlink()
    cobnut("crawl", "-sm", site.url("/map.txt"), "-w", "0.1s", *options, "c", 4, cwd=tmp_path)
    assert sorted(site.paths[2:]) == ["/b", "/listed", "/map.txt"]


def test_a_missing_protocol_is_named(opened, caplog):
    with opened() as crawler:
        crawler.inject([*URLS, "ftp://a.example/1"])
    assert "(add protocol-ftp to plugin.includes): ftp://a.example/1" in caplog.text


def test_a_login_in_a_seed_is_dropped_with_a_word(opened, caplog):
    with opened() as crawler:
        crawler.inject("http://ann:hunter2@a.example/")
        assert [datum.url for datum in crawler.urls()] == ["http://a.example/"]
    assert "http.auth.basic" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("seeds.csv", 'url,name\r\nhttp://a.test/1,Home\r\n"http://a.test/2,3","A, b"\r\na.test/4,\r\n'),
        ("SEEDS.CSV", "rank;url\n1,5;http://a.test/1\n2;http://a.test/2,3\n0.5;a.test/4"),
        ("column.csv", "http://a.test/1\nhttp://a.test/2,3\nhttp://a.test/4\n"),
        ("seeds.txt", "- http://a.test/1\n2. http://a.test/2,3\nhttp://a.test/4 nutch.score=2\n"),
    ],
)
def test_seeds_from_a_spreadsheet_or_a_list(opened, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    crawler = opened()
    crawler.inject(tmp_path / name)
    assert {datum.url for datum in crawler.urls()} == {
        "http://a.test/1",
        "http://a.test/2,3",
        "http://a.test/4",
    }


def test_a_limit_of_nothing_is_not_taken_for_nothing_due(serve, tmp_path):
    said = cobnut("crawl", tmp_path, "-s", serve().url(), "--max-pages", 0).stderr
    assert "ended at crawl.max.pages" in said
    assert "Nothing is due" not in said
