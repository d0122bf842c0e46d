"""Third-party plugins: found, checked at start-up, listed, and run in workers."""

import os
import re
import subprocess
import sys
import threading

import attrs
import pytest

from cobnut.core import Crawler
from cobnut.core.testing import make_plugin
from cobnut.extension_points import (
    ConfigError,
    Edge,
    IndexWriter,
    Movement,
    Normalizer,
    Outlink,
    Parse,
    ParseFilter,
    Parser,
    PluginError,
    Protocol,
    Response,
    ScoringFilter,
    URLFilter,
    Vertex,
    hookimpl,
)
from support import ROOT, SHARED, cobnut, html, need, site_xml
from support.plugins import MANUAL, blocks, exported, including, listed

FILTER = "class It(URLFilter):\n    def filter(self, url): return url\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves what pip would leave, for the commands that the test runs."""
    (folder := tmp_path / "packages").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def run(code, id="third", target=":It", package="acme"):
        (folder / f"{package}.py").write_text(f"from cobnut.extension_points import *\n{code}")
        (info := folder / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[cobnut.plugins]\n{id} = {package}{target}\n")

    return run


@pytest.fixture
def refusal(tmp_path, cobnut_site):
    """The last line of a crawl that must stop before it has done anything."""

    def run(properties, **files):
        conf = site_xml(tmp_path / "conf", properties)
        for name, text in files.items():
            (conf / f"{name.replace('_', '-')}.xml").write_text(text)
        done = cobnut("crawl", "-s", cobnut_site.url(), tmp_path / "crawl", "--conf", conf, status=1)
        assert not cobnut_site.requests and not list(tmp_path.glob("crawl/**/*.parquet"))
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("code", "target", "message"),
    [
        ("import nowhere", ":It", "cannot be loaded: ModuleNotFoundError: No module named 'nowhere'"),
        ("def broken(:", ":It", "SyntaxError"),
        ("raise SystemExit(0)", ":It", "cannot be loaded: SystemExit"),
        (FILTER, ":Other", "has no attribute 'Other'"),
        ("class It: pass", ":It", "neither subclasses an extension point nor implements a hook"),
        (FILTER + "    def __init__(self): 1 / 0", ":It", "cannot start: ZeroDivisionError"),
        (FILTER + "    api_version = 2", ":It", "It is written for plugin API 2, and this cobnut has 1"),
        ("api_version = 0", "", "is written for plugin API 0"),
        (FILTER + "    settings = {'a': 1}", ":It", "its settings must be a list of Setting"),
        (
            FILTER.replace("url)", "url, more)"),
            ":It",
            "wrong signature for filter: expected filter(self, url)",
        ),
        (FILTER.replace("def filter", "def filtre"), ":It", "must define URLFilter.filter()"),
        (FILTER.replace("def", "async def"), ":It", "must define filter with def, not async def"),
        (FILTER + "    def cobnut_crawl_started(self): pass", ":It", "would never be called"),
        ("class It(Protocol):\n schemes = 'a'\n def fetch(s, r): pass", ":It", "set schemes to a list"),
        ("@hookimpl\ndef cobnut_round_finish(): pass", "", "not a hook; did you mean cobnut_round_finished?"),
        ("@hookimpl\ndef cobnut_round_finished(reprot): pass", "", "reprot"),
        ("def cobnut_crawl_started(): pass", "", "must mark cobnut_crawl_started with @hookimpl"),
        ("@hookimpl\nasync def cobnut_crawl_started(): pass", "", "not async def"),
    ],
)
def test_a_faulty_plugin_is_named_before_any_work(install, refusal, code, target, message):
    install(code, target=target)
    said = refusal(including("third"))
    assert "cobnut: plugin third (from acme)" in said and message in said


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        (including("urlfilter-sufix"), "matches urlfilter-sufix; did you mean urlfilter-suffix?"),
        (including("parse-(zip|zap)"), "no installed plugin matches parse-zap"),
        ({"urlfilter.order": "urlfilter-regexp"}, "urlfilter.order: no plugin is named urlfilter-regexp"),
        (
            including("urlfilter-suffix") | {"urlfilter.order": "urlfilter-regex"},
            "urlfilter.order: it leaves out urlfilter-suffix, which is enabled",
        ),
        ({"db.signature.class": "parse-html"}, "db.signature.class: parse-html is not a Signature"),
        ({"db.signature.class": "signature-md6"}, "did you mean signature-md5?"),
        ({"db.fetch.schedule.class": "signature-md5"}, "signature-md5 is not a FetchSchedule"),
        ({"parse.plugin.file": "mine.xml"}, "parse.plugin.file: no file 'mine.xml'"),
    ],
)
def test_a_bad_choice_is_named_with_its_file(refusal, properties, message):
    said = refusal(properties)
    assert "nutch-site.xml: " in said and message in said


