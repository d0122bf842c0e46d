"""Fits aiohttp's connections for crawling. All use of its private names is in this file."""

import asyncio
import socket
from contextvars import ContextVar
from functools import partial
from typing import Any

import aiohttp
import attrs
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp_socks import ProxyConnector, ProxyType

from cobnut.extension_points import FetchError, Request

from ..network import look_up, permitted
from .head import END, MAX_HEAD, Head, bad_response, check_start, parse_head
from .proxies import Proxy

IDLE_SECONDS = 4.0
"""Many servers close an idle connection after five seconds, and a request sent just then is lost."""


@attrs.define
class Call:
    """One request, and what its connection learns for it."""

    request: Request
    is_direct: bool
    head: Head | None = None
    address: str | None = None
    refusal: FetchError | None = None
    is_cut: bool = False


current_call: ContextVar[Call] = ContextVar("current_call")


class Handler(ResponseHandler):
    """Reads the head itself, because aiohttp's parser refuses much that real servers send.

    That parser is shown the framing alone, and nothing after the body's end.
    """

    address: str | None = None
    replaces: object = None
    _call: Call | None = None
    _unread: bytearray | None = None
    """The start of the head, while one is awaited."""
    _room = 0
    """Bytes that the head may still take."""
    _owed: int | None = 0
    """Bytes of body to come, if that is known."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if peer := transport.get_extra_info("peername"):
            self.address = peer[0]

    async def ask(self, message: bytes, timeout: float | None) -> aiohttp.StreamReader:
        """Send a request, and return its response's body once the head has come."""
        if not self.transport or self.transport.is_closing():
            raise aiohttp.ServerDisconnectedError
        self.set_response_params(read_until_eof=True, auto_decompress=False, read_timeout=timeout)
        self.transport.write(message)
        self.start_timeout()
        return (await self.read())[1]

    def set_response_params(self, **options: Any) -> None:
        self._call, self._unread, self._room = current_call.get(), bytearray(), MAX_HEAD
        super().set_response_params(**options)

    def data_received(self, data: bytes) -> None:
        if data and self._unread is not None:
            try:
                data = self._read_head(self._unread, data)
            except FetchError as error:
                self.abort()
                self.set_exception(error)
                return
            if self._unread is not None:
                self._reschedule_timeout()
            if not data:
                return
        if self._owed is None:
            is_over = self._payload is None or self._payload.is_eof()
            wanted = b"" if is_over else data
        else:
            wanted = data[: self._owed]
            self._owed -= len(wanted)
        if len(wanted) < len(data):  # RFC 9112 6.3: a surplus must never be taken for the next response
            self.force_close()
        super().data_received(wanted)
        if len(wanted) < len(data) and self.transport:
            self.transport.close()

    def connection_lost(self, exc: BaseException | None) -> None:
        """End the body here. An error from aiohttp would discard the part that has arrived."""
        if self._call and self._call.head and self._payload and not self._payload.is_eof():
            self._call.is_cut = bool(exc or self._owed or self._call.head.chunked)
            self._payload.feed_eof()
            self._parser = None
        super().connection_lost(exc)

    def _read_head(self, unread: bytearray, data: bytes) -> bytes:
        """Returns what follows the head, once that is complete."""
        searched = max(len(unread) - 2, 0)
        unread += data
        self._room -= len(data)
        while True:
            if unread[:1].isspace():
                unread[:], searched = unread.lstrip(), 0
            check_start(bytes(unread[:5]))
            end = END.search(unread, searched)
            if self._room + (len(unread) - end.end() if end else 0) < 0:
                raise bad_response(f"more than {MAX_HEAD // 1024} KB of headers")
            if not end:
                return b""
            head = parse_head(bytes(unread[: end.start()]))
            del unread[: end.end()]
            searched = 0
            if head.status >= 200:  # RFC 9110 15.2: any number of interim responses may come first
                self._announce(head)
                return bytes(unread)

    def _announce(self, head: Head) -> None:
        assert self._call
        self._call.head, self._unread, self._owed = head, None, head.length
        lines = b"" if head.keep_alive else b"Connection: close\r\n"
        if head.chunked:
            lines += b"Transfer-Encoding: chunked\r\n"
        elif head.length is not None:
            lines += b"Content-Length: %d\r\n" % head.length
        super().data_received(b"HTTP/1.1 %d -\r\n%b\r\n" % (head.status, lines))


class _Resolver(AbstractResolver):
    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await look_up(host)
        ]

    async def close(self) -> None:
        pass


def _checked_socket(info: aiohttp.AddrInfoType) -> socket.socket:
    call = current_call.get()
    try:
        if call.is_direct:
            permitted([str(info[4][0])], call.request)
    except FetchError as refusal:
        call.refusal = refusal
        raise PermissionError from None  # an OSError, so that the host's next address is tried
    return socket.socket(*info[:3])


class _Connector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(
            limit=0,
            keepalive_timeout=IDLE_SECONDS,
            resolver=_Resolver(),
            ttl_dns_cache=300,
            socket_factory=_checked_socket,
        )
        self._factory: Any = partial(Handler, loop=self._loop)

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        call, handler = current_call.get(), connection.protocol
        if call.is_direct and isinstance(handler, Handler) and handler.address:
            try:  # one from the pool was opened under another request's check
                [call.address] = permitted([handler.address], call.request)
            except FetchError:
                connection.close()
                raise
        return connection


class _SocksConnector(ProxyConnector):
    async def _connect_via_proxy(self, *arguments: Any, **options: Any) -> tuple[asyncio.Transport, Handler]:
        transport, replaced = await super()._connect_via_proxy(*arguments, **options)
        handler = Handler(self._loop)
        handler.replaces = replaced  # it holds a stream that would close the socket when collected
        transport.set_protocol(handler)
        handler.connection_made(transport)
        return transport, handler


def open_connector(socks: Proxy | None) -> aiohttp.TCPConnector:
    """A pool of connections whose protocol is `Handler`. Set `current_call` before asking it for one."""
    if not socks:
        return _Connector()
    return _SocksConnector(
        socks.host,
        socks.port,
        ProxyType.SOCKS4 if socks.scheme.startswith("socks4") else ProxyType.SOCKS5,
        socks.username or None,
        socks.password or None,
        rdns=socks.scheme != "socks4",
        limit=0,
        keepalive_timeout=IDLE_SECONDS,
    )
