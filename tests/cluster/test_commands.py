"""The commands on a crawl folder on S3, with no Ray."""

import json
import shutil
import signal
import subprocess
import time

import pytest

from cobnut.core import Crawler
from cobnut.core.storage import Folder
from support import COBNUT, QUICK, cobnut, html

INLINE = {**QUICK, "dag.engine": "inline"}


@pytest.fixture
def site(serve):
    return serve(
        {"/": html("Home", "hazel", "/a", "/b"), "/a": html("A", "walnut"), "/b": html("B", "pecan")}
    )


def test_the_index_follows_the_crawl_with_or_without_its_cache(bucket, site, tmp_path):
    def found(query):
        return [hit.url for hit in crawler.search(query)]

    with Crawler(bucket, settings=INLINE, plugins=["indexer-jsonl"]) as crawler:
        crawler.crawl(site.url())
        assert found("walnut") == [site.url("/a")]
        for word in ("almond", "cashew"):
            site.pages["/a"] = html("A", word)
            crawler.crawl(refresh=True)
            assert (found(word), found("walnut"), found("pecan")) == ([site.url("/a")], [], [site.url("/b")])
            shutil.rmtree(tmp_path / "cache")  # as on another machine
    lines = (Folder(bucket) / "index/indexer-jsonl").get("nutch.jsonl").splitlines()
    assert sorted(json.loads(line)["content"].split()[0] for line in lines) == ["cashew", "hazel", "pecan"]


def test_nutchs_steps_and_the_readers(bucket, site, tmp_path):
    def run(*arguments):
        return cobnut(*arguments, "-D", "dag.engine=inline", "-D", "fetcher.server.delay=0").stdout

    db, segments, links = (f"{bucket}/{name}" for name in ("crawldb", "segments", "linkdb"))
    run("inject", db, site.url())
    run("generate", db, segments)
    (segment,) = (f"{segments}/{name}" for name in Folder(segments).folders())
    run("fetch", segment)
    run("parse", segment)
    run("updatedb", db, segment)
    run("invertlinks", links, "-dir", segments)
    run("index", db, "-linkdb", links, segment)
    assert site.url() in run("search", bucket, "hazel")
    run("crawl", bucket)
    run("prune", bucket)
    assert len(run("export", bucket).splitlines()) == 3
    assert "db_fetched" in run("why", bucket, site.url("/a"))
    assert "db_fetched" in run("readdb", db, "-stats")
    assert "round" in run("history", bucket)


def test_a_suspended_drivers_fetcher_stops_before_the_claim_lapses(bucket, serve):
    site = serve({"*": html("Page")})
    seeds = [f"-s{site.url(f'/{number}')}" for number in range(200)]
    with subprocess.Popen([*COBNUT, "crawl", *seeds, bucket, "--delay", "0.2"]) as driver:
        try:
            while len(site.requests) < 3:
                assert driver.poll() is None
                time.sleep(0.1)
            driver.send_signal(signal.SIGSTOP)
            time.sleep(13)
            asked = len(site.requests)
            time.sleep(2)
            assert len(site.requests) == asked < 100
        finally:
            driver.kill()
