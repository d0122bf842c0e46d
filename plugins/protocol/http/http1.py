"""An httpx transport on aiohttp, which takes a fraction of the time of httpx's own."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any

import aiohttp
import aiohttp_socks
import httpx
from aiohttp.http import HttpProcessingError
from yarl import URL

from cobnut.extension_points import FetchError, Request, host_of, origin_of

from ..network import addresses_of, lookup_threads, permitted
from .connection import Call, current_call, open_session
from .headers import basic
from .proxies import Proxy
from .tls import Trust

_PROXY_ERRORS = (
    aiohttp.ClientProxyConnectionError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyTimeoutError,
)
_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError, EOFError)


@lru_cache(maxsize=4096)
def _addresses_seen_from_here(host: str, period: int) -> list[str]:
    try:
        return addresses_of(host)
    except OSError:
        return []  # behind a proxy it is common that only the proxy can look names up


class _Stream(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, call: Call) -> None:
        self._response, self._call = response, call

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while not content.at_eof():
                yield await content.readany()
        except _ERRORS as error:
            raise httpx.ReadError(str(error)) from error
        if self._call.is_cut:
            raise httpx.ReadError("the connection closed before the body's end")

    async def aclose(self) -> None:
        # A body that was read to its end has given its connection back already.
        if (connection := self._response.connection) and connection.protocol:
            connection.protocol.abort()
        self._response.close()


class Http1Transport(httpx.AsyncBaseTransport):
    """Serves every origin that is reached directly, or every one behind one proxy."""

    def __init__(self, trust: Trust, timeout: float | None, proxy: Proxy | None, *, http11: bool) -> None:
        self._trust, self._proxy = trust, proxy
        socks = proxy if proxy and proxy.scheme.startswith("socks") else None
        self._session = open_session(
            socks,
            timeout=aiohttp.ClientTimeout(connect=timeout, sock_read=timeout),
            version=aiohttp.HttpVersion11 if http11 else aiohttp.HttpVersion10,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "User-Agent"),
            auto_decompress=False,
        )
        self._options: dict[str, Any] = {"allow_redirects": False}
        self._login: dict[str, str] = {}
        if proxy and not socks:
            self._options["proxy"] = URL(proxy.url)
            if proxy.username:
                self._login = {"Proxy-Authorization": basic(f"{proxy.username}:{proxy.password}")}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        call = Call(request.extensions["request"], is_direct=self._proxy is None)
        origin = origin_of(call.request.url)
        if self._proxy:
            await self._check_beyond_proxy(call.request)
        current_call.set(call)
        headers = [(name.decode(), value.decode()) for name, value in request.headers.raw]
        options = self._options
        if origin.startswith("https:"):
            options = options | {"ssl": self._trust.context("http/1.1"), "proxy_headers": self._login}
        else:  # with no tunnel, the proxy reads the request itself
            headers += self._login.items()
        # The query passes for part of the path, because yarl would drop an empty one.
        url = URL(origin, encoded=True).with_path(request.extensions["target"].decode(), encoded=True)
        try:
            response = await self._session.get(url, headers=headers, **options)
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
            response.close()
            raise self._proxy_failure("HTTP 407", retry=False)
        return httpx.Response(
            call.head.status,
            headers=call.head.fields,
            stream=_Stream(response, call),
            extensions={"address": call.address},
        )

    async def aclose(self) -> None:
        await self._session.close()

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
