import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError

TOKEN = "0123456789abcdef" * 2


def check(plugin, pairs, scope="default"):
    """`pairs` maps URLs to their normal forms, with None for those that stay as they are."""
    expected = [normal or url for url, normal in pairs.items()]
    assert [plugin.normalize(url, scope) for url in pairs] == expected
    assert list(plugin.normalize_many(list(pairs) * 600, scope)) == expected * 600


def rules(*pairs):
    items = [f"<regex><pattern>{a}</pattern><substitution>{b}</substitution></regex>" for a, b in pairs]
    return f"<regex-normalize>{''.join(items)}</regex-normalize>"


def test_the_packaged_rules_remove_sessions_and_trackers():
    paths = {
        f"/p;jsessionid={TOKEN}": "/p",
        "/p;JSESSIONID=A1.node2?id=7": "/p?id=7",
        "/a;jsessionid=1/b": "/a/b",
        f"/q?id=7&PHPSESSID={TOKEN}": "/q?id=7",
        f"/q?sid={TOKEN}&id=7": "/q?id=7",
        f"/q?session_id={TOKEN}": "/q",
        "/(S(lit3py55t21z5v55vlm25s55))/a.aspx": "/a.aspx",
        "/q?utm_source=a&utm_medium=b&id=7&fbclid=c&gclid=d&page=2": "/q?id=7&page=2",
        "/q?": "/q",
        "/q?&&": "/q",
    }
    check(
        make_plugin("urlnormalizer-regex"), {f"http://a.org{a}": f"http://a.org{b}" for a, b in paths.items()}
    )


def test_the_packaged_rules_leave_honest_urls_alone():
    paths = f"""/q?sid=7 /q?id={TOKEN} /q?lsid={TOKEN} /q?sessionid=keynote /q?id= /q?ask=why? /Acme_Inc. /R&
        /a//b /q?url=http://b.org/?utm_source=a&id=7 /q?not_utm_source=1 /(S(mall))/ /a;v=1"""
    check(make_plugin("urlnormalizer-regex"), {f"http://a.org{path}": None for path in paths.split()})


def test_every_rule_runs_in_order_on_all_matches():
    xml = rules(("x", "y"), ("(?&lt;n&gt;y)(z)?", r"${n}\$$2"), ("x", "never"), ("\n  /last$\n", "/"))
    plugin = make_plugin("urlnormalizer-regex", {"urlnormalizer.regex.rules": xml})
    check(plugin, {"http://a/xxz/last": "http://a/y$y$z/", "http://a/": None})


def test_a_scope_can_have_its_own_rules(tmp_path):
    (tmp_path / "seeds.xml").write_text(rules(("^http:", "https:")))
    plugin = make_plugin("urlnormalizer-regex", {"urlnormalizer.regex.file.inject": "seeds.xml"}, tmp_path)
    check(plugin, {"http://a/?": "https://a/?"}, "inject")
    check(plugin, {"http://a/?": "http://a/"}, "outlink")


def test_pass():
    check(make_plugin("urlnormalizer-pass"), {"HTTP://a/../b#c": None})


def test_host():
    lines = "A.org\twww.a.org\n*.b.org b.org # all\n*.x.b.org never.org\nx.b.org bücher.example"
    check(
        make_plugin("urlnormalizer-host", {"urlnormalizer.hosts.rules": lines}),
        {
            "http://a.org:81/a.org?a.org": "http://www.a.org:81/a.org?a.org",
            "ftp://a.org@a.org/": "ftp://a.org@www.a.org/",
            "http://y.x.b.org/": "http://b.org/",
            "http://x.b.org/": "http://xn--bcher-kva.example/",
            "http://x.a.org/": None,
            "file:///a.org": None,
        },
    )


def test_protocol():
    lines = "*.a.org HTTPS\n*.old.a.org http://\nb.org https"
    check(
        make_plugin("urlnormalizer-protocol", {"urlnormalizer.protocols.rules": lines}),
        {
            "http://a.org/?a": "https://a.org/?a",
            "http://x.y.a.org/": "https://x.y.a.org/",
            "https://x.old.a.org/": "http://x.old.a.org/",
            "http://a.org:8080/": None,
            "http://www.b.org/": None,
        },
    )


def test_slash():
    check(
        make_plugin("urlnormalizer-slash", {"urlnormalizer.slashes.rules": "a.org +\nb.org -"}),
        {
            "http://a.org:81/docs?a": "http://a.org:81/docs/?a",
            "http://a.org/v1.2/manual": "http://a.org/v1.2/manual/",
            "http://a.org/a.js": None,
            "http://a.org/docs/": None,
            "http://b.org:81/docs//?a/": "http://b.org:81/docs?a/",
            "http://b.org/": None,
            "http://c.org/docs": None,
        },
    )


def test_querystring():
    pairs = {"http://a/?b=2&a=1&&b=1&a=1#z&y": "http://a/?a=1&a=1&b=1&b=2#z&y", "http://a/z&y": None}
    check(make_plugin("urlnormalizer-querystring"), pairs)


@pytest.mark.parametrize("name", ["host", "protocol", "slash"])
def test_the_packaged_files_change_nothing(name):
    check(make_plugin(f"urlnormalizer-{name}"), {"http://www.example.org/a": None})


@pytest.mark.parametrize(
    ("name", "filename", "text", "message"),
    [
        ("regex", "regex-normalize.xml", rules(("a", ""), ("(", "")), ": rule 2: bad regular expression"),
        ("regex", "regex-normalize.xml", rules(("a", "$1")), ": rule 1: .* uses group 1"),
        ("regex", "regex-normalize.xml", rules(("", "a")), ": rule 1: expected <regex>"),
        ("regex", "regex-normalize.xml", rules(("a&b", "")), ":1: broken XML"),
        ("host", "host-urlnormalizer.txt", "\na.org", ":2: expected HOST TARGET"),
        ("host", "host-urlnormalizer.txt", "a.org http://b.org", ":1: expected a host name"),
        ("host", "host-urlnormalizer.txt", "*.org b.org", ":1: .*whole top-level domain"),
        ("protocol", "protocols.txt", "https a.org", ":1: expected a scheme"),
        ("slash", "slashes.txt", "a.org yes", ":1: expected . or -"),
    ],
)
def test_a_bad_rule_is_named(tmp_path, name, filename, text, message):
    (tmp_path / filename).write_text(text)
    with pytest.raises(ConfigError, match=filename + message):
        make_plugin(f"urlnormalizer-{name}", conf=tmp_path)
