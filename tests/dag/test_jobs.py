"""Users' own DAGs over a crawl, and running a failed task again."""

import pickle
import subprocess
import sys

import polars as pl
import pytest

from cobnut.core import Crawler
from cobnut.core.dag import DAG, Edge, Vertex
from cobnut.core.steps import seeds, sources
from cobnut.core.store.crawldb import CrawlDb
from cobnut.extension_points import ConfigError, DagError, StoreError
from support import ROOT, cobnut, html

EXAMPLES = ROOT / "docs/examples/jobs"


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def site(serve):
    return serve(
        {
            "/": html("Home", "nut nut nut", ("/a", "x"), ("/b", "x"), ("/lost", "x")),
            "/a": html("A", "Nut shell", ("/lost", "x"), ("/missing", "x")),
            "/b": html("B", "nut nut shell"),
        }
    )


def example(name, crawler):
    command = [sys.executable, EXAMPLES / name, str(crawler.folders.root)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def test_the_examples(site, crawl):
    crawler = crawl(site.url())
    assert example("word_count.py", crawler) == ["nut 6", "x 5", "shell 2"]
    assert example("broken_links.py", crawler) == [f"{site.url().split('/')[2]} 2 3"]


def test_the_manual_shows_the_examples_as_they_are():
    manual = (ROOT / "docs/dags.md").read_text()
    for file in EXAMPLES.glob("*.py"):
        assert file.read_text() in manual


def test_each_source_gives_what_the_manual_lists(site, crawl):
    crawler, manual = crawl(site.url()), (ROOT / "docs/dags.md").read_text()
    for what, rows in {"pages": 3, "urls": 5, "links": 5}.items():
        frame = crawler.map_reduce(
            what,
            lambda rows: rows,
            lambda rows: rows,
            key=lambda r, n: pl.zeros(len(r), pl.Int32, eager=True),
        )
        assert frame.height == rows
        assert f"| `{what}` | {', '.join(frame.columns)} |" in manual


def test_a_source_that_is_retried_gives_each_page_once(site, crawl, monkeypatch):
    monkeypatch.setattr(sources, "_PAGES_A_PART", 1)
    calls = []

    def flaky(pages):
        calls.append(pages)
        return pages.select("title") if len(calls) != 2 else 1 / 0

    titles = crawl(site.url()).map_reduce("pages", flaky, lambda rows: rows, key="title")
    assert sorted(titles["title"]) == ["A", "B", "Home"] and len(calls) == 4


def test_mistakes_are_named(tmp_path):
    with Crawler(tmp_path / "none", settings={"dag.engine": "inline"}) as crawler:
        with pytest.raises(ConfigError, match="choose from pages, urls, links"):
            crawler.source("page")
        with pytest.raises(StoreError, match="there is no crawl database"):
            crawler.run(DAG("job").add(crawler.source("urls")))
        with pytest.raises(ConfigError, match="none has failed"):
            crawler.rerun("parse.0")


def test_a_failed_task_runs_again_with_its_input(tmp_path):
    script = f"""if True:
        import os, polars as pl
        from cobnut.core import Crawler
        from cobnut.core.dag import *

        def divide(task):
            task.counters.add("job", "rows", task.read("many").height // int(os.environ["DIVISOR"]))

        many = Vertex("many", lambda task: task.write("many", pl.select(n=pl.int_range(99_000).hash())))
        with Crawler({str(tmp_path)!r}) as crawler:
            crawler.run(DAG("job").add(many, Vertex("divide", divide), Edge("many", "divide")))
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIVISOR", "0")
        failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert f"To debug it: cobnut rerun {tmp_path} divide.0" in failed.stderr
        debugged = cobnut(
            "rerun", tmp_path, "divide.0", "--pdb", "-v", input="p task.index, 6 * 7\n", status=1
        )
        assert "ZeroDivisionError" in debugged.stderr and "(0, 42)" in debugged.stdout
        assert "the last to fail was divide.0" in cobnut("rerun", tmp_path, "divide.1", status=1).stderr
        patch.setenv("DIVISOR", "1000")
        assert "job: rows 99" in cobnut("rerun", tmp_path, "divide.0").stderr


def test_a_rounds_failed_task_runs_again_and_commits_nothing(site, crawl, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(DagError, match=r"rerun .* updatedb\.0"):
        patch.setattr("cobnut.core.steps.updatedb._by_target", lambda found: 1 / 0)
        crawl(site.url())
    with Crawler(tmp_path / "crawl") as crawler:
        (part,) = crawler.rerun("updatedb.0")
        assert part.counters.value("crawldb", "urls_added") == 3
        assert len(list(crawler.urls())) == 1
    assert len(list(crawl().urls())) == 5


def test_one_large_host_is_spread_over_a_database_that_grows(serve, crawl, monkeypatch):
    monkeypatch.setattr(CrawlDb, "partition_rows", 100)
    site = serve({"/": html("", "", *(f"/{n}" for n in range(600))), "*": html("Leaf")})
    crawler, runs = crawl(site.url(), rounds=1), []
    assert CrawlDb(crawler.folders.crawldb).partitions == 1
    crawler.listen(runs.append)
    list(crawler.rounds(1))
    db = CrawlDb(crawler.folders.crawldb)
    sizes = [db.scan(partition).collect().height for partition in range(db.partitions)]
    assert sum(sizes) == 601 and max(sizes) < 100
    assert max(len(run.parts.get("updatedb", ())) for run in runs) >= 8


def test_a_large_seed_file_travels_with_its_tasks(tmp_path, monkeypatch):

    monkeypatch.setattr(seeds, "_CHUNK_BYTES", 100)
    urls = [f"http://example.org/{n}" for n in range(50)]
    (file := tmp_path / "seeds.txt").write_text("\n".join(urls))
    sent = [pickle.dumps(chunk) for chunk in seeds.chunks(file)]
    file.unlink()
    assert len(sent) > 5 and [url for chunk in sent for url in pickle.loads(chunk).read()["url"]] == urls


def test_a_scripts_task_shows_its_source_and_finds_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("def share(task): return 1 / 0")
    (script := tmp_path / "job.py").write_text(
        f"""if True:
        import neighbour
        from cobnut.core import Crawler
        from cobnut.core.dag import DAG, Vertex
        with Crawler({str(tmp_path / "crawl")!r}) as crawler:
            crawler.run(DAG("job").add(Vertex("own", lambda task: neighbour.share(task))))"""
    )
    failed = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert f'"{script}", line 6, in <lambda>' in failed.stderr
    assert "ZeroDivisionError" in cobnut("rerun", tmp_path / "crawl", "own.0", "-v", status=1).stderr


@pytest.mark.parametrize(("written", "read"), [("typo", "one"), ("one", "typo")])
def test_a_mistyped_channel_is_an_error(tmp_path, written, read):
    one = Vertex("one", lambda task: task.write(written, pl.select(n=1)))
    dag = DAG("job").add(one, Vertex("two", lambda task: task.read(read)), Edge("one", "two"))
    with (
        Crawler(tmp_path, settings={"dag.engine": "inline"}) as crawler,
        pytest.raises(DagError, match="typo"),
    ):
        crawler.run(dag)
