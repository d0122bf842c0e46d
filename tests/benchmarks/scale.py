"""Large databases: `python scale.py [URLS [FOLDER]]`. Pages come from a protocol plugin, not a server."""

import asyncio
import random
import sys
import tempfile
import time
import zlib
from pathlib import Path

from measure import COBNUT, measure, row, through_python

from cobnut.core import Crawler
from cobnut.extension_points import Protocol, Response, origin_of

SMALL, LARGE = 11_523, 15_763_469
WORDS = ["".join(random.Random(n).choices("abcdefghijklmnopqrstuvwxyz", k=3 + n % 7)) for n in range(5000)]


def host(number):
    return f"http{'s' * (number % 3 > 0)}://{'www.' * (number % 2)}{WORDS[number % 4987]}{number}.example"


def seed(number, hosts):
    """A few hosts are large and most are small."""
    place = int(hosts * (number * 0.6180339887 % 1) ** 2)
    ending = ".html" if number % 4 else f"?id={number % 1000}"
    return f"{host(place)}/{WORDS[number * 7 % 4999]}/{WORDS[number % 4993]}-{number}{ending}"


def write_seeds(path, count):
    with path.open("w") as file:
        file.writelines(f"{seed(number, max(count * 500_000 // LARGE, 1))}\n" for number in range(count))
    return path


class Invented(Protocol):
    """Each page has 300 words and 30 links: 20 to its site's menu, 5 to new pages and 5 to other seeds."""

    schemes = ("http", "https")
    polite = False

    def __init__(self, count):
        self.count = count

    async def fetch(self, request):
        await asyncio.sleep(0)
        chance, site = random.Random(zlib.crc32(request.url.encode())), origin_of(request.url)
        urls = [f"{site}/{word}/" for word in WORDS[:20]]
        urls += [f"{site}/new/{chance.randrange(10**9)}.html" for _ in range(5)]
        urls += [seed(chance.randrange(self.count), max(self.count * 500_000 // LARGE, 1)) for _ in range(5)]
        links = "".join(f'<a href="{url}">{WORDS[number]}</a> ' for number, url in enumerate(urls))
        page = f"<title>{chance.choice(WORDS)}</title><p>{' '.join(chance.choices(WORDS, k=300))}<p>{links}"
        return Response(200, page.encode(), [("Content-Type", "text/html")])


def sizes(folder):
    return {file.name: file.stat().st_size for file in folder.glob("*.parquet")}


def written_share(before, after):
    return sum(size for name, size in after.items() if name not in before) / sum(before.values())


def small(work):
    seeds, crawl = write_seeds(work / "small.txt", SMALL), work / "small"
    inject = measure(*COBNUT, "inject", crawl / "crawldb", seeds).wall
    generate = measure(*COBNUT, "generate", crawl / "crawldb", crawl / "segments").wall
    row(f"inject {SMALL:,} URLs; generate from them", "1 s each", f"{inject:.2f} s; {generate:.2f} s")
    inject, generate = (
        through_python(work / "api", call).wall for call in (f"c.inject({str(seeds)!r})", "c.generate()")
    )
    row("The same through Python", "within 10%", f"{inject:.2f} s; {generate:.2f} s")


def large(work, count):
    seeds, crawl = write_seeds(work / "large.txt", count), work / "large"
    cost = measure(*COBNUT, "inject", crawl / "crawldb", seeds)
    row(
        f"inject {count:,} URLs",
        "45 s, 2 GB",
        f"{cost.wall:.1f} s ({cost.cpu:.0f} s CPU), {cost.total_mb:,.0f} MB",
    )
    cost = measure(*COBNUT, "generate", crawl / "crawldb", crawl / "segments", "-topN", 50_000)
    row("On that: generate `-topN 50000`", "5 s", f"{cost.wall:.1f} s ({cost.cpu:.1f} s CPU)")
    api = through_python(crawl, "import shutil; shutil.rmtree(c.generate(50_000))")
    row("The same through Python", "within 10%", f"{api.wall:.1f} s")
    segment, settings = cost.stdout.strip(), {"fetcher.server.delay": 0, "crawl.scope": "host"}
    with Crawler(crawl, settings=settings, plugins=[Invented(count)]) as crawler:
        crawler.fetch(segment)
        crawler.parse(segment)
    before = sizes(crawl / "crawldb")
    cost = measure(*COBNUT, "updatedb", crawl / "crawldb", segment)
    share = written_share(before, sizes(crawl / "crawldb"))
    row(
        "updatedb with that segment",
        "5 s, 5% written",
        f"{cost.wall:.1f} s ({cost.cpu:.1f} s CPU), {share:.1%}",
    )
    pages = count * 200_000 // LARGE
    with Crawler(
        crawl, settings=settings | {"crawl.max.pages": max(pages - 50_000, 1)}, plugins=[Invented(count)]
    ) as c:
        c.crawl()
    small_rounds(crawl, count, max(pages, 50_000), settings | {"crawl.top.n": 100})


def small_rounds(crawl, count, pages, settings):
    """Ten rounds are timed, since every tenth also indexes the pages whose anchors or scores changed."""
    with Crawler(crawl, settings=settings, plugins=[Invented(count)]) as crawler:
        rounds = crawler.rounds(11)
        next(rounds)
        seconds = share = 0
        for _ in range(10):
            before, started = sizes(crawl / "crawldb"), time.perf_counter()
            assert next(rounds).fetched == 100
            seconds += (time.perf_counter() - started) / 10
            share += written_share(before, sizes(crawl / "crawldb")) / 10
        assert not list(rounds)
    work = f"A whole round of 100 pages, with {pages:,} pages stored and indexed"
    row(work, "3 s, 5% written", f"{seconds:.1f} s, {share:.2%}")
    program = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from scale import Crawler, Invented\n"
        f"with Crawler({str(crawl)!r}, settings={settings}, plugins=[Invented({count})]) as c: "
        "c.crawl(rounds=1)"
    )
    cost = measure(sys.executable, "-c", program)
    row("The same as a process of its own", "", f"{cost.wall:.1f} s ({cost.cpu:.1f} s CPU)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        work = Path(sys.argv[2] if sys.argv[2:] else folder)
        small(work)
        large(work, int(sys.argv[1]) if sys.argv[1:] else LARGE)
