"""Finds the first of a user's patterns that matches a URL, quickly for many URLs and for many patterns.

A pattern's own search defines the answer. What stands around it only saves searches: a pattern is passed over
when the URL lacks text that it requires, and a large batch is searched by Polars where the syntax is common.
"""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from re import _parser  # type: ignore[attr-defined]  # the only way to a pattern's structure
from typing import TYPE_CHECKING, Any

from cobnut.extension_points import REGEX_TIMEOUT, java_regex

if TYPE_CHECKING:
    import polars as pl
    import regex

_LARGE_BATCH = 1000
_FEW_PATTERNS = 30
_MOST_PATTERNS_FOR_POLARS = 100  # it makes a pass for each, so past this the keys are quicker
_KEY_LENGTH = 4
_MOST_WAYS = 32

_LEADING_WILDCARD = re.compile(r"^(\(\?i\))?\^?\.\*\??(?![*+?{])")

# The syntax that Java and Polars read alike. Among what it leaves out: \< and \>, word edges to Polars,
# operations on classes, possessive repeats, back-references, and every flag but a leading (?i).
_ESCAPE = r"\\[dDwWsS!-/:;=?@\[-`{-~]"
_CLASS = rf"\[\^?(?:(?!&&|--|~~)[^\\\[\]]|{_ESCAPE})++\]"
_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})\??(?![*+?{])"
_GROUP_START = r"\((?:\?:|(?!\?))"
_PLAIN = r"[^\\\[\]{}(*+?]"
_COMMON_SYNTAX = re.compile(rf"(?:\(\?i\))?(?:{_ESCAPE}|\\b|{_CLASS}|{_REPEAT}|{_GROUP_START}|{_PLAIN})*+")
# Polars has no look-arounds, and a pattern without them only matches more. Group 1 is text to step over.
_LOOKAROUND = re.compile(rf"(\\.|{_CLASS})|\(\?<?[=!](?:\\.|{_CLASS}|[^\\\[()])*+\)")


class Pattern:
    """A regular expression in Java's syntax, and the place where the user wrote it."""

    def __init__(self, text: str, where: str) -> None:
        self.text, self.where = text, where
        self._hopeless: set[str] = set()
        # Compiling is slow, and most patterns of a long list are never needed: parsing checks them too.
        tree = _parse(text)
        if tree is None:
            tree = _parse(self.compiled.pattern) or ()
        self.ways = _ways(tree)
        """A URL that matches holds, with its case folded, all the texts of at least one of these sets."""
        self.required = max(sorted(set.intersection(*self.ways)), key=len, default="")

    @cached_property
    def compiled(self) -> "regex.Pattern[str]":
        return java_regex(self.text, self.where)

    @cached_property
    def _search(self) -> Callable[..., object]:
        # A leading .* changes no answer, and makes a failing search quadratic.
        shorter = _LEADING_WILDCARD.sub(r"\1", self.text)
        return (self.compiled if shorter == self.text else java_regex(shorter, self.where)).search

    def finds(self, url: str) -> bool:
        return self._in_time(self._search, url) is not None

    def replace(self, replacement: "Callable[[regex.Match[str]], str]", url: str) -> str:
        return str(self._in_time(partial(self.compiled.sub, replacement), url))

    def _in_time(self, work: Callable[..., object], url: str) -> object:
        # The caller repeats a failed batch in halves, which must not cost the wait each time.
        if url not in self._hopeless:
            try:
                return work(url, timeout=REGEX_TIMEOUT)
            except TimeoutError:
                self._hopeless.add(url)
        raise TimeoutError(f"{self.where}: the pattern took over {REGEX_TIMEOUT:g} s; avoid nested repeats")

    def for_polars(self) -> tuple[str, bool]:
        """A pattern that finds at least the same URLs of printable ASCII, and whether it finds no others."""
        import polars as pl

        wider = _LOOKAROUND.sub(lambda match: match[1] or "(?:)", self.text)
        common = wider.isascii() and _COMMON_SYNTAX.fullmatch(wider)
        if common and not pl.Series([""]).str.contains(wider, strict=False).has_nulls():
            return wider, wider == self.text
        return f"(?i){pl.escape_regex(self.required)}", False


def _parse(pattern: str) -> Any:
    """The pattern's top-level nodes, or None if Python's own parser does not read it as Java does."""
    with warnings.catch_warnings(action="error"):
        try:
            return _parser.parse(pattern)
        except (re.error, Warning, OverflowError):
            return None


def _ways(nodes: Any) -> list[set[str]]:
    ways: list[set[str]] = [set()]
    for options in _choices(nodes):
        if len(ways) * len(options) <= _MOST_WAYS:
            ways = [way | option for way in ways for option in options]
    return ways


def _choices(nodes: Any) -> Iterator[list[set[str]]]:
    """The ways to match each part of a sequence that requires some text."""
    for kind, run in groupby(nodes, itemgetter(0)):
        values = [value for _, value in run]
        if kind is _parser.LITERAL:
            yield [{"".join(map(chr, values)).casefold()}]
        elif kind is _parser.SUBPATTERN:
            yield from (_ways(inner) for *_, inner in values)
        elif kind is _parser.MAX_REPEAT:
            yield from (_ways(inner) for least, _, inner in values if least)
        elif kind is _parser.BRANCH:
            yield from ([way for branch in branches for way in _ways(branch)] for _, branches in values)


class PatternList:
    """Patterns in order. A position equal to their number means that none matched."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        self._by_key: defaultdict[str, list[tuple[int, set[str]]]] = defaultdict(list)
        self._unkeyed = list(range(len(patterns))) if len(patterns) <= _FEW_PATTERNS else self._file_by_key()

    def _file_by_key(self) -> list[int]:
        """File patterns under the rarest few letters of each of their ways; return those that have none."""
        keys = [[_keys(*way) for way in pattern.ways] for pattern in self.patterns]
        uses = Counter(key for ways in keys for way in ways for key in way)
        for position, ways in enumerate(keys):
            for way, texts in zip(ways, self.patterns[position].ways, strict=True) if all(ways) else ():
                self._by_key[min(way, key=uses.__getitem__)].append((position, texts))
        return [position for position, ways in enumerate(keys) if not all(ways)]

    def first_match(self, url: str, start: int = 0) -> int:
        """The position of the first pattern from `start` on that is found in the URL."""
        return self._first(url, self._by_key.keys() & _keys(url.casefold()) if self._by_key else (), start)

    def _first(self, url: str, keys: Iterable[str], start: int = 0) -> int:
        """`first_match`, given the keys that the URL holds."""
        holds = url.casefold().__contains__
        filed = {position for key in keys for position, texts in self._by_key[key] if all(map(holds, texts))}
        for position in sorted(filed.union(self._unkeyed)) if filed else self._unkeyed:
            pattern = self.patterns[position]
            if position >= start and holds(pattern.required) and pattern.finds(url):
                return position
        return len(self.patterns)

    def first_matches(self, urls: Sequence[str]) -> list[int]:
        """`first_match` for each URL."""
        if len(urls) < _LARGE_BATCH:
            return list(map(self.first_match, urls))
        import polars as pl

        plain = urls if all(map(str.isascii, urls)) else [url if url.isascii() else "\n" for url in urls]
        texts = pl.Series("url", plain, pl.String)
        if len(self.patterns) > _MOST_PATTERNS_FOR_POLARS:
            keys = pl.Series([list(self._by_key)], dtype=pl.List(pl.String))
            held = texts.str.to_lowercase().str.extract_many(keys, overlapping=True)
            pairs = zip(urls, held.to_list(), strict=True)
            return [self._first(url, own) if url.isascii() else self.first_match(url) for url, own in pairs]
        guesses = texts.to_frame().select(self._guess).to_series()
        positions: list[int] = guesses.to_list()
        for row in (guesses < 0).arg_true():
            positions[row] = self.first_match(urls[row], ~positions[row])
        return positions

    @cached_property
    def _guess(self) -> "pl.Expr":
        """The first match or, as its complement, the position from which `first_match` must go on."""
        import polars as pl

        contains = pl.col("url").str.contains
        guess: Any = pl.when(contains("[^ -~]")).then(~0)
        for position, pattern in enumerate(self.patterns):
            wider, exact = pattern.for_polars()
            guess = guess.when(contains(wider)).then(position if exact else ~position)
        return guess.otherwise(len(self.patterns))  # type: ignore[no-any-return]


def _keys(*texts: str) -> set[str]:
    return {text[i : i + _KEY_LENGTH] for text in texts for i in range(len(text) - _KEY_LENGTH + 1)}
