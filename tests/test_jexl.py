import pickle
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobnut.extension_points import ConfigError, Configuration, Document, Expression

VARIABLES = {
    "url": "https://example.org/docs/a.html",
    "status": "db_fetched",
    "score": 0.75,
    "retries": 2,
    "fetchTime": 1_500_000_000_000,
    "size": 10,
    "nothing": None,
    "_rs_": "120",
    "nutch.protocol.code": "200",
    "pct95._rs_": 1500,
    "fetched": 900_000,
    "unfetched": 5,
    "parseMeta": {"og": {"type": ["article"]}, "metatag.keywords": ["a", "b"]},
    "doc": Document("x", {"lang": ["en"], "tag": ["a", "b"], "tstamp": [datetime(2020, 1, 1, tzinfo=UTC)]}),
    "conf": Configuration({"fetcher.timelimit.mins": 10, "flag": "TRUE", "rate": "0.5"}),
}


def value_of(text):
    return Expression(text, "test").evaluate(VARIABLES)


@pytest.mark.parametrize(
    "text",
    [
        "status == 'db_fetched' && score > 0.5",
        'status eq "db_fetched" and not (retries ge 3) or false',
        "retries ne 1 && retries lt 3 && retries le 2 && retries gt 1 && retries != 0",
        "true || undefined > 1",
        "false && true || true",
        "1 < 2 == true",
        "'abc' < 'abd' && '9' > '10' && '9' < 10",
        "_rs_ > 100 && nutch.protocol.code == 200 && status != 200",
        r"url =~ 'https://example\.org/.*' && url !~ 'example'",
        r"url =~ ~/.*\/docs\/.*/ && url.matches('.*\\.html')",
        "status =~ 'db_' + '.*'",
        "status =~ ['db_gone', 'db_fetched'] && retries !~ {1, 3} && nutch.protocol.code =~ [200, 304]",
        "url =^ 'https:' && url =$ '.html' && url !^ 'ftp' && url !$ '.pdf'",
        "nothing == null && undefined == null && url != null && nothing != 0",
        "empty(undefined) && empty nothing && empty('') && !empty(url) && empty([])",
        "size(url) == 31 && size(doc.tag) == 2 && size(undefined) == 0 && size > 9",
        "fetchTime < 2018-01-01 && doc.tstamp == 2020-01-01",
        "fetchTime > 2016-03-20T00:00:00Z && fetchTime < 2018-01-01T00:00:00Z",
        "fetchTime > '2016-03-20T00:00:00Z' && doc.tstamp == 2020-01-01T00:00:00Z",
        "url.contains('docs') && url.startsWith('https') && url.endsWith('html') && !url.isEmpty()",
        "status.toUpperCase().equalsIgnoreCase('DB_fetched') && ' a '.trim().equals('a')",
        "url.substring(url.indexOf('//') + 2, url.lastIndexOf('/docs')) == 'example.org'",
        "url.split('/')[3].replace('o', 'u').length() == 4",
        "doc.lang == 'en' && doc.lang[0] == 'en' && doc.tag[1] == 'b' && doc['lang'] == 'en'",
        "doc.getFieldValue('tag') == 'a' && doc.getFieldValues('lang').contains('en')",
        "doc.getFieldValue('missing') == null && doc.getFieldNames().size() == 3 && 'a' =~ doc.tag",
        "parseMeta.og.type == 'article' && parseMeta.getFieldValue('metatag.keywords') == 'a'",
        "parseMeta.containsKey('og') && 'og' =~ parseMeta && parseMeta.get('x', 1) == 1",
        "conf.getBoolean('flag', false) && conf.getFloat('rate', 1) == 0.5 && conf.get('x') == null",
        "retries == 2 // why\n && /* and */ true ## so",
    ],
)
def test_true(text):
    assert value_of(text) is True


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("10 - 3 - 2", 5),
        ("7 / 2", 3),
        ("-7 div 2", -3),
        ("7 / -2", -3),
        ("7 / 2.0", 3.5),
        ("-7 % 3", -1),
        ("7.5 mod 2", 1.5),
        ("10L + 0x1F", 41),
        ("1f + 2d + .5 + 1e2", 103.5),
        ("_rs_ * 2", 240),
        ("'a' + 1 + true", "a1true"),
        (r"'it\'s \u00e9\d'", "it's é\\d"),
        ("retries > 5 ? 'many' : retries > 1 ? 'some' : 'few'", "some"),
        ("undefined ?: 5", 5),
        ("0 ?: 5", 5),
        ("0 ?? 5", 0),
        ("if (retries > 5) 1; else if (retries > 1) { 2 } else 3", 2),
        ("var n = retries * 2; if (n > 3) { n = n + 1; return n; } return 0", 5),
        ("conf.getDouble('absent', 300)", 300.0),
        (
            """if (unfetched + fetched > 800000) {
                 return (conf.getInt("fetcher.timelimit.mins", 12) * 60) / ((pct95._rs_ + 500) / 1000)
               } else {
                 return conf.getDouble("generate.max.count", 300);
               }""",
            300,
        ),
    ],
)
def test_values(text, expected):
    assert (value := value_of(text)) == expected
    assert type(value) is type(expected)


