"""protocol-browser."""

import re
from importlib.util import find_spec

import attrs

from cobnut.extension_points import (
    REGEX_TIMEOUT,
    Configuration,
    FetchError,
    PluginError,
    Protocol,
    Request,
    Response,
    Setting,
    host_of,
    java_regex,
    path_of,
    resolve,
)

from .chromium import Chromium
from .resources import Resources, header
from .visit import Visit

_HAS_SCRIPT = re.compile(rb"<script[\s>]|\sonload\s*=", re.IGNORECASE)
# These describe the page as it was sent. With its validators, a recrawl would miss every change in its data.
_OUTDATED = {
    "content-type",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "etag",
    "last-modified",
}


class BrowserProtocol(Protocol):
    """Runs a page's scripts in Chromium and returns the HTML that they leave.

    Chromium reaches no network. The fetcher gets the page and all that it asks for, under the crawl's rules.
    """

    schemes = ("http", "https")
    settings = (
        Setting("browser.hosts", "", list, "Render pages on these hosts and their subdomains."),
        Setting(
            "browser.pattern", "", str, "Render URLs that hold a match; with no hosts either, render all."
        ),
        Setting("browser.executable", "", str, "Chromium or Chrome; blank looks for one on PATH."),
        Setting("browser.sandbox", True, bool, "Use Chromium's sandbox, except as root, where it has none."),
        Setting("browser.tabs", 8, int, "Pages that each fetch worker renders at once.", 1),
        Setting("browser.stylesheets", False, bool, "Fetch style sheets, for scripts that depend on layout."),
        Setting("browser.quiet.seconds", 0.5, float, "A page is done once it asks for nothing this long.", 0),
        Setting("browser.wait.seconds", 30, float, "A page not done by then is kept, flagged as cut.", 0.1),
    )

    def __init__(self, conf: Configuration) -> None:
        super().__init__(conf)
        if not find_spec("playwright"):
            raise PluginError("protocol-browser needs an extra: pip install 'cobnut[browser]'")
        self._hosts = tuple(f".{_host(conf, entry)}" for entry in conf.get_list("browser.hosts"))
        pattern = conf["browser.pattern"]
        self._pattern = (
            java_regex(pattern, f"{conf.origin('browser.pattern')}: browser.pattern") if pattern else None
        )
        self._chromium, self._resources = Chromium(conf), Resources()

    def handles(self, url: str) -> bool:
        if not super().handles(url) or path_of(url) == "/robots.txt":
            return False
        if f".{host_of(url)}".endswith(self._hosts):
            return True
        try:
            return (
                bool(self._pattern.search(url, timeout=REGEX_TIMEOUT)) if self._pattern else not self._hosts
            )
        except TimeoutError:
            return False

    async def fetch(self, request: Request) -> Response:
        if request.subrequest is None:
            raise FetchError("no protocol plugin", "protocol-browser needs protocol-http", retry=False)
        page = await request.subrequest(request.url)
        # Redirects, errors, documents and sitemaps go back as they came.
        is_html = "html" in (header(page, "content-type") or "html").lower()
        if page.status != 200 or page.truncated or not is_html or not _HAS_SCRIPT.search(page.body):
            return page
        async with self._chromium.tab(request.headers.get("User-Agent")) as tab:
            rendered = await Visit(self.conf, self.counters, self._resources, request, page).render(tab)
        kept = [(name, value) for name, value in page.headers if name.lower() not in _OUTDATED]
        headers = [*rendered.headers, *kept]
        return attrs.evolve(
            rendered, headers=headers, address=page.address, request_headers=page.request_headers
        )

    async def close(self) -> None:
        await self._chromium.close()


def _host(conf: Configuration, entry: str) -> str:
    try:
        return host_of(resolve("http://host/", entry if "://" in entry else f"//{entry.lstrip('*.')}"))
    except ValueError:
        raise conf.error("browser.hosts", f"{entry!r} is not a host") from None
