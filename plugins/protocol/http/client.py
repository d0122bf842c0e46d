"""All of an HTTP request that does not depend on the transport."""

from functools import cache, lru_cache
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote

import httpx

from cobnut.extension_points import (
    BadCoding,
    Configuration,
    Decoder,
    FetchError,
    Request,
    Response,
    TooLong,
    origin_of,
    path_of,
)

from ..body import Body
from ..network import failure, timeout_of
from .cookies import CookieJar
from .headers import Headers
from .http1 import Http1Transport
from .http2 import Http2Transport
from .proxies import Proxies, Proxy
from .tls import Trust

_MAX_ERROR_BODY = 256 * 1024
"""The body of a redirect or an error is read mainly so that the connection can be used again."""
_NO_CONTENT = httpx.ByteStream(b"")


class _Site(NamedTuple):
    url: httpx.URL
    transport: httpx.AsyncBaseTransport
    private_headers: dict[str, str]


def _text(name: bytes, value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        # Like a browser, ask for the very bytes that a redirect names.
        return quote(value, punctuation) if name.lower() == b"location" else value.decode("latin-1")


class Client:
    def __init__(self, conf: Configuration, headers: Headers, proxies: Proxies, trust: Trust) -> None:
        self._conf, self._headers, self._proxies, self._trust = conf, headers, proxies, trust
        self._public_headers = headers.public | {"Accept-Encoding": "gzip, deflate, br, zstd"}
        self._cookies = CookieJar()
        self._keeps_cookies = conf.get_bool("http.enable.cookie.header")
        self._offers_http2 = conf.get_bool("http.useHttp2")
        self._transports: list[httpx.AsyncBaseTransport] = []
        self._transport = cache(self._open_transport)
        self._site = lru_cache(maxsize=4096)(self._describe_site)

    async def fetch(self, request: Request) -> Response:
        url = request.url
        site = self._site(origin_of(url))
        public = self._public_headers | {name.title(): value for name, value in request.headers.items()}
        private = self._headers.for_all if request.anonymous else site.private_headers
        headers = public | private
        if not request.anonymous and (cookie := self._cookies.header(url, headers.get("Cookie", ""))):
            headers["Cookie"] = cookie
        # httpx would respell a whole URL, and slowly. Only what cannot go in a request line is escaped.
        extensions = {"target": quote(path_of(url), punctuation).encode(), "request": request}
        outgoing = httpx.Request(
            "GET",
            site.url,
            headers=httpx.Headers(headers, "utf-8"),
            stream=_NO_CONTENT,
            extensions=extensions,
        )
        try:
            incoming = await site.transport.handle_async_request(outgoing)
        except httpx.TransportError as error:
            is_early = isinstance(error, httpx.ConnectError)
            raise failure(error, "cannot connect" if is_early else "connection lost") from error
        assert isinstance(incoming.stream, httpx.AsyncByteStream)
        try:
            fields = [(name.decode("latin-1"), _text(name, value)) for name, value in incoming.headers.raw]
            codings = self._note_fields(request, fields)
            body, truncated = await _read(incoming.stream, incoming.status_code, codings, request.max_bytes)
        finally:
            await incoming.stream.aclose()
        shown = [header for header in public.items() if header[0] not in private]
        return Response(incoming.status_code, body, fields, truncated, incoming.extensions["address"], shown)

    async def close(self) -> None:
        for transport in self._transports:
            await transport.aclose()

    def _note_fields(self, request: Request, fields: list[tuple[str, str]]) -> list[str]:
        """Keep the cookies, and return the body's codings in the order in which they were applied."""
        content = transfer = ""
        for name, value in fields:
            match name.lower():
                case "content-encoding":
                    content += f",{value}"
                case "transfer-encoding":
                    transfer += f",{value}"
                case "set-cookie" if self._keeps_cookies and not request.anonymous:
                    self._cookies.store(request.url, value)
        return (content + transfer).lower().replace(",", " ").split()

    def _describe_site(self, origin: str) -> _Site:
        try:
            url = httpx.URL(origin)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise FetchError("bad URL", str(error), retry=False) from error
        proxy = self._proxies.for_origin(origin)
        transport = self._transport(proxy, self._offers_http2 and url.scheme == "https" and not proxy)
        return _Site(url, transport, self._headers.private(origin))

    def _open_transport(self, proxy: Proxy | None, http2: bool) -> httpx.AsyncBaseTransport:
        timeout = timeout_of(self._conf, "http.timeout")
        self._transports.append(
            Http2Transport(self._trust, timeout, self._transport(proxy, False))
            if http2
            else Http1Transport(self._trust, timeout, proxy, http11=self._conf.get_bool("http.useHttp11"))
        )
        return self._transports[-1]


async def _read(
    stream: httpx.AsyncByteStream, status: int, codings: list[str], limit: float
) -> tuple[bytes, str | None]:
    """The decoded body, and why it is incomplete if it is."""
    is_page = 200 <= status < 300
    limit = limit if is_page else min(limit, _MAX_ERROR_BODY)
    truncated = None
    with Body(limit) as body:
        try:
            decoder = Decoder(codings, body.write, limit)
            async for piece in stream:
                decoder.write(piece)
            decoder.finish()
        except TooLong:
            truncated = "length"
        except httpx.TransportError:
            truncated = "disconnect"
        except BadCoding as error:
            if is_page and not body.size:
                raise FetchError("bad content coding", str(error), retry=False) from error
            truncated = "encoding"
        return body.read(), truncated
