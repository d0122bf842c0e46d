"""The commands that write to a whole crawl."""

import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from cobnut.extension_points import CobnutError, Command

from .bin_crawl import add_nutch_options, is_stopped, nutch_settings, run_rounds
from .common import count, duration, open_crawler, print_counters
from .watching import add_ui_arguments, open_ui, serve_until_interrupted


def _crawl_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="where the crawl is kept; run again, it continues")
    add(
        "rounds",
        metavar="ROUNDS",
        nargs="?",
        type=int,
        help="how many rounds (default: until nothing is due)",
    )
    add("-s", "--seeds", action="append", default=[], help="a URL, a seed file or a folder of seed files")
    add("--delay", metavar="S", type=duration, help="seconds between requests to one host (1)")
    add("--per-host", metavar="N", type=count, help="requests in flight for one host (1)")
    add("--top-n", metavar="N", type=count, help="the most URLs in a round (50000)")
    add("--scope", choices=("path", "host", "domain", "any"), help="where links are followed (host)")
    add("--max-pages", metavar="N", type=count, help="end after this many pages")
    add("--max-depth", metavar="N", type=count, help="go no more than this many links from a seed")
    add("--max-time", metavar="TIME", type=duration, help="end after this long, such as 90s or 2h")
    add("--refresh", action="store_true", help="fetch everything again now, however recently it was fetched")
    add("-i", "--index", action="store_const", const=True, help="index, even under a Nutch conf folder")
    add("--no-index", dest="index", action="store_const", const=False, help="do not index")
    add("--no-parse", dest="parse", action="store_const", const=False, help="only fetch; a later run parses")
    add("--engine", help="local, ray, or inline to debug a plugin in this process")
    add("--ui", action="store_true", help="serve the web UI meanwhile, and on a terminal afterwards too")
    add_ui_arguments(parser, "--ui-")
    add_nutch_options(parser)


def _crawl(options: Namespace) -> None:
    settings = {
        "fetcher.server.delay": options.delay,
        "fetcher.server.min.delay": options.delay,
        "fetcher.threads.per.queue": options.per_host,
        "crawl.top.n": options.top_n,
        "crawl.scope": options.scope,
        "crawl.max.pages": options.max_pages,
        "crawl.max.depth": options.max_depth,
        "crawl.max.time": options.max_time,
        "crawl.index": options.index,
        "crawl.parse": options.parse,
        "dag.engine": options.engine,
    } | nutch_settings(options)
    started = time.time()
    with open_crawler(options, options.folder, settings) as crawler, ExitStack() as ui:
        crawler.context.warm()
        from .progress import progress
        from .summary import Summary

        if options.ui:
            print(f"Watch it at {ui.enter_context(open_ui(crawler, options)).url}", file=sys.stderr)
        if options.seeds:
            crawler.inject(options.seeds)
        if is_stopped():
            return
        summary = Summary(crawler, started, verbose=options.verbose)
        with progress(crawler):
            for report in run_rounds(crawler, options):
                print(summary.of_round(report), file=sys.stderr)
        print(summary.of_run(), file=sys.stderr)
        if problem := summary.why_nothing():
            raise CobnutError(problem)
        if options.ui and sys.stdin.isatty() and sys.stderr.isatty():
            crawler.context.close()  # the workers have nothing more to do
            serve_until_interrupted()


def _prune_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--older-than", metavar="TIME", type=duration, default=0, help="spare newer segments, as in 30d"
    )


def _prune(options: Namespace) -> None:
    with open_crawler(options, options.folder) as crawler:
        print_counters(crawler.prune(options.older_than / 86_400))


COMMANDS = [
    Command("crawl", "Inject seeds, and run rounds until nothing is due.", _crawl, _crawl_arguments, 1),
    Command("prune", "Free the space of page versions that have been replaced.", _prune, _prune_arguments),
]
