"""cobnut import."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from cobnut.core import Crawler
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.tools import importdb
from cobnut.core.tools.datums import CSV_HEADER
from cobnut.extension_points import ConfigError, Status
from support import SHARED, cobnut, html, need

NEVER = "Thu Jan 01 01:00:00 CET 1970"


def as_json(url, status=2, time="Mon Feb 01 17:58:29 UTC 2100", **metadata):
    names = ("url", "statusCode", "fetchTime", "modifiedTime", "retriesSinceFetch", "retryIntervalSeconds")
    record = dict(zip(names, (url, status, time, NEVER, 1, 3600), strict=True))
    return json.dumps(record | {"score": 0.25, "signature": "0a0b", "metadata": metadata}) + "\n"


def as_csv(url, metadata=""):
    times = f"Mon Feb 01 17:58:29 UTC 2100,{NEVER}"
    return f'"{url}",2,"db_fetched",{times},1,3600.0,0.0,2.5E-1,"0a0b","{metadata}"\n'


@pytest.fixture
def load(tmp_path):
    """Imports a text, and returns the entries by URL."""
    with Crawler(tmp_path / "crawl", settings={"dag.engine": "inline"}) as crawler:

        def load(text, **options):
            (tmp_path / "dump").write_bytes(text if isinstance(text, bytes) else text.encode())
            crawler.import_dump(tmp_path / "dump", **options)
            return {datum.url: datum for datum in crawler.urls()}

        yield load


@pytest.mark.parametrize("format", ["json", "csv"])
def test_nutchs_own_output_comes_back_unchanged(tmp_path, format):
    need(SHARED.exists(), "Nutch's output samples")
    samples = (SHARED / "nutch/golden/output-samples.txt").read_text()

    def sample(format):
        found = re.search(rf"-format {format}\n(?:#.*\n)*((?s:.*?))\n\$ ", samples)[1]
        return found + "\n" * (format == "normal")

    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/part-r-00000").write_text(sample(format))
    (tmp_path / "dump/.part-r-00000.crc").write_bytes(b"crc\0\xff")
    (tmp_path / "dump/_SUCCESS").touch()
    cobnut("import", tmp_path / "crawl", tmp_path / "dump")
    with Crawler(tmp_path / "crawl") as crawler:
        for name in ("normal", "json", "csv"):
            crawler.readdb_dump(tmp_path / name, name)
            assert (tmp_path / name / "part-r-00000").read_text() == sample(name)


CLEAN = CSV_HEADER + as_csv("http://a.test/x,y", "team:a: b|||")


@pytest.mark.parametrize(
    "text",
    [
        as_json("http://a.test/x,y", team="a: b"),
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        f"\n{CLEAN}  \n,,,\n{CLEAN}".rstrip(),
        CLEAN.replace(",", ";").replace("x;y", "x,y"),
        CLEAN.replace(",", ";").replace("x;y", "x,y").replace('"', "").replace("2.5E-1", "0,25"),
    ],
    ids=["json", "csv", "bom", "utf-16", "gzip", "joined", "semicolons", "spreadsheet"],
)
def test_a_dump_as_people_have_it(load, text):
    (datum,) = load(text).values()
    assert (datum.url, datum.status, datum.score) == ("http://a.test/x,y", Status.FETCHED, 0.25)
    assert (datum.retries, datum.interval, datum.signature, datum.modified_at) == (1, 3600, b"\n\v", 0)
    assert datetime.fromtimestamp(datum.due / 1000, UTC) == datetime(2100, 2, 1, 17, 58, 29, tzinfo=UTC)
    assert datum.metadata == {"team": "a: b"}


def test_csv_with_quotes_and_line_breaks_that_nutch_does_not_escape(load, monkeypatch):
    monkeypatch.setattr(importdb, "_CHUNK_CHARACTERS", 130)
    found = load("".join(as_csv(f"http://a.test/{n}", 'note:it said "no",\n\ttwice|||') for n in range(5)))
    assert [datum.metadata for datum in found.values()] == [{"note": 'it said "no",\n\ttwice'}] * 5


@pytest.mark.parametrize(
    ("zone", "given", "hour"),
    [("PST", None, 20), ("CEST", None, 10), ("GMT+03:00", None, 9), ("CST", "Asia/Shanghai", 4)],
)
def test_time_zones(load, zone, given, hour):
    (datum,) = load(
        as_json("http://a.test/", time=f"Mon Feb 01 12:00:00 {zone} 2027"), timezone=given
    ).values()
    assert datetime.fromtimestamp(datum.due / 1000, UTC) == datetime(2027, 2, 1, hour, tzinfo=UTC)


def with_stale_bytes(urls):
    """As written from Hadoop's reused buffer, which grows by half."""
    buffer, lines = b"", []
    for url in map(str.encode, urls):
        if len(url) > len(buffer):
            buffer = bytes(max(len(url), len(buffer) * 3 // 2))
        buffer = url + buffer[len(url) :]
        lines.append(as_csv(buffer.decode(errors="replace")))
    return "".join(lines)


@pytest.mark.parametrize("chunk", [200, 100_000])
def test_stale_bytes_after_urls(load, monkeypatch, chunk):
    monkeypatch.setattr(importdb, "_CHUNK_CHARACTERS", chunk)
    names = ("add.html", "am.html", "annotate.html", "apply.html", "b/", "c1.html", "c2.html", "d.pdf")
    urls = [f"http://a.test/git-{name}" for name in names]
    assert "am.htmll" in with_stale_bytes(urls)
    assert list(load(with_stale_bytes(urls))) == urls


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_json("http://a.test/") + as_json("http://a.test/b")[:50], "dump:2: it is not one whole JSON"),
        (CLEAN + as_csv("http://a.test/b", "k:v|||")[:-4], "dump:3: "),
        (as_json("http://a.test/", status=33), "dump:1: 33 is not a status"),
        (as_json("nothing"), "dump:1: 'nothing' is not a URL"),
        ('{"url": "http://a.test/"}', "dump:1: it has no 'statusCode'"),
        (as_json("http://a.test/", time="Mon Feb 01 12:00:00 IST 2027"), "dump:1: .* IST .*-timezone"),
        (
            with_stale_bytes(["http://a.test/", "http://a.test/10", "http://a.test/20"]),
            "dump:3: .*stale bytes",
        ),
        ("http://a.test/\tVersion: 7\nStatus: 1 (db_unfetched)\n", "not a dump in JSON or CSV"),
        ("Url,Score\n", "expected Nutch's columns"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "is damaged"),
        ("", "no record"),
    ],
    ids=range(11),
)
def test_a_bad_dump_imports_nothing(load, tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)
    assert not (tmp_path / "crawl").exists()


