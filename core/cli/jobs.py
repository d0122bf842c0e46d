"""Running a failed task again."""

import sys
from argparse import ArgumentParser, Namespace

from cobnut.extension_points import CobnutError, Command, Counters

from .common import open_crawler, print_counters


def _rerun_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("task", metavar="TASK", help="as the error named it, such as updatedb.0")
    parser.add_argument("--pdb", action="store_true", help="enter the debugger where the task raises")


def _rerun(options: Namespace) -> int:
    with open_crawler(options, options.folder) as crawler:
        try:
            parts = crawler.rerun(options.task, own_settings=bool(options.conf or options.settings))
        except CobnutError:
            raise
        except Exception as error:
            import pdb
            import traceback

            traceback.print_exc()
            if options.pdb:
                pdb.post_mortem(error.__traceback__)
            return 1
    print_counters(Counters.total(part.counters for part in parts))
    print(f"{options.task} ran to its end. Run the failed command again to continue.", file=sys.stderr)
    return 0


COMMANDS = [
    Command("rerun", "Run a failed task alone in this process, to debug it.", _rerun, _rerun_arguments)
]
