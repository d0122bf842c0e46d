import json
import re
import shutil

import pytest

from cobnut.core import Crawler
from cobnut.core.config.checks import packaged_table
from cobnut.core.config.layers import PACKAGED, Layers, core_settings
from cobnut.core.runtime import Runtime
from cobnut.core.tools.settings import HIDDEN, declarations
from cobnut.extension_points import CobnutError, ConfigError
from support import ROOT, SHARED, cobnut, need, site_xml

DELAY = "fetcher.server.delay"
XI = 'xmlns:xi="http://www.w3.org/2001/XInclude"'


def prop(name, value, more=""):
    return f"<property><name>{name}</name><value>{value}</value>{more}</property>"


def write(folder, body, name="nutch-site.xml"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"<configuration {XI}>\n{body}\n</configuration>")
    return folder


@pytest.fixture
def warnings(monkeypatch):
    """What start-up warns of."""
    seen = []
    monkeypatch.setattr("cobnut.core.runtime.log.warning", lambda text, *parts: seen.append(text % parts))
    return seen


def findings(conf=None, settings=None, **options):
    return {(f.name, f.group): f.note for f in Crawler.check_config(conf, settings, **options)}


def test_each_layer_overrides_those_below(tmp_path):
    def delay(**settings):
        conf = Layers(tmp_path, settings).build()
        return conf.get_float(DELAY), conf.origin(DELAY).rpartition("/")[2]

    assert delay() == (1, "default")
    site_xml(tmp_path, {DELAY: 5}, "nutch-default.xml")
    assert delay() == (5, "nutch-default.xml")
    site_xml(tmp_path, {DELAY: 3})
    assert delay() == (3, "nutch-site.xml")
    assert delay(**{DELAY: 0}) == (0, "-D or settings")


def test_the_first_folder_of_the_search_path_wins(tmp_path, monkeypatch):
    first, second = site_xml(tmp_path / "1", {DELAY: 7}), site_xml(tmp_path / "2", {"crawl.top.n": 9})
    (second / "regex-urlfilter.txt").write_text("+mine")
    monkeypatch.setenv("NUTCH_CONF_DIR", f"{first}:{second}")
    conf = Runtime.load().conf
    assert (conf[DELAY], conf["crawl.top.n"], conf.rules("urlfilter.regex.file").text) == (
        "7",
        "50000",
        "+mine",
    )
    assert Layers(second).build()[DELAY] == "1.0"


def test_references(tmp_path, monkeypatch):
    monkeypatch.setenv("WHO", "me")
    monkeypatch.setenv("BLANK", "")
    values = {
        "a": "${b}-${env.WHO}-${env.UNSET:-x}-${env.BLANK:-y}-${env.BLANK-z}-${nothing}",
        "b": "${fetcher.min.crawl.delay}",
        "plugin.includes": "${plugin.includes}|headings",
        "round": "${trip}!",
        "trip": "${round}",
    }
    conf = Layers(
        site_xml(tmp_path, values), {DELAY: 4, "plugin.includes": "${plugin.includes}|feed"}
    ).build()
    assert conf["a"] == "4-me-x-y--${nothing}"
    assert conf["plugin.includes"] == core_settings()["plugin.includes"].default + "|headings|feed"
    with pytest.raises(ConfigError, match=r"nutch-site\.xml: round: .*circle"):
        conf["round"]


def test_final_blocks_later_files_but_not_overrides(tmp_path, warnings):
    write(tmp_path, prop(DELAY, 5, "<final>true</final>"), "nutch-default.xml")
    site_xml(tmp_path, {DELAY: 0})
    assert Runtime.load(tmp_path).conf[DELAY] == "5"
    assert "nutch-default.xml made it final" in warnings[0]
    assert (DELAY, "no effect") in findings(tmp_path)
    assert Layers(tmp_path, {DELAY: 2}).build()[DELAY] == "2"


def test_it_takes_a_space_to_blank_a_value(tmp_path):
    conf = Layers(site_xml(tmp_path, {"http.agent.name": "", "http.agent.version": " "})).build()
    assert (conf["http.agent.name"], conf["http.agent.version"]) == ("cobnut", "")
    assert "empty" in findings(tmp_path)["http.agent.name", "no effect"]


def test_a_property_set_twice(tmp_path, warnings):
    assert Runtime.load(write(tmp_path, prop(DELAY, 2) + prop(DELAY, 3))).conf[DELAY] == "3"
    assert "set twice" in warnings[0]


