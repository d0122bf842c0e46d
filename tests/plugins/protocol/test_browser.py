import asyncio
import json
import select
import shutil
import socket
from importlib.util import find_spec
from itertools import pairwise
from unittest.mock import AsyncMock, Mock

import pytest

from cobnut.core.diagnosis import _of_servers, traffic
from cobnut.core.testing import Reply, make_plugin
from cobnut.extension_points import ConfigError, FetchError, Response
from cobnut.plugins.protocol.browser import chromium
from support import need

SHOW = "const show = text => document.body.append(text);"
PATIENT = {"browser.quiet.seconds": 1.5}
"""On a busy machine, a page's next request can take a while to show."""


def app(script, markup=""):
    return f"<!doctype html><title>App</title><body>{markup}<script>{SHOW}{script}</script>"


def code(text):
    return Reply(text, headers={"Content-Type": "text/javascript"})


@pytest.fixture(autouse=True)
def _chromium():
    need(find_spec("playwright") and shutil.which("chromium"), "Playwright and Chromium")


@pytest.fixture
def browser(protocol):
    def make(settings=None):
        http = protocol()
        get = protocol("protocol-browser", PATIENT | (settings or {}))

        def render(url, **options):
            return get(url, **{"subrequest": http.fetch, **options})

        render.plugin, render.run, render.until = get.plugin, get.run, get.until
        return render

    return make


@pytest.mark.parametrize(
    ("settings", "handled"),
    [
        ({}, "abcd"),
        ({"browser.hosts": "Shop.test, *.other.test"}, "ab"),
        ({"browser.pattern": "/app/"}, "d"),
        ({"browser.hosts": "https://www.shop.test/", "browser.pattern": "/app/"}, "bd"),
    ],
)
def test_which_urls_it_takes(settings, handled):
    urls = {
        "a": "http://shop.test/",
        "b": "https://www.shop.test:8443/",
        "c": "http://myshop.test/",
        "d": "http://myshop.test/app/1",
        "e": "http://shop.test/robots.txt",
        "f": "ftp://shop.test/app/",
    }
    plugin = make_plugin("protocol-browser", settings)
    assert "".join(name for name, url in urls.items() if plugin.handles(url)) == handled


def test_a_missing_browser_is_named():
    with pytest.raises(ConfigError, match=r"browser\.executable: /no/chromium is not a program"):
        make_plugin("protocol-browser", {"browser.executable": "/no/chromium"})


def test_only_pages_with_scripts_need_chromium(browser, serve):
    sitemap = "<urlset><url><loc>http://site.test/</loc></url></urlset>"
    moved = Reply(app(""), 302, {"Location": "/new"})
    site = serve(
        {"/map": sitemap, "/old": moved, "/a.txt": Reply(app(""), headers={"Content-Type": "text/plain"})}
    )
    get = browser({"browser.executable": "false"})
    assert get(site.url("/map")).body == sitemap.encode()
    assert [get(site.url(path)).status for path in ("/old", "/a.txt", "/none")] == [302, 200, 404]


def test_scripts_and_their_data_make_the_page(browser, serve):
    markup = (
        "<link rel=stylesheet href=s.css><img src=i.png><iframe src=f></iframe><script src=old.js></script>"
    )
    page = app("alert(1); open('/popup'); fetch('/post', {method: 'POST'}); load()", markup + "caf\xe9 ")
    headers = {"Content-Type": "text/html; charset=windows-1252", "ETag": '"1"', "X-Robots-Tag": "noindex"}
    site = serve(
        {
            "*": Reply(page.encode("cp1252"), headers=headers),
            "/old.js": Reply("", 301, {"Location": "/app.js"}),
            "/app.js": code(
                "load = () => fetch('/data').then(r => r.json()).then(d => show(d + navigator.userAgent))"
            ),
            "/data": json.dumps("日本 "),
        }
    )
    get = browser()
    for path in "/one", "/two":
        response = get(site.url(path))
        assert "café " in response.body.decode()
        assert "日本 mybot" in response.body.decode()
        assert (response.truncated, response.address) == (None, "127.0.0.1")
    assert site.paths == ["/one", "/old.js", "/app.js", "/data", "/two", "/data"]
    headers = dict(response.headers)
    assert (headers["Content-Type"], headers["X-Robots-Tag"]) == ("text/html; charset=utf-8", "noindex")
    assert "ETag" not in headers


def test_a_scripts_redirect_goes_to_the_fetcher(browser, serve):
    site = serve(
        {"/now": app("location = '/a'"), "/later": app("setTimeout(() => location.replace('/a'), 50)")}
    )
    get = browser()
    for path in site.pages:
        response = get(site.url(path))
        assert (response.status, dict(response.headers)["Location"]) == (302, site.url("/a"))
    assert site.paths == ["/now", "/later"]


