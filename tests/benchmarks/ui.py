"""Times the web UI on a crawl of 50,000 pages that knows 1,000,000 URLs, and what recording it cost.

    python tests/benchmarks/ui.py FOLDER

The crawl is made in FOLDER if it is not there yet. Its pages come from a protocol plugin, not from a network.
"""

import json
import random
import sys
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from statistics import median
from unittest.mock import patch
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from cobnut.core import Crawler
from cobnut.core.history import Recorder
from cobnut.extension_points import Protocol, Response

HOSTS, PAGES, NEW_LINKS = 1000, 50_000, 20
WORDS = ["".join(random.Random(n).choices("abcdefghiklmnoprstu", k=3 + n % 7)) for n in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


class MadeUpWeb(Protocol):
    schemes = ("http",)

    async def fetch(self, request):
        name, chance = request.url.rpartition("/")[2], random.Random(request.url)
        if not name.isdigit() or (name != "0" and chance.random() < 0.01):
            return Response(404)
        words = chance.choices(WORDS, cum_weights=ZIPF, k=400)
        links = [f"/{int(name) * NEW_LINKS + n}" for n in range(1, NEW_LINKS + 1)]
        links += ["/0", f"/{name}.png", f"http://elsewhere.test/{name}"]
        anchors = "".join(f'<a href="{link}">{word}</a> ' for link, word in zip(links, words, strict=False))
        page = f"<title>{' '.join(words[:5])}</title><p>{' '.join(words)}</p>{anchors}"
        return Response(200, page.encode(), [("Content-Type", "text/html")])


def build(folder):
    settings = {"fetcher.server.delay": 0, "crawl.max.pages": PAGES, "crawl.top.n": 10_000}
    with recording_cost(), Crawler(folder, settings=settings, plugins=[MadeUpWeb]) as crawler:
        crawler.crawl([f"http://site{n}.test/0" for n in range(HOSTS)])


@contextmanager
def recording_cost():
    spent, write, started = [], Recorder._write, time.perf_counter()

    def timed_write(recorder, run):
        before = time.thread_time()
        write(recorder, run)
        spent.append(time.thread_time() - before)

    with patch.object(Recorder, "_write", timed_write):
        yield
    seconds = time.perf_counter() - started
    print(
        f"history: {len(spent)} writes, {sum(spent) * 1000:.0f} ms of CPU time in a crawl of {seconds:.0f} s"
    )


def timed(url):
    """Milliseconds by the clock, and of CPU time in all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    build_opener(ProxyHandler({})).open(url).read()
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def measure(folder):
    with Crawler(folder) as crawler:
        with crawler.ui(0) as server:
            overview = json.load(build_opener(ProxyHandler({})).open(f"{server.url}api/overview"))
        print(f"{overview['totals']['pages']:,} pages, {sum(overview['statuses'].values()):,} URLs")
        largest = max(crawler.history(), key=lambda run: run["pages"])["id"]
        page = urlencode({"url": "http://site7.test/0"})
        paths = ["", "hosts?sort=backlog", "broken", "drops", "runs", f"run?id={largest}", "metrics"]
        for path in [*paths, f"url?{page}", f"copy?{page}", f"search?q={WORDS[0]}"]:
            with crawler.ui(0) as server:  # a new one has nothing cached
                first, again = timed(server.url + path), timed(server.url + path)
            print("/{:<22.20}first {:4.0f} ms (CPU {:4.0f}), again {:4.0f} ms".format(path, *first, again[0]))
        queries = [*WORDS[:10], *WORDS[100:2000:100], *(" ".join(WORDS[n : n + 3]) for n in range(10))]
        queries += [f'"{WORDS[0]} {WORDS[1]}"', f"{WORDS[2]} site:site7.test", "type:html"]
        with crawler.ui(0) as server:
            times = [timed(f"{server.url}search?{urlencode({'q': query})}") for query in queries * 2]
        times = times[len(queries) :]
        for name, taken in zip(("clock", "CPU"), zip(*times, strict=True), strict=True):
            print(f"{len(taken)} searches, {name}: median {median(taken):.0f} ms, most {max(taken):.0f}")


if __name__ == "__main__":
    if not Path(sys.argv[1]).exists():
        build(sys.argv[1])
    measure(sys.argv[1])
