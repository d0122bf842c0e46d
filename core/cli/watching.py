"""The history of a crawl, and its web pages."""

import logging
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from cobnut.extension_points import Command, StoreError

from .common import count, open_crawler, print_json, printable

if TYPE_CHECKING:
    from cobnut.core.crawler import Crawler
    from cobnut.core.ui import Server

log = logging.getLogger("cobnut")


def _history_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("run", metavar="RUN", nargs="?", type=count, help="show this run of the list in full")
    parser.add_argument("--json", action="store_true", help="one object a line, with every attempt")


def _history(options: Namespace) -> None:
    from .summary import describe_run, list_runs

    with open_crawler(options, options.folder) as crawler:
        if not (runs := crawler.history()):
            raise StoreError(f"nothing has run in {crawler.folders.root}")
        if options.run is not None:
            if not 1 <= options.run <= len(runs):
                raise StoreError(f"there is no run {options.run}; they go from 1 to {len(runs)}")
            runs = [runs[options.run - 1]]
        if options.json:
            for run in runs:
                print_json(run)
        elif options.run:
            print(printable(describe_run(runs[0])))
        else:
            print(printable("\n\n".join(map(str, filter(None, [list_runs(runs), crawler.diagnosis()])))))


def _plan_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", nargs="?", default=".", help="a crawl, for its task counts")
    parser.add_argument("--format", type=str.lower, choices=("text", "mermaid", "dot"), default="text")


def _plan(options: Namespace) -> None:
    with open_crawler(options, options.folder) as crawler:
        plan = crawler.plan()
    print({"text": plan.__str__, "mermaid": plan.mermaid, "dot": plan.dot}[options.format]())


def add_ui_arguments(parser: ArgumentParser, prefix: str = "--") -> None:
    add = parser.add_argument
    add(f"{prefix}port", dest="port", metavar="N", type=count, help="the port (8377, or any that is free)")
    add(f"{prefix}host", dest="host", default="127.0.0.1", help="the address; all but loopback need a token")


def open_ui(crawler: "Crawler", options: Namespace) -> "Server":
    """The token comes from the environment, since other users can read a command line."""
    return crawler.ui(options.port, options.host, os.environ.get("COBNUT_UI_TOKEN", "").strip())


def serve_until_interrupted() -> None:
    with suppress(KeyboardInterrupt):
        print("The UI is running. Press Ctrl-C to end it.", file=sys.stderr)
        while True:
            time.sleep(0.5)  # short, as the signal may reach another thread


def _ui_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    add_ui_arguments(parser)


def _ui(options: Namespace) -> None:
    with open_crawler(options, options.folder) as crawler, open_ui(crawler, options) as server:
        if not crawler.folders.crawldb.folders():
            log.warning("there is no crawl at %s yet", crawler.folders.root)
        print(server.url, flush=True)
        serve_until_interrupted()


COMMANDS = [
    Command("ui", "Search and watch a crawl in the browser.", _ui, _ui_arguments),
    Command(
        "history", "List the DAGs that have run, and what limited the crawl.", _history, _history_arguments
    ),
    Command("plan", "Draw a round's DAG and plugin chains, without running it.", _plan, _plan_arguments),
]
