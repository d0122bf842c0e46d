"""Sitemaps in a crawl and alone."""

import gzip

from web.routes import linking, moved, plain, urlset

from cobnut.core.testing import Reply
from support import cobnut, html


def announcing(site, *sitemaps):
    site.pages |= {"/": html("home"), "/robots.txt": plain("".join(f"Sitemap: {url}\n" for url in sitemaps))}
    site.pages["*"] = lambda seen: html(seen.path, "text")


def index(*urls):
    return f"<sitemapindex>{''.join(f'<sitemap><loc>{url}</loc></sitemap>' for url in urls)}</sitemapindex>"


def test_sloppy_xml(serve, crawl):
    site = serve()
    announcing(site, site.url("/s.xml"))
    entries = [f"\n  {site.url('/a')}\n", f"<![CDATA[{site.url('/b')}]]>", site.url("/c?x=1&amp;y=2")]
    site.pages["/s.xml"] = plain("\n\n" + urlset(*entries, (site.url("/d"), "0000-00-00")), "text/xml")
    assert set(crawl(site.url()).got) == set(map(site.url, ["/", "/a", "/b", "/c?x=1&y=2", "/d"]))


def test_the_bytes_decide_and_the_limit_for_pages_does_not_apply(serve, crawl):
    site = serve()

    def listing(path):
        return (urlset(*[site.url("/")] * 200, site.url(path))).encode()

    files = {
        "/plain.xml.gz": plain(listing("/a"), "application/gzip"),
        "/packed.xml.gz": plain(gzip.compress(listing("/b")), "text/xml"),
        "/twice.xml.gz": Reply(
            gzip.compress(gzip.compress(listing("/c"))), headers={"Content-Encoding": "gzip"}
        ),
        "/list.txt": plain(f"\ufeff{site.url('/d')}\r\n\r\n{site.url('/e')}"),
        "/old.xml": moved("/new.gz", 301),
    }
    announcing(site, *map(site.url, files))
    site.pages |= files | {"/new.gz": plain(gzip.compress(listing("/f")))}
    crawler = crawl(site.url(), settings={"http.content.limit": 1000})
    assert set(crawler.got) == {site.url(f"/{name}") for name in ["", *"abcdef"]}


def test_a_circular_index(serve, crawl):
    site = serve()
    announcing(site, site.url("/i.xml"))
    children = ["/i.xml", "/robots.txt", "/missing.xml", "/good.xml"]
    site.pages |= {
        "/i.xml": index(*map(site.url, children)),
        "/missing.xml": None,
        "/good.xml": urlset(site.url("/a")),
    }
    crawler = crawl(site.url())
    assert sorted(seen.path for seen in site.requests) == sorted(["/", "/a", *children])
    assert crawler.count("errors", "HTTP 404") == 1


def test_entries_pass_the_scope_the_filters_and_robots_txt(serve, crawl):
    other, site = serve(), serve()
    announcing(site)
    site.pages["/robots.txt"] = plain("User-agent: *\nDisallow: /no")
    site.pages["/urls.xml"] = urlset(other.url(), *map(site.url, ["/no", "/a.png", "/yes"]))
    assert set(crawl(site.url("/urls.xml")).got) == {site.url("/yes")}
    assert (site.paths, other.requests) == (["/urls.xml", "/yes"], [])


def test_robots_txt_may_keep_its_sitemaps_on_another_host(serve, crawl):
    site, store = serve(), serve()
    announcing(site, store.url("/i.xml"))
    announcing(store, store.url("/its-own.xml"))
    store.pages |= {"/i.xml": index(store.url("/s.xml")), "/s.xml": urlset(site.url("/a"), store.url("/b"))}
    store.pages["/robots.txt"] = plain(f"Sitemap: {store.url('/its-own.xml')}")
    assert site.url("/a") in crawl(site.url(), settings={"fetcher.private.addresses.allow": True}).got
    assert store.paths == ["/i.xml", "/s.xml"]


def test_lastmod_drives_the_recrawl(serve, crawl):
    site = serve()
    announcing(site, site.url("/s.xml"))
    site.pages["/s.xml"] = urlset((site.url("/a"), "2020-01-01"), (site.url("/b"), "2020-01-01"))
    crawler = crawl(site.url())
    entries = [("/a", "2020-01-01"), ("/b", "2999-01-01"), ("/c", "")]
    site.pages["/s.xml"] = urlset(*((site.url(path), date) for path, date in entries))
    for expected in (["/b", "/c"], []):
        crawler.sitemap()
        site.requests.clear()
        crawl()
        assert sorted(site.paths) == expected


def test_the_step_alone_queues_without_fetching(serve, tmp_path, exported):
    site = serve(linking("/a"))
    site.pages["/sitemap.xml"] = urlset(site.url("/a"))
    folder = tmp_path / "crawl"
    cobnut(
        "sitemap", folder / "crawldb", "-sitemapUrls", site.url("/sitemap.xml"), "-Dfetcher.server.delay=0"
    )
    assert site.paths == ["/sitemap.xml"]
    assert exported(folder, "urls")[site.url("/a")]["status"] == "db_unfetched"


def test_a_guessed_sitemap_that_is_none_does_not_become_a_page(serve, crawl):
    site = serve({"*": lambda seen: f"<title>{seen.path}</title>"})
    crawler = crawl(site.url())
    assert crawler.sitemap().value("errors", "not a sitemap") == 1
    assert [page.title for page in crawler.pages()] == ["/"]


def test_warnings_before_the_xml_and_relative_entries_lose_nothing(serve, crawl):
    warned = "<br />\n<b>Warning</b>: Undefined index in <b>map.php</b><br />\n" + urlset("/listed")
    site = serve({"/robots.txt": "Sitemap: /map.php", "/map.php": warned, "*": html("page")})
    crawl(site.url())
    assert "/listed" in site.paths


def test_a_lastmod_reaches_the_page_that_its_entry_redirects_to(serve, crawl):
    site = serve()
    announcing(site, site.url("/s.xml"))
    site.pages |= {"/s.xml": urlset((site.url("/a"), "2020-01-01")), "/a": moved("/a/", 301)}
    crawler = crawl(site.url())
    site.pages["/s.xml"] = urlset((site.url("/a"), "2020-01-02"))
    for expected in (["/a", "/a/"], []):
        crawler.sitemap()
        site.requests.clear()
        crawl()
        assert site.paths == expected
