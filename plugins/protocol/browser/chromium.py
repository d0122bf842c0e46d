"""One Chromium for a worker, started when a page first needs it and again if it dies."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, FetchError, PluginError

if TYPE_CHECKING:
    from playwright.async_api import Browser, Page, Playwright

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
# Whatever interception does not see (sockets, preconnects, WebRTC) finds no address, not even a literal one.
_NO_NETWORK = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_CLOSE_SECONDS = 2


class Chromium:
    def __init__(self, conf: Configuration) -> None:
        chosen = conf["browser.executable"]
        self._executable = next(filter(None, map(shutil.which, [chosen] if chosen else _NAMES)), None)
        if not self._executable:
            problem = f"{chosen} is not a program" if chosen else "install Chromium, or give its path here"
            raise conf.error("browser.executable", problem)
        self._sandbox = conf.get_bool("browser.sandbox") and os.geteuid() != 0
        self._tabs = asyncio.Semaphore(conf.get_int("browser.tabs"))
        self._playwright: Playwright | None = None
        self._starting: asyncio.Task[Browser] | None = None

    @asynccontextmanager
    async def tab(self, user_agent: str | None) -> AsyncIterator["Page"]:
        """A tab that shares no storage with any other, so a page does not depend on what came before."""
        from playwright.async_api import Error

        async with self._tabs:
            browser = await self._browser()
            opening = asyncio.create_task(
                browser.new_context(user_agent=user_agent, service_workers="block", accept_downloads=False)
            )

            async def close() -> None:
                with suppress(Error):
                    await (await opening).close()

            try:
                yield await (await asyncio.shield(opening)).new_page()
            except Error as error:
                raise FetchError("browser failure", error.message.partition("\n")[0]) from error
            finally:
                # Only the wait ends at the limit, so a context that is slow to open is still closed.
                await asyncio.wait([asyncio.create_task(close())], timeout=_CLOSE_SECONDS)

    async def close(self) -> None:
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._playwright:
            await self._playwright.stop()
        self._playwright = self._starting = None

    async def _browser(self) -> "Browser":
        if not self._starting or (self._starting.done() and not self._starting.result().is_connected()):
            self._starting = asyncio.create_task(self._start())
        return await asyncio.shield(self._starting)  # other pages are waiting for it too

    async def _start(self) -> "Browser":
        from playwright.async_api import Error, async_playwright

        self._playwright = self._playwright or await async_playwright().start()
        try:
            return await self._playwright.chromium.launch(
                executable_path=self._executable,
                args=_NO_NETWORK,
                chromium_sandbox=self._sandbox,
                handle_sigint=False,
            )
        except Error as error:
            hint = "; where it cannot have a sandbox, set browser.sandbox to false" * self._sandbox
            problem = error.message.partition("\n")[0]
            raise PluginError(
                f"protocol-browser: {self._executable} did not start: {problem}{hint}"
            ) from error
