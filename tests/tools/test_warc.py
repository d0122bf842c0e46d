import gzip
import io
import json
import shutil
import subprocess
import sys
import zlib

import brotli
import pytest
from warcio.archiveiterator import ArchiveIterator

from cobnut.core import Crawler
from cobnut.core.testing import Reply
from cobnut.core.tools.warc import surt
from cobnut.extension_points import StoreError
from support import cobnut, html, need

SETTINGS = {"crawl.index": False, "http.content.limit": 5000}
PAGE = html("Coded", "decoded text " * 20).encode()


def chunked(data):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:9], data[9:], b""))


@pytest.fixture
def site(serve):
    head = (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n"
    )
    pages = {
        "/coded": lambda _: iter([head, b"Content-Encoding: gzip\r\n\r\n", chunked(gzip.compress(PAGE))]),
        "/latin": Reply(b"<title>caf\xe9</title>", headers={"Content-Type": "text/html; charset=iso-8859-1"}),
        "/long": html("Long", "word " * 5000),
        "/old": Reply("moved", 301, {"Location": "/q?b=2&a=1"}),
        "/tagged": lambda seen: (
            Reply("", 304)
            if seen.headers["If-None-Match"]
            else Reply(html("Tagged"), headers={"ETag": '"1"'})
        ),
    }
    return serve({"/": html("Home", "", *pages, "/missing"), "/q?b=2&a=1": html("Query"), **pages})


@pytest.fixture
def imported(tmp_path):
    def run(*files, settings=SETTINGS, **options):
        with Crawler(tmp_path / "new", settings=settings | {"dag.engine": "inline"}) as crawler:
            crawler.counters = crawler.import_warc(files, **options)
        return crawler

    return run


def read(path):
    with path.open("rb") as file:
        return [(record, record.content_stream().read()) for record in ArchiveIterator(file)]


def check(*paths):
    program = [sys.executable, "-c", "from warcio.cli import main; main()", "check", "-v", *paths]
    done = subprocess.run(program, capture_output=True, text=True, check=True)
    assert "digest pass" in done.stdout and "no digest" not in done.stdout and not done.stderr


def facts(crawler):
    return {p.url: (p.title, p.text, p.content_type, p.fetched_at, p.truncated) for p in crawler.pages()}


@pytest.mark.parametrize("name", ["out.warc.gz", "out.warc"])
def test_an_export_is_a_valid_archive_with_an_index(crawl, site, tmp_path, name):
    cobnut("export", crawl(site.url(), settings=SETTINGS).folders.root, "-o", path := tmp_path / name)
    check(path)
    (info, _), *records = read(path)
    assert (info.rec_type, info.rec_headers.protocol) == ("warcinfo", "WARC/1.1")
    responses = {
        r.rec_headers["WARC-Target-URI"]: (r, body) for r, body in records if r.rec_type == "response"
    }
    coded, body = responses[site.url("/coded")]
    assert (body, coded.http_headers["Content-Length"]) == (PAGE, str(len(PAGE)))
    assert not coded.http_headers["Content-Encoding"] and not coded.http_headers["Transfer-Encoding"]
    assert coded.rec_headers["WARC-IP-Address"] == "127.0.0.1"
    assert responses[site.url("/long")][0].rec_headers["WARC-Truncated"] == "length"
    assert responses[site.url("/missing")][0].http_headers.get_statuscode() == "404"
    requests = {r.rec_headers["WARC-Concurrent-To"]: r for r, _ in records if r.rec_type == "request"}
    assert requests[coded.rec_headers["WARC-Record-ID"]].http_headers["User-Agent"].startswith("cobnut")
    lines = (tmp_path / "out.cdxj").read_text().splitlines()
    assert lines == sorted(lines) and len(lines) == len(requests) == len(responses) == 8
    for entry in (json.loads(line.split(" ", 2)[2]) for line in lines):
        piece = path.read_bytes()[int(entry["offset"]) :][: int(entry["length"])]
        (headers,) = [record.rec_headers for record in ArchiveIterator(io.BytesIO(piece))]
        assert (headers["WARC-Target-URI"], headers["WARC-Payload-Digest"]) == (entry["url"], entry["digest"])


def test_index_keys():
    assert surt("https://www.Example.org/A/?b=2&a=1") == "org,example)/a?a=1&b=2"
    assert surt("http://docs.example.org:8080/") == "org,example,docs:8080)/"
    assert surt("http://ex.org/%C3%A9//b?a-b=%2F&a=2") == "org,ex)/%c3%a9/b?a=2&a-b=/"


