"""The pages, in Chromium."""

import re
import subprocess
import threading
from urllib.parse import urlencode

import pytest

from cobnut.core import Crawler
from cobnut.extension_points import Vertex, hookimpl
from support import COBNUT, html


def expect(thing):
    from playwright.sync_api import expect

    return expect(thing)


def link(page, name):
    return page.get_by_role("link", name=name).first


def test_search_by_keyboard_and_open_a_hit(crawled, page):
    page.goto(crawled.url)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("apple\n")
    expect(page.locator(".hits li")).to_have_count(10)
    expect(page.locator("mark").first).to_have_text("apple")
    link(page, "Next").click()
    expect(page.locator(".pager")).to_contain_text("11–20")
    page.get_by_label("Language").fill("de")
    page.keyboard.press("Enter")
    link(page, "Äpfel").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("süß")
    page.go_back()
    link(page, "Why it scored").click()
    expect(page.locator(".bars")).to_contain_text('"apple" in content')
    page.locator("#inlinks").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(crawled.site.url())


def test_look_up_missing_urls(crawled, page):
    page.goto(crawled.url + "url")
    for path, words in {
        "/never": "Not crawled",
        "/private": "robots.txt",
        "/missing": "HTTP 404",
    }.items():
        page.get_by_role("searchbox").fill(crawled.site.url(path))
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text(words)


def test_a_hostile_page_does_nothing(crawled, page):
    of_it, home = urlencode({"url": crawled.hostile}), urlencode({"url": crawled.site.url()})
    typed = urlencode(dict.fromkeys(("q", "site", "host", "url"), '"><script>alert(0)</script>'))
    paths = ["", "drops", "run", f"url?{of_it}&q=hostile", f"url?{home}", "url?url=javascript:alert(0)"]
    paths += [f"url?{urlencode({'url': crawled.site.url('/moved')})}", f"copy?{of_it}&as=text"]
    for path in [*paths, f"search?{typed}", f"hosts?{typed}", f"url?{typed}", "search?q=hostile"]:
        page.goto(crawled.url + path)
        assert not page.locator("main img, main script, [onmouseover], [onerror]").count()
        assert set(page.locator("a").evaluate_all("all => all.map(a => a.protocol)")) == {"http:"}
    expect(page.locator(".hits h2")).to_have_text(crawled.hostile_title)
    page.locator(".hits h2 a").click()
    copy = page.frame_locator("iframe")
    expect(copy.locator("h1")).to_have_text("hostile <script>alert(6)</script>")
    copy.get_by_role("button").click()
    copy.get_by_role("link", name="onerror").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(crawled.site.url())
    page.goto(f"{crawled.url}copy/page?{of_it}", wait_until="networkidle")  # outside its frame
    assert page.evaluate("origin") == "null"
    link(page, "run").click()
    expect(page.get_by_role("status")).to_contain_text("Not crawled")
    assert not crawled.spy.requests


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_page_fits_and_loads_only_our_own(crawled, page, width, scheme):
    complaints, asked, of_it = [], [], urlencode({"url": crawled.site.url()})
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    for path in (
        "",
        "search?q=hostile",
        "runs",
        "run",
        "hosts",
        "broken",
        "drops",
        f"url?{of_it}",
        f"copy?{of_it}",
    ):
        page.goto(crawled.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    assert not complaints and all(url.startswith(crawled.url) for url in asked)
    background = "getComputedStyle(document.body).backgroundColor"
    before = page.evaluate(background)
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    assert page.evaluate(background) != before


def test_follow_a_live_round(serve, tmp_path, page):
    gates = [threading.Event() for _ in range(2)]
    pages = {f"/{n}": lambda _, gate=gate: gate.wait(200) and html("late") for n, gate in enumerate(gates)}
    site = serve({"/": html("home", "", *pages), **pages})
    command = [
        *COBNUT,
        "crawl",
        "-s",
        site.url(),
        tmp_path,
        "--delay",
        "0",
        "--per-host",
        "2",
        "--ui",
        "--ui-port",
        "0",
    ]
    command += ["-D", "http.timeout=200000", "-D", "http.time.limit=200", "-D", "crawl.round.seconds=-1"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            page.goto(re.search(r"http://\S+", process.stderr.readline())[0])
            link(page, "round 2 is running").click()
            fetch = page.locator("[data-vertex=fetch].running")
            expect(fetch).to_contain_text("0 of 2")
            link(page, "Earlier").focus()
            gates[0].set()
            expect(fetch).to_contain_text("1 of 2")
            expect(page.locator("[data-vertex=parse]")).to_contain_text("1/1")
            expect(page.locator("[data-vertex=updatedb]")).to_contain_text("waiting")
            expect(link(page, "Earlier")).to_be_focused()
        finally:
            for gate in gates:
                gate.set()
        assert process.wait() == 0
    expect(page.locator("#live")).to_have_text("Offline")


def test_a_failed_attempt_shows_its_traceback(crawl, serve, page):
    def stumble(task):
        if task.attempt == 1:
            raise ValueError("<b>stumbled</b>")

    class Extender:
        @hookimpl
        def cobnut_extend_round(self, dag):
            dag.add(Vertex("extra", stumble))

    with crawl(serve({"/": html("home")}).url(), plugins=[Extender]).ui(0) as server:
        page.goto(server.url + "run")
        expect(page.locator("pre")).to_contain_text(
            re.compile(r"Traceback[\s\S]*ValueError: <b>stumbled</b>")
        )
        expect(page.locator(".timeline .failed")).to_have_count(1)


def test_an_empty_crawl_helps_and_then_comes_alive(crawl, serve, tmp_path, page):
    with Crawler(tmp_path / "crawl").ui(0) as server:
        for path, words in {
            "search?q=apple": "no search index",
            "url?url=http://example.test/": "no crawl here yet",
            "run": "Nothing has run",
            "runs": "Nothing has run",
            "hosts": "No hosts yet",
            "broken": "No link is broken",
            "drops": "Nothing was dropped",
            "": "cobnut crawl -s",
        }.items():
            page.goto(server.url + path)
            expect(page.locator("main")).to_contain_text(words)
        assert not (tmp_path / "crawl").exists()
        crawl(serve({"/": html("home")}).url())
        expect(link(page, "Round 1")).to_be_visible()


def test_a_malformed_query_gets_help(crawled, page):
    page.goto(crawled.url + 'search?q=-apple ""')
    expect(page.get_by_role("alert")).to_contain_text("give a word")
    expect(page.get_by_role("searchbox")).to_have_value('-apple ""')
    expect(page.get_by_text("What you can ask")).to_be_visible()


def test_a_token_is_given_once(crawled, page):
    with crawled.crawler.ui(0, token="sesame") as server:
        page.goto(server.url)
        page.goto(f"{page.url}copy?{urlencode({'url': crawled.site.url()})}")
        page.frame_locator("iframe").get_by_role("link").first.click()
        expect(page.get_by_role("status")).to_have_text("Fetched and indexed.")