def test_chromium_itself_reaches_nothing(browser, serve):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        there, datagrams = (f"127.0.0.1:{s.getsockname()[1]}" for s in (tcp, udp))
        hints = "".join(
            f"<link rel={rel} href=http://{there}/>" for rel in ("preconnect", "prefetch", "prerender")
        )
        rules = json.dumps({"prefetch": [{"urls": [f"http://{there}/", "/speculated"]}]})
        script = f"""
            new WebSocket('ws://{there}/'); new EventSource('http://{there}/'); navigator.sendBeacon('http://{there}/');
            new WebTransport('https://{datagrams}/').ready.catch(() => 0);
            navigator.serviceWorker.register('/worker.js');
            new Worker(URL.createObjectURL(new Blob(["new WebSocket('ws://{there}/')"])));
            new SharedWorker(URL.createObjectURL(new Blob(["fetch('http://{there}/')"])));
            const turn = {{urls: 'turn:{there}?transport=tcp', username: 'a', credential: 'b'}};
            const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{datagrams}'}}, turn]}});
            peer.createDataChannel(''); peer.setLocalDescription().then(() => show('all' + ' tried'));
        """
        site = serve({"/": app(script, f"{hints}<script type=speculationrules>{rules}</script>")})
        get = browser({"browser.quiet.seconds": 3})

        async def only_the_page(url):
            if url != site.url():
                raise FetchError("refused", retry=False)
            return Response(200, site.pages["/"].encode())

        assert b"all tried" in get(site.url(), subrequest=only_the_page).body
        assert select.select([tcp, udp], [], [], 0)[0] == []
        assert site.requests == []


def test_another_sites_data_is_read_only_if_it_is_shared(browser, serve):
    other = serve(
        {"/private": "PRIVATE", "/open": Reply("OPEN", headers={"Access-Control-Allow-Origin": "*"})}
    )
    urls = [other.url("/private"), other.url("/open"), "/bounce"]
    script = f"for (const url of {urls}) fetch(url).then(r => r.text()).then(show)"
    site = serve({"/": app(script), "/bounce": Reply("", 302, {"Location": urls[0]})})
    body = browser()(site.url()).body
    assert b"OPEN" in body
    assert b"PRIVATE" not in body


def test_a_page_gets_nothing_with_another_origins_login(crawl, serve, tmp_path):
    def echo(seen):
        sent = [seen.headers[name] for name in ("From", "Authorization", "X-Key", "Cookie")]
        words = f"{seen.path} {' '.join(filter(None, sent))}."
        headers = {"Access-Control-Allow-Origin": "*", "Cache-Control": "max-age=600"}
        if seen.path == "/data":  # a visitor without a session is given one
            headers["Set-Cookie"] = "session=secret" if seen.headers["X-Key"] else "session=guest"
        return Reply(f"show('{words}')" if seen.path.endswith(".js") else words, headers=headers)

    def reading(*urls):
        script = f"for (const url of {list(urls)}) fetch(url).then(r => r.text()).then(show)"
        return app(script) + f"<script src={wiki.url('/code.js')}></script>"

    wiki = serve({"*": echo})
    # Another port of the same host is another origin.
    others = [serve(), serve(host="127.0.0.1")]
    # The wiki's own pages come before and after the others, and share a cache and a cookie jar with them.
    wiki.pages["/"] = reading("/data") + "".join(f"<a href={other.url('/next')}>next</a>" for other in others)
    wiki.pages["/last"] = reading("/bounced")
    for other in others:
        other.pages["/"] = "Nothing yet"
        other.pages["/next"] = reading(wiki.url("/data"), "/bounce") + f"<a href={wiki.url('/last')}>last</a>"
        other.pages["/bounce"] = Reply("", 302, {"Location": wiki.url("/bounced")})
    (tmp_path / "cookies.txt").write_text(f"{wiki.origin.removeprefix('http://')}\tfile=secret")
    settings = PATIENT | {
        "http.auth.bearer": f"{wiki.origin} secret",
        "http.headers": f"From: me\n{wiki.origin} X-Key: secret",
    }
    seeds = [site.url() for site in (wiki, *others)]
    crawler = crawl(*seeds, plugins=["protocol-browser"], settings=settings, conf=tmp_path)
    texts = {page.url: page.text for page in crawler.pages()}
    for other in others:
        text = texts[other.url("/next")]
        assert all(f"{path} me." in text for path in ("/code.js", "/data", "/bounced")), text
        assert "secret" not in text
    assert "/data me Bearer secret secret file=secret." in texts[wiki.url()]
    assert "/code.js me Bearer secret" in texts[wiki.url("/last")]
    assert "/bounced me Bearer secret secret session=secret; file=secret." in texts[wiki.url("/last")]


