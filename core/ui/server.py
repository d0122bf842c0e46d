"""Serves each view as a page and as JSON, to those who may see it."""

import asyncio
import ipaddress
import logging
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self
from urllib.parse import quote

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from cobnut.core.runtime import Runtime
from cobnut.core.steps.context import Context
from cobnut.core.storage import damage
from cobnut.extension_points import CobnutError, ConfigError

from . import stored
from .metrics import metrics
from .rendering import render
from .views import Data, Query, Views

log = logging.getLogger("cobnut")

USUAL_PORT = 8377
_PAGES = ("overview", "search", "hosts", "broken", "drops", "runs", "run", "url", "copy")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache, private",
}
_LONGEST_REQUEST_LINE = 65_536


class Server:
    """Serves from its own thread until it is closed. Open `url`, which holds the token if there is one."""

    def __init__(self, context: Context, host: str, port: int | None, token: str | None) -> None:
        # Its own plugin instances, as a worker has, since a crawl may be using those of `context`.
        self._context = Context(Runtime(context.conf, context.runtime.sources), context.folders)
        self._views = Views(self._context)
        listener = _listen(host, port)
        address, port = listener.getsockname()[:2]
        self.token = token or (None if _is_loopback(address) else secrets.token_urlsafe(24))
        name = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else address
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
        if self.token:
            self.url += f"?token={quote(self.token, safe='')}"
        self._cookie = f"cobnut-{port}"
        self._runner = web.AppRunner(self._application(), access_log=None, shutdown_timeout=1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()

    def close(self) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    def _application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                response = self._refusal(request)
                response = await handler(request) if response is None else response
            except web.HTTPClientError as error:
                wrong = "There is no such page." if error.status == 404 else f"{error.reason}."
                response = self._problem(request, error.status, wrong)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        app = web.Application(middlewares=[guard], handler_args={"max_line_size": _LONGEST_REQUEST_LINE})
        for name in _PAGES:
            for path in ("/" if name == "overview" else f"/{name}", f"/api/{name}"):
                app.router.add_get(path, self._handler(partial(self._page, name)))
        app.router.add_get("/copy/page", self._handler(self._stored_page))
        app.router.add_get("/copy/download", self._handler(self._download))
        app.router.add_get("/metrics", self._handler(lambda _: web.Response(text=metrics(self._views))))
        app.router.add_static("/static", Path(__file__).with_name("static"))
        return app

    def _refusal(self, request: web.Request) -> web.StreamResponse | None:
        if not self.token:
            # Any web page can make a browser ask, and by DNS rebinding read the answer, under its own name.
            with suppress(ValueError):
                if _is_loopback(request.url.host or ""):
                    return None
            return web.Response(status=403, text="Ask for localhost, or start cobnut ui with a token.\n")
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        given = request.query.get("token") or bearer or request.cookies.get(self._cookie, "")
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode(errors="replace")):
            text = "This needs a token: open the address that cobnut printed.\n"
            return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
        if "token" in request.query and request.path == "/":  # move it out of the address bar
            response = web.Response(status=303, headers={"Location": "/"})
            response.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax")
            return response
        return None

    def _handler(self, answer: Callable[[web.Request], web.Response]) -> Handler:
        def respond(request: web.Request) -> web.Response:
            try:
                return answer(request)
            except CobnutError as error:
                status = (
                    404
                    if isinstance(error, stored.NotFound)
                    else 400
                    if isinstance(error, ConfigError)
                    else 503
                )
                return self._problem(request, status, str(error))
            except Exception as error:
                log.warning("The page %s failed: %r", request.path, error)
                log.debug("", exc_info=error)
                return self._problem(
                    request, 500, str(damage(error) or "This page failed; the log says why.")
                )

        async def handle(request: web.Request) -> web.Response:
            return await asyncio.to_thread(respond, request)

        return handle

    def _page(self, name: str, request: web.Request) -> web.Response:
        view: Callable[[Query], Data] = getattr(self._views, name)
        query = Query(request.query)
        is_blank_form = request.path == "/url" and "url" not in query
        return self._response(request, name, {} if is_blank_form else view(query))

    def _problem(self, request: web.Request, status: int, message: str) -> web.Response:
        name = "search" if request.path == "/search" else "problem"
        return self._response(request, name, {"error": message}, status)

    def _response(self, request: web.Request, name: str, data: Data, status: int = 200) -> web.Response:
        if request.path.startswith("/api/"):
            return web.Response(body=orjson.dumps(data), status=status, content_type="application/json")
        page = render(name, data, request.path, Query(request.query), self._context.folders.root.name)
        return web.Response(text=page, status=status, content_type="text/html")

    def _stored_page(self, request: web.Request) -> web.Response:
        markup = stored.defused(stored.find(self._context.folders, request.query.get("url", "")))
        policy = {"Content-Security-Policy": stored.POLICY}
        return web.Response(text=markup, content_type="text/html", headers=policy)

    def _download(self, request: web.Request) -> web.Response:
        copy = stored.find(self._context.folders, request.query.get("url", ""))
        disposition = f'attachment; filename="{stored.file_name(copy)}"'
        headers = {"Content-Disposition": disposition, "Content-Security-Policy": stored.POLICY}
        return web.Response(body=copy["body"], content_type="application/octet-stream", headers=headers)


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _listen(host: str, port: int | None) -> socket.socket:
    """Without a port, the usual one or else any that is free."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), USUAL_PORT if port is None else port), family=family)
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(host, 0)
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ConfigError(f"cannot listen on {host}, port {port}: {cause}") from error
