"""What someone who brings Nutch's folders, scripts and habits runs into."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import polars as pl
import pytest

from cobnut.core import Crawler
from cobnut.core.cli import main
from cobnut.core.durations import seconds_in
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.testing import Reply
from cobnut.extension_points import ConfigError, IndexWriter, PluginError
from support import QUICK, html, site_xml

SETTINGS = QUICK | {"dag.engine": "inline"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more, status=0):
        settings = [f"-D{name}={value}" for name, value in SETTINGS.items()]
        code = main([*line.split(), *map(str, more), *settings])
        printed = "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return command


@pytest.fixture
def site(serve):
    return serve(
        {"/": html("Home", "hazel", "/a", "/b"), "/a": html("A", "almond"), "/b": html("B", "beech")}
    )


class Server(IndexWriter):
    id = "indexer-server"

    def __init__(self, conf=None):
        self.documents, self.is_down, self.refuses = {}, False, {}

    def __copy__(self):
        return self

    def write(self, document):
        if self.is_down:
            raise PluginError("away")
        if document.id not in self.refuses:
            self.documents[document.id] = document.fields

    def delete(self, url):
        self.documents.pop(url, None)

    def commit(self):
        return self.refuses


def step(crawler, **options):
    segment = crawler.generate(**options)
    crawler.fetch(segment)
    crawler.parse(segment)
    crawler.updatedb(segment)
    return segment


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("inject old/crawldb http://127.0.0.1:9/", 255),
        ("crawl -s http://127.0.0.1:9/ old 1", 1),
        ("crawl old", 1),
        ("readdb old/crawldb -stats", 1),
        ("domainstats old/crawldb/current out host", 255),
        ("fetch old/segments/20200101000000", 255),
        ("readseg -list -dir old/segments", 255),
    ],
)
def test_nutchs_own_folder_is_named_and_left_alone(run, tmp_path, line, status):
    for folder in ("crawldb/current/part-r-00000", "segments/20200101000000/crawl_generate"):
        (tmp_path / "old" / folder).mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    assert "Nutch's own" in run(line, status=status)
    assert set(tmp_path.rglob("*")) == before


def test_a_fetch_parses_if_asked_and_updatedb_says_if_nothing_did(run, site):
    for name in "pq":
        run(f"inject {name}/crawldb", site.url())
    first, second = (run(f"generate {name}/crawldb {name}/segments").strip() for name in "pq")
    run("fetch -Dfetcher.parse=true", first)
    assert "urls_added 2" in run("updatedb p/crawldb", first)
    run("fetch", second)
    assert "is not parsed, so the links of its 1 page are not added" in run("updatedb q/crawldb", second)


def test_expressions_and_names_that_match_nothing_are_pointed_out(run, site):
    run("crawl c -s", site.url())
    generate = "generate c/crawldb c/segments -adddays 31"
    assert "no host database" in run(f"{generate} -hostdb c/nosuch", status=255)
    assert "no entry has the variable stauts" in run(f"{generate} -expr stauts==1", status=1)
    assert "until updatehostdb" in run(f"{generate} -Dgenerate.max.count.expr=fetched")
    run("updatehostdb -hostdb c/hostdb -crawldb c/crawldb")
    assert "warning" not in run(
        f"{generate} -hostdb c/hostdb -Dgenerate.max.count.expr=fetched -expr score>0"
    )
    assert "the variable fetchd" in run(f"{generate} -Dgenerate.max.count.expr=fetchd")
    assert "the variable okk" in run("readhostdb c/hostdb hosts -expr okk>5")
    assert "No body has the type html" in run("dump c -o files -mimetype html")
    assert "no folder current" in run("domainstats c/crawldb/current out host", status=255)
    assert "use warc" in run("commoncrawldump", status=1)
    Path("part.deflate").write_bytes(b"x\x9c")
    assert "is compressed" in run("import d part.deflate", status=1)


def test_warc_import_takes_what_warc_writes(run, site):
    run("crawl c -s", site.url())
    run("warc out -dir c/segments")
    assert "responses 3" in run("warc-import d out")
    assert "responses 3" in run("warc-import e", *Path("out").iterdir())
    assert "holds no .warc" in run("warc-import f c", status=1)


def test_a_copy_onto_its_source_adds_nothing_and_a_document_counts_once(site, tmp_path):
    mapping = '<mapping><copy><field source="title" dest="title,search"/></copy></mapping>'
    conf = site_xml(tmp_path / "conf", {})
    (conf / "index-writers.xml").write_text(
        f'<writers><writer id="s" class="indexer-server">{mapping}</writer></writers>'
    )
    with Crawler(tmp_path / "c", conf, SETTINGS, [server := Server()]) as crawler:
        crawler.inject(site.url())
        assert [report.counters.value("indexer", "indexed") for report in crawler.rounds(1)] == [1]
        assert crawler.index(step(crawler)).value("indexer", "indexed") == 2
        fields = server.documents[site.url()]
        assert fields["title"] == fields["search"] == ["Home"]
        del site.pages["/a"]
        step(crawler, add_days=31)
        assert crawler.clean().value("cleaning", "deleted_documents") == 1


def test_what_a_crawl_says_when_it_runs_no_round(run, site, tmp_path):
    assert "Nothing is due" not in run("crawl c 0 --time-limit-fetch -1 -s", site.url())
    Path(".STOP").touch()
    assert run("crawl c") == "Stopping, because there is a file named .STOP here.\n"
    Path(".STOP").unlink()
    site_xml(tmp_path / "conf", {"db.max.outlinks.per.page": 100}, "nutch-default.xml")
    assert run("crawl c 4 -w 0 --conf conf --scope host").count("brings back Nutch's defaults") == 1


@pytest.mark.parametrize(("line", "status"), [("readdb c/crawldb -stats", 1), ("dedup c/crawldb", 255)])
def test_a_damaged_file_is_named(run, site, tmp_path, line, status):
    run("crawl whole -s", site.url())
    shutil.copytree("whole", "c")
    (file,) = tmp_path.glob("c/crawldb/rows*")
    file.write_bytes(file.read_bytes()[:300])
    assert str(file) in run(line, status=status)
    assert str(file) in run("mergedb both whole/crawldb c/crawldb", status=255)


@pytest.mark.parametrize("segments", ["-dir c/segments", ""])
def test_a_purge_needs_no_new_segment(run, site, segments):
    del site.pages["/b"]
    run("crawl c -s", site.url())
    assert "records_removed 1" in run(f"updatedb c/crawldb {segments} -Ddb.update.purge.404=true")
    assert sorted(CrawlDb("c/crawldb").scan_all().collect()["url"]) == [site.url(), site.url("/a")]


def test_pages_that_leave_an_imported_crawl_leave_the_index_that_nutch_filled(run, site):
    del site.pages["/b"]
    run("crawl old -s", site.url())
    run("readdb old/crawldb -dump dump -format json")
    with Crawler("new", None, SETTINGS, [server := Server()]) as crawler:
        server.documents = dict.fromkeys(map(site.url, ("/", "/a", "/b")))
        crawler.import_dump("dump")
        crawler.clean()
        assert set(server.documents) == {site.url(), site.url("/a")}
        del site.pages["/a"]
        crawler.index(step(crawler, add_days=31))
        assert set(server.documents) == {site.url()}


@pytest.mark.parametrize("is_down", [True, False])
def test_the_next_index_step_sends_what_the_last_could_not(site, tmp_path, is_down):
    with Crawler(tmp_path, None, SETTINGS, [server := Server()]) as crawler:
        crawler.inject(site.url())
        server.is_down, server.refuses = is_down, {site.url(): "busy"}
        if is_down:
            with pytest.raises(PluginError, match="Nothing is lost"):
                crawler.index(step(crawler))
        else:
            crawler.index(step(crawler))
        server.is_down, server.refuses = False, {}
        crawler.clean()
        assert not server.documents
        assert crawler.index(second := step(crawler)).value("indexer", "indexed") == 3
        assert len(server.documents) == 3
        assert crawler.index(second).value("indexer", "indexed") == 2


def test_a_database_rebuilt_from_segments_has_its_seeds(run, site):
    run("crawl c -s", site.url())
    run("updatedb again/crawldb -dir c/segments")
    assert CrawlDb("again/crawldb").scan_all().filter("seed").collect()["url"].to_list() == [site.url()]
    assert "success 3" in run("fetch", run("generate again/crawldb again/segments -adddays 31").strip())


def test_markdown_exported_again_loses_only_the_pages_that_left(crawl, site, serve, tmp_path):
    out = tmp_path / "md"
    crawl(serve({"/": html("Other", "crawl")}).url(), folder="other").export(out, format="markdown")
    crawl(site.url()).export(out, format="markdown")
    (gone,) = out.glob("*/a.md")
    shutil.copy(gone, gone.with_name("my copy.md"))
    before = set(out.rglob("*.md"))
    site.pages["/a"] = Reply("", 410)
    assert crawl(refresh=True).export(out, format="markdown") == 2
    assert set(out.rglob("*.md")) == before - {gone}


def test_an_archives_members_keep_their_names_in_markdown(crawl, serve, tmp_path):
    with zipfile.ZipFile(body := io.BytesIO(), "w") as archive:
        archive.writestr("docs/notes.html", html("Notes", "hazel"))
    site = serve({"/pack": Reply(body.getvalue(), headers={"Content-Type": "application/zip"})})
    crawler = crawl(site.url("/pack"), plugins=["parse-zip"])
    crawler.export(tmp_path / "md", format="markdown")
    assert list(tmp_path.glob("md/*/pack/docs/notes.md"))


def test_a_wider_scope_points_to_reparse(run, serve):
    site = serve({"/docs/": html("Docs", "", "/other"), "/other": html("Other")})
    run("crawl c --scope path -s", site.url("/docs/"))
    assert "reparse" not in run("why c", site.url("/other"))
    assert "`cobnut reparse` adds" in run("crawl c --scope host")
    assert "It passes now, and `cobnut reparse` adds it" in run("why c", site.url("/other"))
    run("reparse c")
    run("crawl c")
    assert site.paths == ["/docs/", "/other"]


def test_times_may_have_several_units(crawl, site):
    assert len(crawl(site.url(), settings={"crawl.max.time": "1h30m"}).reports) == 2
    with pytest.raises(ConfigError, match=r"crawl\.max\.time: expected a time"):
        crawl(settings={"crawl.max.time": "soon"})
    assert [seconds_in(text) for text in ("90", ".5s", "1h30m", " 1D 2H ")] == [90, 0.5, 5400, 93_600]
    for text in ("", "1h30", "h", "1 2", "-1m"):
        with pytest.raises(ValueError, match="expected a time"):
            seconds_in(text)


def test_what_python_callers_pass(site, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with Crawler("~/c", settings=SETTINGS) as crawler:
        assert crawler.inject([site.url(), None, float("nan")]).value("injector", "urls_injected") == 1
        with pytest.raises(ConfigError, match="not 7"):
            crawler.inject([7])
        crawler.stop()
        assert len(crawler.crawl(pl.Series([site.url(), None]))) == 2
        with pytest.raises(ConfigError, match="writes bytes"):
            crawler.export(io.StringIO())
        crawler.export("~/pages.jsonl")
    assert (tmp_path / "c/crawldb").is_dir()
    assert len(list(map(json.loads, (tmp_path / "pages.jsonl").read_text().splitlines()))) == 3
