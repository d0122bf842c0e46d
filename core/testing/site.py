"""A real web server on loopback, for tests and demonstrations."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ssl import SSLContext
from typing import Self

import attrs


@attrs.frozen
class Reply:
    """A response. It is HTML unless `headers` gives a Content-Type; a header set to None is left out."""

    body: str | bytes = ""
    status: int = 200
    headers: Mapping[str, str | None] = attrs.Factory(dict)


@attrs.frozen
class Seen:
    """A request that the site received. `time` is by `time.monotonic()`."""

    path: str
    headers: Message
    time: float


Answer = str | bytes | Reply | Iterable[bytes] | None
"""HTML, a `Reply`, None for 404, or a generator of raw bytes for the socket, which is then closed."""
Route = Answer | Callable[[Seen], Answer]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class Site:
    """Serves `pages`, which maps a path with its query to an answer or to a function that gives one.

    The path `*` stands for all others. `pages` may be changed while the site is up. On Linux any address in
    127.0.0.0/8 will do as `host`, and each is a host of its own to the crawler.
    """

    def __init__(
        self, pages: Mapping[str, Route] | None = None, host: str = "127.0.0.1", tls: SSLContext | None = None
    ) -> None:
        self.pages = dict(pages or {})
        self.requests: list[Seen] = []
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                site._answer(self)

            def handle(self) -> None:
                with suppress(OSError):  # a crawler may hang up at any time
                    super().handle()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = _Server((host, 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, True, do_handshake_on_connect=False)
        self.origin = f"{'https' if tls else 'http'}://{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, path: str = "/") -> str:
        return self.origin + path

    @property
    def paths(self) -> list[str]:
        """What was requested, in order, leaving out robots.txt."""
        return [seen.path for seen in self.requests if seen.path != "/robots.txt"]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _answer(self, handler: BaseHTTPRequestHandler) -> None:
        seen = Seen(handler.requestline.split()[1], handler.headers, time.monotonic())
        self.requests.append(seen)
        route = self.pages.get(seen.path, None if seen.path == "/robots.txt" else self.pages.get("*"))
        answer = route(seen) if callable(route) else route
        if answer is None or isinstance(answer, str | bytes):
            answer = Reply("Not found", 404) if answer is None else Reply(answer)
        if not isinstance(answer, Reply):
            handler.close_connection = True
            for chunk in answer:
                handler.wfile.write(chunk)
            return
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": str(len(body))}
        handler.send_response(answer.status)
        for name, value in {**usual, **answer.headers}.items():
            if value is not None:
                handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)
