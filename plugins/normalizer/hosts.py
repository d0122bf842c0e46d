"""Normalizers whose rule files say, for each host, which of its equivalent URLs to keep."""

import re
from typing import NamedTuple

from cobnut.extension_points import Configuration, Normalizer, RuleFile, Setting

from ..urlfilter.hosts import read_host, read_host_pattern, rows, with_parents

_URL = re.compile(r"([^:/?#]+)(://(?:[^/?#]*@)?)(\[[^\]/]*\]|[^:/?#]+)(:[^/?#]*|)([^?#]*)(.*)", re.DOTALL)
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)(?::(?://)?)?")


class UrlParts(NamedTuple):
    """Joined, they are the URL again."""

    scheme: str
    separator: str
    host: str
    port: str
    path: str
    rest: str


def _settings(name: str, filename: str, lines: str) -> tuple[Setting, ...]:
    return (
        Setting(f"urlnormalizer.{name}.file", filename, str, f"The file of lines that {lines}."),
        Setting(f"urlnormalizer.{name}.rules", "", str, "Those lines themselves, in place of the file."),
    )


class ByHost(Normalizer):
    """Reads lines of a host and one more word, from the file or the rules that its two settings name."""

    second_column: str

    def __init__(self, conf: Configuration) -> None:
        file = conf.rules(self.settings[0].name, self.settings[1].name)
        self._rules: dict[str, str] = {}
        for line, (host, word) in rows(file, "HOST", self.second_column):
            host = read_host_pattern(host, file, line)
            self._rules[host] = self.read(host, word.lower(), file, line)

    def normalize(self, url: str, scope: str) -> str:
        if self._rules and (parts := _URL.match(url)):
            for key in self.keys(parts[3].lower()):
                if key in self._rules:
                    return "".join(self.rewrite(UrlParts(*parts.groups()), self._rules[key]))
        return url

    def keys(self, host: str) -> list[str]:
        """The entries that would cover a host, the winning one first."""
        return [host, *(f"*.{name}" for name in with_parents(host))]

    def read(self, host: str, word: str, file: RuleFile, line: int) -> str:
        """The second word of a line, checked."""
        raise NotImplementedError

    def rewrite(self, url: UrlParts, word: str) -> UrlParts:
        raise NotImplementedError


class HostNormalizer(ByHost):
    """Replaces a host by the one that it is an alias of."""

    settings = _settings("hosts", "host-urlnormalizer.txt", "give a host and the host to use for it")
    second_column = "TARGET"

    def keys(self, host: str) -> list[str]:
        # Unlike the others, and as in Nutch: the widest wildcard wins, and it leaves out the bare name.
        return [host, *super().keys(host)[:1:-1]]

    def read(self, host: str, word: str, file: RuleFile, line: int) -> str:
        if host.startswith("*.") and host.count(".") < 2:
            raise file.error(line, f"{host} would merge a whole top-level domain into one host")
        return read_host(word, file, line)

    def rewrite(self, url: UrlParts, word: str) -> UrlParts:
        return url._replace(host=word)


class ProtocolNormalizer(ByHost):
    """Gives all the URLs of a host one scheme, unless they name a port."""

    settings = _settings("protocols", "protocols.txt", "give a host and its scheme")
    second_column = "SCHEME"

    def read(self, host: str, word: str, file: RuleFile, line: int) -> str:
        if not (scheme := _SCHEME.fullmatch(word)) or "." in word:
            raise file.error(line, f"expected a scheme such as https after the host, not: {word}")
        return scheme[1]

    def rewrite(self, url: UrlParts, word: str) -> UrlParts:
        return url if url.port else url._replace(scheme=word)


class SlashNormalizer(ByHost):
    """Adds or removes the slash at the end of a host's paths."""

    settings = _settings("slashes", "slashes.txt", "give a host and + to add a final slash or - to remove it")
    second_column = "+|-"

    def read(self, host: str, word: str, file: RuleFile, line: int) -> str:
        if word not in ("+", "-"):
            raise file.error(line, f"expected + or - after the host, not: {word}")
        return word

    def rewrite(self, url: UrlParts, word: str) -> UrlParts:
        if word == "-":
            return url._replace(path=url.path.rstrip("/") or "/")
        # A dot near the end suggests a file name.
        return url if url.path.endswith("/") or "." in url.path[-6:] else url._replace(path=url.path + "/")
