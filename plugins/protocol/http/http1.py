"""An httpx transport on aiohttp's connections, which costs much less than either library's client."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from functools import lru_cache

import aiohttp
import aiohttp_socks
import httpx
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from cobnut.extension_points import FetchError, Request, host_of, origin_of, site_of

from ..network import addresses_of, lookup_threads, permitted
from .connection import Call, Handler, current_call, open_connector
from .headers import basic
from .proxies import Proxy
from .tls import Trust

_PROXY_ERRORS = (
    aiohttp.ClientProxyConnectionError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyTimeoutError,
)
_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError, EOFError, aiohttp.EofStream)
_CONTROL = re.compile(rb"[\0\r\n]").search


@lru_cache(maxsize=4096)
def _addresses_seen_from_here(host: str, period: int) -> list[str]:
    try:
        return addresses_of(host)
    except OSError:
        return []  # behind a proxy it is common that only the proxy can look names up


class _Stream(httpx.AsyncByteStream):
    def __init__(self, connection: Connection, body: aiohttp.StreamReader, call: Call) -> None:
        self._connection, self._body, self._call = connection, body, call

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while not self._body.at_eof():
                yield await self._body.readany()
        except _ERRORS as error:
            raise httpx.ReadError(str(error)) from error
        if self._call.is_cut:
            raise httpx.ReadError("the connection closed before the body's end")

    async def aclose(self) -> None:
        if self._body.at_eof():
            self._connection.release()
        else:
            _abandon(self._connection)


def _abandon(connection: Connection) -> None:
    if connection.protocol:
        connection.protocol.abort()
    connection.close()


class Http1Transport(httpx.AsyncBaseTransport):
    """Serves every origin that is reached directly, or every one behind one proxy."""

    def __init__(self, trust: Trust, timeout: float | None, proxy: Proxy | None, *, http11: bool) -> None:
        self._trust, self._proxy = trust, proxy
        socks = proxy if proxy and proxy.scheme.startswith("socks") else None
        self._connector = open_connector(socks)
        self._timeout = aiohttp.ClientTimeout(connect=timeout, sock_read=timeout)
        self._version = b"1.1" if http11 else b"1.0"
        self._relay = URL(proxy.url) if proxy and not socks else None
        self._login: dict[str, str] = {}
        if proxy and not socks and proxy.username:
            self._login = {"Proxy-Authorization": basic(f"{proxy.username}:{proxy.password}")}
        self._route = lru_cache(maxsize=4096)(self._describe_route)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = Call(request.extensions["request"], is_direct=self._proxy is None)
        route = self._route(origin_of(call.request.url))
        message = self._message(route, request)
        if self._proxy:
            await self._check_beyond_proxy(call.request)
        current_call.set(call)
        try:
            stream = await self._ask(route, message, call)
        except aiohttp.ClientHttpProxyError as error:
            raise self._proxy_failure(f"HTTP {error.status}", retry=error.status >= 500) from None
        except _PROXY_ERRORS as error:
            raise self._proxy_failure(str(error), retry=True) from None
        except aiohttp.ClientConnectorError as error:
            raise call.refusal or httpx.ConnectError(error.strerror or "") from error
        except _ERRORS as error:
            raise httpx.ReadError("no answer") from error
        assert call.head
        if self._proxy and call.head.status == 407:
            await stream.aclose()
            raise self._proxy_failure("HTTP 407", retry=False)
        return httpx.Response(
            call.head.status, headers=call.head.fields, stream=stream, extensions={"address": call.address}
        )

    async def aclose(self) -> None:
        await self._connector.close()

    def _describe_route(self, origin: str) -> aiohttp.ClientRequest:
        """What the connector goes by. It is never sent."""
        return aiohttp.ClientRequest(
            "GET",
            URL(origin, encoded=True),
            loop=asyncio.get_running_loop(),
            ssl=self._trust.context("http/1.1") if origin.startswith("https:") else True,
            proxy=self._relay,
            # With the Host that aiohttp would add later, which would make the pool miss.
            proxy_headers=self._login | {"Host": site_of(origin)} if self._relay else None,
        )

    def _message(self, route: aiohttp.ClientRequest, request: httpx.Request) -> bytes:
        target = request.extensions["target"]
        fields = {b"Host": route.headers["Host"].encode(), **dict(request.headers.raw)}
        if self._version == b"1.0":
            fields[b"Connection"] = b"keep-alive"
        if self._relay and not route.is_ssl():  # with no tunnel, the proxy reads the request itself
            target = origin_of(str(route.url)).encode() + target
            fields |= {name.encode(): value.encode() for name, value in self._login.items()}
        lines = [b"GET %b HTTP/%b" % (target, self._version), *map(b": ".join, fields.items())]
        if _CONTROL(b"".join(lines)):
            raise FetchError("bad request", "a header holds a control character", retry=False)
        return b"\r\n".join([*lines, b"", b""])

    async def _ask(self, route: aiohttp.ClientRequest, message: bytes, call: Call) -> _Stream:
        connection = await self._connector.connect(route, [], self._timeout)
        try:
            assert isinstance(connection.protocol, Handler)
            return _Stream(connection, await connection.protocol.ask(message, self._timeout.sock_read), call)
        except BaseException:
            _abandon(connection)
            raise

    def _proxy_failure(self, detail: str, *, retry: bool) -> FetchError:
        assert self._proxy
        return FetchError("proxy failure", f"{self._proxy.url}: {detail}", retry=retry)

    async def _check_beyond_proxy(self, request: Request) -> None:
        """The proxy does not say where it connects, so all that the name means here has to pass."""
        period = int(time.monotonic() / 300)
        for address in await asyncio.get_running_loop().run_in_executor(
            lookup_threads(), _addresses_seen_from_here, host_of(request.url), period
        ):
            permitted([address], request)