def test_bad_lines_can_be_skipped(tmp_path):
    (tmp_path / "dump").write_text(f"{as_json('http://a.test/')}oops\n{as_json('http://a.test/b')}")
    assert "-skipBad" in cobnut("import", "crawldb", "dump", cwd=tmp_path, status=1).stderr
    assert "dump:2: " in cobnut("import", "crawldb", "dump", "-skipBad", cwd=tmp_path).stderr
    assert CrawlDb(tmp_path / "crawldb").stored_rows == 2


def test_the_crawl_carries_on(load, serve, crawl, monkeypatch):
    monkeypatch.setattr(CrawlDb, "partition_rows", 2)
    outside, unvisited = serve({"*": html("Outside")}), serve({"*": html("Never asked")})
    site = serve(
        {"/": html("Home"), "/due": html("Due", "due", "/new", outside.url("/")), "/new": html("New")}
    )
    soon = f"{datetime.now(UTC) + timedelta(1):%a %b %d %H:%M:%S UTC %Y}"
    past = "Sat Jan 02 17:58:29 UTC 2021"
    dump = (
        as_json(site.url("/"), 2, soon)
        + as_json(site.url("/due"), 1, past)
        + as_json(unvisited.url("/"), 1, past)
    )
    load(dump)
    settings = {"crawl.retry.on.start": False, "crawl.wait.max": 0}
    assert sorted(page.title for page in crawl(settings=settings).pages()) == ["Due", "New"]
    assert not outside.requests and not unvisited.requests
    crawler = crawl(refresh=True, settings=settings)
    load(dump)
    assert sorted(page.title for page in crawler.pages()) == ["Due", "Home", "New"]


def test_depths_are_kept_where_nutch_knew_them(load):
    found = load(as_json("http://a.test/x", _depth_=1, _maxdepth_=3) + as_json("http://b.test/", _depth_=3))
    assert [(datum.depth, datum.metadata) for datum in found.values()] == [(0, {"_maxdepth_": 3}), (2, {})]