def parse_plugins(inside):
    return f'<parse-plugins><mimeType name="text/html">{inside}</mimeType></parse-plugins>'


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("index_writers", "<writers>\n<writer</writers>", "index-writers.xml:2: broken XML"),
        ("index_writers", '<writers><writer id="a" class="indexer-cvs"/></writers>', "mean indexer-csv?"),
        ("parse_plugins", "<parse-plugins>", "parse-plugins.xml:1: broken XML"),
        ("parse_plugins", "<parse-plugins><mimetype/></parse-plugins>", "not <mimetype>"),
        ("parse_plugins", parse_plugins("<plugin/>"), 'expected <plugin id="..."/>'),
        ("parse_plugins", parse_plugins('<plugin id="parse-htm"/>'), "did you mean parse-html?"),
        ("parse_plugins", parse_plugins('<plugin id="index-basic"/>'), "index-basic is not a Parser"),
    ],
)
def test_a_bad_file_is_named_before_any_work(refusal, file, text, message):
    assert message in refusal({}, **{file: text})


def test_a_duplicate_id_names_both_packages(install, refusal):
    install(FILTER, "urlfilter-regex")
    assert "two plugins have the id urlfilter-regex, from acme and cobnut" in refusal({})


def test_a_missing_extra_is_named(install, refusal, tmp_path):
    (tmp_path / "packages/sitecustomize.py").write_text("import sys; sys.modules['feedparser'] = None")
    assert "pip install 'cobnut[feeds]'" in refusal(including("feed"))
    assert ["cobnut[feeds]" in row["problem"] for row in listed() if row["id"] == "feed"] == [True]


@pytest.mark.parametrize("more", [(), ("protocol-file",)])
def test_no_protocol_for_the_seeds(refusal, more):
    assert "no protocol plugin for http:" in refusal(including(*more) | {"plugin.excludes": "protocol-http"})


@pytest.mark.parametrize("excluded", ["", "protocol-http"])
def test_no_protocol_for_a_crawl_that_is_continued(crawl, tmp_path, excluded):
    crawler = crawl((tmp_path / "notes").as_uri(), plugins=["protocol-file"], rounds=0)
    with pytest.raises(ConfigError, match="no protocol plugin for"):
        crawl(settings={"plugin.excludes": excluded})
    assert [datum.fetched_at for datum in crawler.urls()] == [0]


def test_what_would_silently_do_nothing_gets_a_warning(tmp_path):
    (tmp_path / "parse-plugins.xml").write_text(parse_plugins('<plugin id="parse-zip"/>'))
    said = cobnut("plugins", "--conf", site_xml(tmp_path, including("signature-text-md5"))).stderr
    assert "signature-text-md5 is enabled, but has no effect until db.signature.class names it" in said
    assert "parse-zip is left out" in said


