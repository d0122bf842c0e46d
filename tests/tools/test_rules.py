"""Trying and applying new rules on a stored crawl: preview, reparse and clean."""

import json
import os
import signal
import subprocess
import sys

import pytest

from cobnut.core import Crawler
from cobnut.core.testing import Reply
from cobnut.extension_points import ParseFilter, PluginError
from support import cobnut, html, site_xml

INLINE = {"dag.engine": "inline"}
OLD_RULES = {"urlfilter.regex.rules": "-/private\n+."}
REWRITE = "<regex-normalize><regex><pattern>\\?v=\\d</pattern><substitution/></regex></regex-normalize>"


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def site(serve):
    paths = ["/a", "/a?v=1", "/b?v=1", "/b?v=2", "/tag/1", "/tag/2", "/private/1", "/private/2", "/moved"]
    pages = {path: html(path, f"about {path}", "/private/1") for path in paths}
    pages["/moved"] = Reply("", 302, {"Location": "/private/3"})
    return serve({"/": html("Home", "home", *paths, "http://elsewhere.test/"), **pages})


@pytest.fixture
def folder(crawl, site, tmp_path):
    crawl(site.url(), settings=OLD_RULES).close()
    return tmp_path / "crawl"


def test_preview_names_each_rule_and_changes_nothing(folder, site, tmp_path):
    conf = site_xml(tmp_path / "new", {})
    (conf / "regex-urlfilter.txt").write_text("-/tag/\n-/private/2\n+.")
    (conf / "regex-normalize.xml").write_text(REWRITE)
    before, requests = snapshot(folder), len(site.requests)
    lines = cobnut("preview", folder, "--conf", conf, "--json").stdout.replace(site.origin, "").splitlines()
    drop, merge, rename, admit = map(json.loads, lines)
    assert (drop["action"], drop["count"], drop["examples"]) == ("drop", 2, ["/tag/1", "/tag/2"])
    assert drop["rule"].endswith("regex-urlfilter.txt:1: -/tag/)")
    assert (merge["action"], merge["examples"]) == ("merge", ["/a?v=1 -> /a", "/b?v=2 -> /b"])
    assert "regex-normalize.xml: rule 1" in merge["rule"]
    assert (rename["action"], rename["examples"]) == ("rename", ["/b?v=1 -> /b"])
    assert (admit["action"], admit["count"], admit["examples"]) == ("admit", 2, ["/private/1", "/private/3"])
    shown = cobnut("preview", folder, "--conf", conf, "--examples", 1).stdout.splitlines()
    assert shown[:2] == [f"drop 2: {drop['rule']}", f"    {site.url('/tag/1')}"] and len(shown) == 8
    assert (snapshot(folder), len(site.requests)) == (before, requests)


def test_preview_of_the_same_rules_and_of_a_wider_scope(folder):
    with Crawler(folder, settings=INLINE | OLD_RULES) as crawler:
        assert crawler.preview() == []
    with Crawler(folder, settings=INLINE | OLD_RULES | {"crawl.scope": "any"}) as crawler:
        assert [(c.action, c.examples) for c in crawler.preview()] == [("admit", ["http://elsewhere.test/"])]


class Shout(ParseFilter):
    fails_on = ()

    def filter(self, content, parse):
        if content.url.endswith(self.fails_on):
            raise ValueError("oops")
        parse.title = f"loud {parse.title}"


def test_reparse_applies_new_plugins_and_filters_with_no_fetch(folder, site):
    requests = len(site.requests)
    with Crawler(folder, settings=INLINE, plugins=[Shout]) as crawler:
        before = {datum.url: (datum.score, datum.due, datum.status) for datum in crawler.urls()}
        for _ in range(2):
            assert crawler.reparse().value("parser", "success") == 7
        assert {page.title.count("loud") for page in crawler.pages()} == {1}
        assert len(crawler.search("loud")) == 7
        after = {datum.url: (datum.score, datum.due, datum.status) for datum in crawler.urls()}
        assert after.keys() - before.keys() == {site.url("/private/1"), site.url("/private/2")}
        assert {url: after[url] for url in before} == before
        assert len(crawler.inlinks(site.url("/private/1"))) == 7
        assert len(crawler.inlinks(site.url("/a"))) == 1
    assert len(site.requests) == requests


