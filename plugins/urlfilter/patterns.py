"""Finds the first of a user's patterns that matches a URL, quickly for many URLs and for many patterns.

A pattern's own search defines the answer. What stands around it only saves searches: a pattern is passed over
when the URL lacks text that it requires, and a large batch is searched by Polars where the syntax is common.
"""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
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
_MOST_PATTERNS_FOR_POLARS = 100
_KEY_LENGTH = 4

_LEADING_WILDCARD = re.compile(r"^(\(\?i\))?\^?\.\*\??(?![*+?{])")
_ESCAPE = r"\\[dDwWsS!-/:;=?@\[-`{-~]"
_CLASS = rf"\[\^?(?:(?!&&|--|~~)[^\\\[\]]|{_ESCAPE})++\]"
_TOKEN = (
    rf"{_ESCAPE}|\\b|{_CLASS}|(?:[*+?]|\{{\d+(?:,\d*)?\}})\??(?![*+?{{])|\((?:\?:|(?!\?))|[^\\\[\]{{}}(*+?]"
)
_COMMON_SYNTAX = re.compile(rf"(?:\(\?i\))?(?:{_TOKEN})*+")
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
        self.literals = [literal.lower() for literal in _literals(tree) if literal.isascii()]
        """Pieces of text that every match holds, in lower case."""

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
        return "", False


def _parse(pattern: str) -> Any:
    """The pattern's top-level nodes, or None if Python's own parser does not read it as Java does."""
    with warnings.catch_warnings(action="error"):
        try:
            return _parser.parse(pattern)
        except (re.error, Warning, OverflowError):
            return None


def _literals(nodes: Any) -> Iterator[str]:
    for kind, run in groupby(nodes, itemgetter(0)):
        if kind is _parser.LITERAL:
            yield "".join(chr(code) for _, code in run)
        elif kind in (_parser.SUBPATTERN, _parser.MAX_REPEAT):
            for _, (least, *_, inner) in run:
                if kind is _parser.SUBPATTERN or least > 0:
                    yield from _literals(inner)


class PatternList:
    """Patterns in order. A position equal to their number means that none matched."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        self._required = [max(pattern.literals, key=len, default="") for pattern in patterns]
        self._by_key: defaultdict[str, list[int]] = defaultdict(list)
        self._unkeyed: list[int] = []
        # In a long list each pattern is filed under the rarest few letters that it requires.
        keys = [_keys(*pattern.literals) if len(patterns) > _FEW_PATTERNS else set() for pattern in patterns]
        uses = Counter(key for own in keys for key in own)
        for position, own in enumerate(keys):
            (self._by_key[min(own, key=uses.__getitem__)] if own else self._unkeyed).append(position)

    def first_match(self, url: str, start: int = 0) -> int:
        """The position of the first pattern from `start` on that is found in the URL."""
        lowered, positions = url.lower(), self._unkeyed
        if self._by_key:
            keyed = [position for key in _keys(lowered) for position in self._by_key.get(key, ())]
            positions = sorted(positions + keyed)
        for position in positions:
            if (
                position >= start
                and self._required[position] in lowered
                and self.patterns[position].finds(url)
            ):
                return position
        return len(self.patterns)

    def first_matches(self, urls: Sequence[str]) -> list[int]:
        """`first_match` for each URL."""
        if len(urls) < _LARGE_BATCH or len(self.patterns) > _MOST_PATTERNS_FOR_POLARS:
            return list(map(self.first_match, urls))
        import polars as pl

        plain = urls if all(map(str.isascii, urls)) else [url if url.isascii() else "\n" for url in urls]
        guesses = pl.DataFrame({"url": plain}, {"url": pl.String}).select(self._guess).to_series()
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