def test_export_import_and_parse_gives_the_same_pages(crawl, site, tmp_path, imported):
    crawl(site.url(), settings=SETTINGS)
    site.pages |= {"/latin": html("Changed"), "/long": Reply("", 500), "/coded": None}
    crawler = crawl(refresh=True, settings=SETTINGS | {"fetcher.retries": 0})
    crawler.export(path := tmp_path / "all.warc.gz", format="warc")
    check(path)
    requests = len(site.requests)
    copy = imported(path, settings={})
    assert facts(copy) == facts(crawler) and len(facts(copy)) == 5
    assert copy.search("changed")[0].url == site.url("/latin")
    assert copy.inlinks(site.url("/latin")) == crawler.inlinks(site.url("/latin"))
    statuses = {datum.url: datum.status.label for datum in copy.urls()}
    assert [statuses[site.url(path)] for path in ("/old", "/coded")] == ["db_redir_perm", "db_gone"]
    crawl(folder="new")  # an import brings no site into the scope
    assert len(site.requests) == requests


def test_nutchs_warc_command(crawl, site, tmp_path):
    segments = crawl(site.url(), settings=SETTINGS).folders.segments
    flags = ["-onlySuccessfulResponses", "-includeParseData", "-includeParseText"]
    cobnut("warc", tmp_path / "out", "-dir", segments, *flags)
    check(*(paths := sorted((tmp_path / "out").glob("*.warc.gz"))))
    records = [pair for path in paths for pair in read(path)]
    assert {r.http_headers.get_statuscode() for r, _ in records if r.rec_type == "response"} == {"200"}
    own = {
        r.rec_type: (r, body) for r, body in records if r.rec_headers["WARC-Target-URI"] == site.url("/coded")
    }
    assert own["conversion"][1].startswith(b"decoded text")
    assert json.loads(own["metadata"][1])["contentMeta"]["content-type"] == "text/html"
    assert (
        own["metadata"][0].rec_headers["WARC-Refers-To"] == own["response"][0].rec_headers["WARC-Record-ID"]
    )
    assert len((tmp_path / "out/index.cdxj").read_text().splitlines()) == 6
    cobnut("warc-import", tmp_path / "new", *paths, "--no-parse")
    (segment,) = (tmp_path / "new/segments").iterdir()
    assert "success 6" in cobnut("parse", segment).stderr
    assert segment.name in cobnut("readseg", "-list", segment).stdout
    cobnut("updatedb", tmp_path / "new/crawldb", segment)
    assert len(facts(crawl(folder="new", settings=SETTINGS))) == 6


def test_files_on_disk_are_resources(crawl, tmp_path, imported):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a b.txt").write_text("Vacuum the stairs")
    settings = SETTINGS | {"plugin.includes": "${plugin.includes}|protocol-file"}
    crawler = crawl((tmp_path / "notes").as_uri() + "/", settings=settings)
    path = tmp_path / "notes.warc"
    assert crawler.export(path, format="warc") == 2
    check(path)
    assert facts(imported(path)) == facts(crawler)


@pytest.mark.parametrize("flags", [[], ["--no-warc-compression"]])
def test_an_archive_from_wget(site, tmp_path, flags):
    need(shutil.which("wget"), "wget")
    subprocess.run(["wget", "-q", "-r", "--warc-file=site", *flags, site.url()], cwd=tmp_path, check=False)
    cobnut("warc-import", tmp_path / "new", *tmp_path.glob("site.warc*"))
    with Crawler(tmp_path / "new") as crawler:
        assert {page.title for page in crawler.pages()} == {
            "Home",
            "Coded",
            "café",
            "Long",
            "Query",
            "Tagged",
        }
        assert crawler.search("decoded")[0].url == site.url("/coded")


def record(path, body=PAGE, head="", fields="", status="HTTP/1.1 200 OK"):
    block = f"{status}\r\nContent-Type: text/html\r\n{head}\r\n".encode() + body
    warc = f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Date: 2020-01-02T03:04:05Z\r\n{fields}"
    warc += f"WARC-Target-URI: http://Example.test{path}\r\nContent-Length: {len(block)}\r\n\r\n"
    return warc.encode() + block + b"\r\n\r\n"


