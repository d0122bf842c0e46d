"""Times each database tool as a whole process: python tests/benchmarks/tools.py [URLS [WORD...]]

The crawl is made up: a third of its URLs are fetched, there is a link for each URL, and a host for each 100.
Its two segments hold a page of 2 KB for each 20 URLs. Only the commands that contain a WORD are run.
"""

import os
import shutil
import sys
import tempfile

import polars as pl
from measure import COBNUT, measure

from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.segment import SCHEMAS, Outcome, Segment, StoredPart, now_ms
from cobnut.extension_points import Counters

SEGMENTS = ("20270101000000", "20270102000000")
URL = "http://www.site7.org/section/7/page-7.html"
COMMANDS = f"""
readdb crawldb -stats
readdb crawldb -stats -sort
readdb crawldb -url {URL}
readdb crawldb -topN 1000 out
readdb crawldb -dump out
readdb crawldb -dump out -format csv
readdb crawldb -dump out -format crawldb
readdb crawldb -dump out -regex .*7.html -expr score>0.5
readdb crawldb -dump json -format json
import out json
domainstats crawldb out domain
protocolstats crawldb out
mergedb out crawldb crawldb
mergedb out crawldb -normalize -filter
updatehostdb -hostdb hostdb -crawldb crawldb
readhostdb hostdb out
readlinkdb linkdb -url {URL}
readlinkdb linkdb -dump out
mergelinkdb out linkdb linkdb
readseg -list -dir segments
readseg -get segments/{SEGMENTS[0]} {URL}
readseg -dump segments/{SEGMENTS[0]} out
mergesegs out -dir segments
freegen urls.txt out
webgraph -webgraphdb graph -segmentDir segments
linkrank -webgraphdb graph
scoreupdater -crawldb crawldb -webgraphdb graph
""".strip().splitlines()

N = pl.col("n")


def numbers(start, stop):
    return pl.select(n=pl.int_range(start, stop))


def url(number, size):
    return pl.format(
        "http://www.site{}.org/section/{}/page-{}.html", number % (size // 100), number % 50, number
    )


def links(pages, size):
    return pages.select(
        source=url(N // 20, size), target=url(N.hash() % size, size), anchor=pl.format("More on {}", N % 5000)
    )


def fill(table, size, make):
    table.publish([], table.partitions_for(size))
    for start in range(0, size, 1_000_000):
        rows = make(numbers(start, min(start + 1_000_000, size)))
        table.publish(table.write(number, some) for number, some in table.by_partition(rows).items())
        table.sweep()


def entries(rows, size):
    is_fetched = N % 3 == 0
    return CrawlDb.new_rows(
        rows.select(
            url=url(N, size),
            status=1 + is_fetched,
            score=N.hash() % 10**6 / 10**6,
            due=now_ms() + N.hash(1) % 10**9,
            interval=2_592_000,
            code=200 * is_fetched,
            elapsed=N % 997 * is_fetched,
            content_type=pl.when(is_fetched).then(pl.lit("text/html")),
            signature=pl.when(is_fetched).then(N.hash().cast(pl.String).cast(pl.Binary)),
        )
    )


def make_segment(name, size):
    segment = Segment(f"segments/{name}")
    for start in range(0, size // 20, 2500):
        text = pl.concat_str(N.hash(seed) for seed in range(100))
        pages = numbers(start, start + 2500).select(url=url(N, size), text=text, fetched_at=int(name[:8]))
        fetched = CrawlDb.new_rows(pages).with_columns(body=pages["text"], size=2000, kind=0, final=True)
        tables = {
            "fetch": fetched.with_columns(outcome=Outcome.SUCCESS.value),
            "parse": pages.with_columns(source="url", plugin_fault=False, noindex=False),
            "links": links(numbers(start * 20, (start + 2500) * 20), size).with_columns(via=0, score=0.05),
        }
        files = {}
        for table, rows in tables.items():
            schema = SCHEMAS[table]
            whole = rows.select(pl.col(c) if c in rows else pl.lit(None).alias(c) for c in schema)
            files[table] = segment.folder.write_table(table, whole.cast(schema))
        segment.put_part(
            StoredPart(files["fetch"], size=2500 * 2000, parsed=True, **files), "fetch", Counters()
        )
    segment.commit(size=size // 20, starts=1, fetched=True, parsed=True, parse_version=1)


def main(size, words):
    fill(CrawlDb("crawldb"), size, lambda rows: entries(rows, size))
    fill(LinkDb("linkdb"), size, lambda rows: links(rows, size).with_columns(generation=1))
    for name in SEGMENTS:
        make_segment(name, size)
    numbers(0, size // 20).select(url(N, size)).write_csv("urls.txt", include_header=False)
    print(f"| Command, at {size:,} URLs | Seconds | CPU seconds | Largest process, MB |\n|---|--:|--:|--:|")
    for command in COMMANDS:
        if any(word in command for word in words or [""]):
            cost = measure(*COBNUT, *command.split())
            print(f"| `{command}` | {cost.wall:.1f} | {cost.cpu:.1f} | {cost.largest_mb:.0f} |", flush=True)
            shutil.rmtree("out", ignore_errors=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, sys.argv[2:])
