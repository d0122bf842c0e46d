"""robots.txt: in whole crawls, and clause by clause against RFC 9309."""

import pytest
from web.routes import NO_RETRIES, OK, drip, gaps, in_turn, linking, moved, plain, raw

from cobnut.core.fetching.robots import MAX_BYTES, Robots
from cobnut.core.testing import Reply
from support import html


@pytest.mark.parametrize(
    ("rules", "allowed", "forbidden"),
    [
        (b"\xef\xbb\xbfUser-agent: *\r\nDisallow: /private\r\n", ["/public"], ["/private/x"]),
        (
            "User-agent: *\nDisallow: /\n\nUser-agent: MyBot\nDisallow: /shop\n\n"
            "User-agent: mybot\nAllow: /shop/sale\nDisallow: /*.pdf$\n",
            ["/about", "/shop/sale/1", "/a.pdf?x=1"],
            ["/shop/cart", "/a.pdf"],
        ),
        (
            "User-agent: *\nDisallow: /café\nDisallow: /%7Ejo\nDisallow: /a%2Fb",
            ["/a/b"],
            ["/caf%c3%a9/menu", "/~jo/", "/a%2fb"],
        ),
    ],
    ids=["byte order mark", "groups", "escapes"],
)
def test_rules_decide_what_is_requested(serve, crawl, rules, allowed, forbidden):
    site = serve(linking(*allowed, *forbidden) | {"/robots.txt": plain(rules)})
    crawler = crawl(site.url())
    assert sorted(site.paths) == sorted(["/", *allowed])
    assert crawler.count("refused", "robots.txt") == len(forbidden)
    assert [seen.path for seen in site.requests].count("/robots.txt") == 1


@pytest.mark.parametrize(
    "failure",
    [Reply(html("Down"), 503), Reply("", 500), raw(), drip(OK), raw(OK, b"Content-Length: 99\r\n\r\nUser-")],
    ids=["503", "500", "hang-up", "time-out", "half a file"],
)
def test_nothing_is_requested_while_it_fails_and_all_afterwards(serve, crawl, failure):
    site = serve(linking("/a") | {"/robots.txt": failure})
    crawler = crawl(site.url(), settings=NO_RETRIES | {"http.time.limit": 0.5})
    assert site.paths == []
    assert crawler.status == {site.url(): "db_unfetched"}
    assert sum(crawler.owed.values()) == 1
    site.pages["/robots.txt"] = plain("")
    assert len(crawl().got) == 2


def test_a_brief_failure_is_waited_out(serve, crawl):
    site = serve(
        linking("/a") | {"/robots.txt": in_turn(Reply("", 500), plain("User-agent: *\nDisallow: /a"))}
    )
    crawl(site.url())
    assert [seen.path for seen in site.requests] == ["/robots.txt", "/robots.txt", "/"]


@pytest.mark.parametrize(
    "answer", [*(Reply("Disallow: /", code) for code in (401, 403, 404)), moved("/robots.txt")]
)
def test_an_unavailable_file_allows_everything_and_is_no_error(serve, crawl, answer):
    crawler = crawl(serve(linking("/a") | {"/robots.txt": answer}).url())
    assert len(crawler.got) == 2
    assert crawler.count("errors") == 0


def test_five_redirects_are_followed_and_the_rules_apply_to_the_first_host(serve, crawl):
    hops = {f"/{n}": moved(f"/{n + 1}") for n in range(4)}
    other = serve(hops | {"/": html("other"), "/4": plain("User-agent: *\nDisallow: /a")})
    site = serve(linking("/a", "/b") | {"/robots.txt": moved(other.url("/0"), 301)})
    crawl(site.url(), other.url())
    assert sorted(site.paths) == ["/", "/b"]


def test_an_oversized_file_is_read_up_to_a_whole_line(serve, crawl):
    start = "User-agent: *\rDisallow: /a\r#"
    rules = start + "x" * (MAX_BYTES - len(start) - len("\rDisallow: /")) + "\rDisallow: /other"
    site = serve(linking("/a", "/b") | {"/robots.txt": plain(rules)})
    crawl(site.url())
    assert sorted(site.paths) == ["/", "/b"]


def test_new_rules_apply_on_a_refresh(serve, crawl):
    site = serve(linking("/a", "/b") | {"/robots.txt": plain("User-agent: *\nDisallow: /a")})
    crawl(site.url())
    site.pages["/robots.txt"] = plain("User-agent: *\nDisallow: /b")
    assert set(crawl(refresh=True).got) == {site.url(), site.url("/a")}


