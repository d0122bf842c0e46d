"""Cookies as RFC 6265 has them, except that each goes back only to the host and port that set it."""

import math
import re
import time
from typing import NamedTuple

from cobnut.extension_points import host_of, path_of, site_of

from ..network import http_time

_MAX_COOKIE = 4096
_MAX_COOKIES = 50
_MAX_HEADER = 8000
"""Bytes of a site's cookies in all. Common servers refuse a longer header, and so every later request."""
_MAX_SITES = 10_000
_SECONDS = re.compile(r"-?[0-9]{1,18}")


class _Cookie(NamedTuple):
    name: str
    value: str
    path: str
    expires: float
    secure: bool

    def suits(self, path: str) -> bool:
        """Section 5.1.4."""
        return path == self.path or path.startswith(self.path.removesuffix("/") + "/")


def _expiry(attributes: dict[str, str]) -> float:
    if _SECONDS.fullmatch(attributes.get("max-age", "")):
        return time.time() + int(attributes["max-age"])
    moment = http_time(attributes.get("expires", ""))
    return math.inf if moment is None else moment


def _parse(url: str, header: str) -> _Cookie | None:
    """Section 5.2."""
    pair, *rest = header.split(";")
    name, equals, value = (part.strip() for part in pair.partition("="))
    attributes = {k.strip().lower(): v.strip() for k, _, v in (part.partition("=") for part in rest)}
    domain = attributes.get("domain", "").lstrip(".").lower()
    is_foreign = domain and not f".{host_of(url)}".endswith(f".{domain}")
    if not (name and equals) or is_foreign or len(header) > _MAX_COOKIE:
        return None
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = path_of(url).partition("?")[0].rpartition("/")[0] or "/"
    return _Cookie(name, value, path, _expiry(attributes), "secure" in attributes)


class CookieJar:
    """When it is full, the cookies and the sites that were set longest ago go first."""

    def __init__(self) -> None:
        self._sites: dict[str, list[_Cookie]] = {}

    def store(self, url: str, header: str) -> None:
        if not (new := _parse(url, header)):
            return
        site, now = site_of(url), time.time()
        cookies = [old for old in self._sites.pop(site, ()) if (old.name, old.path) != (new.name, new.path)]
        cookies = [cookie for cookie in (*cookies, new) if cookie.expires > now][-_MAX_COOKIES:]
        while (
            sum(len(cookie.name) + len(cookie.value) + len(cookie.path) + 3 for cookie in cookies)
            > _MAX_HEADER
        ):
            del cookies[0]
        self._sites[site] = cookies
        if len(self._sites) > _MAX_SITES:
            del self._sites[next(iter(self._sites))]

    def header(self, url: str, configured: str) -> str:
        """The Cookie header for a URL. A cookie that the server set replaces a configured one."""
        if not self._sites or not (cookies := self._sites.get(site_of(url))):
            return configured
        path, now, secure = path_of(url).partition("?")[0], time.time(), url.startswith("https:")
        due = [c for c in cookies if c.expires > now and (secure or not c.secure) and c.suits(path)]
        due.sort(key=lambda cookie: -len(cookie.path))
        names = {"", *(cookie.name for cookie in due)}
        kept = [pair.strip() for pair in configured.split(";") if pair.partition("=")[0].strip() not in names]
        return "; ".join([*(f"{cookie.name}={cookie.value}" for cookie in due), *kept])
