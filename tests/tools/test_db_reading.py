"""readdb, readlinkdb, readseg, domainstats and protocolstats."""

import csv
import json
import re

import polars as pl
import pytest

from cobnut.core import Crawler
from cobnut.core.cli import main
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.testing import Reply
from cobnut.core.tools import passes
from cobnut.core.tools.datums import java_floats
from cobnut.extension_points import Status
from support import cobnut, html

DATE = r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d UTC \d{4}"


@pytest.fixture
def site(serve):
    latin = {
        "Content-Type": "text/html; charset=iso-8859-1",
        "Last-Modified": "Tue, 07 Oct 2025 12:22:08 GMT",
    }
    return serve(
        {
            "/": html("Home", "welcome", ("/a", "first\nline"), "/gone", "/moved", "/b"),
            "/a": Reply(html("A", "café", ("/b", "to b")).encode("latin-1"), headers=latin),
            "/b": html("B", "bee", "/deep"),
            "/moved": Reply(status=301, headers={"Location": "/b"}),
        }
    )


@pytest.fixture
def crawled(site, crawl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return crawl(site.url("/") + '\tteam=a,"b"', rounds=2)


@pytest.fixture
def run(capsys):
    def run(line, *more):
        assert main([*line.split(), *more, "-Ddag.engine=inline"]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def part(folder):
    assert [file.name for file in folder.iterdir()] == ["part-r-00000"]
    return (folder / "part-r-00000").read_text()


def test_stats_has_nutchs_lines(crawled):
    lines = cobnut("readdb", "crawl/crawldb", "-stats", "-sort").stdout.splitlines()
    assert lines[:4] == [
        "CrawlDb statistics start: crawl/crawldb",
        "Statistics for CrawlDb: crawl/crawldb",
        "TOTAL urls:\t6",
        "shortest fetch interval:\t30 days, 00:00:00",
    ]
    assert re.fullmatch(r"earliest fetch time:\t\d{4}-\d\d-\d\dT\d\d:\d\d:00.000\+0000", lines[6])
    assert {"retry 0:\t6", "longest fetch interval:\t45 days, 00:00:00", "max score:\t1.0"} < set(lines)
    assert lines[-9:-5] == [
        "status 1 (db_unfetched):\t1",
        "   127.0.0.1 :\t1",
        "status 2 (db_fetched):\t3",
        "   127.0.0.1 :\t3",
    ]
    assert lines[-1] == "CrawlDb statistics: done"


def test_url_prints_the_entry(crawled, site, run):
    text = run("readdb crawl/crawldb -url", site.url("/a"))
    assert re.fullmatch(
        f"URL: {site.url('/a')}\nVersion: 7\nStatus: 2 \\(db_fetched\\)\nFetch time: {DATE}\n"
        f"Modified time: {DATE}\n"
        "Retries since fetch: 0\nRetry interval: 2592000 seconds \\(30 days\\)\nScore: 0.25\n"
        "Signature: [0-9a-f]+\nMetadata: \n \t_pst_=success\\(1\\), lastModified=1759839728000\n\t_rs_=\\d+\n"
        "\tContent-Type=text/html\n\tnutch.protocol.code=200\n\n",
        text,
    )
    assert run("readdb crawl/crawldb -url http://x/") == "URL: http://x/\nnot found\n"
    assert f"_pst_=moved(12), lastModified=0: {site.url('/b')}\n" in crawled.readdb_url(site.url("/moved"))


def test_floats_are_spelt_as_in_java():
    values = pl.DataFrame({"x": [0, 1, 0.012, 2.8571428e-4, 1e-7, 2592000, 31536000, -0.5]}, strict=False)
    spelt = "0.0 1.0 0.012 2.8571428E-4 1.0E-7 2592000.0 3.1536E7 -0.5"
    assert values.select(java_floats(pl.col("x"))).to_series().to_list() == spelt.split()


def test_the_formats_of_a_dump_agree(crawled, site, run, tmp_path):
    for format in ("normal", "csv", "json"):
        run(f"readdb crawl/crawldb -dump {format} -format {format}")
    urls = sorted(datum.url for datum in crawled.urls())
    assert part(tmp_path / "normal") == "".join(f"{url}\t{crawled.readdb_url(url)}\n" for url in urls)
    records = list(map(json.loads, part(tmp_path / "json").splitlines()))
    table = list(csv.DictReader(part(tmp_path / "csv").splitlines()))
    assert [record["url"] for record in records] == [row["Url"] for row in table] == urls
    assert [record["score"] for record in records] == [float(row["Score"]) for row in table]
    assert records[0]["metadata"]["team"] == 'a,"b"'
    assert table[0]["Metadata"].endswith('nutch.protocol.code:200|||team:a,"b"|||')
    unfetched = next(record for record in records if record["statusName"] == "db_unfetched")
    assert (unfetched["signature"], unfetched["metadata"]) == ("null", {})


@pytest.mark.parametrize(
    ("flags", "paths"),
    [
        (["-status", "DB_GONE"], ["gone"]),
        (["-regex", r".*/\p{Lower}"], ["a", "b"]),
        (["-regex", "/a"], []),
        (["-retry", "1"], []),
        (["-sample", "0"], []),
        (["-expr", "nutch.protocol.code == '301' || team != null"], ["", "moved"]),
        (["-status", "db_fetched", "-expr", "score < 1", "-regex", ".*a"], ["a"]),
    ],
)
def test_dump_filters(crawled, run, tmp_path, flags, paths):
    run("readdb crawl/crawldb -dump out -format json", *flags)
    assert [
        json.loads(line)["url"].rpartition("/")[2] for line in part(tmp_path / "out").splitlines()
    ] == paths


def test_a_dump_as_a_crawl_database_can_be_crawled_on(crawled, site, run, crawl):
    run("readdb crawl/crawldb -dump rest/crawldb -format crawldb -status db_unfetched")
    site.pages["/deep"] = html("Deep")
    assert [page.title for page in crawl(folder="rest").pages()] == ["Deep"]


def test_top_and_counts(crawled, site, run, tmp_path):
    run("readdb crawl/crawldb -topN 2 top")
    assert part(tmp_path / "top") == f"1.0\t{site.url('/')}\n0.75\t{site.url('/b')}\n"
    assert list(crawled.readdb_top(5, least=0.9)) == [site.url("/")]
    run("protocolstats crawl/crawldb codes")
    assert part(tmp_path / "codes") == "3\t200\n1\t301\n1\t404\n1\tUNFETCHED\n"
    run("domainstats crawl/crawldb,crawl/crawldb hosts host 4")
    assert part(tmp_path / "hosts") == "6\t127.0.0.1\n"


def test_many_partitions_with_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_FEW_ROWS", 0)
    urls = [f"http://{'www.a.co.uk' if n % 4 else 'b.org'}/{n}" for n in range(20_000)]
    rows = pl.DataFrame({"url": urls}).with_columns(score=pl.int_range(pl.len()), status=Status.FETCHED.value)
    db = CrawlDb(tmp_path / "crawldb")
    db.publish([], 4)
    db.publish(db.write(number, some) for number, some in db.by_partition(CrawlDb.new_rows(rows)).items())
    with Crawler(tmp_path) as crawler:
        stats = crawler.readdb_stats(by_host=True)
        assert (stats.total, stats.score) == (20_000, (0, pytest.approx(9999.5), 19_999))
        assert all(abs(score - 20_000 * share) < 20 for share, score in stats.quantiles.items())
        assert stats.hosts == {Status.FETCHED: {"b.org": 5000, "www.a.co.uk": 15_000}}
        assert list(crawler.readdb_top(3).values()) == [19_999, 19_998, 19_997]
        assert crawler.domainstats("domain") == {"a.co.uk": 15_000, "b.org": 5000}
        assert list(crawler.domainstats("suffix")) == ["co.uk", "org"]
        assert list(crawler.domainstats("tld")) == ["org", "uk"]
        crawler.readdb_dump(tmp_path / "all", "json", regex=".*", expression="score >= 0")
        crawler.readdb_dump(tmp_path / "some", "json", sample=0.1)
    assert sorted(json.loads(line)["url"] for line in part(tmp_path / "all").splitlines()) == sorted(urls)
    assert 1600 < part(tmp_path / "some").count("\n") < 2400


def test_readlinkdb(crawled, site, run, tmp_path):
    home, a, b = map(site.url, ("/", "/a", "/b"))
    lines = [f"fromUrl: {home} anchor: link metadata: \n", f"fromUrl: {a} anchor: to b metadata: \n"]
    assert run("readlinkdb crawl/linkdb -url", b) == "".join(lines)
    assert run("readlinkdb crawl/linkdb -url http://x/") == " - no link information.\n"
    run("readlinkdb crawl/linkdb -dump out -regex .*/[ab]")
    assert part(tmp_path / "out") == (
        f"{a}\tInlinks:\n fromUrl: {home} anchor: first line metadata: \n\n"
        f"{b}\tInlinks:\n {' '.join(lines)}\n"
    )


def test_readseg_lists_segments(crawled, run):
    crawled.generate()
    head, *rows = run("readseg -list -dir crawl/segments").splitlines()
    assert head == "NAME\t\tGENERATED\tFETCHER START\t\tFETCHER END\t\tFETCHED\tPARSED"
    assert re.fullmatch(r"\d{14}\t4\t\t(\d{4}-\d\d-\d\dT[\d:]{8}\t){2}4\t2", rows[1])
    assert re.fullmatch(r"\d{14}\t1\t\t\?\t\?\t\?\t\?", rows[2])


def test_readseg_prints_records(crawled, site, run, tmp_path):
    segment = f"crawl/segments/{crawled.reports[1].segment}"
    text = run(f"readseg -get {segment} {site.url('/a')} -recode")
    headings = ["Content", "Crawl Generate", "Crawl Fetch", "Crawl Parse", "ParseData", "ParseText"]
    assert re.findall(r"(?m)^([\w ]+)::$", text) == headings
    assert "<p>café</p>" in text and "Status: 33 (fetch_success)" in text
    assert (
        f"Title: A\nOutlinks: 1\n  outlink: toUrl: {site.url('/b')} anchor: to b\nContent Metadata:\n" in text
    )

    run(f"readseg -dump {segment} all")
    records = (tmp_path / "all/dump").read_text().split("\nRecno:: ")[1:]
    paths = ("/a", "/b", "/deep", "/gone", "/moved")
    assert [record.split("\n")[:2] for record in records] == [
        [str(n), f"URL:: {site.url(p)}"] for n, p in enumerate(paths)
    ]
    assert "<p>caf\ufffd</p>" in records[0] and "Status: 67 (linked)" in records[2]

    run(f"readseg -dump {segment} text -nocontent -nofetch -nogenerate -noparse -noparsedata")
    assert re.fullmatch(
        r"(\nRecno:: \d\nURL:: \S+\n\nParseText::\n[^:]+\n){2}", (tmp_path / "text/dump").read_text()
    )


def test_an_empty_database_can_be_read(crawled, run, tmp_path):
    run("readdb crawl/crawldb -dump empty -format crawldb -sample 0")
    assert "TOTAL urls:\t0\nCrawlDb statistics: done" in run(
        "readdb empty -stats -sort -topN 3 top -dump all"
    )
    run("domainstats empty hosts domain")
    run("updatehostdb -hostdb hostdb -crawldb empty")
    run("readhostdb hostdb counts")
    assert {part(tmp_path / name) for name in ("top", "all", "hosts", "counts")} == {""}