def test_includes_are_spliced_in_place(tmp_path):
    write(tmp_path, prop("a", "inner") + '<xi:include href="deeper.xml"/>', "parts/more.xml")
    write(tmp_path, prop("b", "deeper") + prop("c", "deeper"), "parts/deeper.xml")
    absent = f'<xi:include href="absent.xml"><xi:fallback>{prop("d", "instead")}</xi:fallback></xi:include>'
    write(tmp_path, prop("a", "before") + '<xi:include href="parts/more.xml"/>' + prop("c", "after") + absent)
    conf = Layers(tmp_path).build()
    assert [conf[name] for name in "abcd"] == ["inner", "deeper", "after", "instead"]
    assert conf.origin("b").endswith("deeper.xml")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (prop(DELAY, "5s"), f"{DELAY}: expected a number, not '5s'"),
        (prop(DELAY, "0,5"), "expected a number"),
        (prop(DELAY, "-1"), "at least 0"),
        (prop("crawl.top.n", "1.5"), "a whole number"),
        (prop("crawl.index", "yes"), "true or false"),
        (prop("crawl.scope", "site"), "one of path, host, domain, any"),
        (prop("http.agent.url", "http://x/?a&b"), ":2: broken XML.*write & as &amp;"),
        (prop("plugin.includes", "protocol-http|parse-htm"), "matches parse-htm; did you mean parse-html"),
        (prop("plugin.includes", "parse-(html"), "plugin.includes"),
        ("<property><name>a</name>", "broken XML"),
        ("<property><value>1</value></property>", "has no <name>"),
        ("<property><name>a</name><valeu>1</valeu></property>", "a: expected a <value>"),
        (prop("a", 1, "<name>b</name><value>2</value>"), "two <name>s"),
        ("<name>a</name>", "expected <property>"),
        ('<xi:include href="absent.xml"/>', "absent.xml: No such file.*included by"),
        ('<xi:include href="nutch-site.xml"/>', "already being read"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, body, message):
    with pytest.raises(CobnutError, match=message) as caught:
        Runtime.load(write(tmp_path, body))
    assert str(tmp_path / "nutch-site.xml") in str(caught.value)


def test_a_mistake_stops_a_crawl_before_it_starts(tmp_path, serve):
    site, conf = serve({"/": "hi"}), site_xml(tmp_path / "conf", {DELAY: "5s"})
    done = cobnut("crawl", "-s", site.url(), tmp_path / "crawl", "--conf", conf, status=1)
    assert (len(done.stderr.splitlines()), site.requests, (tmp_path / "crawl").exists()) == (1, [], False)


def test_a_conf_folder_that_would_be_passed_over(tmp_path):
    site_xml(tmp_path, {DELAY: 9}, "Nutch-Site.xml.txt")
    for conf, message in (
        ("", "would not be read"),
        ("absent", "not exist"),
        ("Nutch-Site.xml.txt", "is a file"),
    ):
        with pytest.raises(ConfigError, match=message):
            Layers(tmp_path / conf)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_as_editors_save_it(tmp_path, encoding):
    head = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\n'
    body = prop(" http.agent.description\n", "\n    Grüße\n  ") + prop("crawl.index", "FALSE")
    text = f"{head}<configuration><!-- mine -->{body}</configuration>\n".replace("\n", "\r\n")
    (tmp_path / "nutch-site.xml").write_bytes(text.encode(encoding))
    conf = Runtime.load(tmp_path).conf
    assert (conf["http.agent.description"], conf.get_bool("crawl.index")) == ("Grüße", False)


def test_only_properties_that_nothing_reads_get_a_warning(tmp_path, warnings):
    unread = {"fetcher.server.dealy": 1, "metatags.names": "x", "parser.html.impl": "neko"}
    read = {
        "urlnormalizer.scope.inject": "urlnormalizer-basic",
        "urlnormalizer.order.outlink": "urlnormalizer-pass",
    }
    Runtime.load(site_xml(tmp_path, unread | read | {"mine": 3, DELAY: "${mine}"}))
    typo, disabled, nutch = warnings
    assert typo.endswith(
        f"nutch-site.xml: fetcher.server.dealy is not a known property; did you mean {DELAY}?"
    )
    assert "parse-metatags is not in plugin.includes" in disabled
    assert "a Nutch property" in nutch


def test_nutch_defaults_cannot_relax_the_guards(tmp_path):
    relaxed = {"http.tls.certificates.check": "false", "fetcher.private.addresses.allow": "true"}
    conf = Layers(site_xml(tmp_path, relaxed, "nutch-default.xml")).build()
    assert [conf[name] for name in (*relaxed, "crawl.scope")] == ["true", "false", "any"]
    assert Layers(site_xml(tmp_path, relaxed)).build()["http.tls.certificates.check"] == "false"


