"""One spelling for each URL: the WHATWG URL standard's, with uniform percent-escapes (RFC 3986, 6.2.2)."""

import re
import string
from collections.abc import Sequence
from urllib.parse import quote

from cobnut.extension_points import Configuration, Normalizer, Setting, resolve

_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_PARTS = re.compile(r"([^:]*)://([^/?]*@)?([^/?]*)([^?]*)(.*)")
# In upper case, and not for an unreserved character.
_KEPT_HEX = r"(?:[0189A-F][0-9A-F]|2[0-9A-CF]|3[A-F]|[46]0|5[B-E]|7[B-DF])"
_TO_RESPELL = re.compile(rf"%(?!{_KEPT_HEX})(?:[0-9a-fA-F]{{2}})?|[\[\]^`{{|}}]")
_SLASHES = re.compile("//+")
_FINAL_DOT = re.compile(r"(?<=[^.])\.(?=(?::\d+)?$)")

# Most URLs need no change, and this says so in a tenth of the time that parsing takes. It may miss some.
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_LABEL = r"[a-z0-9]++(?:[-_][a-z0-9]++)*+"  # never xn--
_PUNCTUATION = "_~!$&()+*,;=:@-"
_IN_QUERY = rf"[a-zA-Z0-9./?{_PUNCTUATION}]*+"
_NORMAL = (
    rf"https?://(?:(?:{_LABEL}\.)*+[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+|(?:{_OCTET}\.){{3}}{_OCTET})"
    r"(?::(?:[1-5][0-9]{4}|[1-9][0-9]{3}))?"
    rf"/(?:(?:[a-zA-Z0-9'{_PUNCTUATION}]|%{_KEPT_HEX})[a-zA-Z0-9'.{_PUNCTUATION}]*+/?)*+"
    rf"(?:\?{_IN_QUERY}(?:%{_KEPT_HEX}{_IN_QUERY})*+)?"
)
_ALREADY_NORMAL = re.compile(_NORMAL).fullmatch
_LARGE_BATCH = 1000


def _doubtful(urls: Sequence[str]) -> list[int]:
    """The positions of the URLs that may need a change."""
    if len(urls) < _LARGE_BATCH:
        return [position for position, url in enumerate(urls) if not _ALREADY_NORMAL(url)]
    import polars as pl

    pattern = _NORMAL.replace("*+", "*").replace("++", "+")  # Polars never backtracks
    plain = urls if all(map(str.isascii, urls)) else [url if url.isascii() else "" for url in urls]
    return (~pl.Series(plain, dtype=pl.String).str.contains(f"^{pattern}$")).arg_true().to_list()


def _respell(match: re.Match[str]) -> str:
    text = match[0]
    if len(text) == 1:
        return quote(text)
    character = chr(int(text[1:], 16))
    return character if character in _UNRESERVED else text.upper()


class BasicNormalizer(Normalizer):
    """Spells a URL as a browser does, without its fragment, and with uniform percent-escapes."""

    settings = (
        Setting(
            "urlnormalizer.basic.host.trim-trailing-dot", False, bool, "Remove a dot that ends the host."
        ),
        Setting(
            "urlnormalizer.basic.slashes.merge",
            False,
            bool,
            "Merge repeated slashes in the path, as Nutch does; some servers give them a meaning.",
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._trim_dot = conf.get_bool("urlnormalizer.basic.host.trim-trailing-dot")
        self._merge_slashes = conf.get_bool("urlnormalizer.basic.slashes.merge")

    def normalize_many(self, urls: Sequence[str], scope: str) -> list[str | None]:
        normal: list[str | None] = list(urls)
        for position in _doubtful(urls):
            normal[position] = self.rewrite(urls[position])
        return normal

    def rewrite(self, url: str) -> str | None:
        """The normal form of any text, or None if it is not an absolute URL."""
        try:
            # Against this base, only an absolute URL or a bare fragment resolves.
            url = resolve("about:", url.strip()).partition("#")[0]
        except ValueError:
            return None
        if not (parts := _PARTS.match(url)):
            return None if url == "about:" else url
        scheme, userinfo, site, path, query = parts.groups("")
        if scheme in ("http", "https"):
            userinfo = ""
        if self._trim_dot:
            site = _FINAL_DOT.sub("", site)
        if self._merge_slashes:
            path = _SLASHES.sub("/", path)
        return f"{scheme}://{userinfo}{site}{_TO_RESPELL.sub(_respell, path + query)}"
