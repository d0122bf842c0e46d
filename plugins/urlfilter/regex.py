"""Filters whose rules are `+pattern` and `-pattern` lines, of which the first to match decides."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from cobnut.extension_points import (
    ConfigError,
    Configuration,
    ExemptionFilter,
    RuleFile,
    Setting,
    URLFilter,
    domain_of,
)

from .hosts import host_name, read_host, with_parents
from .patterns import Pattern
from .verdict import RuleList, Verdict

_EVERY_HOST = ""
_BRICS_OPERATOR = re.compile(r'\\.|\[(?:\\.|[^\]\\])*\]|([~&@#<"])')


class SignedRules:
    """The rules of one file. `>host` and `<` enclose those for one host or domain."""

    def __init__(self, file: RuleFile, read: Callable[[str, str], Pattern] = Pattern) -> None:
        self._otherwise = Verdict.unmatched(False, file)
        rules: defaultdict[str, list[tuple[Pattern, Verdict]]] = defaultdict(list)
        host = _EVERY_HOST
        for line, text in file.lines():
            if text[0] in "+-":
                pattern = read(text[1:].lstrip(), f"{file.name}:{line}")
                rules[host].append((pattern, Verdict.of(text[0] == "+", file, line, text)))
            elif text[0] == ">":
                host = read_host(text[1:].strip(), file, line)
            elif text[0] == "<":
                host = _EVERY_HOST
            else:
                raise file.error(line, f"a rule starts with + or -, and a comment with #: {text}")
        self._general = RuleList(rules.pop(_EVERY_HOST, []))
        self._by_host = {host: RuleList(own) for host, own in rules.items()}

    def matching(self, urls: Sequence[str]) -> list[Verdict | None]:
        """The verdict of the first rule that matches each URL."""
        found = self._general.firsts(urls)
        return list(map(self._earliest, urls, found)) if self._by_host else found

    def judge(self, url: str) -> Verdict:
        return self.matching([url])[0] or self._otherwise

    def _earliest(self, url: str, best: Verdict | None) -> Verdict | None:
        host = host_name(url)
        for name in filter(self._by_host.__contains__, with_parents(host)):
            own = self._by_host[name].first(url) if name == host or name == domain_of(host) else None
            if own and (best is None or own.line < best.line):
                best = own
        return best


class RegexURLFilter(URLFilter):
    """Accepts or rejects a URL by the first regular expression that is found in it."""

    settings = (
        Setting(
            "urlfilter.regex.file", "regex-urlfilter.txt", str, "The file of +pattern and -pattern rules."
        ),
        Setting("urlfilter.regex.rules", "", str, "The rules themselves, one a line, in place of the file."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._rules = SignedRules(conf.rules("urlfilter.regex.file", "urlfilter.regex.rules"))

    def filter_many(self, urls: Sequence[str]) -> list[str | None]:
        pairs = zip(urls, self._rules.matching(urls), strict=True)
        return [url if rule and rule.accepts else None for url, rule in pairs]

    def explain(self, url: str) -> str:
        return self._rules.judge(url).reason


class AutomatonURLFilter(RegexURLFilter):
    """Accepts or rejects a URL by the first regular expression that matches the whole of it."""

    settings = (
        Setting("urlfilter.automaton.file", "automaton-urlfilter.txt", str, "The file of full-match rules."),
        Setting(
            "urlfilter.automaton.rules", "", str, "The rules themselves, one a line, in place of the file."
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._rules = SignedRules(conf.rules("urlfilter.automaton.file", "urlfilter.automaton.rules"), _whole)


def _whole(text: str, where: str) -> Pattern:
    if operator := "".join(_BRICS_OPERATOR.findall(text))[:1]:
        hint = f"write \\{operator} for the character itself"
        raise ConfigError(f"{where}: the dk.brics operator {operator} is not supported; {hint}")
    Pattern(text, where)  # so that an error quotes what the user wrote
    return Pattern(f"^(?:{text})$", where)


class RegexExemptionFilter(ExemptionFilter):
    """Keeps the external links that its rules accept."""

    settings = (
        Setting(
            "db.ignore.external.exemptions.file",
            "db-ignore-external-exemptions.txt",
            str,
            "The file of +pattern and -pattern rules for external links that are followed all the same.",
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._rules = SignedRules(conf.rules("db.ignore.external.exemptions.file"))

    def exempts(self, source: str, target: str) -> bool:
        return self._rules.judge(target).accepts

    def explain(self, url: str) -> str:
        """The rule that decides a link to this URL."""
        return self._rules.judge(url).reason
