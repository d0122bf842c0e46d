"""A user's script: `driver.py FOLDER ENGINE [STEP GATE]`, run beside its conf folder, seeds and plugins.

It prints each attempt and each committed fetch part, for the tests to time their faults by. The step, fetch
or updatedb, waits at the gate.
"""

import logging
import sys

from own_plugins import HeldFetch, HeldUpdate, Unwanted

from cobnut.core import Crawler

folder, engine, *held = sys.argv[1:]
step, gate = held or (None, None)
logging.basicConfig(level=logging.INFO)
seen = set()


def tell(run):
    for attempt in run.attempts:
        if (key := (attempt.started, attempt.vertex, attempt.task)) not in seen:
            seen.add(key)
            print("attempt", attempt.vertex, attempt.number, attempt.machine.partition(" ")[0], flush=True)
    if (pages := run.counters.value("fetcher", "pages")) and (run.started, pages) not in seen:
        seen.add((run.started, pages))
        busy = [a.machine.partition(" ")[0] for a in run.attempts if a.vertex == "fetch" and not a.ended]
        print("fetched", pages, *busy, flush=True)


plugins = [Unwanted, HeldFetch(gate) if step == "fetch" else HeldUpdate(gate)]
with Crawler(folder, "conf", {"dag.engine": engine}, plugins) as crawler:
    crawler.listen(tell)
    crawler.crawl("seeds.txt")
