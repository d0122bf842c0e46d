import gzip
import math
from datetime import UTC, datetime

import pytest

from cobnut.core.parsing import sitemap
from cobnut.core.parsing.sitemap import Entry, is_named_like_sitemap, read_sitemap


def read(body, max_bytes=math.inf, expected=False):
    return read_sitemap(
        body.encode() if isinstance(body, str) else body, max_bytes=max_bytes, expected=expected
    )


def urls(body, **options):
    return [entry.url for entry in read(body, **options).entries]


def urlset(count):
    entries = "".join(f"<url><loc>http://a.test/{n}</loc></url>" for n in range(count))
    return f"<urlset>{entries}</urlset>".encode()


def milliseconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() * 1000


def test_sloppy_xml():
    found = read("""\ufeff

        <?xml version="1.0"?><?xml-stylesheet href="s.xsl"?><!-- <html> -->
        <urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
        <url><loc>
            http://a.test/1
        </loc><lastmod>0000-00-00</lastmod><priority>high</priority></url>
        <!-- <url><loc>http://a.test/no</loc></url> -->
        <url><image:image><image:loc>http://a.test/i.png</image:loc></image:image>
            <loc> <![CDATA[http://a.test/2?a&amp;b]]> </loc>
        <URL><changefreq>Daily</changefreq><priority>0.8</priority><LOC>http://a.test/3?a&amp;b&copy=1</LOC></URL>
        <url><loc/></url>""")
    assert found.entries == [
        Entry("http://a.test/1"),
        Entry("http://a.test/2?a&amp;b"),
        Entry("http://a.test/3?a&b&copy=1", 0, 0.8, 86_400),
    ]


@pytest.mark.parametrize(
    ("date", "expected"),
    [
        ("2020", (2020, 1, 1)),
        ("2020-03", (2020, 3, 1)),
        ("2020-03-04T05:06+01:00", (2020, 3, 4, 4, 6)),
        ("2020-03-04 05:06:07.0z", (2020, 3, 4, 5, 6, 7)),
        ("Wed, 04 Mar 2020 05:06:07 GMT", (2020, 3, 4, 5, 6, 7)),
        ("yesterday", (1970, 1, 1)),
    ],
)
def test_dates(date, expected):
    found = read(f"<urlset><url><loc>u</loc><lastmod>{date}</lastmod></url></urlset>")
    assert found.entries[0].lastmod == milliseconds(*expected)


def test_an_index_with_a_prefix():
    found = read("<s:sitemapindex><s:sitemap><s:loc>http://a.test/s.xml</s:loc></s:sitemap></s:sitemapindex>")
    assert (found.entries, found.children) == ([], [Entry("http://a.test/s.xml")])


def test_the_bytes_decide():
    plain = urlset(50_000)
    for body in (
        plain,
        gzip.compress(plain),
        gzip.compress(gzip.compress(plain)),
        plain.decode().encode("utf-16"),
    ):
        found = read(body)
        assert (len(found.entries), found.truncated) == (50_000, None)


def test_limits_keep_whole_entries_and_say_so(monkeypatch):
    cut = read(gzip.compress(urlset(1000)), max_bytes=urlset(1000).index(b"/12<") + 2)
    assert (cut.entries[-1].url, cut.truncated) == ("http://a.test/11", "length")
    broken = read(gzip.compress(urlset(1000))[:-8])
    assert (len(broken.entries), broken.truncated) == (1000, "encoding")
    bomb = read(gzip.compress(gzip.compress(b"<urlset>" + b" " * 50_000_000)), max_bytes=100_000)
    assert bomb.truncated == "length"
    monkeypatch.setattr(sitemap, "MAX_ENTRIES", 3)
    assert [read(urlset(count)).truncated for count in (3, 4)] == [None, "entries"]


def test_entities_are_not_expanded():
    doctype = '<!DOCTYPE urlset [<!ENTITY a "aaaa"><!ENTITY b SYSTEM "secret.txt">]>'
    assert urls(f"{doctype}<urlset><url><loc>/&a;&b;</loc></url></urlset>") == ["/&a;&b;"]


@pytest.mark.parametrize(
    "body",
    [
        "\ufeffhttp://a.test/1 \r\n\r\n# a note <b>\r\nhttp://a.test/2",
        "<rss><channel><link>http://a.test/</link><item><link>http://a.test/1</link></item>"
        "<item><atom:link href='x'/><link>http://a.test/2</link></item></channel></rss>",
        "<feed><link href='http://a.test/'/><entry><link rel='self' href='x'/><link href='http://a.test/1'/>"
        "</entry><entry><link rel='alternate' href='http://a.test/2'/></entry></feed>",
    ],
)
def test_lists_and_feeds_count_only_where_a_sitemap_is_expected(body):
    assert urls(body, expected=True) == ["http://a.test/1", "http://a.test/2"]
    assert read(body) is None


@pytest.mark.parametrize(
    "body",
    ["", "Not found", "<!doctype html><p>\nhttp://a.test/\n<urlset>", "Use <urlset>.", b"\x1f\x8b\x08junk"],
)
def test_other_things_are_no_sitemap(body):
    assert read(body, expected=True) is None


def test_names():
    named = ["sitemap.xml", "Sitemap_1.xml.gz?page=2", "post-sitemap.xml", "sitemap.txt", "sitemaps/1.xml"]
    others = ["sitemap.html", "sitemap/", "data.xml", "?q=sitemap.xml"]
    assert [name for name in named + others if is_named_like_sitemap(f"http://a.test/{name}")] == named
