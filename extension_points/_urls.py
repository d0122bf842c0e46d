"""Small URL helpers. All but `resolve` expect an absolute URL that has been normalized."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

from ada_url import join_url

_PARTS = re.compile(r"([^:/?#]*):(?://(?:[^/?#]*@)?((\[[^\]/]*\]|[^:/?#]*)[^/?#]*))?([^#]*)|")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


def _parts(url: str) -> re.Match[str]:
    parts = _PARTS.match(url)
    assert parts  # the pattern's last alternative matches anything
    return parts


def host_of(url: str) -> str:
    """`example.org` for `https://example.org:8443/a`; empty if the URL has no host."""
    return _parts(url)[3] or ""


def site_of(url: str) -> str:
    """The host, with the port if the URL gives one."""
    return _parts(url)[2] or ""


def origin_of(url: str) -> str:
    """The scheme, host and port: what one robots.txt governs."""
    parts = _parts(url)
    return f"{parts[1]}://{parts[2] or ''}"


def path_of(url: str) -> str:
    """The path and the query."""
    return _parts(url)[4] or "/"


@cache
def _suffixes(private: bool) -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(only_icann=not private)


def domain_of(host: str, *, private: bool = False) -> str:
    """The registered domain of a host; an IP address or a bare name stands for itself.

    With `private`, suffixes such as `github.io` count too, so each of their tenants is a domain.
    """
    if host.startswith("[") or host.rpartition(".")[2].isdigit():
        return host
    return _suffixes(private).privatesuffix(host) or host


def resolve(base: str, reference: str, encoding: str = "utf-8") -> str:
    """The URL that a browser makes of a link. Raises `ValueError` if there is none.

    A query is encoded in the page's `encoding`, and a path always in UTF-8 (WHATWG URL, query state).
    """
    if not reference.isascii() and "?" in reference and not encoding.startswith("utf"):

        def escape(text: re.Match[str]) -> str:
            return quote(text[0].encode(encoding, "xmlcharrefreplace"), safe="")

        path, _, query = reference.partition("?")
        reference = f"{path}?{_NON_ASCII.sub(escape, query)}"
    return join_url(base, reference)