def test_config_shows_values_and_origins_but_no_secret(tmp_path):
    values = {
        DELAY: 2,
        "mine": "hunter2",
        "http.proxy.password": "${mine}",
        "ftp.auth": "ftp://h me:hunter2",
        "http.agent.description": "oops ${http.proxy.password}",
        "solr.password": "hunter2",
        "rabbitmq.publisher.server.uri": "amqp://guest:hunter2@localhost/",
        "plugin.includes": "${plugin.includes}|no-such-plugin",
    }
    conf = site_xml(tmp_path / "bad", values)
    listed = cobnut("config", "--conf", conf, "--json").stdout
    rows = {row["name"]: row for row in map(json.loads, listed.splitlines())}
    assert rows[DELAY] == {"name": DELAY, "value": "2", "raw": "2", "origin": f"{conf}/nutch-site.xml"}
    assert (rows["fetcher.min.crawl.delay"]["value"], rows["ftp.auth"]["value"]) == ("2", HIDDEN)
    assert re.fullmatch(rf"{DELAY} = 2 +# .*nutch-site.xml\n", cobnut("config", DELAY, "--conf", conf).stdout)
    del values["plugin.includes"]
    shown = cobnut("showproperties", "--conf", site_xml(tmp_path / "good", values)).stdout
    assert shown.splitlines()[0].split() == ["conf.name", "conf.value", "substituted.value"]
    assert f"{DELAY}{'2':>60}" in shown.splitlines()
    assert re.search(r"^fetcher.min.crawl.delay +\$\{fetcher.server.delay\} +2$", shown, re.M)
    assert "hunter2" not in listed + shown


def test_the_template_works_as_it_is_and_with_every_example(tmp_path, warnings):
    cobnut("config", "--init", conf := tmp_path / "new/conf")
    assert Layers(conf).chosen() == {}
    text = (conf / "nutch-site.xml").read_text()
    (conf / "nutch-site.xml").write_text(re.sub(r"<!--[^<]*(<property>.*?)-->", r"\1", text, flags=re.S))
    assert (Runtime.load(conf).conf["http.agent.name"], warnings) == ("mybot", [])
    assert "exists" in cobnut("config", "--init", conf, status=1).stderr
    assert Layers(conf).chosen()


def test_check_sorts_settings_and_plugins_into_groups(tmp_path):
    values = {
        "plugin.includes": "protocol-okhttp|parse-(html|js)|urlfilter-(regex|prefix)|indexer-local",
        "db.signature.class": "org.apache.nutch.crawl.TextProfileSignature",
        "fetcher.signature": "true",
        "tika.config.file": "x",
        "fetcher.server.dealy": 1,
        DELAY: 1,
    }
    found = findings(site_xml(tmp_path, values))
    assert {(DELAY, "works"), ("parse-html", "works"), ("fetcher.signature", "maps")} <= found.keys()
    assert {("parse-js", "no effect"), ("tika.config.file", "no effect")} <= found.keys()
    assert "protocol-http" in found["protocol-okhttp", "maps"]
    assert "signature-text-profile" in found["db.signature.class", "maps"]
    assert DELAY in found["fetcher.server.dealy", "no effect"]
    assert (
        "Maps to something else:\n  db.signature.class"
        in cobnut("config", "--check", "--conf", tmp_path).stdout
    )


def test_check_reports_every_fault_at_once(tmp_path):
    site_xml(tmp_path, {"plugin.includes": "${plugin.includes}|parse-htm", DELAY: "5s", "crawl.top.n": 7})
    (tmp_path / "regex-urlfilter.txt").write_text("+(")
    (tmp_path / "regex-normalize.xml").write_text("<regex")
    lines = cobnut("config", "--check", "--json", "--conf", tmp_path, status=1).stdout.splitlines()
    found = {row["name"]: row for row in map(json.loads, lines)}
    errors = {name for name, row in found.items() if row["group"] == "error"}
    assert errors >= {DELAY, "urlfilter-regex", "urlnormalizer-regex", "start-up"}
    assert "did you mean parse-html" in found["start-up"]["note"]
    assert found["crawl.top.n"]["group"] == found["parse-html"]["group"] == "works"


def test_every_nutch_property_is_in_the_right_group():
    declared = {*core_settings(), *(setting.name for _, settings in declarations() for setting in settings)}
    rows = packaged_table("nutch-properties.tsv")
    assert len({row[0] for row in rows}) == len(rows)
    assert {name for name, group, *_ in rows if group == "works"} == declared & {row[0] for row in rows}
    for _, group, *note in rows:
        assert (group, len(note)) in {("works", 0), ("maps", 1), ("no effect", 1)}
        named = re.findall(r"\b[a-z]+(?:\.[a-z]+){2,}\b", "".join(note))
        assert set(named) <= declared


