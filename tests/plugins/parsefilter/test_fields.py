from datetime import UTC, datetime
from importlib.util import find_spec

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError, Content, Document, Page, Parse
from cobnut.plugins.parsefilter.language import LanguageIndexingFilter
from support import need

DETECT = {"lang.extraction.policy": "detect"}
RULES = "parsefilter.css.rules"


def test_metatags(fields):
    markup = (
        "<meta name=Description content=' a\n b'><meta name=keywords content=c><meta name=keywords content=d>"
    )
    markup += "<meta http-equiv=Expires content=0>"
    assert fields("parse-metatags", markup) == {"metatag.description": "a b", "metatag.keywords": ["c", "d"]}
    assert fields("parse-metatags", markup, {"metatags.names": "*"})["metatag.expires"] == "0"


def test_headings(fields):
    markup = "<h1></h1><h1>O<b>ne</b><br>line<a href=#x>¶</a></h1><h2>a</h2><h2>b</h2><h3>c</h3>"
    assert fields("headings", markup) == {"h1": "One line", "h2": "a"}
    assert fields("headings", markup, {"headings": "H2", "headings.multivalued": True}) == {"h2": ["a", "b"]}


@pytest.mark.parametrize(
    ("markup", "headers", "expected"),
    [
        ("<html lang=PT_br>", {"content-language": "en"}, {"lang": "pt"}),
        ("<html lang='{{lang}}'><meta http-equiv=Content-Language content='de, en'>", {}, {"lang": "de"}),
        ("<html lang=und>", {"content-language": "fr-CA"}, {"lang": "fr"}),
        ("<p lang=it>Ciao", {}, {}),
    ],
)
def test_declared_language(fields, markup, headers, expected):
    assert fields("language-identifier", markup, DETECT, headers) == expected


def test_guessed_language(fields):
    need(find_spec("pycld2"), "the extra language")
    german = "Der schnelle braune Fuchs springt über den faulen Hund\x7f und läuft dann in den Wald."
    assert fields("language-identifier", german) == {"lang": "de"}
    guess_first = {"lang.extraction.policy": "identify,detect"}
    assert fields("language-identifier", f"<html lang=en>{german}", guess_first) == {"lang": "de"}
    for little in ("12 34", "r", "cashew", "a;b 1;é"):
        assert fields("language-identifier", little) == {}
    assert fields("language-identifier", "これは日本語の文です") == {"lang": "ja"}
    assert fields("language-identifier", "Haus", {"lang.identification.only.certain": True}) == {}


def test_only_chosen_languages_are_indexed():
    chooser = make_plugin(LanguageIndexingFilter, {"lang.index.languages": "EN, unknown"})
    pages = [Page("u", "", "", "", datetime.now(UTC), f) for f in ({"lang": "en"}, {"lang": "de"}, {})]
    assert [chooser.filter(Document("u"), page) is not None for page in pages] == [True, False, True]


def test_structured_data(fields):
    scripts = [
        '/*<![CDATA[*/ {"@type": "Product", "name": "a\nb", "gtin": 123456789012345678901234}; /*]]>*/',
        '{"@graph": [{"@type": "Person"}, 1]}',
        "{broken",
        '{"a": "\\ud800"}',
        "[" * 100_000,
    ]
    markup = "".join(f'<script type="application/ld+json">{script}</script>' for script in scripts)
    markup += (
        "<meta property=og:title content=T><meta property=og:image content=1><meta name=og:image content=2>"
    )
    product = {"@type": "Product", "name": "a\nb", "gtin": "123456789012345678901234"}
    expected = {"jsonld": [product, {"@type": "Person"}], "og:title": "T", "og:image": ["1", "2"]}
    assert fields("parsefilter-structured", markup) == expected


def test_css_fields(fields):
    rules = """
        # a comment
        price = #buy [data-kind="a=b"]::text
        tags[] = li, .tag
        image = img::attr(SRC)
        missing = blink
    """
    markup = (
        "<base href=/i/><p id=buy><b data-kind='a=b'> 9<sup>.99</sup></b><li class=tag>a<li>b<img src=1.png>"
    )
    expected = {"price": "9.99", "tags": ["a", "b"], "image": "http://site.test/i/1.png"}
    assert fields("parsefilter-css", markup, {RULES: rules}) == expected


def test_css_fields_from_a_file_saved_on_windows(fields, tmp_path):
    (tmp_path / "css-fields.txt").write_bytes("größe = b \r\n\r\nrow = tr".encode("utf-8-sig"))
    plugin = make_plugin("parsefilter-css", conf=tmp_path)
    assert fields(plugin, "<b>XL</b><table><tr><td>a<td>b</table>") == {"größe": "XL", "row": "a b"}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("a = b\nprice = p[", r":2: price: 'p\[' is not a CSS selector"),
        ("just words", "expected 'name = selector'"),
        ("a = b\na = i", "defined twice"),
        ("url = a", "choose another name"),
        ("", "no file 'css-fields.txt'"),
    ],
)
def test_bad_css_rules_are_named_at_start_up(rules, message):
    with pytest.raises(ConfigError, match=message):
        make_plugin("parsefilter-css", {RULES: rules})


def test_a_document_that_is_not_html():
    parse = Parse(text="words", metadata={"keywords": "k"})
    filters = ["parse-metatags", "headings", "language-identifier"]
    for plugin in [*filters, "parsefilter-structured", "parsefilter-css", "parsefilter-main"]:
        make_plugin(plugin, {RULES: "a = b", **DETECT}).filter(Content("http://site.test/", b""), parse)
    assert parse.fields == {"metatag.keywords": "k", "main_text": "words", "markdown": "words"}
    assert parse.metadata["metatag.keywords"] == "k"
