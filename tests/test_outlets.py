import json

import pytest

from cobnut.core.outlets import outlets
from cobnut.core.runtime import Runtime
from cobnut.extension_points import ConfigError, Document, IndexWriter

JEXL = "org.apache.nutch.exchange.jexl.JexlExchange"


class Memory(IndexWriter):
    def open(self, target):
        self.target, self.documents = target, {}

    def write(self, document):
        self.documents[document.id] = document.fields

    def delete(self, url):
        self.documents.pop(url, None)


def writer(name, kind="Memory", mapping="", **parameters):
    params = "".join(f'<param name="{key}" value="{value}"/>' for key, value in parameters.items())
    inside = f"<parameters>{params}</parameters><mapping>{mapping}</mapping>"
    return f'<writer id="{name}" class="{kind}">{inside}</writer>'


def exchange(name, writers, expr=None):
    targets = "".join(f'<writer id="{target}"/>' for target in writers)
    params = f'<params><param name="expr" value="{expr}"/></params>' if expr else "<params/>"
    kind = JEXL if expr else "default"
    return f'<exchange id="{name}" class="{kind}"><writers>{targets}</writers>{params}</exchange>'


@pytest.fixture
def load(tmp_path):
    def run(writers=None, exchanges=None, plugins=(Memory,), **settings):
        if writers is not None:
            text = f'\ufeff<?xml version="1.0"?>\r\n<writers xmlns="urn:any">{writers}</writers>'
            (tmp_path / "index-writers.xml").write_text(text, encoding="utf-8")
        if exchanges is not None:
            (tmp_path / "exchanges.xml").write_text(f"<exchanges>{exchanges}</exchanges>")
        runtime = Runtime.load(
            tmp_path, {"plugin.includes": "protocol-http|indexer-local", **settings}, plugins
        )
        return {outlet.name: outlet for outlet in outlets(runtime)}

    return run


def test_each_enabled_writer_has_an_outlet(load):
    assert list(load()) == ["indexer-local", "Memory"]
    found = load(
        writer("one") + writer("two") + writer("k", "org.apache.nutch.indexwriter.kafka.KafkaIndexWriter")
    )
    assert list(found) == ["one", "two", "indexer-local"]
    assert found["one"].plugin is not found["two"].plugin


def test_a_writer_whose_plugin_is_off_is_reported(load, caplog):
    assert "solr" not in load(writer("solr", "indexer-solr"))
    assert "does not enable indexer-solr" in caplog.text


def test_parameters_expand_and_can_be_overridden(load, monkeypatch, caplog):
    monkeypatch.setenv("SECRET", "s3")
    outlet = load(writer("a", password="${env.SECRET}", index="${site}-1", gap=" ", x="1"), site="docs")["a"]
    outlet.open("folder", {"x": "2"})
    assert outlet.plugin.target.parameters == {"password": "s3", "index": "docs-1", "gap": " ", "x": "2"}
    assert "s3" not in repr(outlet)


def test_unsupported_parameters_are_named(load, caplog):
    load(
        writer("s", "indexer-solr", commitsize=5, blank="", password="${env.UNSET}"), plugins=["indexer-solr"]
    )
    assert "writer s: indexer-solr does not support the parameter commitsize; did you mean" in caplog.text
    assert "password refers to" in caplog.text and "blank" not in caplog.text


@pytest.mark.parametrize("kind", ["indexer-solr", "Memory"])
def test_identity_follows_the_destination_and_not_the_password(load, kind):
    def identity(url="http://127.0.0.1/a", **rest):
        return load(writer("w", kind, url=url, **rest), plugins=[Memory, "indexer-solr"])["w"].identity

    assert identity(password="1") == identity(password="2") == identity()
    assert identity() != identity("http://127.0.0.1/b")
    assert identity() != identity(mapping='<remove><field source="content"/></remove>')


def test_mapping_copies_then_renames_then_removes(load):
    mapping = """
        <remove><field source="content"/></remove>
        <rename><field source="title" dest="name"/><field source="absent" dest="all"/></rename>
        <copy><field source="title" dest="all, head"/><field source="content" dest="all"/></copy>"""
    outlet = load(writer("a", mapping=mapping))["a"]
    outlet.open("folder", {})
    document = Document("u", {"title": ["T"], "content": ["C"]})
    assert outlet.write(document) and outlet.commit() == {}
    assert outlet.plugin.documents == {"u": {"name": ["T"], "head": ["T"], "all": ["T", "C"]}}
    assert document.fields == {"title": ["T"], "content": ["C"]}


def test_exchanges_route_and_a_document_that_moves_leaves_its_old_index(load, tmp_path):
    routes = exchange("en", "a", "doc.getFieldValue('lang') == 'en'") + exchange("rest", "b")
    writers = writer("a", "indexer-jsonl") + writer("b", "indexer-jsonl")
    found = load(writers, routes, ["indexer-jsonl", "exchange-jexl"])
    for language, takers in [("en", ["a", "indexer-local"]), ("de", ["b", "indexer-local"])]:
        for name, outlet in found.items():
            outlet.open(str(tmp_path), {})
            assert outlet.write(Document("u", {"lang": [language]})) == (name in takers)
            outlet.commit()
            outlet.close()
    assert (tmp_path / "a/nutch.jsonl").read_text() == ""
    assert json.loads((tmp_path / "b/nutch.jsonl").read_text()) == {"lang": "de"}


def test_a_default_exchange_alone_routes_nothing(load):
    outlet = load(writer("a"), exchange("default", [""]))["a"]
    outlet.open("folder", {})
    assert outlet.write(Document("u"))


@pytest.mark.parametrize(
    ("writers", "exchanges", "message"),
    [
        ("<writer", None, "index-writers.xml:2: broken XML"),
        ('<writer class="Memory"/>', None, "a <writer> has no id"),
        (writer("a") * 2, None, "two writers have the id a"),
        (writer("a", "indexer-slor"), None, "writer a: no plugin is named indexer-slor.*indexer-solr"),
        (writer("a", "index-basic"), None, "writer a: index-basic is not"),
        ('<writer id="a" class="Memory"><param/></writer>', None, "expected <parameters> or <mapping> in"),
        (writer("a", mapping='<copy><field source="x"/></copy>'), None, "writer a: a <field> has no dest"),
        (writer("one"), exchange("e", ["on"]), "exchanges.xml: exchange e: there is no writer on"),
        (writer("a"), exchange("e", "a", "doc =="), "exchanges.xml: exchange e"),
        (writer("a"), exchange("e", "a", "host == 'x'"), r"doc.getFieldValue\('host'\)"),
    ],
)
def test_bad_files_say_what_is_wrong(load, writers, exchanges, message):
    with pytest.raises(ConfigError, match=message):
        load(writers, exchanges, [Memory, "exchange-jexl", "index-basic"])


def test_an_exchange_needs_its_plugin_and_a_named_file_must_exist(load):
    with pytest.raises(ConfigError, match="add exchange-jexl to"):
        load(writer("a"), exchange("e", "a", "true"))
    with pytest.raises(ConfigError, match="no file 'mine"):
        load(**{"indexer.indexwriters.file": "mine.xml"})
