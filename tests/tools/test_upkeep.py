"""What operators do to a crawl by hand, and the slips of a first day."""

import shutil

import pytest

from cobnut.core import Crawler
from cobnut.core.cli import main
from cobnut.core.diagnosis import traffic
from cobnut.core.testing import Reply
from support import html, site_xml

INLINE = ("-D", "dag.engine=inline", "-D", "fetcher.server.delay=0")
WITHOUT_A = {"urlfilter.regex.rules": "-/a$\n+."}
WITH_FILES = "plugin.includes=${plugin.includes}|protocol-file"


@pytest.fixture
def site(serve):
    pages = {"/": html("Home", "nuts at home", "/a", "/b")}
    return serve(pages | {"/a": html("A", "nuts almond"), "/b": html("B", "nuts brazil")})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        capsys.readouterr()
        actual = main([*line.split(), *more, *INLINE])
        said = "".join(capsys.readouterr())
        assert actual == status, said
        return said

    return run


def titles(folder):
    with Crawler(folder) as crawler:
        return sorted(hit.title for hit in crawler.search("nuts"))


def test_a_deleted_segment_costs_only_its_pages(site, run, tmp_path):
    run("crawl crawl -s", site.url("/"))
    shutil.rmtree(max((tmp_path / "crawl/segments").glob("2*")))
    for line in ("export crawl -o pages.csv", "reparse crawl", "crawl crawl"):
        said = run(line)
        assert said.count("Leaving out 2 pages") == 1 and "--refresh" in said
    assert "1 page written" in run("export crawl -o pages.jsonl")
    run("history crawl")
    assert "segment has been deleted" in run("why crawl", site.url("/a"))
    assert titles("crawl") == ["A", "B", "Home"]
    shutil.rmtree("crawl/index")
    run("crawl crawl")
    assert titles("crawl") == ["Home"]
    assert "Leaving out" not in run("crawl crawl --refresh -D indexer.skip.notmodified=true")
    assert titles("crawl") == ["A", "B", "Home"]


def test_pages_are_indexed_when_their_segment_comes_back(site, run, tmp_path):
    run("crawl crawl --no-index -s", site.url("/"))
    (tmp_path / "crawl/segments").rename("away")
    assert "3 pages" in run("crawl crawl")
    run("crawl crawl")
    (tmp_path / "away").rename("crawl/segments")
    run("crawl crawl")
    assert titles("crawl") == ["A", "B", "Home"]


@pytest.mark.parametrize("line", ["crawl crawl", "clean crawl/crawldb"])
def test_a_filtered_url_leaves_the_index(site, run, tmp_path, line):
    run("crawl crawl -s", site.url("/"))
    site_xml(tmp_path / "conf", WITHOUT_A)
    assert "urls_filtered 1" in run("updatedb crawl/crawldb -filter --conf conf")
    run(line)
    assert titles("crawl") == ["B", "Home"]


def test_a_url_that_came_back_stays_in_the_index(site, crawl):
    crawl(site.url("/"))
    crawl(settings=WITHOUT_A | {"crawl.index": False}).refilter()
    assert titles(str(crawl(site.url("/a")).folders.root)) == ["A", "B", "Home"]


def test_a_purged_url_leaves_the_index(site, crawl):
    crawl(site.url("/"))
    del site.pages["/a"]
    settings = {"crawl.index": False, "db.update.purge.404": True}
    site.pages["/"] = html("Home", "nuts")
    crawl(settings=settings, refresh=True)
    assert site.url("/a") not in {datum.url for datum in crawl(site.url("/new"), settings=settings).urls()}
    assert titles(str(crawl().folders.root)) == ["B", "Home"]


def test_reparse_does_not_bring_back_what_was_filtered(site, crawl):
    site.pages["/b"] = Reply("", 301, {"Location": "/a"})
    crawl(site.url("/"))
    crawler = crawl(settings=WITHOUT_A)
    crawler.refilter()
    crawler.reparse()
    assert site.url("/a") not in {datum.url for datum in crawler.urls()}


