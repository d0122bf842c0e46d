import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobnut.core.testing import make_plugin
from support import SHARED, need

BASIC = make_plugin("urlnormalizer-basic")
STRICT = make_plugin(
    "urlnormalizer-basic",
    {"urlnormalizer.basic.slashes.merge": True, "urlnormalizer.basic.host.trim-trailing-dot": True},
)
REGEX = make_plugin("urlnormalizer-regex")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (" HTTP://User:pw@BÜCHER.example:80 ", "http://xn--bcher-kva.example/"),
        ("http://faß.example/", "http://xn--fa-hia.example/"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://[2001:DB8:0::1]:8080/[a]", "http://[2001:db8::1]:8080/%5Ba%5D"),
        ("https://a.org:443/a/./b/../%7euser/%c3%a9 é#top", "https://a.org/a/~user/%C3%A9%20%C3%A9"),
        ("http://a.org/x%2Fy?q=%E9&r=%2b+", "http://a.org/x%2Fy?q=%E9&r=%2B+"),
        ("http://a.org/100%?a|b={c}", "http://a.org/100%25?a%7Cb=%7Bc%7D"),
        ("http://a.org/a\n\t/b", "http://a.org/a/b"),
        ("http://a.org./web/2020/http://b.org/", "http://a.org./web/2020/http://b.org/"),
        ("ftp://user:pw@A.org:21/pub", "ftp://user:pw@a.org/pub"),
        ("file:/srv/a/../b c%23.html", "file:///srv/b%20c%23.html"),
        ("file://localhost/srv", "file:///srv"),
        ("MAILTO:a@b.org", "mailto:a@b.org"),
        *(
            (text, None)
            for text in ["", "#top", "/a", "a.org", "http://[broken", "http://a:99999/", "http://\ud800"]
        ),
    ],
)
def test_spelling(url, expected):
    assert BASIC.normalize(url, "default") == expected


def test_optional_steps():
    assert STRICT.normalize("http://a.org.:81//a///b?c=//", "default") == "http://a.org:81/a/b?c=//"


def pieces(text, most):
    return st.lists(st.sampled_from(text.split(" ")), max_size=most).map("".join)


URLS = st.tuples(
    st.sampled_from(["http://", "https://", "http://", "HTTP:", "ftp://", "file://", "foo://", "foo:"]),
    st.sampled_from(["a.org", "127.0.0.1"]) | pieces("a 1 0 0x . . - _ xn-- 255. 256 01. A ü @ %41 [::1]", 6),
    st.sampled_from(["", "", ":", ":0", ":80", ":443", ":080", ":8080", ":59999", ":65536"]),
    pieces(
        "/ / /a . .. % %2 %2e %2E %2F %7E %41 %c3 %C3 e ? # & ' \\ | [ ^ é \xa0 \t ; : @ ~ sid=7 utm_a=1", 8
    ),
).map("".join)


@settings(derandomize=True, max_examples=700, deadline=None, database=None)
@given(URLS)
def test_normalizing_twice_changes_nothing_and_the_shortcut_changes_no_answer(url):
    for plugin in (BASIC, STRICT):
        once = plugin.normalize(url, "default")
        assert once == plugin.rewrite(url)
        if once:
            assert plugin.rewrite(once) == plugin.normalize(once, "default") == once
            final = REGEX.normalize(once, "default")
            assert REGEX.normalize(plugin.normalize(final, "default"), "default") == final


def test_the_shortcut_is_right_for_every_character_and_escape():
    texts = [*map(chr, range(256)), *(f"%{code:02X}" for code in range(256))]
    shapes = ["http://a{}b.org/", "http://a.org/{}", "http://a.org/a{}b", "http://a.org/?{}"]
    urls = [shape.format(text) for shape in shapes for text in texts]
    assert BASIC.normalize_many(urls, "default") == [BASIC.rewrite(url) for url in urls]


WHERE_THE_STANDARD_WINS = {
    "http://MÜNCHEN.example/a": "http://xn--mnchen-3ya.example/a",
    "http://пример.example/путь": "http://xn--e1afmkfd.example/%D0%BF%D1%83%D1%82%D1%8C",
    "http://İstanbul.example/": "http://xn--istanbul-o0e.example/",
    "http://b%C3%BCcher.example/": "http://xn--bcher-kva.example/",
    "http://www.example.com/a\\b\\c/": "http://www.example.com/a/b/c/",
    "http://www.example.com/a\\b/../c": "http://www.example.com/a/c",
    "http://www.example.com/a\\./b/./c": "http://www.example.com/a/b/c",
    "http:\\\\example.com\\a": "http://example.com/a",
    "http:////a/b": "http://a/b",
    "http:example.com/a": "http://example.com/a",
    "URL:https://example.com/b": None,
    "http://example.com:65536/": None,
    "http:// example.com/a": None,
    "https://": None,
}


def test_the_answers_that_nutch_gave():
    golden = SHARED / "nutch/golden"
    need(golden.exists(), "Nutch's recorded answers")
    basic, regex, rules = (
        make_plugin(name, conf=golden / "conf")
        for name in ("urlnormalizer-basic", "urlnormalizer-regex", "urlfilter-regex")
    )
    differences = {}
    for row in (golden / "urls.tsv").read_text(encoding="utf-8").split("\n")[1:-1]:
        given_url, normalized, sign = row.split("\t")
        url = basic.normalize(given_url, "default")
        # The core refuses schemes that no protocol knows.
        known = url and url.startswith(("http:", "https:", "ftp:", "file:"))
        url = regex.normalize(url, "default") if known else None
        if (url or "ERROR", "+" if url and rules.filter(url) else "-") != (normalized, sign):
            differences[given_url] = url
    assert differences == WHERE_THE_STANDARD_WINS
