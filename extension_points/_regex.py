"""Regular expressions as Nutch's rule files write them."""

import re
from collections.abc import Callable

import regex

from ._errors import ConfigError

REGEX_TIMEOUT = 2.0
"""Seconds to allow a user's pattern on one input, as `timeout=`; past that it is backtracking."""

_JAVA_ONLY = re.compile(r"\\Q(.*?)(?:\\E|$)|\\k<(\w+)>|\\x\{([0-9a-fA-F]+)\}|\\.", re.DOTALL)
_REPLACEMENT = re.compile(r"\\(.)|\$(\d+)|\$\{(\w+)\}|([^\\$]+|.)", re.DOTALL)


def _translate(token: re.Match[str]) -> str:
    quoted, group, code = token.groups()
    if quoted is not None:
        return re.escape(quoted)
    if group:
        return f"(?P={group})"
    return re.escape(chr(int(code, 16))) if code else token[0]


def java_regex(pattern: str, where: str, flags: int = 0) -> "regex.Pattern[str]":
    """Compile a pattern in Java's syntax. A bad one raises a `ConfigError` that starts with `where`."""
    # Version 1 knows Java's class intersections, but reads a plain "[" within a class differently.
    version = regex.VERSION1 if "&&[" in pattern else regex.VERSION0
    try:
        return regex.compile(_JAVA_ONLY.sub(_translate, pattern), flags | version | regex.ASCII)
    except (regex.error, ValueError) as error:
        raise ConfigError(f"{where}: bad regular expression {pattern!r}: {error}") from None


def java_replacement(
    template: str, pattern: "regex.Pattern[str]", where: str
) -> "Callable[[regex.Match[str]], str]":
    """What to pass to `pattern.sub` for a replacement in Java's syntax: `$1`, `${name}`, `\\$`."""
    pieces: list[tuple[int | str | None, str]] = []
    for escaped, digits, name, text in _REPLACEMENT.findall(template):
        group: int | str | None = name or None
        if digits:
            # Java takes as many digits as still name a group.
            while len(digits) > 1 and int(digits) > pattern.groups:
                digits, text = digits[:-1], digits[-1] + text
            group = int(digits)
        if group is not None and group not in (*range(pattern.groups + 1), *pattern.groupindex):
            raise ConfigError(f"{where}: {template!r} uses group {group}, which the pattern does not have")
        pieces.append((group, escaped + text))
    return lambda match: "".join(("" if g is None else match[g] or "") + text for g, text in pieces)
