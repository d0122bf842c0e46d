"""Fetches what pages ask for, and keeps what they share, since each request costs a host's delay."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from cobnut.extension_points import FetchError, Response, resolve

_MAX_BYTES = 64 << 20
_MAX_REDIRECTS = 10
_SECONDS = 600
_FRESH_FOR = re.compile(r"\bmax-age=(\d{1,10})")


def header(response: Response, name: str) -> str:
    return next((value for key, value in response.headers if key.lower() == name), "")


class Resource(NamedTuple):
    url: str
    """After any redirects."""
    response: Response
    expires: float

    @property
    def size(self) -> int:
        return (
            len(self.response.body)
            + sum(len(name + value) + 200 for name, value in self.response.headers)
            + 500
        )


class Resources:
    def __init__(self) -> None:
        self._kept: dict[str, Resource] = {}
        self._size = 0

    async def get(self, url: str, fetch: Callable[[str], Awaitable[Response]], *, is_code: bool) -> Resource:
        """Code is kept whatever its headers say; data only while they call it fresh."""
        resource = self._kept.get(url)
        if not resource or resource.expires < time.monotonic():
            final, response = await _follow(url, fetch)
            control = header(response, "cache-control").lower()
            fresh = None if "no-" in control else _FRESH_FOR.search(control)
            seconds = _SECONDS if is_code else min(int(fresh[1]), _SECONDS) if fresh else 0
            resource = Resource(final, response, time.monotonic() + seconds)
            if not seconds or response.status not in (200, 404) or response.truncated:
                return resource
        self._drop(url)
        self._kept[url] = resource
        self._size += resource.size
        while self._size > _MAX_BYTES:
            self._drop(next(iter(self._kept)))
        return resource

    def _drop(self, url: str) -> None:
        if resource := self._kept.pop(url, None):
            self._size -= resource.size


async def _follow(url: str, fetch: Callable[[str], Awaitable[Response]]) -> tuple[str, Response]:
    """Playwright does not intercept the second hop of a redirect, so Chromium is never shown one."""
    for _ in range(_MAX_REDIRECTS + 1):
        if not url.startswith(("http:", "https:")):
            break
        response = await fetch(url)
        if not (300 <= response.status < 400 and (location := header(response, "location"))):
            return url, response
        try:
            url = resolve(url, location).partition("#")[0]
        except ValueError:
            break
    raise FetchError("bad redirect", retry=False)
