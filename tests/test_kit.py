"""The kit for plugin authors: contracts, fixtures and `cobnut plugins new`."""

import itertools
import re
import runpy
import shlex
import site
import subprocess
import sys
import tomllib
import urllib.request
from importlib.util import find_spec

import pytest
import servers

from cobnut import extension_points as points
from cobnut.core.discovery import installed_plugins
from cobnut.core.registry import POINTS
from cobnut.core.scaffold import scaffold
from cobnut.core.testing import check_plugin
from cobnut.extension_points import Content, Hit, Outlink, Parse, PluginError, Response, Setting
from support import ROOT, cobnut, need

DOCUMENTS = runpy.run_path(ROOT / "tests/plugins/parser/documents.py")
SERVERS = {
    "indexer-solr": servers.Solr,
    "indexer-opensearch": servers.OpenSearch,
    "indexer-elastic": servers.Elasticsearch if servers.Elasticsearch.installed() else servers.OpenSearch,
}
BUILT_IN = [
    s.id for s in installed_plugins() if s.package == "cobnut" and s.id not in (*SERVERS, "protocol-ftp")
]
EXTRAS = {"feed": "feedparser", "parse-office": "anydoc", "protocol-browser": "playwright"}


def sample(body, kind):
    return [Content("https://example.org/sample", body if isinstance(body, bytes) else body.encode(), kind)]


@pytest.mark.parametrize("id", BUILT_IN)
def test_every_built_in_keeps_its_contract(id, tmp_path):
    need(find_spec(EXTRAS.get(id, "os")), EXTRAS.get(id))
    (tmp_path / "goldstandard.txt").write_text("Hazelnuts ripen in autumn.")
    (tmp_path / "css-fields.txt").write_text("name = h1")
    options = {
        "exchange-jexl": {"parameters": {"expr": "doc.getFieldValue('title') == 'Café'"}},
        "index-jexl-filter": {"settings": {"index.jexl.filter": "size(text) > 5"}},
        "protocol-file": {"samples": [(tmp_path / name).as_uri() for name in ("css-fields.txt", "none", "")]},
        "parse-pdf": {"samples": sample(DOCUMENTS["pdf"]("Nuts"), "application/pdf")},
        "parse-zip": {"samples": sample(DOCUMENTS["zipped"]({"a.txt": "Nuts"}), "application/zip")},
        "parse-office": {"samples": sample(DOCUMENTS["docx"]("Nuts"), "application/zip")},
    }
    check_plugin(id, conf=tmp_path, **options.get(id, {}))


