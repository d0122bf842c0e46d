"""Every hop is judged like a link, and no chain goes on for ever."""

import pytest
from web.routes import ONE_AT_A_TIME, linking, moved, plain

from cobnut.core.testing import Reply
from support import html


@pytest.mark.parametrize("follow", [10, 0])
def test_no_hop_enters_forbidden_ground(serve, crawl, follow):
    other = serve({"*": html("elsewhere")})
    hops = {"/go": moved("/private/x"), "/out": moved(other.url()), "/pic": moved("/a.png")}
    hops |= {"/disk": moved("file:///nowhere"), "/junk": moved("http://[broken"), "/none": Reply("", 302)}
    site = serve(linking(*hops) | hops | {"/robots.txt": plain("User-agent: *\nDisallow: /private")})
    crawler = crawl(site.url(), settings={"http.redirect.max": follow})
    assert sorted(site.paths) == sorted(["/", *hops])
    assert other.requests == []
    assert "out of scope" in crawler.why(site.url("/out")).summary


def test_a_trailing_slash_stays_and_links_resolve_against_it(serve, crawl):
    pages = {"/docs": moved("/docs/", 301), "/docs/": html("docs", "", "intro.html", "/docs")}
    site = serve(pages | {"/docs/intro.html": html("intro")})
    crawler = crawl(site.url("/docs"))
    assert site.paths == ["/docs", "/docs/", "/docs/intro.html"]
    assert crawler.status[site.url("/docs")] == "db_redir_perm"
    assert len(crawler.reports) == 2


@pytest.mark.parametrize("follow", [10, 0])
def test_loops_end_and_a_page_at_the_limit_is_kept(serve, crawl, follow):
    loops = {"/a": moved("/b"), "/b": moved("/a"), "/self": moved("/self")}
    loops["/crumb"] = moved("/crumb", **{"Set-Cookie": "a=1"})
    long = {f"/h{n}": moved(f"/h{n + 1}") for n in range(6)} | {"/h6": html("end")}
    endless = {"*": lambda seen: moved(f"/n?i={int(seen.path[5:]) + 1}")}
    site = serve({"/": html("home", "", "/a", "/self", "/crumb", "/n?i=1", "/h0")} | loops | long | endless)
    crawler = crawl(site.url(), settings={"http.redirect.max": follow, "http.redirect.chain.max": 6})
    assert len(site.paths) <= 22
    assert set(crawler.got) == {site.url(), site.url("/h6")}
    assert "too many redirects" in crawler.why(site.url("/n?i=8")).summary


def test_many_redirects_to_one_page_fetch_it_once(serve, crawl):
    hops = {f"/{code}": moved("/new#part", code) for code in (301, 302, 303, 307, 308)}
    site = serve(linking(*hops, "/late") | hops | {"/new": html("new"), "/late": html("late", "", "/later")})
    site.pages["/later"] = moved("/new")
    crawl(site.url())
    assert site.paths.count("/new") == 1


def test_meta_refresh(serve, crawl):
    def refreshing(title, content):
        return html(title, title, head=f'<meta http-equiv="Refresh" content="{content}">')

    pages = {"/old": refreshing("old", "0; URL='next.html'"), "/live": refreshing("scores", "300")}
    site = serve(linking(*pages) | pages | {"/next.html": html("next")})
    crawler = crawl(site.url())
    assert sorted(site.paths) == ["/", "/live", "/next.html", "/old"]
    assert crawler.find("scores") == [site.url("/live")]


def test_a_cookie_gate_is_no_loop_and_the_cookie_stays_at_home(serve, crawl):
    def gate(seen):
        return (
            html("inside") if seen.headers["Cookie"] == "ok=1" else moved("/page", **{"Set-Cookie": "ok=1"})
        )

    other = serve(linking("/a"))
    site = serve({"/page": gate})
    crawler = crawl(site.url("/page"), other.url())
    assert site.paths == ["/page", "/page"]
    assert crawler.status[site.url("/page")] == "db_fetched"
    assert not any(seen.headers["Cookie"] for seen in other.requests)


@pytest.mark.parametrize("again", [{"refresh": True}, {}], ids=["gate listed", "gate not due"])
def test_a_gate_on_another_url_is_passed_again_in_a_later_run(serve, crawl, tmp_path, again):
    def page(seen):
        return html("inside") if seen.headers["Cookie"] else moved("/~gate")

    site = serve({"/page": page, "/~gate": moved("/page", **{"Set-Cookie": "ok=1"})})
    crawler = crawl(site.url("/page"), settings=ONE_AT_A_TIME)
    assert set(crawler.got) == {site.url("/page")}
    if not again:
        crawler.inject([site.url("/page")], overwrite=True)
    assert set(crawl(settings=ONE_AT_A_TIME, **again).got) == {site.url("/page")}
    assert site.paths.count("/~gate") > 1


@pytest.mark.parametrize("a_round", [100, 1])
def test_a_refresh_asks_for_each_hop_once(serve, crawl, a_round):
    hops = {"/c": moved("/b", 301), "/b": moved("/a"), "/a": moved("/z", 307), "/z": moved("/end")}
    site = serve(linking("/c", "/turns") | hops | {"/end": html("end"), "/turns": moved("/end")})
    crawl(site.url())
    site.requests.clear()
    site.pages |= {"/turns": moved("/new"), "/new": html("new")}
    crawler = crawl(refresh=True, settings={"generate.max.count": a_round})
    assert sorted(site.paths) == sorted(site.pages)
    assert site.url("/new") in crawler.got


def test_a_server_may_insist_on_its_own_spelling(serve, crawl):
    site = serve({"/p": moved("/p;jsessionid=5F0C"), "/p;jsessionid=5F0C": html("inside")})
    assert set(crawl(site.url("/p")).got) == {site.url("/p")}


def test_the_crawl_follows_a_seed_that_has_moved(serve, crawl):
    new = serve(linking("/a"))
    old = serve({"/": moved(new.url(), 301)})
    crawler = crawl(old.url(), settings={"fetcher.private.addresses.allow": True})
    assert set(crawler.got) == {new.url(), new.url("/a")}


def test_a_seed_without_its_slash_opens_only_its_own_folder(serve, crawl):
    site = serve({"/docs": moved("/docs/", 301), "/docs/": html("", "", "a", "/docs2/x"), "*": html("page")})
    crawler = crawl(site.url("/docs"), settings={"crawl.scope": "path"})
    assert site.paths == ["/docs", "/docs/", "/docs/a"]
    assert "out of scope" not in crawler.why(site.url("/docs")).summary


def test_a_login_in_a_redirect_is_not_stored(serve, crawl, tmp_path):
    site = serve({"/in": html("In")})
    site.pages["/"] = moved(site.url("/in").replace("//", "//ann:s3cret@"))
    crawl(site.url()).export(tmp_path / "all.warc", format="warc")
    stored = (tmp_path / "all.warc").read_bytes()
    assert f"Location: {site.url('/in')}".encode() in stored
    assert b"s3cret" not in stored


def test_a_stored_seed_does_not_take_the_crawl_to_a_status_page(serve, crawl):
    site, status = serve({"/": html("Home")}), serve({"*": html("We are down")})
    crawl(site.url())
    site.pages["/"] = moved(status.url())
    crawler = crawl(refresh=True, settings={"fetcher.private.addresses.allow": True})
    assert (status.requests, list(crawler.got)) == ([], [site.url()])
