import csv
import json
from datetime import UTC, datetime

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError, StoreError

JSONL, CSV = "indexer-jsonl", "indexer-csv"


def rows(path, encoding="utf-8", **dialect):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file, **dialect) if path.suffix != ".jsonl" else map(json.loads, file))


@pytest.fixture(params=[JSONL, CSV])
def plugin(request):
    return request.param


@pytest.fixture
def path(plugin, tmp_path):
    return tmp_path / "test" / f"nutch.{plugin.removeprefix('indexer-')}"


def titles(path):
    return [(row["id"], row["title"]) for row in rows(path)]


def test_the_file_holds_the_current_state(send, plugin, path):
    send(plugin, {url: {"title": "old"} for url in "abc"})
    for _ in range(2):
        send(plugin, {"b": {"title": "new"}, "c": None, "d": {"title": "new"}, "never": None})
        assert titles(path) == [("a", "old"), ("b", "new"), ("d", "new")]
    send(plugin, dict.fromkeys("abd"))
    assert titles(path) == []


def test_new_pages_are_appended(send, plugin, path):
    send(plugin, {"a": {"title": "1"}})
    with path.open() as reader:
        reader.read()
        send(plugin, {"a": {"title": "1"}, "b": {"title": "2"}, "never": None})
        assert len(reader.readlines()) == 1


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_text('{"torn')])
def test_a_lost_or_torn_file_is_mended(send, plugin, path, harm):
    send(plugin, {"a": {"title": "1"}})
    harm(path)
    send(plugin, {"b": {"title": "2"}})
    assert titles(path) == [("a", "1"), ("b", "2")]


def test_one_bad_document_costs_only_itself(send, plugin, path):
    assert list(send(plugin, {"a": {"title": "\ud800"}, "b": {"title": "2"}})) == ["a"]
    assert titles(path) == [("b", "2")]


def test_an_outpath_that_cannot_be_written(send, plugin, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=f"file/nutch.*{plugin} cannot write"):
        send(plugin, {"a": {}}, {"outpath": str(tmp_path / "file")})


def test_json_keeps_structure(send, tmp_path):
    fields = {"text": "a\u2028b", "anchor": ["one"], "data": {"n": [1]}, "tags": ["x", "y"]}
    send(JSONL, {"a": fields | {"at": datetime(2026, 1, 2, tzinfo=UTC)}}, {"outpath": f"{tmp_path}/o.jsonl"})
    (line,) = (tmp_path / "o.jsonl").read_text().splitlines()
    assert json.loads(line) == {"id": "a", **fields, "at": "2026-01-02T00:00:00Z"}


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@x", "\tx", "\rx", "  =x"])
def test_formulas_stay_text(send, tmp_path, text):
    send(CSV, {"a": {"title": text, "content": -5}})
    assert rows(tmp_path / "test/nutch.csv") == [{"id": "a", "title": f"'{text}", "content": "-5"}]


def test_csv_parameters(send, tmp_path):
    parameters = {
        "outpath": str(tmp_path / "out"),
        "fields": "id, tags, data",
        "charset": "utf-16",
        "separator": r"\t",
        "valuesep": "; ",
        "escapechar": "\\",
        "maxfieldlength": "10",
        "maxfieldvalues": "2",
    }
    send(CSV, {"a": {"tags": ['é"', "b\n", "c"]}}, parameters)
    send(CSV, {"b": {"tags": "x" * 20, "data": {"n": 1}}}, parameters)
    assert rows(tmp_path / "out/nutch.csv", "utf-16", delimiter="\t", escapechar="\\") == [
        {"id": "a", "tags": 'é"; b\n', "data": ""},
        {"id": "b", "tags": "x" * 10, "data": '{"n":1}'},
    ]


def test_other_columns_apply_to_earlier_rows(send, tmp_path):
    send(CSV, {"a": {"price": 1}})
    send(CSV, {"b": {"price": 2}}, {"fields": "price,id", "header": "FALSE"})
    assert (tmp_path / "test/nutch.csv").read_text() == "1,a\n2,b\n"


@pytest.mark.parametrize(
    "bad",
    [
        {"separator": ";;"},
        {"separator": '"'},
        {"charset": "klingon"},
        {"charset": "hex"},
        {"header": "maybe"},
    ],
)
def test_bad_csv_parameters(bad):
    with pytest.raises(ConfigError, match=r"here: \w+: .*(expected|encoding)"):
        make_plugin(CSV).check(bad, "here")
