"""Slow, endless and broken responses. Nothing cut short passes as whole."""

import gzip
import itertools
import zlib

import brotli
import pytest
from web.routes import NO_RETRIES, OK, ONE_AT_A_TIME, drip, in_turn, linking, raw, word

from cobnut.core.testing import Reply
from cobnut.extension_points._codings import zstd
from support import html

PAGE = html("Tale", " ".join(map(word, range(2000)))).encode()
LIMIT = {"http.content.limit": 100_000}


def coded(coding, body):
    return Reply(body, headers={"Content-Encoding": coding})


@pytest.mark.parametrize("start", [OK + b"X-Slow: ", OK + b"\r\n<p>"], ids=["headers", "body"])
def test_a_drip_ends_at_the_deadline(serve, crawl, start):
    site = serve(linking("/drip", "/a") | {"/drip": drip(start, 0.05)})
    crawler = crawl(site.url(), settings={"http.time.limit": 3})
    assert set(crawler.got) == {site.url(), site.url("/a")}
    assert crawler.status[site.url("/drip")] == "db_unfetched"
    assert "http.time.limit" in crawler.why(site.url("/drip")).summary


def test_an_endless_body_is_cut_and_flagged(serve, crawl):
    site = serve({"/": lambda seen: itertools.chain([OK + b"\r\n<p>"], itertools.repeat(b"music " * 1000))})
    crawler = crawl(site.url(), settings=LIMIT)
    assert crawler.got[site.url()].truncated == "length"
    assert crawler.count("fetcher", "bytes_downloaded") == 100_000
    assert "truncated" in crawler.why(site.url()).summary


def test_bombs_are_cut_at_the_limit(serve, crawl):
    zeros = b"<p>" + b"0 " * 5_000_000
    packed = {
        "gzip": gzip.compress(zeros),
        "br": brotli.compress(zeros, quality=1),
        "zstd": zstd.compress(zeros),
    }
    site = serve({f"/{name}": coded(name, body) for name, body in packed.items()})
    crawler = crawl(*map(site.url, site.pages), settings=LIMIT)
    assert [page.truncated for page in crawler.got.values()] == ["length"] * 3
    assert crawler.count("fetcher", "bytes_downloaded") == 300_000


def test_a_short_body_is_retried_or_flagged_and_never_replaces_a_whole_one(serve, crawl):
    short = raw(OK, b"Content-Length: 5000\r\n\r\n", PAGE[:2000])
    whole = raw(OK, b"\r\n", PAGE)
    once = in_turn(short, whole)
    site = serve({"/always": short, "/once": lambda seen: once(seen)(seen)})
    settings = {"fetcher.retries": 1}
    crawler = crawl(*map(site.url, site.pages), settings=settings)
    assert crawler.got[site.url("/always")].truncated == "disconnect"
    assert crawler.got[site.url("/once")].truncated is None
    site.pages["/once"] = short
    assert word(1999) in crawl(settings=NO_RETRIES, refresh=True).got[site.url("/once")].text


def test_a_surplus_is_never_the_next_answer(serve, crawl):
    surplus = b"x" * 100 + OK + b"Content-Length: 21\r\n\r\n<title>forged</title>"
    site = serve(linking("/a", "/b", "/c") | {"/a": Reply(surplus, headers={"Content-Length": "100"})})
    crawler = crawl(site.url(), settings=ONE_AT_A_TIME)
    assert [crawler.got[site.url(path)].title for path in ("/b", "/c")] == ["/b", "/c"]


def test_codings_decode_or_fail_by_name(serve, crawl):
    packed = gzip.compress(PAGE)
    whole = {
        "/zlib": coded("deflate", zlib.compress(PAGE)),
        "/bare": coded("deflate", zlib.compress(PAGE, wbits=-15)),
        "/br": coded("br", brotli.compress(PAGE)),
        "/zstd": coded("zstd", zstd.compress(PAGE)),
    }
    cut = {"/no-trailer": coded("gzip", packed[:-8]), "/half": coded("gzip", packed[: len(packed) // 2])}
    site = serve(whole | cut | {"/unknown": coded("lzma", packed)})
    crawler = crawl(*map(site.url, site.pages))
    assert {url: (page.title, page.truncated) for url, page in crawler.got.items()} == {
        site.url(path): ("Tale", "encoding" if path in cut else None) for path in whole | cut
    }
    assert "lzma" in crawler.why(site.url("/unknown")).summary


def test_odd_headers_cost_at_most_their_own_url(serve, crawl):
    body = b"\r\n<title>odd</title>"
    odd = {
        "/no-reason": raw(b"HTTP/1.1 200\r\n", body),
        # The server hangs up after raw bytes, and unless it says so the next request may take its connection.
        "/twice": raw(OK, b"Connection: close\r\n", b"Content-Length: 18\r\n" * 2, body),
        "/quotes": raw(OK, "“X-Name”: 1\r\n".encode(), body),
        "/long": raw(OK, b"Content-Security-Policy: " + b"a" * 20_000 + b"\r\n", body),
        "/hints": raw(b"HTTP/1.1 103 Early Hints\r\n\r\n", OK, body),
        "/bytes": raw(OK, b"ETag: \xff\xfe\r\nRetry-After: \xc2\xb2\r\n", body),
    }
    bad = {
        "/two-lengths": raw(OK, b"Content-Length: 18\r\nContent-Length: 5\r\n", body),
        "/endless": lambda seen: itertools.chain([OK], itertools.repeat(b"X-More: 1\r\n" * 100)),
        "/no-http": raw(b"SSH-2.0\r\n\r\n"),
    }
    site = serve(odd | bad)
    for again in (False, True):
        crawler = crawl(*map(site.url, site.pages), settings=NO_RETRIES, refresh=again)
        assert set(crawler.got) == set(map(site.url, odd))
        assert crawler.count("errors") == len(bad)


def test_status_codes(serve, crawl):
    expected = {203: "db_fetched", 299: "db_fetched", 404: "db_gone", 410: "db_gone", 401: "db_gone"}
    expected |= dict.fromkeys((304, 403, 408, 451, 500, 502, 599), "db_unfetched")
    site = serve({f"/{code}": Reply(html(code) * (code != 304), code) for code in expected})
    crawler = crawl(*map(site.url, site.pages), settings=NO_RETRIES)
    assert crawler.status == {site.url(f"/{code}"): status for code, status in expected.items()}
    assert set(crawler.got) == {site.url("/203"), site.url("/299")}


def test_a_passing_failure_is_retried_within_the_run(serve, crawl):
    site = serve(linking("/a") | {"/a": in_turn(Reply("", 500), html("back", "", "/b")), "/b": html("b")})
    crawler = crawl(site.url())
    assert len(crawler.got) == 3
    assert crawler.count("errors") == 0
