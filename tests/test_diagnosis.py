"""Crawls that are staged so that one thing holds each of them up."""

import time

import pytest

from cobnut.core import Crawler
from cobnut.core.diagnosis import _Ledger
from cobnut.core.testing import Reply
from cobnut.extension_points import (
    Counters,
    Edge,
    IndexWriter,
    Movement,
    ParseFilter,
    URLFilter,
    Vertex,
    hookimpl,
)
from support import cobnut, html

PAGES = 12
LONG = 24
"""Pages for a wait that is still the longest when a busy machine is slow to start workers."""
LOCAL = {"dag.engine": "local", "dag.workers": 2}


def pages(count=PAGES, wait=0):
    def page(seen):
        time.sleep(wait)
        return html(seen.path, "word" + "x" * int(seen.path[1:]))

    return {"/": html("home", "", *(f"/{n}" for n in range(count))), "*": page, "/sitemap.xml": None}


def test_a_delay_is_named_with_its_host(crawl, serve):
    small, large = serve(pages(1)), serve(pages(LONG))
    settings = {**LOCAL, "fetcher.server.delay": 0.5, "fetcher.threads.per.queue": 1}
    found = crawl(small.url(), large.url(), settings=settings).diagnosis()
    assert (found.cause, found.subject, found.setting) == ("delay", "127.0.0.2", "fetcher.server.delay")
    assert "127.0.0.2" in found.sentence and "500 ms apart" in found.sentence


def test_a_delay_from_robots_txt_is_not_blamed_on_the_setting(crawl, serve):
    robots = Reply("User-agent: *\nCrawl-delay: 1", headers={"Content-Type": "text/plain"})
    found = crawl(serve({**pages(6), "/robots.txt": robots}).url()).diagnosis()
    assert found.cause == "delay" and "robots.txt" in found.sentence and "--delay" not in found.sentence


def test_a_slow_server_is_named_though_there_is_a_delay_too(crawl, serve):
    quick, slow = serve(pages()), serve(pages(LONG, wait=0.6))
    settings = {**LOCAL, "fetcher.server.delay": 0.05, "fetcher.threads.per.queue": 1}
    found = crawl(quick.url(), slow.url(), settings=settings).diagnosis()
    assert (found.cause, found.subject, found.setting) == (
        "servers",
        "127.0.0.2",
        "fetcher.threads.per.queue",
    )
    assert "slow server" in found.sentence


@pytest.mark.parametrize("engine", [LOCAL, {}], ids=["local", "inline"])
def test_a_slow_plugin_is_named_though_fetching_overlaps_it(crawl, serve, engine):
    class SlowFilter(ParseFilter):
        def filter(self, content, parse):
            time.sleep(0.8 if engine else 0.4)

    settings = {**engine, "fetcher.server.delay": 0.05}
    found = crawl(serve(pages()).url(), settings=settings, plugins=[SlowFilter]).diagnosis()
    assert (found.cause, found.subject) == ("plugin", "SlowFilter")
    assert "13 items" in found.sentence


def test_a_slow_index_writer_is_named(crawl, serve):
    class SlowWriter(IndexWriter):
        def write(self, document):
            time.sleep(1)

    found = crawl(serve(pages()).url(), settings=LOCAL, plugins=[SlowWriter]).diagnosis()
    assert (found.cause, found.subject, found.setting) == ("index", "SlowWriter", "crawl.index")
    assert next(iter(found.seconds)) == "SlowWriter"


def test_one_long_task_among_short_ones_is_skew(crawl, serve):
    class Lopsided:
        @hookimpl
        def cobnut_extend_round(self, dag):
            dag.add(Vertex("lopsided", lambda task: time.sleep(task.split), splits=[0, 0, 0, 0, 8]))
            dag.add(Edge("index", "lopsided", Movement.BROADCAST))

    found = crawl(serve(pages()).url(), settings=LOCAL, plugins=[Lopsided], rounds=1).diagnosis()
    assert (found.cause, found.subject) == ("skew", "lopsided")


def test_only_the_latest_crawl_is_judged(crawl, serve, tmp_path):
    class SlowOnSeeds(URLFilter):
        def filter(self, url):
            time.sleep(0.3)
            return url

    assert Crawler(tmp_path / "crawl").diagnosis() is None
    site = serve(pages(8))
    assert crawl(site.url(), plugins=[SlowOnSeeds]).diagnosis().subject == "SlowOnSeeds"
    assert crawl().diagnosis().subject == "SlowOnSeeds"  # nothing was due
    assert "SlowOnSeeds" not in crawl(refresh=True).diagnosis().seconds


def test_the_terminal_summary_gives_plugins_and_the_diagnosis(serve, tmp_path):
    site = serve({**pages(8), "/": html("home", "", "/logo.png", *(f"/{n}" for n in range(8)))})
    said = cobnut("crawl", "-s", site.url(), tmp_path, "--delay", 0.5, "--engine", "inline").stderr
    *_, plugins, sentence = said.splitlines()
    assert plugins.startswith("  plugins: ") and "1 dropped" in plugins
    assert sentence.startswith("This crawl is limited by the delay between requests to 127.0.0.1")
    assert sentence in cobnut("history", tmp_path).stdout


def test_starting_workers_is_not_taken_for_parsing():
    counters = Counters()
    counters.add("plugin_us", "parse-html", 3000)
    run = {
        "started": 0,
        "seconds": 3,
        "settings": {"workers": 2, "own_parsers": ["parse-html"]},
        "attempts": [{"vertex": "parse", "started": 0, "seconds": 3}],
        "vertices": [{"name": "parse", "seconds": 3, "counters": counters}],
    }
    assert _Ledger([run], None).diagnosis().cause == "none"