@pytest.mark.parametrize(
    "text",
    [
        "undefined != 'x'",
        "1 / 0",
        "1.0 % 0",
        "nothing > 1",
        "url * 2",
        "doc.tag[5]",
        "doc.tag[-1]",
        "retries.toLowerCase()",
        "url.trim(1, 2)",
        "url =~ '(' + url",
        "if (false) 1",
        "var n = 99999999; " + "n = n * n; " * 40,
        "url.__class__",
        "doc.fields",
        "conf.values",
        "parseMeta.items",
        "url['__class__']",
    ],
)
def test_what_cannot_be_computed_is_none(text):
    assert value_of(text) is None


def test_only_true_passes():
    assert [Expression(text, "").test({}) for text in ("true", "1", "'true'", "x")] == [True] + [False] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "is empty"),
        ("score >", "expected a value, not the end, at character 8"),
        ("status = 'db_gone'", "write == to compare"),
        ("a > 1 AND b > 1", "expected an operator or ;, not AND"),
        ("(1", "expected ), not the end"),
        ("url == 'x", "no closing quote"),
        ("url =~ '('", "bad regular expression"),
        ("url.getClass()", "no method getClass"),
        ("__import__('os')", "__import__ is not supported"),
        ("while (true) {}", "while is not supported"),
        ("fetchTime > 2016-13-01T00:00:00Z", "bad date"),
        pytest.param("(" * 5000 + "1" + ")" * 5000, "nested more than", id="brackets"),
        pytest.param("!" * 5000 + "x", "nested more than", id="prefixes"),
        pytest.param("x" + ".trim()" * 5000, "nested more than", id="calls"),
        pytest.param("{" * 5000, "nested more than", id="blocks"),
        pytest.param("1+" * 600_000, "at most 1,000,000 characters", id="length"),
    ],
)
def test_errors_name_the_setting_and_the_cause(text, message):
    with pytest.raises(ConfigError, match=f"^generate.expr: .*{re.escape(message)}"):
        Expression(text, "generate.expr")


def test_long_flat_expressions_are_not_nesting():
    assert value_of(" || ".join(f"retries == {n}" for n in range(3000, 0, -1))) is True
    assert value_of("+".join(["1"] * 3000)) == 3000
    assert value_of(" else ".join(f"if (retries == {n}) {{ {n} }}" for n in range(1000))) == 2


def test_names_leave_out_methods_and_local_variables():
    expression = Expression("var n = a.b; n > score && url.contains('x')", "")
    assert expression.names == {"a", "a.b", "score", "url"}


def test_variables_are_left_unchanged():
    variables = {"n": 1}
    assert Expression("var n = n + 1; n", "").evaluate(variables) == 2
    assert variables == {"n": 1}


def test_it_travels_to_workers():
    assert pickle.loads(pickle.dumps(Expression("n + 1", ""))).evaluate({"n": 1}) == 2


PIECES = (
    "( ) [ ] { } . , ; ? : ?: + - * / % == < =~ =^ && ! 1 2.5 'a' null url doc conf parseMeta if else var "
)
PIECES += "return size empty = .get( .trim() .substring( .contains( .keySet() .split( .replace( .getInt("


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=7))
def test_any_text_is_refused_clearly_or_evaluates_without_raising(pieces):
    try:
        expression = Expression(" ".join(pieces), "here")
    except ConfigError as error:
        assert str(error).startswith("here: ")
    else:
        assert expression.test(VARIABLES) in (True, False)


def test_the_examples_in_the_manual():
    manual = (Path(__file__).parent.parent / "docs/expressions.md").read_text()
    examples = re.findall(r"```jexl\n(.*?)```", manual, re.DOTALL)
    assert [value_of(text) for text in examples] == [True, True, True, 2000]
