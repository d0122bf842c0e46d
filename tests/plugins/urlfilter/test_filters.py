import gzip

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError


@pytest.fixture
def load(tmp_path):
    def load(name, rules, **settings):
        (tmp_path / f"{name}-urlfilter.txt").write_bytes(rules.encode() if isinstance(rules, str) else rules)
        return make_plugin(f"urlfilter-{name}", settings, tmp_path)

    return load


def check(plugin, expected):
    """`expected` is URLs, each with + or - before it. Small and large batches must agree."""
    urls = [item[1:] for item in expected.split()]
    answers = [item[1:] if item[0] == "+" else None for item in expected.split()]
    assert [plugin.filter(url) for url in urls] == answers
    assert list(plugin.filter_many(urls * 600)) == answers * 600


def test_the_packaged_rules_lose_no_page():
    check(
        make_plugin("urlfilter-regex"),
        """+http://a.org/?id=7&x=a@b!* +file:///srv/a.html +ftp://a.org/a.txt +http://a.org/a/x/a/y/a/
        +http://a.org/a.pdf +http://a.org/a.zip +http://a.org/a.xls +http://a.org/a.json +http://a.org/a.jsp
        +http://example.mov/ +http://a.org/node.js/ +http://a.org/view?file=a.png +http://a.org/wiki/Node.js
        +http://a.org/sitemap.xml.gz +http://a.org/sitemap-1.gz?page=2
        -http://a.org/a.JPG -http://a.org/a.css?v=3/4 -http://a.org/a.woff2 -http://a.org/a.tar.gz
        -http://a.org/a.mp4 -http://a.org/setup.exe -http://a.org/wiki/images/a.png""",
    )


@pytest.mark.parametrize(
    "name", ["automaton", "prefix", "suffix", "domain", "domaindenylist", "fast", "validator"]
)
def test_packaged_rules_pass_an_ordinary_page(name):
    plugin = make_plugin(f"urlfilter-{name}")
    check(plugin, "+https://example.org/a.html?b=1")
    assert plugin.explain("https://example.org/a.html?b=1")


def test_regex_first_match_decides_and_none_rejects(load):
    plugin = load("regex", "# comment\n-/private/\n\n+^https://a\\.org/\n")
    check(plugin, "+https://a.org/x -https://a.org/private/x -https://b.org/")
    assert plugin.explain("https://a.org/private/").endswith("regex-urlfilter.txt:2: -/private/")
    assert plugin.explain("https://b.org/").endswith("regex-urlfilter.txt: no rule matches")


def test_regex_blocks_keep_their_place_in_the_order(load):
    plugin = load("regex", "+/open\n>Example.org\n-/a\n>docs.b.org\n+/b\n<\n-/b\n+.")
    check(
        plugin,
        """-http://example.org/a -http://www.example.org/a +http://example.org/a/open +http://c.org/a
        +http://docs.b.org/b -http://x.docs.b.org/b -http://b.org/b""",
    )


def test_inline_rules_beat_the_file(load):
    check(load("regex", "-.", **{"urlfilter.regex.rules": "-b\n+."}), "+http://a/ -http://b/")


def test_automaton_matches_the_whole_url(load):
    check(
        load("automaton", "-a\n-.*[?@].*\n+http://a/|http://b/.*"),
        "+http://a/ -http://a/x +http://b/x -http://b/?",
    )


def test_prefix(load):
    plugin = load("prefix", "HTTP://A.org/Docs\nhttp://a.org/Docs/x/\nhttps://bücher.example/é\nfile:\n")
    check(
        plugin,
        """+http://a.org/Docs/y -http://a.org/docs +https://xn--bcher-kva.example/%C3%A9a +file:///a
        -ftp://a.org/ -zzz:a""",
    )
    assert plugin.explain("file:///a").endswith(":4: file:")
    check(load("prefix", ""), "-http://a.org/")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (".html\n/", "+http://a/x.html +http://a/ -http://a/x.HTML -http://a/x.html?a"),
        ("+\n.gif\n-print.html", "-http://a/x.gif +http://a/x.GIF -http://a/?x.gif -http://a/x-print.html"),
        ("+I\n+P\n.Gif", "-http://a/x.GIF?v=1 +http://a/?x.gif"),
        (".pdf\n-ip", "+http://a/x.PDF?v=1 -http://a/"),
    ],
)
def test_suffix_modes(load, rules, expected):
    check(load("suffix", rules), expected)


def test_domain_and_its_opposite(load):
    rules = "Example.org\ndocs.b.org # ours\n*.wiki.c.org\nco.uk\nbücher.example\n10.0.0.1\n[::1]\n"
    expected = """+http://www.example.org:81/ +http://example.org./ -http://badexample.org/ +http://docs.b.org/
        -http://x.docs.b.org/ -http://b.org/ +http://a.b.wiki.c.org/ -http://wiki.c.org/ +http://www.a.co.uk/
        +http://xn--bcher-kva.example/ +http://10.0.0.1/ -http://110.0.0.1/ +http://[::1]/ -file:///a"""
    check(load("domain", rules), expected)
    denylist = load("domaindenylist", rules)
    check(denylist, " ".join({"+": "-", "-": "+"}[item[0]] + item[1:] for item in expected.split()))
    assert denylist.explain("http://a.co.uk/").endswith("domaindenylist-urlfilter.txt:4: co.uk")


