"""The options of Nutch's bin/crawl, on `cobnut crawl`."""

import math
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cobnut.extension_points import RoundReport

from .common import count, duration

if TYPE_CHECKING:
    from cobnut.core.crawler import Crawler

_SETTINGS = {
    "--size-fetchlist": ("crawl.top.n", "the same as --top-n"),
    "--num-fetchers": ("fetcher.tasks", "how many tasks fetch"),
    "--num-tasks": ("dag.workers", "how many tasks compute at once"),
    "--num-threads": ("fetcher.threads.fetch", "requests in flight for one fetch task"),
    "--time-limit-fetch": ("fetcher.timelimit.mins", "minutes for each round's fetch; -1 is no limit"),
}


def add_nutch_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "as in Nutch's bin/crawl, where a file named .STOP ends the run"
    ).add_argument
    for flag, (setting, text) in _SETTINGS.items():
        aliases = ["--num-slaves"] if flag == "--num-fetchers" else []
        kind = int if flag == "--time-limit-fetch" else count
        add(flag, *aliases, dest=setting, metavar="N", type=kind, help=text)
    add("-sm", metavar="SITEMAPS", help="a sitemap's URL, or a file or folder of them")
    add("-w", "--wait", metavar="TIME", type=duration, help="with nothing due, wait this long and look again")
    add("--dedup-group", dest="dedup.group", choices=("none", "host", "domain"))
    add("--sitemaps-from-hostdb", choices=("never", "once", "always"), default="never")
    add("--hostdbupdate", action="store_true", help="count each host's URLs after each round")
    add("--hostdbgenerate", action="store_true", help="accepted; generate always uses the host database")


def nutch_settings(options: Namespace) -> dict[str, object]:
    return {name: value for name, value in vars(options).items() if "." in name and value is not None}


def run_rounds(crawler: "Crawler", options: Namespace) -> Iterator[RoundReport]:
    left = math.inf if options.rounds is None or options.rounds < 0 else options.rounds
    if options.sm:
        crawler.sitemap(options.sm)
    sitemaps, refresh = options.sitemaps_from_hostdb, options.refresh
    while not is_stopped():
        if sitemaps != "never":
            crawler.sitemap()
        # Sitemaps are read between runs, so each round that wants them is a run of its own.
        wanted = min(left, 1) if sitemaps == "always" else left
        done = 0
        count = None if math.isinf(wanted) else int(wanted)
        for report in crawler.rounds(count, refresh=refresh, overlap=True):
            done += 1
            yield report
            if options.hostdbupdate:
                crawler.updatehostdb()
            if is_stopped():
                return
        left -= done
        refresh, sitemaps = False, "never" if sitemaps == "once" else sitemaps
        if done < wanted and options.wait is not None and left > 1:
            time.sleep(options.wait)
            left -= 1
        elif done < wanted or sitemaps != "always" or left < 1:
            return


def is_stopped() -> bool:
    if stopped := Path(".STOP").exists():
        print("Stopping, because there is a file named .STOP here.", file=sys.stderr)
    return stopped
