"""mergedb, mergelinkdb, mergesegs and freegen: a crawl must go on working with what they make."""

import shutil
from pathlib import Path

import pytest

from cobnut.core import Crawler
from cobnut.core.cli import main
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.testing import Reply
from cobnut.core.tools.mergedb import refilter
from cobnut.extension_points import Normalizer, Status, URLFilter
from support import QUICK, html

INLINE = {**QUICK, "dag.engine": "inline"}


class NoTwo(URLFilter):
    def filter(self, url):
        if url.endswith("/4"):
            raise RuntimeError("a fault must not cost the URL")
        return None if url.endswith("/2") else url


class Respell(Normalizer):
    def normalize(self, url, scope):
        return url.replace("/page/1", "/page/0").replace("/page/3", "/page/three")


@pytest.fixture
def site(serve):
    pages = {f"/page/{n}": html(f"Page {n}", f"word{n}", ("/page/0", f"from {n}")) for n in range(6)}
    return serve({"/": html("Home", "start", *pages), **pages})


def titles(crawler):
    return sorted(page.title for page in crawler.pages())


def state(crawler):
    return sorted(crawler.urls(), key=lambda datum: datum.url)


def replace_segments(crawler, **options):
    home = Path(str(crawler.folders.segments))
    made = crawler.mergesegs(home.with_name("merged"), **options)
    shutil.rmtree(home)
    home.with_name("merged").rename(home)
    return [home / Path(path).name for path in made]


@pytest.mark.parametrize("slice", [None, 3])
def test_a_crawl_goes_on_with_merged_segments(site, crawl, tmp_path, slice):
    crawl(site.url("/"))
    site.pages["/page/1"] = html("Changed", "novel")
    site.pages["/page/2"] = None
    site.pages["/page/3"] = Reply(status=304)
    site.pages["/page/4"] = Reply(status=403)
    crawler = crawl(refresh=True, settings={"crawl.wait.max": 0})
    before, rows = titles(crawler), state(crawler)
    assert before == ["Changed", "Home", "Page 0", "Page 3", "Page 4", "Page 5"]

    merged = replace_segments(crawler, slice=slice)
    assert [summary.fetched for summary in crawler.readseg_list()] == ([3, 3, 1] if slice else [7])
    assert titles(crawler) == before
    assert crawler.index(merged).value("indexer", "indexed") == 6
    assert not crawler.updatedb() and not crawler.invertlinks()
    crawler.prune()
    assert (titles(crawler), state(crawler)) == (before, rows)

    shutil.rmtree(tmp_path / "crawl/index")
    site.pages["/new"] = html("New")
    crawler = crawl(site.url("/new"), settings={"crawl.retry.on.start": False, "crawl.wait.max": 0})
    assert [report.fetched for report in crawler.reports] == [1]
    assert [hit.title for hit in crawler.search("word3")] == ["Page 3"]
    replace_segments(crawler)
    assert titles(crawler) == sorted([*before, "New"])


def test_a_merged_segment_can_build_new_databases(site, crawl, tmp_path):
    crawler = crawl(site.url("/"))
    crawler.mergesegs(tmp_path / "new/segments", filter=True)
    with Crawler(tmp_path / "new", settings=INLINE) as new:
        new.updatedb()
        new.invertlinks()
        assert titles(new) == titles(crawler)
        assert new.inlinks(site.url("/page/0")) == crawler.inlinks(site.url("/page/0"))


def test_mergesegs_filters_and_normalizes(site, crawl):
    crawl(site.url("/"))
    crawler = crawl(plugins=[NoTwo, Respell])
    (merged,) = replace_segments(crawler, filter=True, normalize=True)
    assert crawler.readseg_list()[0].parsed == 5
    assert "Title: Page 3" in crawler.readseg_get(merged, site.url("/page/three"))
    assert "Page 4" in titles(crawler) and "Page 2" not in titles(crawler)


def test_segments_merged_before_their_parse(site, tmp_path):
    with Crawler(tmp_path, settings=INLINE) as crawler:
        for path in ("/page/1", "/page/2"):
            crawler.fetch(crawler.freegen(site.url(path)))
        crawler.parse(crawler.readseg_list()[0].name)
        crawler.updatedb()
        (merged,) = replace_segments(crawler)
        crawler.parse(merged)
        crawler.updatedb()
        assert titles(crawler) == ["Page 1", "Page 2"]