def test_crawl_delay_values(serve, crawl):
    slower, faster, absurd, garbled = sites = [
        serve(linking("/a") | {"/robots.txt": plain(f"User-agent: *\nCrawl-delay: {delay}")})
        for delay in ("0.75 s", "0.05", "86400", "soon")
    ]
    crawler = crawl(*(site.url() for site in sites), settings={"fetcher.server.delay": 0.3})
    assert min(gaps(slower)) >= 0.75
    assert min(gaps(faster) + gaps(garbled)) >= 0.3
    assert len(crawler.got) == 6
    assert absurd.paths == []
    assert "Crawl-delay of 86400" in next(iter(crawler.owed))


@pytest.mark.parametrize(
    ("clause", "rules", "path", "is_allowed"),
    [
        ("2.1", "User-agent: a\nUser-agent: mybot\n\nUser-agent: b\nDisallow: /", "/x", False),
        ("2.1", "User-agent: *\nDisallow: /\nUser-agent: mybot", "/x", True),
        ("2.2", "USER-AGENT\t:\tmybot # us\r  disallow : /x # why\r", "/x", False),
        ("2.2", "User-agent: *\nDisallow:", "/x", True),
        ("2.2", "User-agent: mybot\nDisallow:\nUser-agent: b\nDisallow: /", "/x", True),
        ("2.2.1", "User-agent: MYBOT/2.0\nDisallow: /", "/x", False),
        ("2.2.1", "User-agent: my\nUser-agent: mybot-news\nUser-agent: notmybot\nDisallow: /", "/x", True),
        ("2.2.1", "User-agent: *\nDisallow: /a\nUser-agent: *\nDisallow: /x", "/x", False),
        ("2.2.2", "Disallow: /x\nUser-agent: *\nDisallow: /a", "/x", True),
        ("2.2.2", "User-agent: *\nDisallow: /X", "/x", True),
        ("2.2.2", "User-agent: *\nDisallow: /x\nAllow: /x", "/x", True),
        ("2.2.2", "User-agent: *\nAllow: /x\nDisallow: /x/y", "/x/y", False),
        ("2.2.2", "User-agent: *\nDisallow: /", "/robots.txt", True),
        ("2.2.2", "User-agent: *\nDisallow: /x?a=https://b.c", "/x?a=https%3A%2F%2Fb.c", False),
        ("2.2.2", "User-agent: *\nDisallow: /x?a=https%3A%2F%2Fb.c", "/x?a=https://b.c", False),
        ("2.2.2", "User-agent: *\nDisallow: /*%2F", "/x?a=%2f", False),
        ("2.2.2", "User-agent: *\nDisallow: /ツ", "/%E3%83%84", False),
        ("2.2.2", "User-agent: *\nDisallow: /%62%61%7A", "/baz", False),
        ("2.2.3", "User-agent: *\nDisallow: /\nAllow: /$", "/", True),
        ("2.2.3", "User-agent: *\nDisallow: /a*c$", "/abcbc", False),
        ("2.2.3", "User-agent: *\nDisallow: /ab*b$", "/ab", True),
        ("2.2.3", "User-agent: *\nDisallow: *.gif", "/a/b.gif?x", False),
        ("2.2.3", "User-agent: *\nDisallow: /a-%2A.html", "/a-*.html", False),
        ("2.2.3", "User-agent: *\nDisallow: /a-%2A.html", "/a-b.html", True),
        ("2.2.3", "User-agent: *\nDisallow: /a-%24", "/a-$", False),
        ("2.2.4", "User-agent: mybot\nSitemap: /s\nHost: h\nUser-agent: b\nDisallow: /", "/x", False),
        ("2.3.1.5", "User-agent: *\n<html>\0\nnonsense\nDisallow: /x", "/x", False),
        ("3", "User-agent: *\nDisallow: /" + "*a" * 200 + "b", "/" + "a" * 3000, True),
        ("3", "User-agent: *\nAllow: /a" + " " * 500_000 + "b\nDisallow: /x", "/x", False),
    ],
    ids=lambda value: str(value)[:8],
)
def test_rfc_9309(clause, rules, path, is_allowed):
    assert (Robots(rules.encode(), ["mybot"]).refusal(f"http://h{path}") is None) is is_allowed


def test_rules_that_are_wrapped_in_a_page_still_hold(serve, crawl):
    wrapped = "<html><body><pre>User-agent: *\nDisallow: /private</pre></body></html>"
    site = serve({"/robots.txt": wrapped, "/": html("", "", "/private", "/open"), "*": html("page")})
    crawl(site.url())
    assert site.paths == ["/", "/open"]
