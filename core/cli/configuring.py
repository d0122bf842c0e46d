"""The commands that show and check the configuration."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import groupby
from pathlib import Path

import attrs

from cobnut.extension_points import Command, ConfigError

from .common import open_crawler, print_json, printable
from .steps import nutch_command

_HEADINGS = {
    "works": "Works",
    "maps": "Maps to something else",
    "no effect": "Has no effect here",
    "loses pages": "Nutch's defaults that lose pages or do harm",
    "error": "Errors",
}


def _config_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="WORD", nargs="?", default="", help="only the names that hold this")
    parser.add_argument("--json", action="store_true", help="one object a line")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--check", action="store_true", help="say which settings and plugins work; exit with 1 on an error")
    mode("--check-all", action="store_true", help="the same, for the conf folder's nutch-default.xml too")
    mode("--init", metavar="FOLDER", help="write a commented nutch-site.xml into this folder")
    mode("--reference", action="store_true", help="describe every setting, in Markdown")


def _config(options: Namespace) -> int:
    from cobnut.core.tools.settings import Review, effective, reference

    if (options.init or options.reference) and (options.json or options.name):
        raise ConfigError("--init and --reference take neither --json nor a WORD")
    if options.init:
        _init(Path(options.init).expanduser())
        return 0
    if options.reference:
        print(reference())
        return 0
    review, word = Review(options.conf, options.settings), options.name.lower()
    if options.check or options.check_all:
        findings = review.check(everything=options.check_all)
        for group, members in groupby((f for f in findings if word in f.name.lower()), lambda f: f.group):
            if not options.json:
                print(f"{_HEADINGS[group]}:")
            for finding in members:
                line = f"  {finding.name}: {finding.note}".removesuffix(": ")
                print_json(attrs.asdict(finding)) if options.json else print(printable(line))
        return int(any(finding.group == "error" for finding in findings))
    for finding in review.findings:
        if finding.group == "error":
            print(f"warning: {printable(finding.note)}", file=sys.stderr)
    for found in effective(review.conf):
        if word in found.name.lower():
            line = f"{found.name} = {' '.join(found.value.split())}".ljust(72) + f"  # {found.origin}"
            print_json(attrs.asdict(found)) if options.json else print(printable(line))
    return 0


def _init(folder: Path) -> None:
    from cobnut.core.config.layers import PACKAGED

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "nutch-site.xml").open("xb") as file:
        file.write((PACKAGED / "nutch-site.xml.template").read_bytes())
    print(f"Edit {file.name}, and give commands --conf {folder}", file=sys.stderr)


def _showproperties(options: Namespace) -> None:
    with open_crawler(options, ".") as crawler:
        properties = crawler.properties()
    print(f"{'conf.name':<32}  {'conf.value':>24}  {'substituted.value':>20}\n{'=' * 80}")
    for found in properties:
        width, expanded = (78, "") if found.raw == found.value else (58, f"  {found.value:>18}")
        print(printable(f"{found.name}  {found.raw.rjust(width - len(found.name))}{expanded}"))


COMMANDS = [
    Command("config", "Show or check the settings, or start a conf folder.", _config, _config_arguments),
    nutch_command("showproperties", "List the properties, as Nutch does.", _showproperties, None),
]