def test_two_crawls_become_one(site, serve, crawl, tmp_path, monkeypatch):
    other = serve({"/": html("Other", "elsewhere", "/later"), "/later": html("Later")})
    crawl(site.url("/") + "\told=1\tboth=old", folder="a")
    site.pages["/"] = html("Newer")
    crawl(site.url("/") + "\tboth=new", other.url("/"), folder="b", rounds=1)
    monkeypatch.chdir(tmp_path)
    for line in (
        "mergedb c/crawldb b/crawldb a/crawldb",
        "mergelinkdb c/linkdb a/linkdb b/linkdb a/linkdb",
        "mergesegs c/segments -dir a/segments -dir b/segments",
    ):
        assert main(line.split()) == 0
    merged = crawl(folder="c")
    assert sum(report.fetched for report in merged.reports) == 1
    assert titles(merged) == ["Later", "Newer", "Other", *(f"Page {n}" for n in range(6))]
    assert {d.url: d.metadata for d in merged.urls()}[site.url("/")] == {"old": "1", "both": "new"}
    assert len(merged.inlinks(site.url("/page/0"))) == 6
    assert [hit.title for hit in merged.search("word5")] == ["Page 5"]


@pytest.mark.parametrize("status", [304, 403])
def test_a_later_fetch_without_content_costs_no_page(serve, crawl, tmp_path, status):
    site, settings = serve({"/": html("Old")}), {"crawl.wait.max": 0}
    first = crawl(site.url("/"), folder="a")
    (tmp_path / "b/segments/21000101000000").mkdir(parents=True)  # so that b's segment has the later name
    site.pages["/"] = html("New")
    second = crawl(site.url("/"), folder="b")
    site.pages["/"] = Reply(status=status)
    crawl(folder="a", refresh=True, settings=settings)
    third = crawl(site.url("/"), folder="c", settings=settings)
    with Crawler(tmp_path / "all", settings=INLINE) as merged:
        merged.mergedb(str(crawler.folders.crawldb) for crawler in (first, second, third))
        merged.mergesegs(
            tmp_path / "all/segments", [path.parent for path in tmp_path.glob("[abc]/segments/*/manifest")]
        )
        assert titles(merged) == ["New"]


@pytest.mark.parametrize("in_place", [True, False])
def test_new_rules_for_a_whole_database(site, crawl, tmp_path, monkeypatch, in_place):
    monkeypatch.setattr(CrawlDb, "partition_rows", 4)
    crawl(site.url("/"))
    crawler = crawl(plugins=[NoTwo, Respell])
    if in_place:
        counters = refilter(crawler.context, normalize=True, filter=True)
    else:
        old = (tmp_path / "crawl/crawldb").rename(tmp_path / "old")
        counters = crawler.mergedb(old, normalize=True, filter=True)
    assert counters["crawldb_filter"] == {"urls_filtered": 1, "urls_normalized": 2}
    assert [d.url.rpartition("/")[2] for d in state(crawler)] == ["", "0", "4", "5", "three"]
    assert {datum.status for datum in crawler.urls()} == {Status.FETCHED}
    site.pages["/page/three"] = site.pages["/page/3"]
    assert titles(crawl()) == ["Home", "Page 0", "Page 3", "Page 4", "Page 5"]


def test_mergelinkdb_respells_filters_and_caps(site, crawl, tmp_path):
    crawl(site.url("/"))
    with Crawler(tmp_path / "new", None, INLINE | {"linkdb.max.inlinks": 3}, [NoTwo, Respell]) as new:
        new.mergelinkdb(tmp_path / "crawl/linkdb", normalize=True, filter=True)
        assert [link.anchor for link in new.inlinks(site.url("/page/0"))] == ["link", "from 4", "from 5"]
        assert new.inlinks(site.url("/page/three")) and not new.inlinks(site.url("/page/2"))


def test_freegen(site, tmp_path, capsys):
    urls = [site.url("/page/1"), "", site.url("/page/1"), "no url", site.url("/x/../page/2")]
    (tmp_path / "urls").mkdir()
    (tmp_path / "urls/list.txt").write_text("\r\n".join(urls), encoding="utf-8-sig")
    assert main(["freegen", str(tmp_path / "urls"), str(tmp_path / "segments"), "-normalize"]) == 0
    segment, errors = capsys.readouterr()
    assert "list.txt:4: " in errors
    with Crawler(tmp_path, settings=INLINE) as crawler:
        crawler.fetch(segment.strip())
        crawler.parse(segment.strip())
        crawler.updatedb()
        assert titles(crawler) == ["Page 1", "Page 2"]
