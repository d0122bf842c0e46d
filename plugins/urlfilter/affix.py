"""Filters that go by how a URL starts or ends."""

import re
import string
from bisect import bisect_right
from collections.abc import Iterable
from urllib.parse import quote

from cobnut.extension_points import Configuration, RuleFile, Setting, path_of

from .hosts import read_host
from .verdict import ReasonedFilter, Verdict

_PREFIX = re.compile(r"([a-z][a-z0-9+-]*)(?:$|(://(?:[^/@]*@)?|:)([^/:?]*)(.*))", re.IGNORECASE)
_MODE = re.compile(r"([+-])([IP\s]*)", re.IGNORECASE)


class Prefixes:
    """Finds which of many prefixes a text starts with, by bisection."""

    def __init__(self, prefixes: Iterable[tuple[str, Verdict]]) -> None:
        self._prefixes: list[str] = []
        self._verdicts: list[Verdict] = []
        for prefix, verdict in sorted(prefixes):
            # With longer forms of a prefix left out, only the nearest one can match.
            if not self._prefixes or not prefix.startswith(self._prefixes[-1]):
                self._prefixes.append(prefix)
                self._verdicts.append(verdict)

    def find(self, text: str) -> Verdict | None:
        nearest = bisect_right(self._prefixes, text) - 1
        return self._verdicts[nearest] if nearest >= 0 and text.startswith(self._prefixes[nearest]) else None


def _escaped(text: str) -> str:
    return quote(text, safe=string.punctuation)


def _read_prefix(text: str, file: RuleFile, line: int) -> str:
    """The prefix as normalized URLs spell it."""
    if not (parts := _PREFIX.fullmatch(text)):
        raise file.error(line, f"a prefix starts with a scheme such as https://, not: {text}")
    scheme, separator, host, rest = parts.groups("")
    host = host.lower() if host.isascii() else read_host(host, file, line)
    return scheme.lower() + separator + host + _escaped(rest)


class PrefixURLFilter(ReasonedFilter):
    """Accepts only URLs that start with a listed prefix."""

    settings = (
        Setting("urlfilter.prefix.file", "prefix-urlfilter.txt", str, "The file of accepted URL prefixes."),
        Setting(
            "urlfilter.prefix.rules", "", str, "The prefixes themselves, one a line, in place of the file."
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        file = conf.rules("urlfilter.prefix.file", "urlfilter.prefix.rules")
        self._prefixes = Prefixes(
            (_read_prefix(text, file, line), Verdict.of(True, file, line, text))
            for line, text in file.lines()
        )
        self._otherwise = Verdict.unmatched(False, file)

    def judge(self, url: str) -> Verdict:
        return self._prefixes.find(url) or self._otherwise


class SuffixURLFilter(ReasonedFilter):
    """Accepts only URLs with a listed ending or, after a line `+`, all but those."""

    settings = (
        Setting(
            "urlfilter.suffix.file", "suffix-urlfilter.txt", str, "The file of URL endings and mode lines."
        ),
        Setting("urlfilter.suffix.rules", "", str, "Its lines themselves, in place of the file."),
    )

    def __init__(self, conf: Configuration) -> None:
        file = conf.rules("urlfilter.suffix.file", "urlfilter.suffix.rules")
        sign, flags, suffixes = "-", "", []
        for line, text in file.lines():
            if mode := _MODE.fullmatch(text):
                sign, flags = mode[1], flags + mode[2].upper()
            elif text.startswith("*") or len(text.split()) > 1:
                raise file.error(line, f"expected one plain ending such as .pdf, not: {text}")
            else:
                suffixes.append((line, text))
        self._any_case, self._path_only = "I" in flags, "P" in flags
        self._reversed = Prefixes(
            (self._key(_escaped(text)), Verdict.of(sign == "-", file, line, text)) for line, text in suffixes
        )
        self._otherwise = Verdict.unmatched(sign == "+", file)

    def _key(self, text: str) -> str:
        return (text.lower() if self._any_case else text)[::-1]

    def judge(self, url: str) -> Verdict:
        text = path_of(url).partition("?")[0] if self._path_only else url
        return self._reversed.find(self._key(text)) or self._otherwise