def test_the_ftp_protocol_keeps_its_contract(tmp_path):
    need(find_spec("pyftpdlib"), "pyftpdlib")
    command = [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", "0", "-d", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"127.0.0.1:\d+", line)))
            check_plugin("protocol-ftp", [f"ftp://{address}/", f"ftp://{address}/none"])
        finally:
            server.kill()


@pytest.mark.parametrize("id", SERVERS)
def test_the_server_writers_keep_their_contract(id):
    need(
        SERVERS[id].installed(), f"{SERVERS[id].name}: run `python tests/servers install {SERVERS[id].name}`"
    )
    with SERVERS[id]() as server:
        check_plugin(id, parameters=server.parameters("contract"))
        assert len(server.search("contract", "*:*")) == 3


def following(self, request):
    request.check_address("127.0.0.1")
    with urllib.request.urlopen(request.url) as answer:
        return Response(answer.status, answer.read())


turns = itertools.count()
HTTP, TEXT = {"schemes": ["http"]}, {"content_types": ["text/*"]}
BAD = [
    ("URLFilter", {"filter": lambda s, url: True}, "must return the URL or None"),
    ("URLFilter", {"filter": lambda s, url: f"{url}{next(turns)}"}, "two different answers"),
    ("URLFilter", {"filter": lambda s, url: url, "filter_many": lambda s, urls: []}, "disagree"),
    ("URLFilter", {"filter": lambda s, url: url, "settings": [Setting("a")]}, "has no description"),
    ("Normalizer", {"normalize": lambda s, url, scope: url + "/"}, "changes its own answer"),
    ("Normalizer", {"normalize": lambda s, url, scope: None}, "refuses every URL"),
    ("ScoringFilter", {"distribute_score": lambda s, d, p, links: links[:1]}, "in place"),
    ("ExemptionFilter", {"exempts": lambda s, source, target: target}, "must return a bool"),
    ("Protocol", HTTP | {"fetch": lambda s, request: Response(200)}, "must call request.check_address"),
    ("Protocol", HTTP | {"fetch": following}, "status 302, and follow no redirect"),
    ("Protocol", HTTP | {"polite": False, "fetch": lambda s, r: Response(200, "a")}, "must be bytes"),
    ("Protocol", {"schemes": ["demo"], "fetch": following}, "a sample URL"),
    ("Parser", TEXT | {"parse": lambda s, c: Parse(text=c.body.decode())}, "raised UnicodeDecodeError"),
    ("Parser", TEXT | {"parse": lambda s, c: None}, "must give a Parse first"),
    ("Parser", TEXT | {"parse": lambda s, c: [Parse(), Parse()]}, "must have a url"),
    ("Parser", TEXT | {"parse": lambda s, c: Parse(outlinks=[Outlink("/a")])}, "absolute URL"),
    ("ParseFilter", {"filter": lambda s, c, parse: parse.dom.strip_tags(["b"])}, "raised AttributeError"),
    ("ParseFilter", {"filter": lambda s, c, parse: parse.fields.update(a={1})}, "must be JSON data"),
    ("ParseFilter", {"filter": lambda s, c, parse: Parse()}, "in place"),
    ("Signature", {"calculate": lambda s, c, parse: parse.text}, "must return bytes"),
    ("Signature", {"calculate": lambda s, c, parse: b"same"}, "the same signature"),
    ("ScoringFilter", {"sort_value": lambda s, datum, value: None}, "None is not a score"),
    ("ScoringFilter", {"distribute_score": lambda s, d, p, links: 1 / len(links)}, "ZeroDivisionError"),
    ("FetchSchedule", {"fetched": lambda s, d, m: setattr(d, "due", d.fetched_at // 1000)}, "milliseconds"),
    ("IndexingFilter", {"filter": lambda s, d, p: d.fields.update(a="b") or d}, "must be a list"),
    ("IndexingFilter", {"filter": lambda s, d, p: True}, "the document or None"),
    ("IndexWriter", {"write": lambda s, d: None, "delete": lambda s, url: {}.pop(url)}, "raised KeyError"),
    ("IndexWriter", {"write": lambda s, d: None, "commit": lambda s: 3}, "only refusals"),
    ("Exchange", {"matches": lambda s, d, p: "C" in d.fields["title"]}, "raised KeyError"),
    ("Searcher", {"search": lambda s, f, q, limit, o: [Hit("", "", "", 1)] * 2}, "more hits than the limit"),
]


@pytest.mark.parametrize(("point", "members", "message"), BAD)
def test_a_bad_plugin_fails_its_contract(point, members, message):
    assert {row[0] for row in BAD} == {point.__name__ for point in POINTS}
    with pytest.raises(AssertionError, match=re.escape(message)):
        check_plugin(type("Bad", (getattr(points, point),), members))


def test_the_contract_check_begins_with_the_checks_of_start_up():
    with pytest.raises(PluginError, match="wrong signature"):
        check_plugin(type("Bad", (points.URLFilter,), {"filter": lambda self: None}))


def test_a_plugin_that_raises_fails_the_test(cobnut_site, cobnut_crawl):
    class Fragile(points.ParseFilter):
        def filter(self, content, parse):
            parse.dom.css("p")

    with pytest.raises(pytest.fail.Exception, match="'Fragile': 1"):
        cobnut_crawl(cobnut_site.url(), plugins=[Fragile])
    assert len(cobnut_crawl().pages) >= 3


def test_pytest_pays_nothing_for_the_kit():
    script = """
import sys, pytest
before = {*sys.modules, "cobnut"}
import cobnut.core.testing.fixtures
print(*sorted({*sys.modules} - before))
"""
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert added == ["cobnut.core", "cobnut.core.testing", "cobnut.core.testing.fixtures"]


def run_pytest(*arguments):
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_a_new_package_for_each_extension_point_passes_its_tests(tmp_path):
    for number, point in enumerate(POINTS):
        scaffold(str(tmp_path / f"mine{number}"), point.__name__)
    assert f"{2 * len(POINTS)} passed" in run_pytest(tmp_path)


def test_from_nothing_to_installed_as_the_manual_says(tmp_path):
    """In a throw-away environment that sees this one's packages, so that cobnut is installed there."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "outer.pth").write_text(
        "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
    )
    python = shlex.quote(str(tmp_path / "venv/bin/python"))
    commands = re.search(r"```sh\n(cobnut plugins new.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)[
        1
    ]
    script = f'set -e; python() {{ {python} "$@"; }}; cobnut() {{ python -m cobnut.core "$@"; }}\n{commands}'
    done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 passed" in done.stdout and re.search(r"2 urlfilter-private +cobnut-private\n", done.stdout)


@pytest.mark.parametrize(
    ("name", "id", "target"),
    [
        ("nopdf", "urlfilter-nopdf", "cobnut_nopdf:NopdfURLFilter"),
        ("cobnut-NoPdf", "urlfilter-no-pdf", "cobnut_no_pdf:NoPdfURLFilter"),
        ("urlfilter-mine", "urlfilter-mine", "cobnut_urlfilter_mine:MineURLFilter"),
        ("deep/er/My Café $1", "urlfilter-my-cafe-1", "cobnut_my_cafe_1:MyCafe1URLFilter"),
        ("3d", "urlfilter-3d", "cobnut_3d:My3dURLFilter"),
        ("class", "urlfilter-class", "cobnut_class:ClassURLFilter"),
        ("regex", "urlfilter-my-regex", "cobnut_regex:MyRegexURLFilter"),
        ("榛子", "urlfilter-custom", "cobnut_custom:CustomURLFilter"),
    ],
)
def test_any_name_gives_a_sound_package(tmp_path, name, id, target):
    scaffold(str(tmp_path / name), "url-filter")
    project = tomllib.loads((tmp_path / name / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["cobnut.plugins"] == {id: target}
    module, kind = target.split(":")
    check_plugin(runpy.run_path(tmp_path / name / f"{module}.py")[kind])


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "empty").mkdir()
    cobnut("plugins", "new", ".", "--point", "Parser", cwd=tmp_path / "empty")
    (mine := tmp_path / "empty/cobnut_empty.py").write_text("mine")
    for name in (mine.parent, mine):
        assert "exists already" in cobnut("plugins", "new", name, "--point", "Parser", status=1).stderr
    assert mine.read_text() == "mine"
    assert (
        "URLFilter, Normalizer" in cobnut("plugins", "new", tmp_path / "a", "--point", "x", status=1).stderr
    )
    assert "name a folder" in cobnut("plugins", "new", status=1).stderr
    assert not (tmp_path / "a").exists()