def test_a_misspelt_optional_method_gets_a_warning(install, tmp_path):
    install("class It(ScoringFilter):\n    def inital_score(self, datum): pass")
    said = cobnut("plugins", "--conf", site_xml(tmp_path, including("third"))).stderr
    assert said.count("never calls inital_score; did you mean initial_score?") == 1


def test_a_listener_that_raises_is_named(install, cobnut_site, tmp_path):
    install("@hookimpl\ndef cobnut_round_finished(report): report.nothing", target="")
    conf = site_xml(tmp_path, including("third"))
    done = cobnut("crawl", "-s", cobnut_site.url(), tmp_path / "crawl", "--conf", conf, status=1)
    assert "plugin third (from acme) failed in cobnut_round_finished: AttributeError" in done.stderr
    assert list(exported(tmp_path / "crawl")) == [cobnut_site.url()]


def test_a_writer_checks_its_parameters_at_start_up(tmp_path):
    class Picky(IndexWriter):
        def check(self, parameters, where):
            parameters["url"]

        def write(self, document):
            pass

    with pytest.raises(PluginError, match="writer Picky cannot be checked: KeyError: 'url'"):
        Crawler(tmp_path, plugins=[Picky])
    place = make_plugin(Picky).destination
    assert place({"url": "http://me:1@a/", "password": "1"}) == place({"url": "http://a/"})
    assert place({"url": "http://a/"}) != place({"url": "http://b/"})


def test_the_listing(install, tmp_path):
    install(FILTER, "urlfilter-first")
    install("print('noise'); import nowhere", "broken", package="bad")
    install('"""Listens."""\n@hookimpl\ndef cobnut_crawl_started(): pass', "listener", "", "ear")
    order = {"urlfilter.order": "urlfilter-first urlfilter-regex"}
    conf = site_xml(tmp_path, including("urlfilter-first", "listener") | order)
    rows = listed("--conf", conf)
    chain = [r for r in rows if r["enabled"] and r["extension_point"] == "URLFilter"]
    assert [(r["position"], r["id"], r["package"]) for r in chain] == [
        (1, "urlfilter-first", "acme"),
        (2, "urlfilter-regex", "cobnut"),
    ]
    by_id = {row["id"]: row for row in rows}
    assert by_id["listener"]["enabled"] and by_id["listener"]["hooks"] == ["cobnut_crawl_started"]
    assert not by_id["broken"]["enabled"] and "nowhere" in by_id["broken"]["problem"]
    assert all(row["summary"] for row in rows if row["package"] == "cobnut")
    enabled, disabled = cobnut("plugins", "--conf", conf).stdout.split("Not enabled")
    assert re.search(r"URLFilter\n +1 urlfilter-first +acme\n +2 urlfilter-regex +cobnut\n", enabled)
    assert re.search(r"protocol-file +cobnut +Reads files", disabled) and "cannot be loaded" in disabled
    rows = listed("-D", "plugin.includes=protocol-http|broken", status=1)
    assert [row["enabled"] for row in rows if row["problem"] and row["id"] == "broken"] == [True]


