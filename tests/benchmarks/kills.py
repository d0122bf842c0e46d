"""Kills a crawl at seeded random moments, and compares what it ends with to an undisturbed crawl.

    python tests/benchmarks/kills.py SEEDS [KILLS]

Each killed crawl is continued by the same command until it ends. Then a new one starts, until the kills are
used up. Give it only sites of your own: it crawls with no delay.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cobnut.core import Crawler

CRAWL = [sys.executable, "-m", "cobnut.core", "crawl", "--delay", "0", "--per-host", "4"]


def outcome(folder, queries):
    with Crawler(folder) as crawler:
        return {
            "URLs": sorted((datum.url, datum.status, datum.signature) for datum in crawler.urls()),
            "pages": sorted((page.url, page.title, page.text) for page in crawler.pages()),
            "indexed": sorted(hit.url for query in queries for hit in crawler.search(query, 10**6)),
        }


def attempt(seeds, folder, seconds=None):
    """Whether the crawl ended before it was to be killed."""
    with subprocess.Popen([*CRAWL, "-s", seeds, folder], stderr=subprocess.PIPE, text=True) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            messages = process.communicate(timeout=seconds)[1]
            assert process.returncode == 0, messages
            return True
        os.kill(process.pid, signal.SIGKILL)
        return False


def measure(seeds, kills, scratch):
    started = time.monotonic()
    attempt(seeds, scratch / "whole")
    seconds = time.monotonic() - started
    with Crawler(scratch / "whole") as crawler:
        queries = {f"site:{datum.url.split('/')[2].partition(':')[0]}" for datum in crawler.urls()}
    expected, moments = outcome(scratch / "whole", queries), random.Random(1)
    left, crawls, differences = kills, 0, []
    while left:
        folder, crawls = scratch / str(crawls), crawls + 1
        while not attempt(seeds, folder, moments.uniform(0.05, 0.7) * seconds if left else None):
            left -= 1
        found = outcome(folder, queries)
        differences += [
            (name, set(rows) ^ set(found[name])) for name, rows in expected.items() if rows != found[name]
        ]
    return {"kills": kills, "crawls": crawls, "differences": differences} | {
        k: len(v) for k, v in expected.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 50, Path(scratch))
    print(result)
    sys.exit(bool(result["differences"]))