FAST = """Host www.a.org
  DenyPath ^/private$  # why
domain b.org
\tDenyPathQuery [?&]print=
Domain .
  DenyPath /cgi-bin/
Host www.a.org
  denypath \\.bak$
"""


def test_fast(load):
    plugin = load("fast", FAST)
    check(
        plugin,
        """-http://www.a.org/private?x +http://x.www.a.org/private -http://www.a.org/a.bak +http://b.org/print=
        -http://x.y.b.org/?a&print=1 -http://c.org/cgi-bin/a +http://c.org/?/cgi-bin/ -file:///cgi-bin/""",
    )
    assert plugin.explain("http://b.org/?print=1").endswith(":4: DenyPathQuery [?&]print=")


def test_fast_length_limits(load):
    limits = {"url.max.length": 22, "url.path.max.length": 4, "url.query.max.length": 3}
    plugin = load("fast", "", **{f"urlfilter.fast.{name}": limit for name, limit in limits.items()})
    check(
        plugin, "+http://a.org/abc?abc -http://a.org/abcd -http://a.org/?abcd -http://a-very-long-name.org/"
    )
    assert "urlfilter.fast.url.query.max.length" in plugin.explain("http://a.org/?abcd")


def test_fast_reads_a_compressed_file(tmp_path):
    (tmp_path / "rules.gz").write_bytes(gzip.compress(FAST.encode()))
    check(
        make_plugin("urlfilter-fast", {"urlfilter.fast.file": "rules.gz"}, tmp_path), "-http://c.org/cgi-bin/"
    )
    (tmp_path / "rules.gz").write_bytes(gzip.compress(FAST.encode())[:30])
    with pytest.raises(ConfigError, match=r"rules\.gz"):
        make_plugin("urlfilter-fast", {"urlfilter.fast.file": "rules.gz"}, tmp_path)


def test_validator():
    plugin = make_plugin("urlfilter-validator")
    check(
        plugin,
        """+https://a.org:8443/a/../b%20c;d?e=[f] +http://192.0.2.1/ +http://[2001:db8::1]/ +ftp://a.xn--p1ai/
        -http://localhost/ -http://a.b/ -http://a.1b/ -http://999.0.0.1/ -http://u@a.org/ -http://a.org:99999/
        -http://a.org/é -http://a.org/<b> -http://a.org/%zz -http://a.org/a/../../b -mailto:a@b.org -file:///a""",
    )
    assert "port" in plugin.explain("http://a.org:x/")


def test_exemptions(tmp_path):
    assert not make_plugin("urlfilter-ignoreexempt").exempts("http://a.org/", "http://b.org/a.pdf")
    (tmp_path / "db-ignore-external-exemptions.txt").write_text("-/secret/\n+\\.pdf$")
    plugin = make_plugin("urlfilter-ignoreexempt", conf=tmp_path)
    targets = ["http://b.org/a.pdf", "http://b.org/secret/a.pdf", "http://b.org/"]
    assert [plugin.exempts("http://a.org/", target) for target in targets] == [True, False, False]
    assert plugin.explain(targets[1]).endswith(":1: -/secret/")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("regex", "-b\\.org/x$\n+."),
        ("prefix", "http://a.org\nftp:"),
        ("suffix", "+\nx"),
        ("domain", "a.org\nc.org"),
        ("fast", "Host b.org\nDenyPath x$"),
    ],
)
def test_files_as_people_save_them(load, name, rules, encoding):
    messy = rules.replace("\n", " \t\r\n\r\n  ") + " "
    check(load(name, messy.encode(encoding)), "+http://a.org/ -http://b.org/x")


@pytest.mark.parametrize(
    ("name", "rule", "message"),
    [
        ("regex", "^http", "starts with . or -"),
        ("regex", "+(", "bad regular expression"),
        ("regex", "-*.pdf", "bad regular expression"),
        ("regex", ">http://a.org/", "expected a host name"),
        ("automaton", "+~(a.*)", "operator ~ is not supported"),
        ("automaton", "+a)(b", "bad regular expression 'a\\)\\(b'"),
        ("prefix", "example.org/docs", "starts with a scheme"),
        ("suffix", "*.pdf", "one plain ending"),
        ("domain", "https://a.org/", "expected a host name"),
        ("domain", "a.org:8080", "expected a host name"),
        ("domain", "a.org b.org", "expected HOST"),
        ("fast", "DenyPath /", "expected Host NAME"),
    ],
)
def test_a_bad_rule_is_named_with_its_line(load, name, rule, message):
    with pytest.raises(ConfigError, match=f"{name}-urlfilter.txt:2: .*{message}"):
        load(name, f"# first\n{rule}\n")