def test_bodies_as_other_writers_store_them(tmp_path, imported):
    coded, in_chunks = "Content-Encoding: {}\r\n".format, "Transfer-Encoding: Chunked\r\n"
    whole = [
        record("/br", brotli.compress(PAGE), coded("br"), status="HTTP/2 200"),
        record("/deflate", chunked(zlib.compress(PAGE)), coded("deflate") + in_chunks),
        record("/decoded-already", PAGE, coded("gzip") + in_chunks),
        record("/continued", status="HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK"),
    ]
    cut = {
        "/chunks": (record("/chunks", chunked(PAGE)[:-30], in_chunks), "disconnect"),
        "/short": (record("/short", PAGE, "Content-Length: 999\r\n"), "disconnect"),
        "/gzip": (record("/gzip", gzip.compress(PAGE)[:-12], coded("gzip")), "encoding"),
        "/bomb": (record("/bomb", gzip.compress(PAGE + b" " * 50_000_000), coded("gzip")), "length"),
    }
    # One gzip member for the whole file, as `gzip` makes it
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"".join([*whole, *(r for r, _ in cut.values())])))
    pages = {page.url.removeprefix("http://example.test"): page for page in imported(path).pages()}
    assert [page.title for page in pages.values()] == ["Coded"] * 8
    assert {path: page.truncated for path, page in pages.items() if page.truncated} == {
        path: why for path, (_, why) in cut.items()
    }
    assert pages["/br"].fetched_at.isoformat() == "2020-01-02T03:04:05+00:00"


def test_an_import_adds_only_what_the_crawl_lacks(tmp_path, imported):
    (dump := tmp_path / "urls.json").write_text(
        json.dumps(
            {"url": "http://example.test/a", "statusCode": 2, "statusName": "db_fetched", "score": 7.0}
            | {"fetchTime": "Mon Feb 01 17:58:29 UTC 2021", "modifiedTime": "Thu Jan 01 00:00:00 UTC 1970"}
            | {"retriesSinceFetch": 0, "retryIntervalSeconds": 2592000, "signature": "null", "metadata": {}}
        )
    )
    cobnut("import", tmp_path / "new", dump)
    (path := tmp_path / "a.warc").write_bytes(record("/a"))
    cobnut("import", tmp_path / "new", path)
    path.write_bytes(record("/a", b"<title>Older</title>").replace(b"2020-", b"2019-"))
    crawler = imported(path)
    assert [(page.title, page.datum.score) for page in crawler.pages()] == [("Coded", 7)]
    assert crawler.counters["skipped"] == {"no newer than the crawl's own": 1}
    assert len(list((tmp_path / "new/segments").iterdir())) == 1


def test_the_filters_apply_on_request(tmp_path, imported):
    (path := tmp_path / "a.warc").write_bytes(record("/a") + record("/a.png"))
    assert imported(path, filter=True).counters["skipped"] == {"filtered by urlfilter-regex": 1}


DAMAGED = {
    "cut": (record("/a") + record("/b")[:-20], 1),
    "cut gzip": (gzip.compress(record("/a")) + gzip.compress(record("/b"))[:-20], 1),
    "bad gzip": (gzip.compress(record("/a")) + b"\x1f\x8b\x08" + bytes(range(99)), 1),
    "length": (record("/a") + record("/b").replace(b"Coded", b"Coded, and more") + record("/c"), 1),
    "digest": (
        record("/a") + record("/b", fields=f"WARC-Block-Digest: sha1:{'A' * 32}\r\n") + record("/c"),
        2,
    ),
    "date": (record("/a") + record("/b").replace(b"2020-", b"x") + record("/c"), 2),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_file_is_refused_or_salvaged(tmp_path, imported, damage):
    data, readable = DAMAGED[damage]
    (path := tmp_path / "a.warc").write_bytes(data)
    with pytest.raises(StoreError, match=r"a\.warc.* damaged.*--salvage"):
        imported(path)
    assert not (tmp_path / "new").exists()
    assert len(facts(imported(path, salvage=True))) == readable


@pytest.mark.parametrize(
    ("data", "message"), [(None, "not exist"), (b"", "nothing"), (b"<html>", "not a WARC")]
)
def test_what_is_no_archive(tmp_path, data, message):
    if data is not None:
        (tmp_path / "a.warc").write_bytes(data)
    (line,) = cobnut("warc-import", tmp_path / "new", tmp_path / "a.warc", status=1).stderr.splitlines()
    assert message in line and not (tmp_path / "new").exists()
