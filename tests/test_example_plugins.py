"""The example packages, installed with pip and enabled in nutch-site.xml."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from cobnut.core.testing import Reply
from support import cobnut, html, site_xml
from support.plugins import EXAMPLES, MANUAL, blocks, exported, including, listed


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """The example packages, installed by pip. Each module is made to note the processes that import it."""
    folder = tmp_path_factory.mktemp("examples")
    copies = [shutil.copytree(example, folder / example.name) for example in EXAMPLES]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "lib", *copies], check=True
    )
    for module in folder.glob("lib/*.py"):
        note = "import os; open(f'{os.environ[\"IMPORTS\"]}/{__name__} {os.getpid()}', 'w').close()\n"
        module.write_text(module.read_text() + note)
    return folder / "lib"


class TestExamplePackages:
    @pytest.fixture(autouse=True)
    def _installed(self, packages, serve, tmp_path, monkeypatch):
        monkeypatch.setenv("PYTHONPATH", str(packages))
        monkeypatch.setenv("IMPORTS", str(tmp_path / "imports"))
        monkeypatch.chdir(tmp_path)
        self.imports, self.conf = tmp_path / "imports", tmp_path / "conf"
        self.imports.mkdir()
        notebook = json.dumps({"cells": [{"source": ["# Yields"]}, {"source": ["plot()"]}]})
        links = ["/a.pdf", "/docs/index.html", "/docs/", "/gone", "/n.ipynb", ("/z", "Hazel trees")]
        self.site = serve(
            {
                "/": html("Home", "Welcome", *links),
                "/n.ipynb": Reply(notebook, headers={"Content-Type": "application/x-ipynb+json"}),
                "/gone": None,
                "*": lambda seen: html(seen.path, seen.path),
            }
        )

    def crawl(self, id=None, settings=None, seed=None):
        if id:
            site_xml(self.conf, including(id) | (settings or {}))
        done = cobnut("crawl", "-s", seed or self.site.url(), "crawl", "--conf", self.conf, "--delay", 0)
        if id:
            assert len(list(self.imports.iterdir())) > 1, "no worker imported the plugin"
            assert "warning" not in done.stderr
        return done.stderr

    def test_nothing_changes_until_one_is_named(self, tmp_path):
        site_xml(self.conf, {})
        self.crawl()
        assert {"/a.pdf", "/docs/index.html", "/n.ipynb"} <= set(self.site.paths)
        assert self.site.url("/n.ipynb") not in exported("crawl")
        assert not list(self.imports.iterdir()) and not list(tmp_path.glob("crawl/**/*.txt"))
        assert "there is no command missing" in cobnut("missing", "crawl", status=1).stderr
        assert len([row for row in listed() if row["package"].startswith("cobnut-")]) == len(EXAMPLES)

    def test_url_filter(self):
        self.conf.mkdir()
        (self.conf / "nutch-site.xml").write_text(blocks(MANUAL, "xml")[0])
        self.crawl()
        assert "/a.pdf" not in self.site.paths and "/z" in self.site.paths
        assert len(list(self.imports.glob("nopdf *"))) > 1

    def test_normalizer(self):
        self.crawl("urlnormalizer-noindexhtml")
        assert [path for path in self.site.paths if "docs" in path] == ["/docs/"]

    def test_protocol(self):
        with closing(sqlite3.connect("pages.sqlite")) as database, database:
            database.execute("CREATE TABLE pages (path, html)")
            database.executemany(
                "INSERT INTO pages VALUES (?, ?)", [("/", html("A", "", "b")), ("/b", html("B"))]
            )
        self.crawl("protocol-database", seed="db://wiki/")
        assert {url: row["title"] for url, row in exported("crawl").items()} == {
            "db://wiki/": "A",
            "db://wiki/b": "B",
        }

    def test_parser(self):
        self.crawl("parse-notebook")
        page = exported("crawl")[self.site.url("/n.ipynb")]
        assert (page["title"], page["cells"]) == ("Yields", 2)

    def test_scoring_filter(self):
        self.crawl("scoring-keywords", {"keywords.words": "hazel", "crawl.top.n": 1, "crawl.max.pages": 2})
        assert self.site.paths == ["/", "/z"]

    def test_index_writer(self, tmp_path):
        self.crawl("indexer-textfiles")
        texts = [file.read_text() for file in tmp_path.glob("crawl/index/indexer-textfiles/*.txt")]
        assert f"{self.site.url('/z')}\n/z\n" in texts and len(texts) == len(exported("crawl"))

    def test_vertex_listener_and_command(self):
        assert "round 2: 1 missing" in self.crawl("report-missing")
        assert cobnut("missing", "crawl", "--conf", self.conf).stdout == self.site.url("/gone") + "\n"

    def test_they_keep_their_contracts_and_the_manuals_tests_pass(self, tmp_path):
        [code] = [block for block in blocks(MANUAL) if "def test_contract" in block]
        others = ["urlnormalizer-noindexhtml", "parse-notebook", "scoring-keywords", "indexer-textfiles"]
        code += f"def test_the_others():\n    for id in {others}: check_plugin(id)\n"
        (tmp_path / "test_manual.py").write_text(code)
        done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
        assert "4 passed" in done.stdout, done.stdout
