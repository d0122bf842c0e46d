import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Content

PAGE = "http://site.test/a/b.html?x=1"
PARSER = make_plugin("parse-html", {"http.agent.name": "MyBot"})


def parse(markup, url=PAGE, parser=PARSER, **headers):
    body = markup.encode() if isinstance(markup, str) else markup
    headers = {"content-type": "text/html"} | {name.replace("_", "-"): v for name, v in headers.items()}
    return parser.parse(Content(url, body, "text/html", headers))


def links(markup, **options):
    return [link.url.removeprefix("http://site.test") for link in parse(markup, **options).outlinks]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<title>T</title><h1>One</h1>two<p>three</p>four", "One\ntwo\nthree\nfour"),
        ("un<b>believ</b><a href=x>able</a>", "unbelievable"),
        ("a<br>b<br><br> c", "a\nb\nc"),
        ("<p> a \n\t b&nbsp;c </p>", "a b c"),
        ("<table><tr><th>a<th>b<tr><td>1<td>2</table>c", "a b\n1 2\nc"),
        ("<ul><li>a<ul><li>b</ul><li>c</ul><dl><dt>d<dd>e</dl>", "a\nb\nc\nd\ne"),
        ("x<pre>\nif a:\n    <b>b</b>\n\nc<br>d\n</pre>y", "x\nif a:\n    b\n\nc\nd\ny"),
        ("a<script>x</script><style>x</style><template>x</template><!-- x --><iframe>x</iframe>b", "ab"),
        ("<p hidden>x<p style='color:red; DISPLAY : none'>x<p style='border:none'>a", "a"),
        ("<body style='display:none'><p hidden=until-found>a</p><div hidden id='S:1'>b</div>", "a\nb"),
        ("<svg><title>x</title><text>a</text></svg>", "a"),
        ("Do&shy;nau <ruby>東<rt>とう</rt>京<rp>(<rt>きょう<rp>)</ruby>", "Donau 東京"),
        ("<my-card><template shadowrootmode=open><p>a</p></template></my-card><template>x</template>", "a"),
        ("Einstein<sup>1</sup> 2<sup>nd</sup> mc<sup>2</sup><p style=display:NONE>x", "Einstein 1 2nd mc2"),
        ("<frameset><frame src=a></frameset>", ""),
        ("", ""),
    ],
)
def test_text_is_what_a_reader_sees(markup, text):
    assert parse(markup).text == text


def test_title():
    assert parse("<title>\n a &amp;\n b </title><title>second</title>").title == "a & b"
    assert parse("<svg><title>icon</title></svg>").title == ""
    assert parse("<svg><style><title><pre>").title == ""
    assert parse("<p><svg><title>icon</title></svg><title>late</title>").title == "late"


def test_links_keep_their_order_and_repeats():
    markup = "<link rel=next href=n><a href=p>1</a><iframe src=/f></iframe><area href=../m><a href=p>2</a>"
    assert links(markup) == ["/a/n", "/a/p", "/f", "/m", "/a/p"]


def test_links_that_depend_on_the_page_are_not_shared_within_a_folder():
    markup = "<a href=''>a</a><a href=?y>a</a><a href=#top>a</a><a href='c#!/d'>a</a>"
    assert links(markup) == ["/a/b.html?x=1", "/a/b.html?y", "/a/b.html?x=1#", "/a/c#!/d"]
    assert links(markup, url="http://site.test/a/z?p=/q/")[:2] == ["/a/z?p=/q/", "/a/z?y"]


def test_the_first_base_with_an_href_wins():
    assert links('<base target="_top"><base href="/app/"><base href="/no/"><a href="p">p</a>') == ["/app/p"]
    assert links('<base href="javascript:x"><a href="p">p</a>') == ["/a/p"]


def test_messy_hrefs():
    hrefs = [
        "http://[broken",
        "mailto:x",
        " JavaScript://%0Aa()",
        "tel:1",
        "data:,x",
        "/my file#top",
        " /a\n\t/b ",
    ]
    assert links("".join(f'<a href="{href}">x</a>' for href in hrefs)) == ["/my%20file", "/a/b"]


def test_a_query_is_in_the_encoding_of_its_page():
    markup = '<a href="/café?q=café">x</a><a href="/x%2Fy?q=%E9">x</a>'
    legacy = links(markup.encode("cp1252"), content_type="text/html; charset=windows-1252")
    assert legacy == ["/caf%C3%A9?q=caf%E9", "/x%2Fy?q=%E9"]
    assert links(markup)[0] == "/caf%C3%A9?q=caf%C3%A9"


def test_links_that_are_not_followed():
    assets = "<link rel='Shortcut Icon' href=i><link rel=stylesheet href=s><script src=j></script><img src=g>"
    others = "<a rel='external NOFOLLOW' href=n>x</a><a name=x>x</a>"
    assets += "<link rel=alternate type=application/json+oembed href=o>"
    forms = "<form action=get>x</form><form method=POST action=post>x</form>"
    assert links(assets + others + forms) == []
    chosen = {"outlinks.ignore_tags": " ", "outlinks.ignore_rels": " ", "form.use_action": True}
    parser = make_plugin("parse-html", {f"parser.html.{name}": value for name, value in chosen.items()})
    assert links(assets + others + forms, parser=parser) == ["/a/i", "/a/s", "/a/j", "/a/g", "/a/o", "/a/get"]


