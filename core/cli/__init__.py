"""The `cobnut` program: a thin layer on `Crawler`."""

import argparse
import gc
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from cobnut.core import __version__
from cobnut.extension_points import CobnutError, Command, ConfigError

from .common import add_common_arguments, printable

_GROUPS = {
    "Crawl, and look at the result": ("crawling", "reading", "watching", "jobs"),
    "Plugins and settings": ("setup", "configuring"),
    "The steps of a round, as bin/nutch takes them": ("steps",),
    "Nutch's other tools, and more": ("databases", "content"),
}
"""The modules whose `COMMANDS` are the program's. They import nothing slow until a command runs."""
_INSTEAD = {
    "commoncrawldump": "; use warc",
    "crawlcomplete": "; use updatehostdb and readhostdb",
    "nodedumper": "; after scoreupdater, readdb -topN lists the best pages",
    "robotsparser": "; use why, or parsechecker -checkRobotsTxt",
}

log = logging.getLogger("cobnut")


class _Parser(argparse.ArgumentParser):
    usage_status = 2

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(self.usage_status, f"{self.prog}: {message}\n")

    def respell(self, arguments: Sequence[str]) -> list[str]:
        """Nutch takes its flags, such as -topN, in any letter case."""
        flags = {flag.lower(): flag for flag in self._option_string_actions if len(flag) > 2}
        spelt = [flags.get(argument.lower(), argument) for argument in arguments]
        if not self.get_default("takes_dashed_words"):
            return spelt
        # After a space, argparse does not take -home for -h.
        is_dashed, options = re.compile(r"-(?!-|D\S+=)").match, self._option_string_actions
        return [f" {word}" if is_dashed(word) and word not in options else word for word in spelt]


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        if text := self.format(record):
            print(label + printable(text), file=sys.stderr)


def built_in_commands() -> dict[str, list[Command]]:
    return {
        title: [command for name in modules for command in import_module(f".{name}", __name__).COMMANDS]
        for title, modules in _GROUPS.items()
    }


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # collections are a tenth of the time that imports take
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a title in any script, in any locale
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or [""]
    if name in ("", "-h", "--help", "-help", "help") and not rest:
        print(_overview(), file=sys.stdout if name else sys.stderr)
        return 0 if name else 1
    if name == "--version":
        print(f"cobnut {__version__}")
        return 0
    if name == "help":
        name, rest = rest[0], ["--help"]
    log.handlers[:] = [_Messages()]
    log.propagate = False
    log.setLevel(logging.DEBUG if {"-v", "--verbose"} & set(rest) else logging.INFO)
    failure_status = 1
    try:
        command = _find(name, rest)
        failure_status = command.failure_status
        status = command.run(_parse(command, rest)) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to continue.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if (message := _message_for(error)) is None:
            raise
        log.debug("", exc_info=error)
        print(f"cobnut: {printable(message)}", file=sys.stderr)
        return failure_status
    return status


def _message_for(error: Exception) -> str | None:
    """What to say of a fault that is not in the program."""
    from cobnut.core.storage import damage

    if isinstance(error, CobnutError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return ": ".join(map(str, filter(None, (error.filename, error.strerror))))
    return str(damaged) if (damaged := damage(error)) else None


def _overview() -> str:
    lines = ["usage: cobnut COMMAND [--conf FOLDER] [-D NAME=VALUE]... [ARGUMENT]..."]
    for title, commands in built_in_commands().items():
        lines += ["", f"{title}:", *(f"  {command.name:<19}{command.summary}" for command in commands)]
    return "\n".join([*lines, "", "`cobnut COMMAND --help` says more. Enabled plugins may add commands."])


def _find(name: str, arguments: Sequence[str]) -> Command:
    commands = {command.name: command for group in built_in_commands().values() for command in group}
    if name.startswith("-"):
        raise ConfigError(f"put the command first, and {name} after it; see cobnut --help")
    if name not in commands:
        from cobnut.core.config.checks import did_you_mean
        from cobnut.core.runtime import Runtime

        options = add_common_arguments(_Parser(add_help=False, allow_abbrev=False)).parse_known_args(
            arguments
        )[0]
        runtime = Runtime.load(options.conf, dict(options.settings))
        commands |= {c.name: c for some in runtime.registry.manager.hook.cobnut_commands() for c in some}
        if name not in commands:
            hint = _INSTEAD.get(name) or did_you_mean(name, commands) or "; see cobnut --help"
            raise ConfigError(f"there is no command {name}{hint}")
    return commands[name]


def _parse(command: Command, arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(f"cobnut {command.name}", description=command.summary, allow_abbrev=False)
    parser.usage_status = command.usage_status
    if command.arguments:
        command.arguments(parser)
    add_common_arguments(parser)
    options = parser.parse_intermixed_args(parser.respell(arguments))
    options.settings = dict(options.settings)
    return options