def test_plugins_that_are_not_enabled_are_never_imported(install, cobnut_site, tmp_path):
    install(f"open({str(tmp_path / 'imported')!r}, 'w')")
    script = (
        "import sys; from cobnut.core import Crawler\n"
        "with Crawler('crawl', settings={'dag.engine': 'inline', 'fetcher.server.delay': 0}) as crawler:\n"
        f"    crawler.crawl([{cobnut_site.url()!r}])\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "cobnut.plugins.scoring.opic" in modules
    assert not {"cobnut.plugins.scoring.depth", "cobnut.plugins.protocol.ftp", "acme"} & set(modules)
    cobnut("crawl", "-s", cobnut_site.url(), tmp_path / "other", "--delay", 0, "-D", "unknown.property=1")
    assert not (tmp_path / "imported").exists()


# Classes and instances that the program passes in


@pytest.mark.parametrize("is_async", [False, True])
def test_sync_and_async_protocols_in_workers(crawl, tmp_path, is_async):
    closed = tmp_path / "closed"

    def answer(request):
        return Response(200, html(os.getpid(), request.url, "/b").encode(), [("Content-Type", "text/html")])

    class Sync(Protocol):
        schemes, polite = ("demo",), False

        def fetch(self, request):
            return answer(request)

        def close(self):
            closed.touch()

    class Async(Sync):
        async def fetch(self, request):
            return answer(request)

        async def close(self):
            closed.touch()

    plugins = [Async if is_async else Sync]
    with crawl("demo://site/a", plugins=plugins, settings={"dag.engine": "local"}) as crawler:
        titles = {page.url: page.title for page in crawler.pages()}
    assert sorted(titles) == ["demo://site/a", "demo://site/b"] and str(os.getpid()) not in titles.values()
    assert closed.exists()


def test_a_plain_close_is_no_error(crawl):
    class Sync(Protocol):
        schemes, polite, closed = ("demo",), False, 0

        def fetch(self, request):
            return Response(404)

        def close(self):
            self.closed += 1

    crawl("demo://site/", plugins=[plugin := Sync()]).close()
    assert plugin.closed == 1


def test_instances_with_arguments_of_their_own(crawl, cobnut_site):
    @attrs.frozen
    class Without(URLFilter):
        word: str = "notes"

        def filter(self, url):
            return None if self.word in url else url

    assert make_plugin(Without).word == "notes"
    plugins = [Without("about"), Without("blog")]
    crawler = crawl(cobnut_site.url(), plugins=plugins, settings={"dag.engine": "local"})
    assert cobnut_site.paths == ["/", "/notes.txt"]
    assert crawler.reports[0].counters["plugin_drops"] == {"Without": 1, "Without-2": 1}


def test_listeners_stay_in_the_driver(crawl, cobnut_site):
    class Listener:
        def __init__(self):
            self.lock, self.heard = threading.Lock(), []  # a lock cannot be pickled

        @hookimpl
        def cobnut_crawl_started(self):
            self.heard.append("started")

        @hookimpl
        def cobnut_round_finished(self, report):
            self.heard.append(report.fetched)

        @hookimpl
        def cobnut_crawl_finished(self, reports):
            self.heard.append(f"{len(reports)} rounds")

    crawl(cobnut_site.url(), plugins=[listener := Listener()], settings={"dag.engine": "local"})
    assert listener.heard == ["started", 1, 3, "2 rounds"]


SCRIPT = """
import asyncio, os, sys
from cobnut.core import Crawler
from cobnut.extension_points import ParseFilter, URLFilter

class NoBlog(URLFilter):
    def filter(self, url):
        return None if "/blog/" in url else url

class Stamp(ParseFilter):
    def __init__(self, name):
        self.name = name

    def filter(self, content, parse):
        parse.fields[self.name] = os.getpid()

def run():
    settings = {"fetcher.server.delay": 0, "dag.engine": sys.argv[2]}
    with Crawler("crawl", settings=settings, plugins=[NoBlog, Stamp("pid")]) as crawler:
        crawler.crawl([sys.argv[1]])
        pages = list(crawler.pages())
        print(len(pages), {page.fields["pid"] == os.getpid() for page in pages}, len(crawler.search("grow")))

async def cell():
    run()
"""


@pytest.mark.parametrize(
    ("call", "engine"),
    [("run()", "local"), ("asyncio.run(cell())", "local"), ("asyncio.run(cell())", "inline")],
)
def test_a_script_with_no_guard_and_a_running_loop(cobnut_site, tmp_path, call, engine):
    (tmp_path / "script.py").write_text(SCRIPT + call)
    command = [sys.executable, "script.py", cobnut_site.url(), engine]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"3 {{{engine == 'inline'}}} 1\n", "")


# The examples


