"""Plugins that hang, crash or raise; and what keeps a crawl safe."""

import base64
import ctypes
import io
import logging
import os
import re
import ssl
import time

import polars as pl
import pytest
import trustme
from web.routes import fan, linking, moved, plain

from cobnut.core.fetching.addresses import is_public
from cobnut.core.testing import Reply
from cobnut.extension_points import ParseFilter, PluginError, URLFilter
from support import cobnut, html


def faulty(faults):
    class Faulty(ParseFilter):
        def filter(self, content, parse):
            faults.get(content.url.rpartition("/")[2], int)()

    return Faulty


def test_a_parser_that_hangs_or_crashes_costs_one_page(serve, crawl):
    faults = {
        "1": lambda: time.sleep(999),
        "3": lambda: os._exit(1),
        "4": lambda: ctypes.string_at(0),
        "6": lambda: re.match("(a+)+$", "a" * 99 + "b"),  # holds the interpreter's lock
    }
    site = serve(fan(8))
    crawler = crawl(
        site.url(), plugins=[faulty(faults)], settings={"dag.engine": "local", "parser.timeout": 5}
    )
    assert set(crawler.got) == {site.url(f"/{name}") for name in ["", *"0257"]}
    assert len(site.paths) == 9
    assert "parser.timeout" in crawler.why(site.url("/1")).summary
    assert "crashed" in crawler.why(site.url("/4")).summary


def test_a_plugin_that_fails_on_some_pages_costs_those_and_no_stored_one(serve, crawl):
    site, plugins = serve(fan(8)), [faulty({"1": lambda: 1 / 0, "2": lambda: 1 / 0})]
    crawler = crawl(site.url(), plugins=plugins)
    assert len(crawler.got) == 7
    assert "ZeroDivisionError" in crawler.why(site.url("/1")).summary
    assert len(crawl(refresh=True).got) == len(crawl(plugins=plugins, refresh=True).got) == 9


def test_a_plugin_that_fails_on_most_pages_stops_the_crawl_and_loses_nothing(serve, crawl):
    site = serve(fan(8))
    with pytest.raises(PluginError, match="failed on 8 of"):
        crawl(site.url(), plugins=[faulty({str(n): lambda: 1 / 0 for n in range(8)})])
    assert len(crawl().got) == len(site.paths) == 9


def test_a_filter_that_fails_on_one_link_costs_that_link(serve, crawl):
    class Picky(URLFilter):
        def filter(self, url):
            return url + 1 if url.endswith("/1") else url

    site = serve(fan(8))
    crawler = crawl(site.url(), plugins=[Picky])
    assert len(crawler.got) == 8
    assert "failed" in crawler.why(site.url("/1")).summary


def test_only_a_seed_opens_a_private_address(serve, crawl):
    inner, same_machine = serve({"*": html("secret")}), serve({"*": html("secret")}, host="127.0.0.9")
    hops = {"/a": moved("/b"), "/b": moved(inner.url("/b")), "/port": moved(same_machine.url())}
    hops["/name"] = moved(inner.url().replace("127.0.0.1", "localhost"))
    hops["/mapped"] = moved(inner.url().replace("127.0.0.1", "[::ffff:127.0.0.1]"))
    hops["/refresh"] = f'<meta http-equiv="refresh" content="0;{inner.url("/r")}">'
    site = serve(hops | {"/": html("", "", *hops, inner.url("/link"))}, host="127.0.0.9")
    site.pages["/robots.txt"] = plain(f"Sitemap: {inner.url('/s.xml')}")
    others = [serve({"/": moved(inner.url())}), serve({"/robots.txt": moved(inner.url("/robots.txt"))})]
    crawler = crawl(site.url(), *(other.url() for other in others), settings={"crawl.scope": "any"})
    assert inner.requests == same_machine.requests == []
    assert "private address" in crawler.why(inner.url("/link")).summary


def test_which_addresses_are_private():
    private = [
        "10.1.2.3",
        "172.16.0.1",
        "169.254.0.9",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fe80::1",
    ]
    private += ["fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert not any(map(is_public, private))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1"]))


def test_secrets_go_to_their_host_and_are_written_nowhere(serve, crawl, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "cobnut")
    other = serve(linking("/a"))
    site = serve({"/": Reply(html("in", "", "/out", "/no"), headers={"Set-Cookie": "id=SECRETcookie"})})
    site.pages["/out"] = moved(other.url("/guest"))
    settings = {
        "http.auth.basic": f"{site.origin} me:SECRETword",
        "http.headers": f"{site.origin} X-Key: SECRETkey",
    }
    with_login = other.url("/a").replace("//", "//me:SECRETurl@")
    crawler = crawl(site.url(), other.url(), with_login, "htp://me:SECRETtypo@x", settings=settings)
    login = base64.b64encode(b"me:SECRETword").decode()
    sent = site.requests[-1].headers
    assert (sent["Authorization"], sent["X-Key"], sent["Cookie"]) == (
        f"Basic {login}",
        "SECRETkey",
        "id=SECRETcookie",
    )
    written = [caplog.text, crawler.why(with_login).as_dict(), *(seen.headers for seen in other.requests)]
    for what in ("pages", "urls", "links"):
        crawler.export(output := io.BytesIO(), what)
        written.append(output.getvalue())
    for file in filter(os.path.isfile, tmp_path.rglob("*")):
        written.append(pl.read_parquet(file).rows() if file.suffix == ".parquet" else file.read_bytes())
    assert not [text for text in map(str, written) if "SECRET" in text or login in text]


@pytest.mark.parametrize(
    "fault",
    ["connection refused", "robots.txt, line 2", "HTTP 404", "certificate", "regex-urlfilter.txt", "429"],
)
def test_a_crawl_that_gets_nothing_fails_and_says_why(serve, dead_host, tmp_path, fault):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    pages = {
        "robots.txt, line 2": {"/robots.txt": plain("User-agent: *\nDisallow: /")},
        "regex-urlfilter.txt": {"/": moved("/logo.png")},
        "429": {"/": Reply("", 429, {"Retry-After": "9999"})},
    }
    site = serve(pages.get(fault), tls=context if fault == "certificate" else None)
    seed = dead_host if fault == "connection refused" else site.url()
    options = ["--delay", "0", "--engine", "inline", "-Dhttp.robots.503.defer.visits.retries=0"]
    last = cobnut("crawl", "-s", seed, tmp_path, *options, status=1).stderr.splitlines()[-1]
    assert "nothing was fetched" in last
    assert fault in last