def test_an_unfinished_page_is_flagged(browser, serve):
    site = serve(
        {
            "/broken": app("fetch('/down')"),
            "/down": Reply("", 503),
            "/polls": app("setInterval(() => fetch('/news'), 50)"),
            "/endless": app("let n = 0; setInterval(() => fetch('/news?' + n++), 50)"),
            "/long": app("show('x'.repeat(5000))"),
        }
    )
    get = browser()
    flags = [get(site.url(path), max_bytes=4000).truncated for path in ("/broken", "/polls", "/long")]
    assert flags == ["disconnect", None, "length"]
    get = browser({"browser.quiet.seconds": 3, "browser.wait.seconds": 6})
    assert get(site.url("/endless")).truncated == "time"


def test_a_hang_a_deadline_or_a_dead_browser_costs_one_page(browser, serve):
    site = serve({"/hang": app("while (true);"), "/": app("show(6 * 7)")})
    get = browser({"browser.wait.seconds": 6, "browser.tabs": 1})
    with pytest.raises(FetchError, match="script hangs"):
        get(site.url("/hang"))
    with pytest.raises(TimeoutError):
        get(site.url("/hang"), deadline=1)
    chromium = get.run(get.plugin._chromium._browser())
    get.until(lambda: chromium.contexts == [])
    get.run(chromium.close())
    assert b"42" in get(site.url()).body


def test_a_crawl_holds_subresources_to_its_rules(crawl, serve):
    private = serve({"*": code("show('private')")})
    scripts = "".join(f"<script src={url}></script>" for url in ("/app.js", "/no/x.js", private.url("/x.js")))
    link = "document.body.innerHTML += `<a href=${text}>next</a>`"
    site = serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /no/\n",
            "/": app(f"fetch('/data').then(r => r.text()).then(text => {link})", scripts),
            "/data": "/moved",
            "/moved": app("location = '/second'"),
            "/second": app("show(answer)", scripts),
            "/app.js": code("answer = 6 * 7"),
        }
    )
    settings = {"fetcher.server.delay": 0.2, "fetcher.threads.per.queue": 1, "dag.engine": "local"}
    crawler = crawl(site.url(), plugins=["protocol-browser"], settings=PATIENT | settings)
    assert {page.url: page.text for page in crawler.pages()} == {
        site.url(): "next",
        site.url("/second"): "42",
    }
    assert site.paths == ["/", "/app.js", "/data", "/moved", "/second"]
    assert min(b.time - a.time for a, b in pairwise(site.requests)) >= 0.19
    assert private.requests == []
    assert sum(report.counters.value("browser", "left out: robots.txt") for report in crawler.reports) == 2


def test_a_robots_txt_that_redirects_to_a_page_is_not_rendered(crawl, serve):
    site = serve({"/robots.txt": Reply("", 302, {"Location": "/"}), "/": app("show(6 * 7)")})
    crawler = crawl(site.url(), plugins=["protocol-browser"])
    assert [page.text for page in crawler.pages()] == ["42"]


def test_nutchs_browser_plugins_need_no_other_protocol(crawl, serve):
    site, settings = serve({"/": "<p>Nuts"}), {"plugin.includes": "protocol-selenium|parse-html"}
    with pytest.raises(ConfigError, match="add protocol-http"):
        crawl(site.url(), settings=settings | {"plugin.excludes": "protocol-http"}, folder="without")
    assert [page.text for page in crawl(site.url(), settings=settings).pages()] == ["Nuts"]


def test_a_context_that_opens_after_its_request_has_gone_is_closed(monkeypatch):
    monkeypatch.setattr(chromium, "_CLOSE_SECONDS", 0)
    browser = make_plugin("protocol-browser")._chromium

    async def run():
        asked, may_open, closed = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def new_context(**options):
            asked.set()
            await may_open.wait()
            return Mock(close=AsyncMock(side_effect=closed.set))

        browser._browser = AsyncMock(return_value=Mock(new_context=new_context))
        request = asyncio.create_task(browser.tab(None).__aenter__())
        await asked.wait()
        request.cancel()
        await asyncio.wait([request])
        may_open.set()
        await asyncio.wait_for(closed.wait(), 10)
        assert request.cancelled()

    asyncio.run(run())


def test_rendering_is_not_blamed_on_the_server(crawl, serve):
    crawler = crawl(serve({"/": "<p>Nuts"}).url(), plugins=["protocol-browser"])
    (facts,) = traffic(crawler.folders.segments / crawler.reports[0].segment, "queue").to_dicts()
    assert _of_servers(facts)[0] == "rendering in the browser"
