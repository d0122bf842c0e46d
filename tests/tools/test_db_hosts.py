"""updatehostdb and readhostdb."""

import socket

import polars as pl
import pytest

from cobnut.core import Crawler
from cobnut.core.cli import main
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.tools.hostcounts import HostCounts, host_variables
from cobnut.extension_points import ConfigError, URLFilter

ROWS = [
    ("http://a.test/", 5, 0, 301, 5, None, "redirects to https://a.test/home"),
    ("https://a.test/home", 2, 0, 200, 10, "text/html", None),
    ("https://a.test:8443/2", 2, 0, 200, 20, "text/html", None),
    ("https://a.test/3", 6, 0, 200, 60, "application/pdf", None),
    ("https://a.test/4", 3, 0, 404, 1, None, "HTTP 404"),
    ("https://a.test/5", 7, 0, 200, 1, "text/html", None),
    ("http://b.test/", 1, 2, 0, 0, None, "timeout"),
]


class NoB(URLFilter):
    def filter(self, url):
        return None if "b.test" in url else url


@pytest.fixture
def crawler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = ("url", "status", "retries", "code", "elapsed", "content_type", "reason")
    db = CrawlDb(tmp_path / "crawldb")
    db.publish([db.write(0, CrawlDb.new_rows(pl.DataFrame(ROWS, columns, orient="row")))])
    with Crawler(tmp_path, settings={"dag.engine": "inline"}, plugins=[NoB]) as crawler:
        yield crawler


def variables(crawler):
    return host_variables(crawler.folders.hostdb, ["a.test", "b.test", "c.test"])


def test_counts_as_nutch_prints_them(crawler, tmp_path, capsys):
    (tmp_path / "top.txt").write_text("# best\r\nA.test\t2.5\r\n\r\nc.test 1\r\n", encoding="utf-8-sig")
    assert variables(crawler) == {}
    for line in (
        "updatehostdb -hostdb hostdb -crawldb crawldb -tophosts top.txt",
        "updatehostdb -hostdb hostdb -crawldb crawldb",
        "readhostdb hostdb -get a.test",
        "readhostdb hostdb all",
        "readhostdb hostdb homes -dumpHomepages",
        "readhostdb hostdb slow -dumpHostnames -expr ok==3&&pct50._rs_==20",
    ):
        assert main(line.split()) == 0
    line = (
        "0\t2\t1\t0\t1\t1\t5\t0\t0\t0\t2.5\t1970-01-01 00:00:00\thttps://a.test/home\t"
        "Content-Type.application/pdf:1|||Content-Type.text/html:2|||min._rs_:10.0|||max._rs_:60.0|||"
        "avg._rs_:30.0|||pct50._rs_:20.0|||pct75._rs_:60.0|||pct95._rs_:60.0|||pct99._rs_:60.0|||\n"
    )
    assert capsys.readouterr().out == line
    written = {name: (tmp_path / name / "part-r-00000").read_text() for name in ("all", "homes", "slow")}
    assert written["all"].startswith(f"a.test\t{line}b.test\t1\t0\t0\t0\t0\t0\t1\t0\t1\t1\t0.0\t")
    assert (written["homes"], written["slow"]) == ("https://a.test/home\t\n", "a.test\t\n")
    assert {host: found["numRecords"] for host, found in variables(crawler).items()} == {
        "a.test": 5,
        "b.test": 1,
        "c.test": 0,
    }


@pytest.mark.parametrize("options", [{"url_limit": 2}, {"filter": True}])
def test_hosts_can_be_left_out(crawler, options, monkeypatch):
    monkeypatch.setattr(HostCounts, "partition_rows", 1)
    crawler.updatehostdb()
    crawler.updatehostdb(**options)
    assert list(variables(crawler)) == ["a.test"]


def test_names_are_looked_up_on_request(crawler, monkeypatch):
    asked = []

    def resolve(host, _):
        asked.append(host)
        if host == "b.test":
            raise socket.gaierror
        return [host]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    crawler.updatehostdb()
    assert not asked
    crawler.updatehostdb(check=["new"])
    crawler.updatehostdb(check=["new", "known", "failed"])
    assert sorted(asked) == ["a.test", "b.test"]
    for failures in (1, 2, 3):
        assert variables(crawler)["b.test"]["dnsFailures"] == failures
        crawler.updatehostdb(recount=False, check=["failed"], force=True)
    assert {host: found["ok"] for host, found in variables(crawler).items()} == {"a.test": 3}


def test_a_bad_line_of_top_hosts(crawler, tmp_path):
    (tmp_path / "top.txt").write_text("a.test\t1\nb.test\thigh\n")
    with pytest.raises(ConfigError, match=r"top\.txt:2: expected a host"):
        crawler.updatehostdb(top_hosts="top.txt")
    assert not (tmp_path / "hostdb").exists()
