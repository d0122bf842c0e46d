"""Rule files that name hosts."""

import re
from collections.abc import Iterator
from itertools import takewhile

from cobnut.extension_points import RuleFile, host_of, resolve

_PLAIN = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_NAME = re.compile(r"\[[0-9a-f:.]+\]|[^\s/:?#@*\\,;\"']+")


def rows(file: RuleFile, *columns: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and its words, one for each of `columns`. A comment may follow them."""
    for line, text in file.lines():
        words = list(takewhile(lambda word: not word.startswith("#"), text.split()))
        if len(words) != len(columns):
            raise file.error(line, f"expected {' '.join(columns)}, not: {text}")
        yield line, words


def read_host_pattern(text: str, file: RuleFile, line: int) -> str:
    """A host, or `*.` and a host."""
    return "*." + read_host(text[2:], file, line) if text.startswith("*.") else read_host(text, file, line)


def read_host(text: str, file: RuleFile, line: int) -> str:
    """The host that a rule names, in lower case and punycode. Anything more than a host is an error."""
    name = text.lower().strip(".")
    if _PLAIN.fullmatch(name):
        return name
    try:
        if _NAME.fullmatch(name):
            return host_of(resolve("http://host/", f"//{name}/"))
    except ValueError:
        pass
    raise file.error(line, f"expected a host name such as example.org, with no scheme, port or path: {text}")


def host_name(url: str) -> str:
    """The URL's host as `read_host` would give it."""
    return host_of(url).lower().rstrip(".")


def with_parents(host: str) -> Iterator[str]:
    """`a.example.org`, `example.org`, `org`."""
    while host:
        yield host
        host = host.partition(".")[2]
