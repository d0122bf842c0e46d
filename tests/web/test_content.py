"""Links, encodings, media types and what a page asks of robots."""

import runpy

import pytest
from web.routes import linking, plain, word

from cobnut.core.testing import Reply
from support import ROOT, html

DOCUMENTS = runpy.run_path(ROOT / "tests/plugins/parser/documents.py")
pdf, zipped = DOCUMENTS["pdf"], DOCUMENTS["zipped"]
ESSAY = " ".join(map(word, range(200)))


@pytest.mark.parametrize(
    ("page", "requested"),
    [
        ('<base target="_top"><base href="/app/"><base href="/no/"><a href="p">p</a>', ["/app/p"]),
        (
            plain(
                html("", "", "/café?q=café", "/x%2Fy?q=%E9").encode("cp1252"),
                "text/html; charset=windows-1252",
            ),
            ["/caf%C3%A9?q=caf%E9", "/x%2Fy?q=%E9"],
        ),
        (
            html(
                "", "", "http://[broken", "mailto:x", "javascript:void(0)", "/my file.html#top", " /a\n\t/b "
            ),
            ["/a/b", "/my%20file.html"],
        ),
        (html("", "", "/" + "x" * 5000, "../../c", "?a=1&amp;b=2"), ["/a/b.html?a=1&b=2", "/c"]),
    ],
    ids=["base", "query encoding", "messy", "long and relative"],
)
def test_links_are_requested_as_a_browser_would(serve, crawl, page, requested):
    site = serve({"/a/b.html": page})
    crawl(site.url("/a/b.html"))
    assert sorted(site.paths[1:]) == requested


def test_international_hosts(crawl):
    seeds = ["http://BÜCHER.example:80/", "http://xn--bcher-kva.example/", "http://faß.example/"]
    assert set(crawl(*seeds, rounds=0).status) == {seeds[1], "http://xn--fa-hia.example/"}


def test_encodings(serve, crawl):
    def page(title, charset, meta=None, start=b""):
        declared = f'<meta charset="{meta}">'.encode() if meta else b""
        return plain(
            start + declared + b"<title>" + title + b"</title>",
            f"text/html{charset and '; charset='}{charset}",
        )

    cases = [
        ("Привет", page("Привет".encode(), "windows-1251", start=b"\xef\xbb\xbf")),
        ("Привет", page("Привет".encode("cp1251"), "windows-1251", "utf-8")),
        ("日本語", page("日本語".encode("shift_jis"), "", "Shift_JIS")),
        ("镕", page(b"\xe9\x46", "gb2312")),
        ("“€”", page(b"\x93\x80\x94", "iso-8859-1")),
        ("é\ufffdb", page("é".encode() + b"\xffb", "utf-8")),
        ("é", page("é".encode(), "bogus")),
    ]
    site = serve({f"/{number}": answer for number, (_, answer) in enumerate(cases)})
    got = crawl(*map(site.url, site.pages)).got
    assert [got[site.url(path)].title for path in site.pages] == [title for title, _ in cases]


def test_the_bytes_choose_the_parser(serve, crawl):
    pages = {
        "/download": plain(pdf("walrus"), "application/octet-stream"),
        "/untyped": plain(html("Untyped", "narwhal"), None),
        "/report.pdf": plain(html("Report", "manatee"), "application/pdf"),
        "/archive": Reply(zipped({"a.txt": "noise"}, 0)),
    }
    site = serve(pages)
    crawler = crawl(*map(site.url, pages))
    assert [crawler.find(w) for w in ("walrus", "narwhal", "manatee")] == [
        [site.url(p)] for p in list(pages)[:3]
    ]
    assert crawler.got[site.url("/report.pdf")].title == "Report"
    assert crawler.find("noise") == []
    assert "no parser for application/zip" in crawler.why(site.url("/archive")).summary


