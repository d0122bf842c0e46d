"""What commands share."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

import orjson

from cobnut.core.durations import seconds_in
from cobnut.extension_points import Counters

if TYPE_CHECKING:
    from cobnut.core.crawler import Crawler

P = TypeVar("P", bound=ArgumentParser)

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def add_common_arguments(parser: P) -> P:
    group = parser.add_argument_group("every command")
    group.add_argument(
        "--conf", metavar="FOLDER", help="the folder of nutch-site.xml (default: NUTCH_CONF_DIR)"
    )
    group.add_argument(
        "-D",
        dest="settings",
        metavar="NAME=VALUE",
        type=_setting,
        action="append",
        default=[],
        help="set a property",
    )
    group.add_argument("-v", "--verbose", action="store_true", help="show details and tracebacks")
    return parser


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        start = re.split(r"[^\w.-]", text.strip())[0]  # the rest may be a password
        raise ArgumentTypeError(f"expected NAME=VALUE, not {start!r}" + " and more" * (start != text))
    return name, value


def duration(text: str) -> float:
    try:
        return seconds_in(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def count(text: str) -> int:
    if not text.strip().isdigit():
        raise ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def open_crawler(
    options: Namespace, folder: str, settings: Mapping[str, object] = {}, **stores: str | None
) -> "Crawler":
    """`settings` come from the command's own options; those that are None were not given."""
    from cobnut.core.crawler import Crawler

    given = {name: value for name, value in settings.items() if value is not None}
    return Crawler(folder, options.conf, options.settings | given, stores=stores)


def printable(text: object) -> str:
    """Crawled text without the control characters that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", str(text))


def print_json(data: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE))


def print_counters(counters: Counters) -> None:
    for group, counts in sorted(counters.items()):
        if not group.startswith("plugin_") or group == "plugin_failures":
            listed = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
            print(printable(f"{group}: {listed}"), file=sys.stderr)
