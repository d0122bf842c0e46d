import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from cobnut.core.testing import make_plugin

MAIN = make_plugin("parsefilter-main")
STORY = "A sentence that is long enough to outweigh the rest of the page. " * 4


@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        (
            "<h2>A <i>b</i><a href=#a>¶</a></h2>c<b> d <b>e</b> </b>f<br>g<hr>",
            "## A *b*\n\nc **d e** f  \ng\n\n---",
        ),
        ("<a href='../x (1)#y'>a</a> <a href=javascript:x>b</a>", "[a](http://site.test/x%20%281%29#y) b"),
        ("<a href=/c><h3>Card</h3><p>text</p></a>", "### [Card](http://site.test/c)\n\ntext"),
        ("<img src=i.png alt='a [b]'><img src='data:,'>", r"![a \[b\]](http://site.test/a/i.png)"),
        ("<code>a_*b</code> <code>`</code> 2<sup>31</sup>", "`a_*b` `` ` `` 2^31"),
        ("<pre><code class=language-py>if a:\n\n  ```\n</code></pre>", "````py\nif a:\n\n  ```\n````"),
        (
            "<ul><li>a<ol><li>b<li>c</ol><li><p>d<pre>e</pre></ul>",
            "- a\n  1. b\n  2. c\n- d\n\n  ```\n  e\n  ```",
        ),
        ("<ol start=9><li>a<li>b</ol>", "9. a\n10. b"),
        ("<blockquote><p>a<p>b</blockquote>", "> a\n>\n> b"),
        (
            "<table><tr><th colspan=2>a<tr><td rowspan=2>b|c<td><p>d<p>e<tr><td>f</table>",
            "| a |  |\n| --- | --- |\n| b\\|c | d e |\n|  | f |",
        ),
        ("<table><tr><td><h1>a</h1><td>b<tr><td>c<td>d</table>", "# a\n\nb\n\nc\n\nd"),
        ("snake_case AT&T", "snake_case AT&T"),
    ],
)
def test_markdown(fields, markup, markdown):
    assert fields(MAIN, markup)["markdown"] == markdown


@given(st.lists(st.sampled_from([*"\\`*_[]()<>#-+=|~!&;.1a ", "&lt;", "<b>", "---", "1."]), max_size=12))
@settings(deadline=None, max_examples=500)
def test_text_stays_text(fields, pieces):
    text = "".join(pieces)
    markdown = fields(MAIN, text.replace("&", "&amp;").replace("<", "&lt;"))["markdown"]
    rendered = LexborHTMLParser(MarkdownIt().enable("strikethrough").render(markdown)).body
    assert {node.tag for node in rendered.traverse()} <= {"body", "p"}
    assert rendered.text().split() == text.split()


@pytest.mark.parametrize(
    "page",
    [
        "<div>Slogan</div><main><nav>Crumbs</nav>{}</main><div>Legal</div>",
        "<div>Slogan</div><article>{}</article><article>Teaser</article>",
        "<div class=has-sidebar><p class=top-menu><a href=/>Home</a></p>{}</div><p id=footer>Legal",
        "<header><a href=/>Site</a></header>{}<p hidden>x</p><button>Go</button><p class=cookie-bar>Eat",
    ],
)
def test_furniture_is_left_out(fields, page):
    found = fields(MAIN, page.format(f"<h1>Title</h1><p>{STORY}</p>"))
    assert found == {"main_text": f"Title\n{STORY.strip()}", "markdown": f"# Title\n\n{STORY.strip()}"}


@pytest.mark.parametrize(
    "page",
    [
        "<div id=header><h1>Kept</h1></div><div id=content>{}</div>",
        "<article><header><h1><a href=/self>Kept</a></h1></header>{}</article>",
        "{}<section id=menu-items><a href=/x>Kept</a></section>",
        "{}<aside class=footnote><a href=/x>Kept</a></aside>",
        "<article>{0}</article><article>Kept {0}</article><article>{0}</article>",
    ],
)
def test_content_that_looks_like_furniture_is_kept(fields, page):
    assert "Kept" in fields(MAIN, page.format(STORY))["main_text"]


@pytest.mark.parametrize(
    "opening", ["<div>", "<ul><li>", "<ul>", "<blockquote>", "<table><tr><td>", "<b><i>"]
)
def test_deep_nesting_loses_no_text(fields, opening):
    assert "deep" in fields(MAIN, opening * 2000 + "deep")["markdown"]
