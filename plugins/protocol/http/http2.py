"""HTTP/2, through httpx's own transport."""

import asyncio
import time
from weakref import WeakSet

import attrs
import httpx

from ..network import look_up, permitted
from .connection import IDLE_SECONDS
from .tls import Trust

_MAX_ORIGINS = 10_000


@attrs.define
class _Pool:
    """One origin's connections. A pool shared by all would take time quadratic in their number."""

    transport: httpx.AsyncHTTPTransport
    addresses: list[str]
    used: float = 0.0
    requests: WeakSet[httpx.Request] = attrs.Factory(WeakSet)
    """Those under way: the client holds on to a request until it has read the body."""


class Http2Transport(httpx.AsyncBaseTransport):
    """Offers HTTP/2, and leaves an origin that declines it to `fallback` from then on."""

    def __init__(self, trust: Trust, timeout: float | None, fallback: httpx.AsyncBaseTransport) -> None:
        self._trust, self._timeout, self._fallback = trust, timeout, fallback
        self._pools: dict[httpx.URL, _Pool] = {}
        self._declined: set[httpx.URL] = set()
        self._swept = time.monotonic()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = request.url
        await self._close_idle()
        if origin in self._declined:
            return await self._fallback.handle_async_request(request)
        pool = await self._pool(origin)
        pool.requests.add(request)
        try:
            response = await self._send(pool, request)
        except httpx.RemoteProtocolError as error:
            if "ConnectionTerminated" not in str(error):  # a GOAWAY is routine
                self._decline(origin)
            raise
        if response.http_version != "HTTP/2":
            self._decline(origin)
        return response

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].transport.aclose()

    async def _pool(self, origin: httpx.URL) -> _Pool:
        if origin not in self._pools:
            try:
                addresses = await asyncio.wait_for(look_up(origin.raw_host.decode()), self._timeout)
            except OSError as error:
                raise httpx.ConnectError(str(error)) from error
            limits = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
            context = self._trust.context("http/1.1", "h2")
            transport = httpx.AsyncHTTPTransport(context, http2=True, limits=limits)
            self._pools.setdefault(origin, _Pool(transport, addresses))
        self._pools[origin].used = time.monotonic()
        return self._pools[origin]

    async def _send(self, pool: _Pool, request: httpx.Request) -> httpx.Response:
        """httpx is given an address in place of the name, so it connects to the one that was checked."""
        origin = request.url
        extensions = {
            "target": request.extensions["target"],
            "sni_hostname": origin.raw_host.decode(),
            "timeout": httpx.Timeout(self._timeout).as_dict(),
        }
        headers = httpx.Headers({"Host": origin.netloc.decode()})
        headers.update(request.headers)
        untried = permitted(pool.addresses, request.extensions["request"])
        while True:
            address = untried.pop(0)
            pinned = httpx.Request(
                "GET", origin.copy_with(host=address), headers=headers, extensions=extensions
            )
            try:
                response = await pool.transport.handle_async_request(pinned)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                pool.addresses.sort(key=address.__eq__)  # it is tried last from now on
                if not untried:
                    raise
            else:
                response.extensions["address"] = address
                return response

    def _decline(self, origin: httpx.URL) -> None:
        if len(self._declined) >= _MAX_ORIGINS:
            self._declined.clear()
        self._declined.add(origin)

    async def _close_idle(self) -> None:
        """A pool notices that its connections have expired only when it is used."""
        now = time.monotonic()
        if now - self._swept > IDLE_SECONDS:
            self._swept = now
            idle = [
                origin
                for origin, pool in self._pools.items()
                if not pool.requests and now - pool.used > IDLE_SECONDS
            ]
            for pool in [self._pools.pop(origin) for origin in idle]:
                await pool.transport.aclose()
