"""Renders one page, answering each of its requests in the network's place."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from cobnut.extension_points import (
    Configuration,
    Counters,
    FetchError,
    Request,
    Response,
    domain_of,
    host_of,
    origin_of,
)

from .resources import Resources, header

if TYPE_CHECKING:
    from playwright.async_api import Page, Route

_CODE = ("script", "stylesheet")
_DATA = ("xhr", "fetch", "other")
_MAX_REQUESTS = 1000
_READ_SECONDS = 5
_READ_HTML = "length => ('<!doctype html>' + document.documentElement.outerHTML).slice(0, length)"


def _domain(url: str) -> str:
    return domain_of(host_of(url), private=True)


class Visit:
    def __init__(
        self, conf: Configuration, counters: Counters, resources: Resources, request: Request, page: Response
    ) -> None:
        self._conf, self._counters, self._resources, self._request = conf, counters, resources, request
        self._unsent: Response | None = page
        self._asked: set[str] = set()
        self._fetches: dict[asyncio.Task[Response | None], str] = {}
        """Those under way, each with its kind."""
        self._awaited = 0
        self._active = 0.0
        self._location: str | None = None
        self._truncated: str | None = None
        self._failure: Exception | None = None
        self._is_over = False

    async def render(self, tab: "Page") -> Response:
        self._tab = tab
        await tab.context.route("**/*", self._route)
        try:
            async with asyncio.timeout(self._conf.get_float("browser.wait.seconds")):
                await self._settle()
        except TimeoutError:
            # A second try gets further with scripts, since those that have arrived are kept.
            self._truncated = (
                "disconnect" if "script" in self._fetches.values() else self._truncated or "time"
            )
        finally:
            self._is_over = True
            for fetch in self._fetches:
                fetch.cancel()
        if self._failure:
            raise self._failure
        if self._location:
            return Response(302, headers=[("Location", self._location)])
        limit = int(min(self._request.max_bytes, 1 << 29))
        try:
            html = await asyncio.wait_for(tab.evaluate(_READ_HTML, limit + 1), _READ_SECONDS)
        except TimeoutError:
            raise FetchError("script hangs", retry=False) from None
        body = str(html).encode(errors="replace")
        truncated = "length" if len(body) > limit else self._truncated
        return Response(200, body[:limit], [("Content-Type", "text/html; charset=utf-8")], truncated)

    async def _settle(self) -> None:
        quiet = self._conf.get_float("browser.quiet.seconds")
        await self._tab.goto(self._request.url, wait_until="commit", timeout=0)
        is_ready = False
        while not (self._location or self._failure):
            if not is_ready or self._awaited:
                self._active = time.monotonic()
            elif time.monotonic() - self._active >= quiet:
                return
            await asyncio.sleep(0.05)
            # The answer waits for any script that is running, so a busy page does not pass for a quiet one.
            is_ready = await self._tab.evaluate("document.readyState") == "complete"

    async def _route(self, route: "Route") -> None:
        from playwright.async_api import Error

        with suppress(Error):  # the tab has closed
            is_navigation = route.request.is_navigation_request()
            response = self._navigate(route) if is_navigation else await self._subresource(route)
            if response is None:
                await route.abort()
                return
            passed = {"content-type": kind} if (kind := header(response, "content-type")) else {}
            await route.fulfill(status=response.status, headers=passed, body=response.body)

    def _navigate(self, route: "Route") -> Response:
        """After the page itself, the answer is 204, which leaves the tab as it is."""
        page, self._unsent = self._unsent, None
        asked = route.request
        if not page and asked.frame == self._tab.main_frame and asked.method == "GET":
            self._location = self._location or (asked.url if asked.url != self._request.url else None)
        return page or Response(204)

    async def _subresource(self, route: "Route") -> Response | None:
        asked, kind = route.request, route.request.resource_type
        if kind == "stylesheet" and not self._conf.get_bool("browser.stylesheets"):
            return Response(200, headers=[("Content-Type", "text/css")])  # an error would stop some apps
        if kind not in (*_CODE, *_DATA) or self._is_over:
            return None
        if asked.method != "GET":
            return self._refuse("not a GET")
        is_new = asked.url not in self._asked  # a page that polls is not waited for
        if len(self._asked) + len(self._fetches) >= _MAX_REQUESTS:
            self._truncated = "length"
            return self._refuse("too many requests")
        self._asked.add(asked.url)
        fetch = asyncio.create_task(self._fetch(asked.url, is_code=kind in _CODE))
        self._fetches[fetch] = kind
        self._awaited += is_new
        await asyncio.wait([fetch])
        del self._fetches[fetch]
        self._awaited -= is_new
        if is_new:
            self._active = time.monotonic()
        return None if fetch.cancelled() else fetch.result()

    async def _fetch(self, url: str, *, is_code: bool) -> Response | None:
        domain = _domain(self._request.url)
        try:
            final, response = await self._resources.get(self._request, url, is_code=is_code)
        except FetchError as error:
            return self._refuse(error.reason, is_missed=error.retry and _domain(url) == domain)
        except Exception as error:  # such as a full disk, which is for the fetcher to report
            self._failure = error
            return None
        if response.truncated or response.status == 429 or response.status >= 500:
            reason = "incomplete body" if response.truncated else f"HTTP {response.status}"
            return self._refuse(reason, is_missed=_domain(url) == domain)
        # Playwright lets a page read any answer, and this one may come from a network that only we reach.
        is_shared = header(response, "access-control-allow-origin") in ("*", origin_of(self._request.url))
        if not (is_code or is_shared or _domain(final) == domain):
            return self._refuse("cross-site data")
        self._counters.add("browser", "subresources")
        return response

    def _refuse(self, reason: str, *, is_missed: bool = False) -> Response | None:
        """`is_missed`: the site failed to send a part of the page, so the fetcher should try it again."""
        self._counters.add("browser", f"left out: {reason}")
        if is_missed:
            self._truncated = "disconnect"
        return None
