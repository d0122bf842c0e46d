"""The commands about plugins and settings."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from itertools import groupby
from typing import TYPE_CHECKING

import attrs

from cobnut.extension_points import Command, ConfigError

from .common import print_json, printable

if TYPE_CHECKING:
    from cobnut.core.catalogue import Listing


def _plugins_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["new"], help="write a plugin package to start from")
    parser.add_argument("name", metavar="NAME", nargs="?", help="the folder for it")
    parser.add_argument("--point", help="its extension point, such as URLFilter")
    parser.add_argument("--json", action="store_true", help="one object a line")


def _plugins(options: Namespace) -> None:
    if options.action or options.point:
        return _new(options)
    from cobnut.core.catalogue import catalogue
    from cobnut.core.runtime import Runtime

    with redirect_stdout(sys.stderr):  # a plugin may print as it loads
        rows = catalogue(options.conf, options.settings)
    if options.json:
        for row in rows:
            print_json(attrs.asdict(row))
    else:
        _print_listings(rows)
    with redirect_stdout(sys.stderr):
        Runtime.load(options.conf, options.settings)  # to end with whatever would stop a crawl
    return None


def _print_listings(rows: Sequence["Listing"]) -> None:
    width = max((len(row.id) for row in rows), default=0)
    for enabled, some in groupby(rows, lambda row: row.enabled):
        print("Enabled, in order:" if enabled else "\nNot enabled (add an id to plugin.includes):")
        for point, chain in groupby(some, lambda row: row.extension_point):
            print(f"\n{point or 'Other'}")
            for row in chain:
                notes = [row.package, "" if enabled else row.summary]
                notes += [f"hooks: {', '.join(row.hooks)}"] if row.hooks else []
                notes += [f"[{row.problem}]"] if row.problem else []
                line = f"{row.position or '':>3} {row.id:<{width}}  {'  '.join(filter(None, notes))}"
                print(printable(" ".join(line.splitlines())))


def _new(options: Namespace) -> None:
    from cobnut.core.scaffold import scaffold

    if not options.name:
        raise ConfigError("name a folder, as in: cobnut plugins new NAME --point URLFilter")
    made = scaffold(options.name, options.point or "")
    folder = shlex.quote(made.folder)
    print(
        f"Wrote {made.id} to {folder}. To install, test and use it:\n\n"
        f"    python -m pip install -e {folder} pytest\n"
        f"    python -m pytest {folder}\n"
        f"    cobnut crawl -s URL crawl -D {shlex.quote('='.join(made.enabling))}"
    )


COMMANDS = [
    Command(
        "plugins", "List the plugins, each chain in order; or start a new one.", _plugins, _plugins_arguments
    )
]