def test_an_atom_entry_leads_to_its_alternate_link(serve, crawl):
    feed = (
        '<feed xmlns="http://www.w3.org/2005/Atom" xml:base="/blog/"><title>Blog</title>'
        '<entry><link rel="self" href="1.atom"/><link href="posts/1"/></entry></feed>'
    )
    site = serve({"/feed": plain(feed, "application/atom+xml")})
    crawl(site.url("/feed"), plugins=["feed"])
    assert site.paths == ["/feed", "/blog/posts/1"]


def test_robots_directives(serve, crawl):
    def meta(name, content):
        return {"head": f'<meta name="{name}" content="{content}">'}, {}

    def header(value):
        return {}, {"X-Robots-Tag": value}

    cases = [  # whether it is indexed, and whether its link is followed
        (meta("ROBOTS", "NoIndex"), False, True),
        (meta("robots", "index,nofollow"), True, False),
        (meta("mybot", "none"), False, False),
        (meta("otherbot", "none"), True, True),
        (header("noindex"), False, True),
        (header("noarchive, NOFOLLOW"), True, False),
        (header("MyBot: noindex, nofollow"), False, False),
        (header("otherbot: noindex, nofollow"), True, True),
        (header("max-image-preview: none"), True, True),
        (header("unavailable_after: 25 Jun 2999 15:00:00 PST, noindex"), False, True),
    ]
    pages = {
        f"/{n}": Reply(html("case", word(n), f"/{n}/on", **head), headers=headers)
        for n, ((head, headers), _, _) in enumerate(cases)
    }
    pages["/pdf"] = Reply(pdf("case"), headers={"X-Robots-Tag": "noindex"})
    pages["/rel"] = '<a rel="ugc NOFOLLOW" href="/rel/on">on</a>'
    site = serve(pages)
    crawler = crawl(*map(site.url, pages))
    assert crawler.find("case") == [site.url(f"/{n}") for n, case in enumerate(cases) if case[1]]
    assert set(crawler.got) == {*crawler.find("case"), site.url("/rel")}
    assert set(site.paths) - set(pages) == {f"/{n}/on" for n, case in enumerate(cases) if case[2]}


def test_canonical_applies_only_to_a_fetched_page_with_nearly_the_same_text(serve, crawl):
    def page(text, canonical):
        return html("Essay", text, head=f'<link rel="canonical" href="{canonical}">')

    pages = {
        "/essay": page(ESSAY, "/essay"),
        "/print": page(f"{ESSAY} printed", "/essay"),
        "/header": Reply(
            html("Essay", f"{ESSAY} too"), headers={"Link": '</s>; rel=preload, </essay>; rel="canonical"'}
        ),
        "/part2": page("quite other words", "/essay"),
        "/orphan": page(f"{ESSAY} alone", "/missing"),
        "/ping": page(f"{ESSAY} ping", "/pong"),
        "/pong": page(f"{ESSAY} pong", "/ping"),
    }
    site = serve(linking(*pages) | pages)
    kept = {"/essay", "/part2", "/orphan", "/ping", "/pong"}
    assert set(crawl(site.url()).find("essay")) - {site.url()} == set(map(site.url, kept))
    del site.pages["/essay"]
    assert crawl(refresh=True).find("printed") == [site.url("/print")]


def test_xhtml_may_close_any_element_in_its_start_tag(serve, crawl):
    body = '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/><script src="a.js"/></head>'
    body += '<body>one<br/>two <a id="x"/><a href="/next">on</a></body></html>'
    site = serve({"/": Reply(body, headers={"Content-Type": "application/xhtml+xml"}), "/next": html("Next")})
    assert [page.text for page in crawl(site.url()).pages() if not page.title] == ["one\ntwo on"]
    assert "/next" in site.paths


def test_a_template_that_calls_every_page_the_home_page_loses_none(serve, crawl):
    head, menu = '<link rel="canonical" href="/">', ESSAY * 5
    pages = {
        "/contact": html("Contact", f"{menu} Elmwood", head=head),
        "/start": html("Home", menu, head=head),
    }
    site = serve({"/": html("Home", menu, *pages, head=head), **pages})
    crawler = crawl(site.url())
    assert crawler.find("elmwood") == [site.url("/contact")]
    assert crawler.status[site.url("/start")] == "db_duplicate"
