"""Filters whose rules are `+pattern` and `-pattern` lines, of which the first to match decides."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import attrs

from cobnut.extension_points import ConfigError, Configuration, ExemptionFilter, RuleFile, Setting, URLFilter, domain_of

from .hosts import host_name, read_host
from .patterns import Pattern, PatternList

_EVERY_HOST = ""
_BRICS_OPERATOR = re.compile(r'\\.|\[(?:\\.|[^\]\\])*\]|([~&@#<"])')


@attrs.frozen
class Rule:
    line: int
    text: str
    accepts: bool


class SignedRules:
    """The rules of one file. `>host` and `<` enclose those for one host or domain."""

    def __init__(self, file: RuleFile, pattern: Callable[[str, str], Pattern] = Pattern) -> None:
        self._name = file.name
        rules: defaultdict[str, list[Rule]] = defaultdict(list, {_EVERY_HOST: []})
        patterns: defaultdict[str, list[Pattern]] = defaultdict(list)
        host = _EVERY_HOST
        for line, text in file.lines():
            if text[0] in "+-":
                rules[host].append(Rule(line, text, text[0] == "+"))
                patterns[host].append(pattern(text[1:].lstrip(), f"{file.name}:{line}"))
            elif text[0] == ">":
                host = read_host(text[1:].strip(), file, line)
            elif text[0] == "<":
                host = _EVERY_HOST
            else:
                raise file.error(line, f"a rule starts with + or -, and a comment with #: {text}")
        self._blocks = {host: (PatternList(patterns[host]), [*rules[host], None]) for host in rules}

    def deciding(self, urls: Sequence[str]) -> list[Rule | None]:
        """The first rule that matches each URL."""
        patterns, rules = self._blocks[_EVERY_HOST]
        found = [rules[position] for position in patterns.first_matches(urls)]
        return list(map(self._earliest, urls, found)) if len(self._blocks) > 1 else found

    def _earliest(self, url: str, best: Rule | None) -> Rule | None:
        host = host_name(url)
        for name in {host, domain_of(host)} & self._blocks.keys():
            patterns, rules = self._blocks[name]
            if (rule := rules[patterns.first_match(url)]) and (best is None or rule.line < best.line):
                best = rule
        return best

    def explain(self, url: str) -> str:
        (rule,) = self.deciding([url])
        return f"{self._name}:{rule.line}: {rule.text}" if rule else f"{self._name}: no rule matches"


class RegexURLFilter(URLFilter):
    """Accepts or rejects a URL by the first regular expression that is found in it."""

    settings = (
        Setting("urlfilter.regex.file", "regex-urlfilter.txt", str, "The file of +pattern and -pattern rules."),
        Setting("urlfilter.regex.rules", "", str, "The rules themselves, one a line, in place of the file."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._rules = SignedRules(conf.rules("urlfilter.regex.file", "urlfilter.regex.rules"))

    def filter_many(self, urls: Sequence[str]) -> list[str | None]:
        pairs = zip(urls, self._rules.deciding(urls), strict=True)
        return [url if rule and rule.accepts else None for url, rule in pairs]

    def explain(self, url: str) -> str:
        return self._rules.explain(url)


class AutomatonURLFilter(RegexURLFilter):
    """Accepts or rejects a URL by the first regular expression that matches the whole of it."""

    settings = (
        Setting("urlfilter.automaton.file", "automaton-urlfilter.txt", str, "The file of full-match rules."),
        Setting("urlfilter.automaton.rules", "", str, "The rules themselves, one a line, in place of the file."),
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
        (rule,) = self._rules.deciding([target])
        return rule is not None and rule.accepts

    def explain(self, url: str) -> str:
        """The rule that decides a link to this URL."""
        return self._rules.explain(url)
