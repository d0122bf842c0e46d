"""Coming back: validators, schedules, what leaves the index, and pruning."""

import pytest
from web.routes import NO_RETRIES, fan, linking, moved, word

from cobnut.core.testing import Reply
from support import cobnut, html

VALIDATORS = {"ETag": 'W/"v1"', "Last-Modified": "Wed, 21 Oct 2015 07:28:00 GMT"}


def conditional(page, headers=None):
    def answer(seen):
        is_current = seen.headers["If-None-Match"] == VALIDATORS["ETag"]
        return Reply("" if is_current else page, 304 if is_current else 200, VALIDATORS | (headers or {}))

    return answer


def changes(crawler):
    return [crawler.count("changes", kind) for kind in ("new", "changed", "gone")]


def test_a_second_run_asks_for_nothing(serve, crawl):
    site = serve(fan(2))
    crawl(site.url())
    assert crawl(site.url()).reports == []
    assert len(site.requests) == 4


def test_304_keeps_the_page_and_moves_its_time(serve, crawl):
    site = serve({"/": conditional(html("Home", "walrus", ("/a", "tusk"))), "/a": html("A")})
    due = next(crawl(site.url()).urls()).due
    for _ in range(2):
        site.requests.clear()
        crawler = crawl(refresh=True)
        crawler.prune()
        (sent,) = [seen.headers for seen in site.requests if seen.path == "/"]
        assert [sent["If-None-Match"], sent["If-Modified-Since"]] == list(VALIDATORS.values())
    assert crawler.status[site.url()] == "db_notmodified"
    assert [page.title for page in crawler.pages() if page.url == site.url()] == ["Home"]
    assert crawler.find("walrus") == [site.url()]
    assert [link.anchor for link in crawler.inlinks(site.url("/a"))] == ["tusk"]
    assert next(crawler.urls()).due > due
    assert changes(crawler) == [0, 0, 0]


def test_a_header_may_start_and_stop_saying_noindex_for_the_same_body(serve, crawl):
    site = serve()
    for headers in ({}, {"X-Robots-Tag": "noindex"}, {}):
        site.pages["/"] = conditional(html("Home", "walrus"), headers)
        assert crawl(site.url(), refresh=True).find("walrus") == [site.url()] * (not headers)


def test_gone_moved_and_noindex_pages_leave_and_may_return(serve, crawl):
    before = fan(6)
    site = serve(before)
    assert changes(crawl(site.url())) == [7, 0, 0]
    site.pages |= {"/0": None, "/1": Reply("", 410), "/2": moved("/new", 301), "/new": html("new", word(2))}
    site.pages |= {
        "/3": html("", word(3), head='<meta name="robots" content="noindex">'),
        "/4": html("", "walrus"),
    }
    crawler = crawl(refresh=True)
    assert changes(crawler) == [1, 1, 4]
    assert set(crawler.got) == set(map(site.url, ["/", "/new", "/4", "/5"]))
    assert [crawler.find(word(n)) for n in range(6)] == [[], [], [site.url("/new")], [], [], [site.url("/5")]]
    assert crawler.find("walrus") == [site.url("/4")]
    site.pages = before
    crawler = crawl(refresh=True)
    assert [crawler.find(word(n)) for n in range(6)] == [[site.url(f"/{n}")] for n in range(6)]


@pytest.mark.parametrize("robots", [None, Reply("", 500)], ids=["pages", "robots.txt too"])
def test_an_outage_deletes_nothing_and_410_is_not_asked_again(serve, crawl, robots):
    site = serve(fan(3))
    crawl(site.url())
    site.pages = {"*": Reply(html("Error"), 500), "/robots.txt": robots}
    for _ in range(2):
        crawler = crawl(settings=NO_RETRIES, refresh=True)
        assert len(crawler.got) == 4
        assert crawler.find(word(1)) == [site.url("/1")]
    site.pages = fan(3) | {"/1": Reply("", 410)}
    crawler = crawl(refresh=robots is not None)
    assert len(crawler.got) == 3
    assert crawler.find(word(1)) == []
    site.requests.clear()
    crawl()
    assert site.paths == []


def test_a_duplicate_takes_over_when_its_original_goes_or_changes(serve, crawl):
    site = serve(
        linking("/a", "/bb", "/ccc") | dict.fromkeys(["/a", "/bb", "/ccc"], conditional(html("", "walrus")))
    )
    assert crawl(site.url()).find("walrus") == [site.url("/a")]
    assert crawl(refresh=True).find("walrus") == [site.url("/a")]
    site.pages["/a"] = None
    assert crawl(refresh=True).find("walrus") == [site.url("/bb")]
    site.pages["/bb"] = html("", "narwhal")
    assert crawl(refresh=True).find("walrus") == [site.url("/ccc")]


def test_the_adaptive_schedule_returns_sooner_to_what_changes(serve, crawl):
    site = serve(linking("/news") | {"/news": lambda seen: html("news", len(site.requests))})
    settings = {"db.fetch.schedule.class": "org.apache.nutch.crawl.AdaptiveFetchSchedule"}
    crawl(site.url(), settings=settings)
    home, news = crawl(settings=settings, refresh=True).urls()
    assert news.interval < 30 * 86_400 < home.interval


