"""The examples in docs/indexing.md, run as they are written."""

import csv
import json
import os
import re
import shlex

import pytest
from servers import PASSWORD, Solr

from cobnut.core.testing import make_plugin
from cobnut.extension_points import as_text
from support import ROOT, cobnut, html, need

MANUAL = (ROOT / "docs/indexing.md").read_text(encoding="utf-8")
RULES, WRITERS, EXCHANGES, SOLR_SITE, SOLR_WRITERS, SOLR_COMMAND = re.findall(
    r"```\w+\n(.*?)```", MANUAL, re.S
)


@pytest.mark.parametrize("plugin", ["indexer-csv", "indexer-jsonl", "indexer-solr", "indexer-opensearch"])
def test_the_tables_match_the_declared_parameters(plugin):
    for setting in make_plugin(plugin).parameters:
        default = as_text(setting.default).replace("|", r"\|")
        assert f"| `{setting.name}` | {default and f'`{default}`'} | {setting.description} |" in MANUAL


def test_rules_mapping_and_exchanges(serve, crawl, tmp_path):
    english = html("Home - Example Inc", "Hello", "/docs/de/a").replace("<html>", '<html lang="en">')
    site = serve(
        {"/": english, "/docs/de/a": html("Hallo", "Guten Tag").replace("<html>", '<html lang="de">')}
    )
    (tmp_path / "index-writers.xml").write_text(WRITERS)
    (tmp_path / "exchanges.xml").write_text(EXCHANGES)
    plugins = ["indexer-csv", "indexer-jsonl", "exchange-jexl", "index-replace", "language-identifier"]
    crawler = crawl(site.url(), conf=tmp_path, plugins=plugins, settings={"index.replace.regexp": RULES})

    with (tmp_path / "crawl/index/english/nutch.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["url"], row["name"]) == (site.url(), "Home") and row["everything"].startswith("Home|Hello")
    assert json.loads((tmp_path / "crawl/index/rest/nutch.jsonl").read_text())["section"] == "de"
    assert [hit.title for hit in crawler.search("lang:de")] == ["Hallo"]


def test_a_crawl_into_solr_and_through_an_outage(serve, tmp_path):
    need(Solr.installed(), "solr: run `python tests/servers install solr`")
    site = serve({"/": html("Home", "Hazel trees", ("/nuts", "filberts")), "/nuts": html("Nuts", "Ripe")})
    later = serve({"/": html("Later", "Walnuts")})
    solr = Solr()
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/nutch-site.xml").write_text(SOLR_SITE)
    (tmp_path / "conf/index-writers.xml").write_text(SOLR_WRITERS.replace("http://localhost:8983", solr.url))

    def run(seed, status=0):
        arguments = shlex.split(SOLR_COMMAND.replace("https://example.org/", seed))[1:]
        environment = {**os.environ, "SOLR_PASSWORD": PASSWORD}
        return cobnut(*arguments, "--delay", 0, status=status, cwd=tmp_path, env=environment)

    with solr:
        solr.create("nutch")
        run(site.url())
        assert list(solr.search("nutch", "hazel")) == [site.url()]
        assert site.url("/nuts") in solr.search("nutch", "filberts")

        solr.stop()
        assert "is not available" in run(later.url(), status=1).stderr
        assert "Later" in cobnut("search", tmp_path / "crawl", "walnuts").stdout
        solr.start()
        run(later.url())
        assert list(solr.search("nutch", "walnuts")) == [later.url()]
    assert later.paths == ["/"]