def test_commands_say_why_they_did_nothing(site, run):
    said = run("crawl crawl 1 --no-parse -s", site.url("/"))
    assert "1 page fetched" in said
    assert "1 fetched page, but none is parsed" in run("export crawl")
    said = run("crawl other 1 -i -D plugin.excludes=indexer-local -s", site.url("/"))
    assert said.count("no index writer") == 1 and "about 2 URLs left" in said
    for line in ("updatedb other/crawldb", "invertlinks other/linkdb"):
        assert "already" in run(f"{line} -dir other/segments")


def test_every_request_belongs_to_a_queue(site, crawl):
    segments = crawl(site.url("/"), rounds=1).folders.segments
    queues = traffic(segments / segments.folders()[0], "queue")
    assert queues["queue"].null_count() == 0 and queues["requests"].to_list() == [2]


def test_no_database_is_made_among_other_stores(site, run, tmp_path):
    run("crawl crawl 1 -s", site.url("/"))
    before = set(tmp_path.rglob("*"))
    assert "holds segments" in run("inject crawl/segments", site.url("/"), status=255)
    assert "whole crawl" in run("inject crawl", site.url("/"), status=255)
    assert "whole crawl" in run("invertlinks crawl -dir crawl/segments", status=255)
    assert set(tmp_path.rglob("*")) == before


def test_dashed_words_and_file_endings(site, run):
    run("crawl crawl -s", site.url("/"))
    said = run("search crawl nuts -home -n 5 -brazil -Dhttp.timeout=5")
    assert "1. A" in said and "2. " not in said
    assert "No page matches" in run("search crawl almond -nuts")
    assert ".xlsx" in run("export crawl -o x.xlsx", status=1)
    assert "3 pages" in run("export crawl -o x.json --format jsonl")
    assert "scor" in run("readdb crawl/crawldb -dump out -expr", "scor > 1")
    assert "warning" not in run("readdb crawl/crawldb -dump out2 -expr", "score > 1")


def test_a_folder_of_documents(run, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    for name in ("a.rst", "b.md", "c.py", "d.json", "e.csv", "f.css", "g.js", ".hidden"):
        (notes / name).write_text(f"some nuts in {name}\n")
    said = run("crawl crawl -s notes/", status=1)
    assert f"{notes.as_uri()}/" in said and "protocol-file" in said
    assert "protocol-file" in run("crawl crawl -s", notes.as_uri(), status=1)
    run("crawl crawl -s", notes.as_uri(), "-D", WITH_FILES)
    with Crawler("crawl") as crawler:
        found = {hit.url.rpartition("/")[2] for hit in crawler.search("nuts")}
    assert found == {"a.rst", "b.md", "c.py", "d.json", "e.csv"}


def test_check_names_what_nothing_reads(tmp_path):
    conf = site_xml(tmp_path / "conf", {"plugin.excludes": "parse-txt|parse-pdf"})
    for name in ("regex-urlfilters.txt", "domain-urlfilter.txt", "regex-urlfilter.txt"):
        (conf / name).write_text("+.\n")
    solr = "org.apache.nutch.indexwriter.solr.SolrIndexWriter"
    (conf / "index-writers.xml").write_text(f'<writers><writer id="s" class="{solr}"/></writers>')
    findings = Crawler.check_config(conf)
    notes = {finding.name: finding.note for finding in findings if finding.group == "no effect"}
    assert "did you mean parse-text?" in notes.pop("plugin.excludes")
    assert "did you mean regex-urlfilter.txt?" in notes.pop("regex-urlfilters.txt")
    assert "urlfilter-domain" in notes.pop("domain-urlfilter.txt")
    assert "indexer-solr" in notes.pop("index-writers.xml")
    assert not notes and sum(finding.name == "plugin.excludes" for finding in findings) == 1


def test_messages_about_the_configuration(run, tmp_path):
    said = run("filterchecker http://a.test/ -D mapreduce.job.reduces=2 -D mapred.child.java.opts=x")
    assert said.count("warning") == 1 and "Hadoop is not used" in said
    said = run("why crawl x -D urlfilter.regex.file=mine.txt", status=1)
    assert "no file 'mine.txt'; put it in a conf folder" in said
    (tmp_path / "nutch-site.xml").write_text(
        "<configuration>\n<!-- <propery> -->\n<propery/></configuration>"
    )
    assert "nutch-site.xml:3: expected <property>" in run("config --conf .", status=1)
