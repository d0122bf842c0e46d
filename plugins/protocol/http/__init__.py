"""protocol-http."""

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, PluginError, Protocol, Request, Response, Setting

from .headers import Headers
from .proxies import Proxies
from .tls import Trust

if TYPE_CHECKING:
    from .client import Client

_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"


class HttpProtocol(Protocol):
    """Fetches http and https URLs."""

    schemes = ("http", "https")
    settings = (
        Setting("http.timeout", 10_000, int, "Milliseconds to wait for a connection or for more data.", 0),
        Setting("http.useHttp11", True, bool, "Speak HTTP/1.1; false speaks HTTP/1.0."),
        Setting("http.useHttp2", False, bool, "Offer HTTP/2 to https servers reached without a proxy."),
        Setting("http.accept", _ACCEPT, str, "The Accept header; blank sends none."),
        Setting("http.accept.language", "en,*;q=0.5", str, "The Accept-Language header; blank sends none."),
        Setting("http.accept.charset", "", str, "The Accept-Charset header; blank sends none."),
        Setting(
            "http.headers",
            description="More headers, a line each: `Name: value`, or `https://host Name: value` for a site.",
            secret=True,
        ),
        Setting(
            "http.auth.basic", "", str, "Logins, a line each: `https://host user:password`.", secret=True
        ),
        Setting("http.auth.bearer", "", str, "Tokens, a line each: `https://host token`.", secret=True),
        Setting("http.enable.cookie.header", True, bool, "Send each site its own cookies."),
        Setting("http.agent.host.cookie.file", "cookies.txt", str, "Cookies to start with, by host."),
        Setting("http.tls.ca.file", "", str, "A PEM file of authorities to trust besides the system's."),
        Setting(
            "http.proxy.host", "", str, "The proxy for every request; blank leaves it to the environment."
        ),
        Setting("http.proxy.port", 8080, int, "The proxy's port.", 1),
        Setting("http.proxy.type", "HTTP", ("HTTP", "SOCKS"), "What the proxy speaks; SOCKS is version 5."),
        Setting("http.proxy.username", "", str, "The user name for the proxy."),
        Setting("http.proxy.password", "", str, "The password for the proxy.", secret=True),
        Setting("http.proxy.exception.list", "", list, "Hosts to reach directly; `*` matches anything."),
    )

    def __init__(self, conf: Configuration) -> None:
        super().__init__(conf)
        if conf.get_bool("http.useHttp2") and not find_spec("h2"):
            raise PluginError("http.useHttp2 needs an extra: pip install 'cobnut[http2]'")
        self._headers, self._proxies, self._trust = Headers(conf), Proxies(conf), Trust(conf)

    @cached_property
    def _client(self) -> "Client":
        from .client import Client

        return Client(self.conf, self._headers, self._proxies, self._trust)

    def warm_up(self) -> None:
        _ = self._client

    async def fetch(self, request: Request) -> Response:
        return await self._client.fetch(request)

    async def close(self) -> None:
        if client := vars(self).pop("_client", None):
            await client.close()