def test_a_text_profile_overlooks_small_changes(serve, crawl):
    site = serve({"/": lambda seen: html("Home", f"walrus walrus tusk tusk visitor {len(site.requests)}")})
    settings = {"db.signature.class": "org.apache.nutch.crawl.TextProfileSignature"}
    crawl(site.url(), settings=settings)
    assert changes(crawl(settings=settings, refresh=True)) == [0, 0, 0]


def test_a_run_ends_though_pages_are_due_at_once(serve, crawl):
    site = serve(fan(2))
    for runs in (1, 2):
        crawl(site.url(), settings={"db.fetch.interval.default": 0})
        assert len(site.paths) == 3 * runs


def test_prune_frees_old_versions_and_keeps_each_latest(serve, crawl, tmp_path):
    site = serve(linking("/same", "/news", "/down") | {"/same": conditional(html("same", "walrus"))})
    for version in range(3):
        site.pages["/news"] = html("news", word(100 + version))
        crawler = crawl(site.url(), settings=NO_RETRIES, refresh=True)
        site.pages["/down"] = Reply("", 500)
    assert crawler.prune(older_than_days=1).value("prune") == 0
    assert crawler.prune().value("prune", "segments_removed") == 2
    assert crawler.prune().value("prune") == 0
    (tmp_path / "crawl/index").rename(tmp_path / "old-index")
    after = crawl(settings=NO_RETRIES)
    assert {u: p.text for u, p in after.got.items()} == {u: p.text for u, p in crawler.got.items()}
    assert [len(after.find(query)) for query in ("walrus", word(2), word(101), word(102))] == [1, 1, 0, 1]


@pytest.mark.parametrize("answer", [Reply("Log in", 401), Reply(""), Reply("", 204)])
def test_a_forgotten_password_or_an_empty_answer_keeps_the_page(serve, crawl, answer):
    site = serve({"/": html("Home", "words")})
    crawl(site.url())
    site.pages["/"] = answer
    assert [page.title for page in crawl(refresh=True).pages()] == ["Home"]
    assert list(crawl(site.url(), folder="fresh").pages()) == []


def test_a_seed_that_was_refused_is_asked_for_again_and_gets_the_usual_interval(serve, crawl):
    site = serve({"/": lambda seen: html("In") if seen.headers["Authorization"] else Reply("", 401)})
    assert "http.auth.basic" in crawl(site.url()).why(site.url()).summary
    (page,) = crawl(settings={"http.auth.basic": f"{site.origin} ann:secret"}).pages()
    assert (page.title, page.datum.interval) == ("In", 2_592_000)


def test_what_a_limit_keeps_from_a_refresh_stays_due(serve, crawl, tmp_path):
    site = serve(fan(8))
    crawl(site.url())
    site.requests.clear()
    said = cobnut("crawl", tmp_path / "crawl", "--refresh", "--max-pages", 3, "--delay", 0).stderr
    assert "ended at crawl.max.pages, with about 6 URLs left" in said
    crawl()
    assert sorted(site.paths) == sorted(site.pages)
    assert crawl().reports == []


def test_refreshes_with_a_limit_take_the_pages_in_turn(serve, crawl):
    site = serve(fan(8))
    crawl(site.url())
    site.requests.clear()
    for _ in range(3):
        crawl(settings={"crawl.max.pages": 3}, refresh=True)
    assert sorted(site.paths) == sorted(site.pages)


def test_a_duplicate_counts_once_though_its_original_changes(serve, tmp_path):
    copies = {path: html("Copy", "the same words") for path in ("/long", "/longer", "/a")}
    site = serve({"/": html("home", "welcome", "/long", "/longer", "/more"), **copies})
    site.pages["/more"] = html("More", "further on", "/a")
    said = cobnut("crawl", tmp_path, "-s", site.url(), "--delay", 0, "-Ddedup.order=urlLength").stderr
    assert "duplicates: 2\n" in said


@pytest.mark.parametrize(
    "answer",
    [moved("/away"), lambda seen: moved(seen.path), Reply("<script>prove()</script>", 202), Reply("\n")],
    ids=["detour", "loop", "challenge", "blank"],
)
def test_a_passing_stand_in_removes_no_page_and_the_next_run_asks_again(serve, crawl, answer):
    site = serve(fan(2))
    crawl(site.url())
    site.pages = {"*": answer, "/away": html("Maintenance", "back soon")}
    assert crawl(refresh=True).find(word(1)) == [site.url("/1")]
    site.pages = fan(2) | {"/1": html("", "walrus")}
    assert crawl().find("walrus") == [site.url("/1")]


def test_a_temporary_redirect_that_lasts_is_a_move(serve, crawl):
    site = serve({"/": html("Old", "walrus")})
    crawl(site.url())
    site.pages = {"/": moved("/new"), "/new": html("New", "walrus tusks")}
    crawler = crawl(refresh=True, settings={"db.fetch.retry.delay": 0})
    assert crawler.status[site.url()] == "db_redir_temp"
    assert crawler.find("walrus") == [site.url("/new")]
    (old,) = (datum for datum in crawler.urls() if datum.url == site.url())
    assert old.due - old.fetched_at == 86_400_000


def test_parsing_again_keeps_why_the_last_fetch_failed(serve, crawl):
    site = serve({"/": html("Home")})
    crawl(site.url())
    site.pages["/"] = Reply("", 500)
    (crawler := crawl(refresh=True, settings=NO_RETRIES)).reparse()
    assert "HTTP 500" in crawler.why(site.url()).summary
