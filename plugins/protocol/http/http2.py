"""HTTP/2, through httpx's own transport."""

import asyncio
import time
from collections.abc import AsyncIterator

import attrs
import httpx

from ..network import look_up, permitted
from .connection import IDLE_SECONDS
from .tls import Trust

_MAX_ORIGINS = 10_000


class _Declined(Exception):
    """The server chose HTTP/1.1, and nothing has been sent yet."""


async def _insist_on_http2(event: str, details: object) -> None:
    if event == "http11.send_request_headers.started":
        raise _Declined


@attrs.define
class _Pool:
    """One origin's connection. A pool shared by all would take time quadratic in their number."""

    transport: httpx.AsyncHTTPTransport
    addresses: list[str]
    users: int = 0
    used: float = attrs.Factory(time.monotonic)
    is_retired: bool = False

    async def leave(self, *, finished: bool) -> None:
        """httpx cannot cancel one stream. Only closing the connection stops the server from sending."""
        self.users, self.used = self.users - 1, time.monotonic()
        self.is_retired |= not finished
        if self.is_retired and not self.users:
            await self.transport.aclose()


class _Stream(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, pool: _Pool) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream, self._pool, self._finished = response.stream, pool, False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._stream:
            yield piece
        self._finished = True

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._pool.leave(finished=self._finished)


class Http2Transport(httpx.AsyncBaseTransport):
    """Offers HTTP/2, and leaves an origin that declines it to `fallback`."""

    def __init__(self, trust: Trust, timeout: float | None, fallback: httpx.AsyncBaseTransport) -> None:
        self._trust, self._timeout, self._fallback = trust, timeout, fallback
        self._pools: dict[httpx.URL, _Pool] = {}
        self._declined: set[httpx.URL] = set()
        self._swept = time.monotonic()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await self._close_idle()
        if request.url not in self._declined:
            pool = await self._pool(request.url)
            pool.users += 1
            try:
                return await self._send(pool, request)
            except BaseException as error:
                await pool.leave(finished=False)
                if not isinstance(error, _Declined):
                    raise
            if len(self._declined) >= _MAX_ORIGINS:
                self._declined.clear()
            self._declined.add(request.url)
        return await self._fallback.handle_async_request(request)

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].transport.aclose()

    async def _pool(self, origin: httpx.URL) -> _Pool:
        addresses: list[str] = []
        while (pool := self._pools.get(origin)) is None or pool.is_retired:
            if addresses:  # and no other request has made a pool during the lookup
                context = self._trust.context("http/1.1", "h2")
                limits = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
                self._pools[origin] = _Pool(
                    httpx.AsyncHTTPTransport(context, http2=True, limits=limits), addresses
                )
                continue
            try:
                addresses = await asyncio.wait_for(look_up(origin.raw_host.decode()), self._timeout)
            except OSError as error:
                raise httpx.ConnectError(str(error)) from error
        return pool

    async def _send(self, pool: _Pool, request: httpx.Request) -> httpx.Response:
        """httpx is given an address in place of the name, so it connects to the one that was checked."""
        origin = request.url
        extensions = {
            "target": request.extensions["target"],
            "sni_hostname": origin.raw_host.decode(),
            "timeout": httpx.Timeout(self._timeout).as_dict(),
            "trace": _insist_on_http2,
        }
        headers = httpx.Headers({"Host": origin.netloc.decode()})
        headers.update(request.headers)
        untried = permitted(pool.addresses, request.extensions["request"])
        while True:
            url = origin.copy_with(host=(address := untried.pop(0)))
            try:
                response = await pool.transport.handle_async_request(
                    httpx.Request("GET", url, headers=headers, extensions=extensions)
                )
            except (httpx.ConnectError, httpx.ConnectTimeout):
                pool.addresses.sort(key=address.__eq__)  # it is tried last from now on
                if not untried:
                    raise
            else:
                response.stream, response.extensions["address"] = _Stream(response, pool), address
                return response

    async def _close_idle(self) -> None:
        """A pool notices that its connection has expired only when it is used."""
        expired = time.monotonic() - IDLE_SECONDS
        if self._swept < expired:
            self._swept = time.monotonic()
            idle = [origin for origin, pool in self._pools.items() if not pool.users and pool.used < expired]
            for pool in [self._pools.pop(origin) for origin in idle]:
                await pool.transport.aclose()
