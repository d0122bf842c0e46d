"""Crawls of the test web, beside Scrapy. Run under `testweb run`: `python sites.py KIND LABEL`."""

import itertools
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import COBNUT, measure, row, through_python

from cobnut.core import Crawler

SEEDS = os.environ["TESTWEB_SEEDS"]
LOG = Path(os.environ["TESTWEB_LOG"])
SCRAPY = [sys.executable, Path(__file__).with_name("scrapy_crawl.py"), SEEDS]
UNTHROTTLED = ["--delay", 0, "--per-host", 8]
SETTINGS = {"fetcher.server.delay": 0, "fetcher.threads.per.queue": 8, "crawl.index": False}


def requests():
    """Each request's start, end, host and status, in nginx's log so far."""
    fields = (line.split("\t") for line in LOG.read_text().splitlines())
    return [(float(end) - float(spent), float(end), host, status) for end, spent, host, status, *_ in fields]


def race(work, label, *variants):
    peer = measure(*SCRAPY, work / "peer.jsonl", "--tuned")
    with (work / "peer.jsonl").open() as file:
        # Scrapy makes // of one link, a backslash, that browsers read as /.
        theirs = {re.sub("//$", "/", json.loads(line)["url"]) for line in file}

    def report(name, target, folder, cost):
        with Crawler(folder) as crawler:
            ours = {page.url for page in crawler.pages()}
        if missed := theirs - ours:
            sys.exit(f"cobnut missed {len(missed)} pages that Scrapy found: {sorted(missed)[:5]}")
        ratios = f"**{peer.wall / cost.wall:.1f}x** in wall time, {peer.cpu / cost.cpu:.1f}x in CPU time"
        facts = f"{cost.wall:.1f} s against {peer.wall:.1f} s, {len(ours):,} pages"
        facts += f", {cost.largest_mb:.0f} MB a process"
        row(name, target, f"{ratios} ({facts})")

    crawl = [*COBNUT, "crawl", "-s", SEEDS, *UNTHROTTLED]
    name, target = label.split(": ")
    report(name, target, work / "plain", measure(*crawl, work / "plain", "--no-index"))
    for variant in variants:
        kind, target = variant.split(": ")
        if kind == "index":
            report("The same with the index", target, work / kind, measure(*crawl, work / kind))
        else:
            cost = through_python(work / kind, f"c.crawl({SEEDS!r})", SETTINGS)
            report("The same through Python", target, work / kind, cost)


def polite(work, label, seconds=90):
    """Neither finishes, and each picks its own pages, so their text is compared too."""
    cost = measure(*COBNUT, "crawl", "-s", SEEDS, work / "crawl", "--max-time", seconds, "--no-index")
    by_host = defaultdict(list)
    for start, _, host, _ in requests():
        by_host[host].append(start)
    gap = min(b - a for starts in by_host.values() for a, b in itertools.pairwise(sorted(starts)))
    with Crawler(work / "crawl") as crawler:
        ours = [len(page.text) for page in crawler.pages()]
    # Asked to stop, Scrapy would first work off its queues, which takes many minutes.
    peer = measure(*SCRAPY, work / "peer.jsonl", "--tuned", "--delay", 1, "--per-host", 1, seconds=cost.wall)
    with (work / "peer.jsonl").open("rb") as file:
        theirs = [len(json.loads(line)["text"]) for line in file if line.endswith(b"\n")]
    rate, peer_rate = len(ours) / cost.wall, len(theirs) / peer.wall
    text = sum(ours) / cost.wall / (sum(theirs) / peer.wall)
    facts = f"{rate:,.0f} pages/s against {peer_rate:,.0f}, for {cost.wall:.0f} s; shortest gap {gap:.3f} s"
    row(*label.split(": "), f"**{rate / peer_rate:.1f}x** in pages, {text:.1f}x in text ({facts})")


def long(work, label):
    cost = measure(*COBNUT, "crawl", "-s", SEEDS, work / "crawl", *UNTHROTTLED, "--no-index")
    ends = sorted(end for _, end, _, status in requests() if status == "200")
    tenth = len(ends) // 10
    second, last = (tenth / (ends[n * tenth - 1] - ends[(n - 1) * tenth]) for n in (2, 10))
    rates = f"{second:,.0f} pages/s in the second tenth, {last:,.0f} in the last"
    facts = f"{len(ends):,} pages in {cost.wall:.0f} s; {rates}"
    row(*label.split(": "), f"{facts}; {cost.total_mb:,.0f} MB in all, {cost.largest_mb:.0f} MB a process")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"race": race, "polite": polite, "long": long}[sys.argv[1]](Path(folder), *sys.argv[2:])