def test_reparse_keeps_the_last_scope_unless_given_another(folder):
    def knows_elsewhere():
        return "elsewhere.test" in cobnut("export", folder, "--what", "urls").stdout

    cobnut("reparse", folder)
    assert not knows_elsewhere()
    cobnut("reparse", folder, "--scope", "any", "--no-index")
    assert knows_elsewhere()


def test_reparse_does_not_bring_back_an_old_version(folder, site, crawl):
    site.pages |= {"/a": html("New", "", "/tag/1"), "/tag/2": None}
    crawler = crawl(refresh=True, settings=OLD_RULES)
    crawler = crawl(rounds=0)
    crawler.reparse()
    titles = {page.url: page.title for page in crawler.pages()}
    assert titles[site.url("/a")] == "New" and site.url("/tag/2") not in titles
    assert site.url("/a") not in [link.source for link in crawler.inlinks(site.url("/private/1"))]


def test_a_failing_plugin_costs_no_page(folder, site):
    with Crawler(folder, settings=INLINE, plugins=[type("Some", (Shout,), {"fails_on": "/a"})]) as crawler:
        crawler.reparse()
        titles = {page.url: page.title for page in crawler.pages()}
        assert (titles[site.url("/a")], titles[site.url()], len(titles)) == ("/a", "loud Home", 7)
    with Crawler(folder, settings=INLINE, plugins=[type("All", (Shout,), {"fails_on": ""})]) as crawler:
        with pytest.raises(PluginError, match="All failed"):
            crawler.reparse()
        assert {page.url: page.title for page in crawler.pages()} == titles


KILLED = """
import os, sys
from cobnut.core import Crawler
from cobnut.extension_points import ParseFilter

class Fatal(ParseFilter):
    def filter(self, content, parse):
        if content.url.endswith(sys.argv[2]):
            os.kill(os.getpid(), 9)

Crawler(sys.argv[1], settings={"dag.engine": "inline"}, plugins=[Fatal]).reparse()
"""


@pytest.mark.parametrize("where", ["/tag/2", "/"])
def test_a_killed_reparse_loses_nothing(folder, where):
    assert subprocess.run([sys.executable, "-c", KILLED, folder, where]).returncode == -signal.SIGKILL
    with Crawler(folder, settings=INLINE, plugins=[Shout]) as crawler:
        assert len(list(crawler.pages())) == 7
        crawler.reparse()
        assert len(crawler.search("loud")) == 7


def test_clean_removes_what_has_gone(folder, site, crawl):
    site.pages |= {"/tag/1": None, "/tag/2": site.pages["/a"]}
    crawler = crawl(refresh=True, settings=OLD_RULES | {"crawl.index": False})
    assert len(crawler.search("about")) == 6
    assert "deleted_documents" in cobnut("clean", folder / "crawldb").stderr
    with Crawler(folder, settings=INLINE) as crawler:
        assert len(crawler.search("about")) == 4
        assert crawler.clean().value("cleaning") == 0
    assert "-noCommit is not supported" in cobnut("clean", folder / "crawldb", "-noCommit", status=1).stderr


COMMANDS = [
    "preview DIR",
    "reparse DIR",
    "clean DIR/crawldb",
    "dump DIR -o OUT",
    "warc OUT -dir DIR/segments",
    "export DIR -o OUT/a.warc.gz",
    "export DIR --format markdown -o OUT",
]


@pytest.mark.parametrize("fault", ["missing", "no crawl", "damaged", "newer"])
def test_a_bad_folder_gets_one_line_and_no_change(folder, tmp_path, capsys, fault):
    from cobnut.core.cli import main

    if fault == "damaged":
        for path in folder.rglob("*.parquet"):
            os.truncate(path, 20)
    elif fault == "newer":
        for path in folder.glob("**/manifest/*.json"):
            path.write_text(path.read_text().replace('"format":1', '"format":99'))
    else:
        folder = tmp_path / "other"
        if fault == "no crawl":
            folder.mkdir()
    expected = {"damaged": "damaged", "newer": "upgrade"}.get(fault, "there ")

    def stored():
        return {path: data for path, data in snapshot(tmp_path).items() if path.name != ".lock"}

    before = stored()
    for command in COMMANDS:
        if (command.split()[0], fault) == ("clean", "damaged"):
            continue  # the index is up to date, so no row is read
        words = command.replace("DIR", str(folder)).replace("OUT", str(tmp_path / "out")).split()
        assert main([*words, "-D", "dag.engine=inline"]), command
        (line,) = capsys.readouterr().err.splitlines()
        assert expected in line, command
        assert stored() == before, command