def test_an_empty_link_is_followed_unless_asked_otherwise():
    card = "<a href=more class=stretched-link></a>"
    assert links(card) == ["/a/more"]
    assert links(card, parser=make_plugin("parse-html", {"parser.html.outlinks.ignore_empty": True})) == []


def test_anchors():
    markup = "<a href=1> a\n<b>b</b>c<div>d</div><style>x</style></a><a href=2><img alt=e><img alt=f></a>"
    assert [link.anchor for link in parse(markup).outlinks] == ["a bc d", "e f"]


def test_a_link_can_record_its_tag():
    parser = make_plugin("parse-html", {"parser.html.outlinks.htmlnode_metadata_name": "tag"})
    assert parse("<area href=x>", parser=parser).outlinks[0].metadata == {"tag": "area"}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("ROBOTS", "NoIndex", (True, False)),
        ("robots", "index,nofollow", (False, True)),
        ("mybot", "none", (True, True)),
        ("otherbot", "none", (False, False)),
        ("robots", "max-image-preview: none, noimageindex", (False, False)),
    ],
)
def test_robots(name, content, expected):
    page = parse(f'<meta name="{name}" content="{content}"><meta name=robots content=all>')
    assert (page.noindex, page.nofollow) == expected


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0; URL='next.html'", "http://site.test/a/next.html"),
        (" 1.5 , url = /n#top", "http://site.test/n"),
        ("0;next", "http://site.test/a/next"),
        ("300", None),
        ("5; url=b.html?x=1", None),
        ("0; url=javascript:go()", None),
        ("soon; url=/n", None),
    ],
)
def test_refresh(content, target):
    assert parse(f'<meta http-equiv="Refresh" content="{content}">').refresh == target
    assert parse("", refresh=content).refresh == target


def test_a_refresh_for_browsers_without_scripts_is_ignored():
    assert parse("<noscript><meta http-equiv=refresh content='0;url=/nojs'></noscript>").refresh is None


def test_canonical_and_metadata():
    page = parse(
        "<link rel=Canonical href=/c#x><meta name=A content=1><meta name=b content=2><meta name=B content=3>"
    )
    assert page.canonical == "http://site.test/c"
    assert page.metadata == {"a": "1", "b": ["2", "3"], "encoding": "utf-8"}


@pytest.mark.parametrize(
    ("charset", "body", "title"),
    [
        ("windows-1251", "<title>Привет".encode("utf-8-sig"), "Привет"),
        ("windows-1251", "<meta charset=utf-8><title>Привет".encode("cp1251"), "Привет"),
        ("", "<meta charset=Shift_JIS><title>日本語".encode("shift_jis"), "日本語"),
        ("gb2312", b"<title>\xe9\x46", "镕"),
        ("iso-8859-1", b"<title>\x93\x80\x94", "“€”"),
        ("utf-8", b"<title>a\xffb", "a\ufffdb"),
        ("bogus", "<title>café".encode(), "café"),
    ],
)
def test_encodings(charset, body, title):
    assert parse(body, content_type=f"text/html; charset={charset}").title == title


HOSTILE = {
    "closed": "<div>" * 100_000 + "</div>" * 100_000,
    "tables": "<table><tr><td>" * 100_000,
    "ignored ends": "<span><div></span>" * 100_000,
    "template": "<template>" + "<div>" * 100_000,
    "copied formats": "<p>" + "".join(f"<b id={n}>" for n in range(4000)) + "<p>x" * 5000,
}


@pytest.mark.parametrize("shape", HOSTILE)
def test_hostile_nesting_is_cut_and_flagged(shape):
    page = parse("<p>before <a href=/kept>it</a></p>" + HOSTILE[shape])
    assert page.truncated == "nesting"
    assert page.text.startswith("before it")
    assert page.outlinks[0].url == "http://site.test/kept"


def test_millions_of_elements_are_cut_and_flagged():
    page = parse("start" + "<br>" * 4_000_000)
    assert (page.truncated, page.text) == ("size", "start")


def test_a_large_sloppy_page_is_read_whole():
    rows = "".join(f"<tr><td><font size=2><a href=/p/{n}>{'word ' * 12}</a>" for n in range(100_000))
    page = parse(f"<table>{rows}</table>end")
    assert (page.truncated, len(page.outlinks), page.text[-3:]) == (None, 100_000, "end")


PIECES = [
    "<pre>",
    "</pre>",
    "<table>",
    "<td>",
    "<a href=x>",
    "</a>",
    "<p hidden>",
    "<svg>",
    "<title>",
    "<style>",
]
PIECES += [
    "<select>",
    "<frameset>",
    "<script>",
    "<desc>",
    "<datalist>",
    "<div>",
    "\0",
    "&#0;",
    " ",
    "x",
    "<meta name>",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
@settings(deadline=None, max_examples=300)
def test_no_marker_is_left_in_any_page(pieces):
    page = parse("".join(pieces))
    assert not set("\0\1\2") & set(page.title + page.text + "".join(link.anchor for link in page.outlinks))
