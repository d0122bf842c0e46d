"""What the built-in filters share: each answer comes with the rule behind it."""

from collections.abc import Sequence
from typing import NamedTuple

from cobnut.extension_points import RuleFile, URLFilter

from .patterns import Pattern, PatternList


class Verdict(NamedTuple):
    accepts: bool
    reason: str
    line: int = 0

    @classmethod
    def of(cls, accepts: bool, file: RuleFile, line: int, rule: str) -> "Verdict":
        return cls(accepts, f"{file.name}:{line}: {rule}", line)

    @classmethod
    def unmatched(cls, accepts: bool, file: RuleFile) -> "Verdict":
        return cls(accepts, f"{file.name}: no rule matches")


class RuleList:
    """Patterns with their verdicts, of which the first to match decides."""

    def __init__(self, rules: Sequence[tuple[Pattern, Verdict]]) -> None:
        self._patterns = PatternList([pattern for pattern, _ in rules])
        self._verdicts = [*(verdict for _, verdict in rules), None]

    def first(self, text: str) -> Verdict | None:
        return self._verdicts[self._patterns.first_match(text)]

    def firsts(self, texts: Sequence[str]) -> list[Verdict | None]:
        return list(map(self._verdicts.__getitem__, self._patterns.first_matches(texts)))


class ReasonedFilter(URLFilter):
    """A filter whose answer and explanation both come from `judge`, so they cannot disagree."""

    def judge(self, url: str) -> Verdict:
        raise NotImplementedError

    def filter(self, url: str) -> str | None:
        return url if self.judge(url).accepts else None

    def explain(self, url: str) -> str:
        return self.judge(url).reason