@pytest.mark.parametrize(("document", "name"), [("design.md", "NoPdf"), ("style.md", "NoPDF")])
def test_the_examples_of_the_design_as_written(install, serve, tmp_path, document, name):
    need((SHARED / document).exists(), f"../shared/{document}")
    [code] = [block for block in blocks((SHARED / document).read_text()) if f"class {name}(" in block]
    install(code, "urlfilter-nopdf", f":{name}")
    site = serve({"/": html("", "", "/a.pdf", "/b"), "*": ""})
    conf = site_xml(tmp_path, including("urlfilter-nopdf"))
    assert (
        "warning"
        not in cobnut("crawl", "-s", site.url(), tmp_path / "c", "--conf", conf, "--delay", 0).stderr
    )
    assert site.paths == ["/", "/b"]


def test_the_manual_shows_the_examples_as_they_are():
    for file in ("nopdf/nopdf.py", "nopdf/pyproject.toml", "missing/cobnut_missing.py"):
        assert f"\n{(ROOT / 'docs/examples' / file).read_text()}```" in MANUAL


def test_the_setting_in_the_manual():
    [code] = [block for block in blocks(MANUAL) if "class Shallow" in block]
    exec(code, names := {})
    assert make_plugin(names["Shallow"]).filter("http://a/b/c/d")
    assert not make_plugin(names["Shallow"], {"shallow.slashes": 4}).filter("http://a/b/c/d")
    with pytest.raises(ConfigError, match=r"shallow\.slashes: expected at least 3"):
        make_plugin(names["Shallow"], {"shallow.slashes": 1})


def test_the_vertices_and_channels_in_the_manual(crawl, cobnut_site):
    vertex_table, channel_table = re.findall(
        r"\|---.*\n((?:\|.*\n)+)", MANUAL.split("### Adding a vertex")[1]
    )
    rows = [re.findall(r"`(\w+)`", row) for row in channel_table.splitlines()]
    vertices, columns = set(), {}

    class Spy:
        @hookimpl
        def cobnut_extend_round(self, dag):
            vertices.update(dag.vertices)
            for source, channel, *_ in rows:
                name = f"spy {channel}"
                dag.add(
                    Vertex(name, lambda task, c=channel: columns.update({c: task.read(c).columns})),
                    Edge(source, name, Movement.BROADCAST, channel=channel),
                )

    crawl(cobnut_site.url(), plugins=[Spy], rounds=1)
    assert vertices == set(re.findall(r"`(\w+)`", vertex_table))
    assert len(rows) > 3 and all(set(names) <= set(columns[channel]) for _, channel, *names in rows)


@pytest.mark.parametrize(
    ("point", "members"),
    [
        (ParseFilter, {"filter": lambda s, content, parse: parse.outlinks.append(content.url)}),
        (ParseFilter, {"filter": lambda s, content, parse: parse.outlinks.append(Outlink(None))}),
        (ParseFilter, {"filter": lambda s, content, parse: Parse("New")}),
        (Parser, {"content_types": ["text/html"], "parse": lambda s, c: Parse(outlinks=[c.url])}),
        (ScoringFilter, {"distribute_score": lambda s, datum, parse, links: links[:1]}),
        (ScoringFilter, {"sort_value": lambda s, datum, value: None}),
        (ScoringFilter, {"indexer_score": lambda s, page, boost: None}),
    ],
)
def test_a_slip_is_blamed_on_its_plugin(crawl, cobnut_site, point, members):
    with pytest.raises(PluginError, match="plugin Slip failed on"):
        crawl(cobnut_site.url(), plugins=[type("Slip", (point,), members)])


def test_a_normalizer_that_refuses_a_seed_is_named(crawl, cobnut_site, caplog):
    with pytest.raises(ConfigError, match="no seed is left"):
        crawl(
            cobnut_site.url(), plugins=[type("Slip", (Normalizer,), {"normalize": lambda s, u, scope: None})]
        )
    assert "not a URL according to Slip" in caplog.text
