"""Fetches what pages ask for, and keeps what they share, since each request costs a host's delay."""

import re
import time
from typing import NamedTuple

from cobnut.extension_points import FetchError, Request, Response, origin_of, resolve

_MAX_BYTES = 64 << 20
_MAX_REDIRECTS = 10
_SECONDS = 600
_FRESH_FOR = re.compile(r"\bmax-age=(\d{1,10})")
_LASTING = (200, 301, 308, 404)
"""A temporary redirect may be a gate, which answers otherwise once it has been passed."""

_Key = tuple[str, bool]
"""A URL, and whether it was fetched for a page of its own origin. Only then did it get the site's login."""


def header(response: Response, name: str) -> str:
    return next((value for key, value in response.headers if key.lower() == name), "")


class Resource(NamedTuple):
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
        self._kept: dict[_Key, Resource] = {}
        self._size = 0

    async def get(self, page: Request, url: str, *, is_code: bool) -> tuple[str, Response]:
        """The URL and the response after any redirects.

        Playwright does not intercept the second hop of a redirect, so Chromium is never shown one.
        """
        for _ in range(_MAX_REDIRECTS + 1):
            if not url.startswith(("http:", "https:")):
                break
            response = await self._hop(page, url, is_code=is_code)
            if not (300 <= response.status < 400 and (location := header(response, "location"))):
                return url, response
            try:
                url = resolve(url, location).partition("#")[0]
            except ValueError:
                break
        raise FetchError("bad redirect", retry=False)

    async def _hop(self, page: Request, url: str, *, is_code: bool) -> Response:
        """Code is kept whatever its headers say; data only while they call it fresh."""
        assert page.subrequest
        key = url, origin_of(url) == origin_of(page.url)
        resource = self._kept.get(key)
        if not resource or resource.expires < time.monotonic():
            response = await page.subrequest(url)
            control = header(response, "cache-control").lower()
            fresh = None if "no-" in control else _FRESH_FOR.search(control)
            seconds = _SECONDS if is_code else min(int(fresh[1]), _SECONDS) if fresh else 0
            if not seconds or response.status not in _LASTING or response.truncated:
                return response
            resource = Resource(response, time.monotonic() + seconds)
        self._drop(key)
        self._kept[key] = resource
        self._size += resource.size
        while self._size > _MAX_BYTES:
            self._drop(next(iter(self._kept)))
        return resource.response

    def _drop(self, key: _Key) -> None:
        if resource := self._kept.pop(key, None):
            self._size -= resource.size
