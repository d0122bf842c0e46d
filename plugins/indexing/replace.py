"""index-replace: rewrites fields with regular expressions."""

import re
from collections.abc import Callable

import attrs
import regex

from cobnut.extension_points import (
    REGEX_TIMEOUT,
    ConfigError,
    Configuration,
    Document,
    IndexingFilter,
    Page,
    RuleFile,
    Setting,
    host_of,
    java_regex,
    java_replacement,
)

_SETTING = "index.replace.regexp"
_RULE = re.compile(r"(.)((?:\\.|(?!\1).)+)\1((?:\\.|(?!\1).)*)\1?(\d*)")
_JAVA_FLAGS = {2: regex.IGNORECASE, 4: regex.VERBOSE, 8: regex.MULTILINE, 32: regex.DOTALL}


@attrs.frozen
class Rule:
    scope: "tuple[str, regex.Pattern[str]] | None"
    source: str
    destination: str
    pattern: "regex.Pattern[str]"
    replacement: "Callable[[regex.Match[str]], str]"


class ReplaceIndexingFilter(IndexingFilter):
    """Rewrites fields by regular expressions.

    Applies `field=/pattern/replacement/flags` or `source:destination=/.../.../`, one rule a line.

    A line `hostmatch=pattern` or `urlmatch=pattern` confines the rules below it; those by URL run last.
    """

    settings = (Setting(_SETTING, "", str, "Rules that rewrite fields, as in `title=/ - Example$//`."),)

    def __init__(self, conf: Configuration) -> None:
        file = RuleFile(f"{conf.origin(_SETTING)}: {_SETTING}", conf[_SETTING])
        self._rules: list[Rule] = []
        scope = None
        for number, line in file.lines():
            where = f"{file.name}:{number}"
            name, _, text = (part.strip() for part in line.partition("="))
            if name.lower() in ("hostmatch", "urlmatch"):
                scope = (name.lower().removesuffix("match"), java_regex(text, where))
            elif name and (rule := _RULE.fullmatch(text)):
                source, _, destination = (part.strip() for part in name.partition(":"))
                pattern = java_regex(rule[2], where, _flags(int(rule[4] or 0), where))
                replacement = java_replacement(rule[3], pattern, where)
                self._rules.append(Rule(scope, source, destination or source, pattern, replacement))
            else:
                raise file.error(number, f"expected field=/pattern/replacement/flags, not {line!r}")
        self._rules.sort(key=lambda rule: rule.scope is not None and rule.scope[0] == "url")

    def filter(self, document: Document, page: Page) -> Document:
        subjects = {"host": document.first("host", host_of(page.url)), "url": document.first("url", page.url)}
        for rule in self._rules:
            if rule.scope and not rule.scope[1].search(subjects[rule.scope[0]], timeout=REGEX_TIMEOUT):
                continue
            if values := document.fields.get(rule.source):
                document.fields[rule.destination] = [
                    rule.pattern.sub(rule.replacement, value, timeout=REGEX_TIMEOUT)
                    if isinstance(value, str)
                    else value
                    for value in values
                ]
        return document


def _flags(java: int, where: str) -> int:
    if java & ~sum(_JAVA_FLAGS):
        raise ConfigError(f"{where}: the flags must be a sum of 2 (ignore case), 4, 8 and 32, not {java}")
    return sum(flag for bit, flag in _JAVA_FLAGS.items() if java & bit)
