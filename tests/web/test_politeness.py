"""What servers see: gaps, rests and slowing down; and that one bad host holds up no other."""

import socket
import time
from collections import deque
from email.utils import formatdate

import pytest
from web.routes import (
    OK,
    ONE_AT_A_TIME,
    chain,
    drip,
    fan,
    gaps,
    in_turn,
    linking,
    moved,
    plain,
    slow,
    wait_for,
    when,
)

from cobnut.core.fetching import permission
from cobnut.core.fetching.pace import Pace, retry_after
from cobnut.core.fetching.policy import queue_of
from cobnut.core.fetching.queues import Queue
from cobnut.core.testing import Reply
from support import html

DELAY = 0.2
POLITE = ONE_AT_A_TIME | {"fetcher.server.delay": DELAY}
WORKERS = {"dag.engine": "local"}


def test_the_delay_holds_across_tasks_rounds_redirects_retries_and_runs(serve, crawl):
    sites = [serve(linking("/hop", "/away", "/flaky")) for _ in range(5)]
    for site, neighbour in zip(sites, sites[1:] + sites, strict=False):
        site.pages |= {"/hop": moved("/here"), "/away": moved(neighbour.url("/guest")), "*": html("end")}
        site.pages["/flaky"] = in_turn(Reply("", 500), html("back", "", "/last"))
    settings = POLITE | WORKERS | {"fetcher.tasks": 2}
    crawl(*(site.url() for site in sites), settings=settings, rounds=2)
    crawl(settings=settings)
    for site in sites:
        assert sorted(site.paths) == ["/", "/away", "/flaky", "/flaky", "/guest", "/here", "/hop", "/last"]
        assert min(gaps(site)) >= DELAY


def test_the_delay_holds_between_requests_that_overlap(serve, crawl):
    """A busy machine can delay one of them until the next, so each is timed from the page before them all."""

    def held(seen):
        wait_for(lambda: len(site.paths) > 3)
        return moved("/here") if seen.path == "/0" else html(seen.path)

    site = serve({"/": fan(6)["/"], "*": held})
    crawl(site.url(), settings=POLITE | {"fetcher.threads.per.queue": 3})
    home, *others = sorted(seen.time for seen in site.requests[1:])
    assert len(others) == 7
    assert all(moment - home >= DELAY * turn for turn, moment in enumerate(others, 1))


def test_crawl_delay_holds_across_runs(serve, crawl):
    site = serve(chain(3) | {"/robots.txt": plain("User-agent: *\nCrawl-delay: 0.6")})
    for _ in range(3):
        crawl(site.url(), rounds=1)
    assert len(site.requests) == 4
    assert min(gaps(site)) >= 0.6


@pytest.mark.parametrize(
    ("mode", "names"), [("byDomain", ("a.one.test", "b.one.test")), ("byIP", ("a.test", "b.test"))]
)
def test_hosts_share_a_queue_by_domain_or_address(serve, crawl, monkeypatch, mode, names):
    site, look_up = serve(fan(2)), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: look_up("127.0.0.1", *rest, **more))
    queue_of.cache_clear()
    crawl(
        *(site.url().replace("127.0.0.1", name) for name in names),
        settings=POLITE | {"fetcher.queue.mode": mode},
    )
    assert len(site.requests) == 8
    assert min(gaps(site)) >= DELAY


def test_no_more_requests_are_in_flight_than_allowed(serve, crawl):
    site = serve(fan(8) | {f"/{n}": slow(html(n), 0.2) for n in range(8)})
    crawl(site.url(), settings={"fetcher.threads.per.queue": 2})
    times = sorted(seen.time for seen in site.requests[2:])
    assert min(third - first for first, third in zip(times, times[2:], strict=False)) >= 0.2


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_rests_the_whole_host_while_others_go_on(serve, crawl, status, as_date):
    def refuse_once(seen):
        site.pages["/0"] = html("back")
        return Reply(
            "", status, {"Retry-After": formatdate(time.time() + 3, usegmt=True) if as_date else "2"}
        )

    site, other = serve(fan(2) | {"/0": refuse_once}), serve(chain(4))
    crawler = crawl(site.url(), other.url(), settings=ONE_AT_A_TIME)
    refused = when(site, "/0")[0]
    resumed = min(seen.time for seen in site.requests if seen.time > refused)
    assert resumed - refused >= 2
    assert when(other, "/1")[0] < resumed
    assert len(crawler.got) == 7


def test_a_very_long_rest_is_kept_across_runs_and_redirects(serve, crawl):
    site = serve(fan(3) | {"/0": Reply("", 429, {"Retry-After": "999999"})})
    crawler = crawl(site.url(), settings=ONE_AT_A_TIME)
    assert crawler.owed == {"host put off: Retry-After": 3}
    other = serve({"/": moved(site.url("/new"))})
    crawler = crawl(other.url(), refresh=True)
    assert [seen.path for seen in site.requests] == ["/robots.txt", "/", "/0"]
    assert "db_gone" not in crawler.status.values()


