"""Rewrites URLs by the patterns and substitutions in regex-normalize.xml."""

from collections.abc import Sequence

from cobnut.extension_points import (
    ConfigError,
    Configuration,
    Normalizer,
    RuleFile,
    Setting,
    java_replacement,
)

from ..urlfilter.patterns import Pattern, PatternList

_FILE, _RULES = "urlnormalizer.regex.file", "urlnormalizer.regex.rules"
_SCOPES = ("default", "inject", "outlink", "fetcher", "crawldb", "linkdb", "indexer")


class Rewrites:
    """The rules of one file."""

    def __init__(self, file: RuleFile) -> None:
        self._name = file.name
        patterns, self._replacements = [], []
        for number, element in enumerate(file.xml("regex-normalize"), 1):
            where = f"{file.name}: rule {number}"
            text, template = (element.findtext(tag, "").strip() for tag in ("pattern", "substitution"))
            if (
                element.tag != "regex"
                or not text
                or {child.tag for child in element} != {"pattern", "substitution"}
            ):
                raise ConfigError(f"{where}: expected <regex> holding a <pattern> and a <substitution>")
            patterns.append(pattern := Pattern(text, where))
            self._replacements.append(java_replacement(template, pattern.compiled, where))
        self._patterns = PatternList(patterns)

    def apply(self, urls: Sequence[str]) -> list[str]:
        end = len(self._replacements)
        pairs = zip(urls, self._patterns.first_matches(urls), strict=True)
        return [url if position == end else self._rewrite(url, position) for url, position in pairs]

    def explain(self, url: str) -> str | None:
        for position, pattern in enumerate(self._patterns.patterns):
            if pattern.replace(self._replacements[position], url) != url:
                return f"{self._name}: rule {position + 1}"
        return None

    def _rewrite(self, url: str, position: int) -> str:
        while position < len(self._replacements):
            url = self._patterns.patterns[position].replace(self._replacements[position], url)
            position = self._patterns.first_match(url, position + 1)
        return url


class RegexNormalizer(Normalizer):
    """Rewrites URLs by regular expressions; the packaged ones remove session ids and click trackers."""

    settings = (
        Setting(_FILE, "regex-normalize.xml", str, "The XML file of patterns and their substitutions."),
        Setting(_RULES, "", str, "That XML itself, in place of the file."),
        *(Setting(f"{_FILE}.{scope}", "", str, f"Another file for the scope {scope}.") for scope in _SCOPES),
    )

    def __init__(self, conf: Configuration) -> None:
        self._usual = Rewrites(conf.rules(_FILE, _RULES))
        scopes = [scope for scope in _SCOPES if conf.get(f"{_FILE}.{scope}")]
        self._by_scope = {scope: Rewrites(conf.rules(f"{_FILE}.{scope}")) for scope in scopes}

    def normalize_many(self, urls: Sequence[str], scope: str) -> list[str]:
        return self._by_scope.get(scope, self._usual).apply(urls)

    def explain(self, url: str, scope: str) -> str | None:
        return self._by_scope.get(scope, self._usual).explain(url)
