"""The normalizer and filter chains, and the limits that every URL must meet."""

import re
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from cobnut.extension_points import (
    Configuration,
    Extension,
    Normalizer,
    Protocol,
    URLFilter,
    current_counters,
)

from .calls import call_batch, is_built_in
from .config.layers import OVERRIDES
from .discovery import plugin_id
from .runtime import Runtime

NOT_A_URL = "not a URL"
TOO_LONG = "URL too long (db.max.outlink.length)"

_STANDARD_SCHEMES = ("http", "https", "ftp", "file")
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
_ABOUT_URLS = re.compile(
    r"plugin\.|urlfilter|urlnormalizer|http\.(agent\.name|robot)|crawl\.traps|db\.max\.outlink"
)


def url_options(conf: Configuration) -> dict[str, Any]:
    """The conf folders, and the options that decide on URLs, for a crawl to remember. None is a secret."""
    given = {name: value.raw for name, value in conf.values.items() if value.origin == OVERRIDES}
    return {
        "conf": list(map(str, conf.folders[:-1])),
        "settings": {name: raw for name, raw in given.items() if _ABOUT_URLS.match(name)},
    }


def without_login(text: str) -> str:
    return _USERINFO.sub("", text, count=1)


def shown(text: str) -> str:
    """A refused URL as it may be stored and printed: without a password, and of bounded length."""
    return without_login(text)[:500]


class Verdicts:
    """A batch of URLs on their way through the gate. A refused URL keeps its last spelling."""

    def __init__(self, urls: Sequence[str]) -> None:
        self.urls = list(urls)
        self.refusals: dict[int, str] = {}
        """The reason for each refused position."""

    def refuse(self, judge: Callable[[str], str | None]) -> None:
        """Refuse each URL for which `judge` gives a reason."""
        for position, reason in enumerate(map(judge, self.urls)):
            if reason:
                self.refusals.setdefault(position, reason)

    def refuse_unless(self, prefixes: tuple[str, ...], judge: Callable[[str], str | None]) -> None:
        """Like `refuse`, for the URLs that start with none of `prefixes`, which are few."""
        if not all(map(str.startswith, self.urls, repeat(prefixes))):
            self.refuse(lambda url: None if url.startswith(prefixes) else judge(url))

    def apply(
        self, plugin: Extension, method: Callable[[list[str]], Sequence[str | None]], reason: str
    ) -> None:
        """Pass the URLs still standing through a plugin, which answers None to refuse one."""
        positions: Sequence[int] = range(len(self.urls))
        urls = self.urls
        if self.refusals:
            positions = [position for position in positions if position not in self.refusals]
            urls = [urls[position] for position in positions]
        answers: list[Any] = []
        if urls:
            for piece in call_batch(plugin, method, urls, lambda _, failure: [failure]):
                answers += piece
        if answers == urls:
            return
        refused = len(self.refusals)
        for position, answer in zip(positions, answers, strict=True):
            if answer and isinstance(answer, str):
                self.urls[position] = answer
            elif answer is not True:  # a filter written as a predicate means to keep the URL
                self.refusals[position] = getattr(answer, "reason", reason)
        current_counters().add("plugin_drops", plugin.id, len(self.refusals) - refused)

    def __getitem__(self, position: int) -> tuple[str, str | None]:
        return self.urls[position], self.refusals.get(position)


class Gate:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        conf = runtime.conf
        self.filters = runtime.chain(URLFilter)
        self._max_length = conf.get_limit("db.max.outlink.length")
        self._passes = conf.get_int("urlnormalizer.loop.count")
        protocols: list[Any] = [entry.kind for entry in runtime.registry.ordered(Protocol, conf)]
        self._fetchable = tuple(f"{scheme}:" for protocol in protocols for scheme in protocol.schemes)
        self._known = (*self._fetchable, *(f"{scheme}:" for scheme in _STANDARD_SCHEMES))

    def admit(
        self, urls: Sequence[str], scope: str, *, normalize: bool = True, filter: bool = True
    ) -> Verdicts:
        """Everything that a URL must pass to enter the crawl, but for the crawl's scope."""
        verdicts = Verdicts(urls)
        if urls and max(map(len, urls)) > self._max_length:
            verdicts.refuse(lambda url: TOO_LONG if len(url) > self._max_length else None)
        if normalize:
            self.normalize(verdicts, scope)
        if filter:
            self.filter(verdicts)
        verdicts.refuse_unless(self._fetchable, _missing_protocol)
        return verdicts

    def normalizers(self, scope: str) -> list[Normalizer]:
        """The chain for one scope, which `urlnormalizer.scope.SCOPE` and `.order.SCOPE` may alter."""
        conf = self._runtime.conf
        only = [plugin_id(name) for name in conf[f"urlnormalizer.scope.{scope}"].split()]
        first = [plugin_id(name) for name in conf[f"urlnormalizer.order.{scope}"].split()]
        chain = [plugin for plugin in self._runtime.chain(Normalizer) if not only or plugin.id in only]
        return sorted(chain, key=lambda plugin: first.index(plugin.id) if plugin.id in first else len(first))

    def normalize(self, verdicts: Verdicts, scope: str) -> Verdicts:
        for _ in range(self._passes):
            before = list(verdicts.urls)
            for plugin in self.normalizers(scope):
                reason = NOT_A_URL if is_built_in(plugin) else f"{NOT_A_URL} according to {plugin.id}"
                verdicts.apply(plugin, lambda urls, p=plugin: p.normalize_many(urls, scope), reason)  # type: ignore[misc]
            if verdicts.urls == before:
                break
        verdicts.refuse_unless(self._known, lambda _: "unknown scheme")
        return verdicts

    def filter(self, verdicts: Verdicts) -> Verdicts:
        for plugin in self.filters:
            verdicts.apply(plugin, plugin.filter_many, f"filtered by {plugin.id}")
        return verdicts

    def explained(self, url: str, reason: str) -> str:
        """A reason for refusing the URL, with the rule or the missing plugin if one can be named."""
        if (scheme := url.partition(":")[0]) in ("file", "ftp") and reason == _missing_protocol(url):
            return f"{reason} (add protocol-{scheme} to plugin.includes)"
        rules = (plugin.explain(url) for plugin in self.filters if reason == f"filtered by {plugin.id}")
        return f"{reason} ({rule})" if (rule := next(rules, None)) else reason


def _missing_protocol(url: str) -> str:
    scheme, colon, _ = url.partition(":")
    return f"no protocol plugin for {scheme[:20]}: is enabled" if colon else NOT_A_URL