def test_an_overloaded_host_gets_longer_gaps_and_then_the_usual_ones(serve, crawl):
    site = serve(fan(12))
    site.pages["/0"] = in_turn(Reply("", 429), html("back"))
    assert len(crawl(site.url(), settings=ONE_AT_A_TIME).got) == 13
    after = gaps(site)[2:]
    assert after[0] >= 1
    assert min(after[-4:]) < after[0] / 4


def test_the_pace_follows_a_host_that_slows_down_and_recovers():
    pace = Pace(1.0, 0.0)
    delays = [pace.answered(seconds) or pace.delay for seconds in [0.1] * 3 + [4.0] * 3 + [0.1] * 6]
    assert delays[:3] == [1.0] * 3
    assert 1.0 < delays[3] < delays[5]
    assert delays[-1] == 1.0


@pytest.mark.parametrize("value", ["soon", "-5", "²", "", "Thu, 01 Jan 1970 00:00:00 GMT", "1, 2"])
def test_a_senseless_retry_after_is_no_rest(value):
    assert retry_after(value) == 0


@pytest.mark.parametrize("tasks", [1, 2])
def test_bad_hosts_never_hold_up_a_good_one(serve, crawl, dead_host, tasks):
    """The bad hosts stay stuck until the good one is done. With two tasks, one has only bad hosts."""
    good = serve(chain(4), host="127.0.0.1")

    def stuck(seen):
        wait_for(lambda: len(good.paths) == 4, 60)
        return html("at last")

    bad = [serve({"/": stuck}, host="127.0.0.4"), serve({"/robots.txt": stuck, "/": "x"}, host="127.0.0.2")]
    settings = WORKERS | {"fetcher.tasks": tasks, "http.timeout": 90_000, "http.time.limit": 50}
    settings["http.robots.503.defer.visits.retries"] = 1
    crawler = crawl(good.url(), dead_host, *(site.url() for site in bad), settings=settings)
    assert len(crawler.got) == 6
    assert crawler.status[dead_host] == "db_unfetched"
    assert "connection refused" in next(iter(crawler.owed))


def test_a_sluggish_host_with_many_pages_holds_up_no_other(serve, crawl, monkeypatch):
    # A host is sluggish only beside a quick one, and on a busy machine none is quick.
    lags = Queue.lags
    monkeypatch.setattr(Queue, "lags", lambda queue, now, others: lags(queue, now, min(others, 0.01)))
    good = serve(chain(5))
    sluggish = serve(fan(40))
    sluggish.pages |= {
        f"/{n}": lambda seen: time.sleep(0.3 * (len(good.paths) < 5)) or "x" for n in range(40)
    }
    assert len(crawl(good.url(), sluggish.url(), settings=ONE_AT_A_TIME).got) == 46
    assert good.requests[-1].time < sluggish.requests[-10].time


def test_a_host_that_drips_on_every_page_is_put_off_and_keeps_its_urls(serve, crawl, monkeypatch):
    monkeypatch.setattr(permission, "_PATIENCE_SECONDS", 5)
    site = serve(fan(20) | {f"/{n}": drip(OK, 0.05) for n in range(20)})
    crawler = crawl(site.url(), settings=ONE_AT_A_TIME | {"http.time.limit": 2})
    assert len(site.paths) <= 4
    assert list(crawler.status.values()).count("db_unfetched") == sum(crawler.owed.values()) == 20


def test_a_few_dead_urls_do_not_make_a_dead_host(serve, crawl):
    site = serve(fan(9) | {f"/{n}": lambda seen: iter(()) for n in range(7)})
    assert len(crawl(site.url(), settings=ONE_AT_A_TIME | {"fetcher.retries": 0}).got) == 3


def test_a_time_limit_does_not_make_rounds_wait_for_a_dripping_host(serve, crawl):
    def endless(seen):
        yield b"HTTP/1.1 200 OK\r\n\r\n"
        while len(good.paths) < 3:
            time.sleep(0.1)
            yield b" "

    good, bad = serve(chain(3)), serve({"/": endless})
    crawl(good.url(), bad.url(), settings=WORKERS | {"crawl.max.time": 30, "http.time.limit": 40})
    assert len(good.paths) == 3


def test_a_pause_of_our_own_does_not_make_a_fast_host_a_laggard():
    def lags(*answers):
        queue = Queue("host", Pace(0.0, 0.0), None, None, deque(range(1000)), runners=2)
        for started, ended in answers:
            queue.progressed = queue.pace.last = ended
            queue.pace.answered(ended - started)
        return queue.lags(ended, 0.01)

    assert not lags((0, 0.01), (0.01, 0.5), (0.01, 0.5))
    assert lags((0, 0.01), (0.01, 0.5), (0.5, 1), (1, 1.5))
