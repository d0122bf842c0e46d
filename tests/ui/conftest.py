import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import httpx
import pytest

from cobnut.core import Crawler
from cobnut.core.testing import Reply, Site
from support import QUICK, html, need

TITLE = "<img src=x onerror=alert(1)></title><script>alert(2)</script> {{7*7}} hostile"
PATH = "/evil'onmouseover='alert(3)'%22%3E%3Cscript%3Ealert(4)%3C/script%3E"


def hostile_page(spy):
    """Tries every way to run something, or to reach the server at `spy`."""
    title = TITLE.replace("<", "&lt;")
    return f"""<!doctype html><title>{title}</title>
    <meta http-equiv="refresh" content="100;url={spy}/refresh">
    <link rel="stylesheet" href="{spy}/css"><link rel="prefetch" href="{spy}/prefetch">
    <script src="{spy}/js"></script>
    <style>@import "{spy}/import"; body {{ background: url({spy}/background) }}</style>
    <body onload="alert(5)"><h1>hostile &lt;script&gt;alert(6)&lt;/script&gt;</h1><script>alert(7)</script>
    <img src="{spy}/img" onerror="alert(8)"><iframe src="{spy}/frame"></iframe><svg onload="alert(9)"></svg>
    <video src="{spy}/video" autoplay></video><form action="{spy}/form"><button>send</button></form>
    <a href="javascript:alert(10)">run</a>
    <a href="/" ping="{spy}/ping">&lt;img src=x onerror=alert(11)&gt;</a>"""


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    """A finished crawl of a small site, with its UI. `spy` is a server that nothing should ever ask."""
    folder = tmp_path_factory.mktemp("ui") / "crawl"
    with Site() as site, Site(host="127.0.0.2") as spy:
        fruit = [f"/fruit/{n}" for n in range(25)]
        others = [
            "/missing",
            "/private",
            "/logo.png",
            "/notes.txt",
            "/de",
            "/moved",
            "/calendar?month=1",
            PATH,
        ]
        site.pages |= {
            path: html(f"Fruit {path}", f"an apple called {'x' * n}", "/") for n, path in enumerate(fruit)
        }
        site.pages |= {
            "/": html("Orchard", "welcome", *fruit, *others),
            "/robots.txt": Reply("User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"}),
            "/notes.txt": Reply("an apple in plain text", headers={"Content-Type": "text/plain"}),
            "/de": Reply(
                "<html lang=de><title>Äpfel</title>Der apple ist süß und wächst im Garten.".encode("latin-1"),
                headers={"Content-Type": "text/html; charset=iso-8859-1"},
            ),
            "/moved": Reply(status=302, headers={"Location": "javascript:alert(12)"}),
            PATH: hostile_page(spy.origin),
            **{f"/calendar?month={n}": html("Events", f"month {n}", f"?month={n + 1}") for n in range(1, 50)},
        }
        settings = {**QUICK, "dag.engine": "inline", "crawl.traps.calendar.levels": 3}
        with Crawler(folder, settings=settings, plugins=["language-identifier"]) as crawler:
            crawler.crawl([site.url()])
            with (
                crawler.ui(0) as server,
                httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
            ):
                yield SimpleNamespace(
                    crawler=crawler, folder=folder, site=site, spy=spy, url=server.url, client=client,
                    hostile=site.url(PATH), hostile_title=TITLE,
                )  # fmt: skip


@pytest.fixture(scope="module")
def _browser():
    need(find_spec("playwright") and shutil.which("chromium"), "Playwright and Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(_browser):
    """A browser tab. The test fails if a script of the page throws or opens a dialog."""
    mishaps = []
    with _browser.new_context() as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        yield page
    assert not mishaps
