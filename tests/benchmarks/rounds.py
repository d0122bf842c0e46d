"""Crawls that wait: a chain of one-page rounds, and slow hosts beside dead ones."""

import itertools
import random
import socket
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from measure import COBNUT, measure, row, through_python

from cobnut.core.testing import Site


def words(seed):
    return "".join(random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz   ", k=2000))


def chain(work, length=500):
    pages = {f"/{n}": f'<title>Page {n}</title>{words(n)}<a href="/{n + 1}">next</a>' for n in range(length)}
    ways = {
        f"{length} rounds of one page, indexed": None,
        "The same through `Crawler.crawl`": "c.crawl([{!r}])",
        "The same through `Crawler.rounds`, which overlaps nothing": "c.inject([{!r}]); list(c.rounds())",
    }
    for number, (name, call) in enumerate(ways.items()):
        with Site(pages) as site:
            folder, seed = work / f"chain{number}", site.url("/0")
            if call:
                through_python(folder, call.format(seed), {"fetcher.server.delay": 0})
            else:
                measure(*COBNUT, "crawl", "-s", seed, folder, "--delay", 0)
        moments = [seen.time for seen in site.requests if seen.path in pages]
        assert len(moments) == length
        gaps = [later - earlier for earlier, later in itertools.pairwise(moments)]
        first, last = statistics.mean(gaps[:100]), statistics.mean(gaps[-100:])
        row(name, "0.1 s a round", f"{first:.3f} s at first, {last:.3f} s at the end")


def slow_hosts(work, hosts=200, seconds=70):
    def page(seen):
        time.sleep(0.2)
        links = "".join(f'<a href="{seen.path}{word}/">{word}</a>' for word in "abcdefghijklmnopqrst")
        return words(seen.path + seen.headers["Host"]) + links

    def drip(seen):
        yield b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"
        while True:
            time.sleep(1)
            yield b" "

    with ExitStack() as stack:
        addresses = (f"127.0.1.{number}" for number in itertools.count(1))
        good = [stack.enter_context(Site({"*": page}, next(addresses))) for _ in range(hosts * 9 // 10)]
        seeds = [site.url() for site in good]
        for _ in range(hosts // 20):
            seeds.append(stack.enter_context(Site({"*": drip}, next(addresses))).url())
            silent = stack.enter_context(socket.create_server((next(addresses), 0)))
            seeds.append("http://{}:{}/".format(*silent.getsockname()))
        (work / "seeds.txt").write_text("\n".join(seeds))
        measure(*COBNUT, "crawl", "-s", work / "seeds.txt", work / "slow", "--max-time", seconds)
    times = [seen.time for site in good for seen in site.requests]
    start, span = min(times) + 5, seconds - 10
    share = sum(start <= moment < start + span for moment in times) / (len(good) * span / 1.2)
    row(
        f"{hosts} hosts that take 200 ms, a tenth dead or dripping", "90% of the allowed rate", f"{share:.0%}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        chain(Path(folder))
        slow_hosts(Path(folder))