def test_the_table_has_all_of_nutchs_properties():
    need(SHARED.is_dir(), "../shared")
    theirs = [line.split("\t")[0] for line in (SHARED / "nutch/properties.tsv").read_text().splitlines()[1:]]
    assert [row[0] for row in packaged_table("nutch-properties.tsv")] == theirs


def test_a_stock_nutch_conf_folder(tmp_path, serve):
    need(SHARED.is_dir(), "../shared")
    conf = site_xml(shutil.copytree(SHARED / "nutch/golden/conf", tmp_path / "conf"), {})
    found = findings(conf, everything=True)
    assert not [name for name, group in found if group == "error"]
    assert {("indexer-solr", "works"), ("parse-tika", "works"), ("http.content.limit", "loses pages")} <= set(
        found
    )
    assert "calls itself cobnut" in found["http.agent.name", "maps"]
    stock = re.findall("<name>(.*?)</name>", (conf / "nutch-default.xml").read_text())
    assert set(stock) <= {name for name, _ in found}
    site = serve({"/": "<title>Hi</title>"})
    done = cobnut("crawl", "-s", site.url(), tmp_path / "crawl", "--conf", conf, "--delay", 0)
    assert "Nutch's defaults" in done.stderr
    assert site.requests[-1].headers["User-Agent"].startswith("cobnut/")


def test_a_copy_of_our_defaults_is_not_taken_for_nutchs(tmp_path):
    shutil.copy(PACKAGED / "nutch-default.xml", tmp_path)
    assert Layers(tmp_path).build()["crawl.scope"] == "host"


def test_the_settings_page_is_fresh():
    fresh = cobnut("config", "--reference").stdout
    assert (ROOT / "docs/settings.md").read_text() == fresh, (
        "run: cobnut config --reference > docs/settings.md"
    )


def test_the_examples_in_the_docs(tmp_path, monkeypatch, warnings):
    monkeypatch.setenv("CONTACT", "me@example.org")
    (tmp_path / "nutch-site.xml").write_text(
        re.search(r"```xml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S)[1]
    )
    runtime = Runtime.load(tmp_path)
    assert (runtime.conf["http.agent.email"], warnings) == ("me@example.org", [])
    assert "parse-metatags" in [source.id for source in runtime.sources]


def test_every_unknown_plugin_id_is_named():
    with pytest.raises(CobnutError, match=r"matches urlfilter-nut.* matches indexer-nut"):
        Runtime.load(settings={"plugin.includes": "urlfilter-nut|parse-html|indexer-nut"})


def test_a_login_whose_variable_is_unset_is_never_sent(crawl, serve, warnings, monkeypatch):
    site = serve({"/": "hi"})
    settings = {"http.auth.bearer": f"# ${{env.OLD}}\n{site.origin} ${{token}}", "token": "${env.NUT_TOKEN}"}
    message = "-D or settings: http.auth.bearer: the environment variable NUT_TOKEN is not set"
    Runtime.load(settings=settings)
    assert warnings == [message]
    with pytest.raises(ConfigError, match=message):
        crawl(site.url(), settings=settings)
    assert not site.requests
    monkeypatch.setenv("NUT_TOKEN", "t")
    assert [page.text for page in crawl(site.url(), settings=settings).pages()] == ["hi"]


def test_a_mistake_beside_a_password_does_not_show_it(tmp_path):
    with pytest.raises(ConfigError, match=r":2: broken XML at column \d+.*&amp;$"):
        Layers(write(tmp_path, prop("http.auth.basic", "http://a.test bob:a&SECRET;b")))
    with pytest.raises(ConfigError, match=r"expected = after the name http\.auth\.basic$"):
        Layers((), {"http.auth.basic http://a.test bob:SECRET": ""})


def test_check_knows_of_plugins_that_others_bring_and_of_unset_logins():
    settings = {"plugin.includes": "protocol-http|parse-tika", "parser.html.form.use_action": True}
    found = findings(settings=settings | {"http.auth.bearer": "http://a.test ${env.NUT_TOKEN}"})
    assert {("parse-html", "works"), ("parser.html.form.use_action", "works")} <= set(found)
    assert "NUT_TOKEN is not set" in found["http.auth.bearer", "error"]


def test_a_setting_without_its_equals_sign_is_not_echoed():
    said = cobnut("config", "-D", "http.auth.basic http://a.test bob:SECRET", status=2).stderr
    assert "http.auth.basic" in said and "SECRET" not in said
