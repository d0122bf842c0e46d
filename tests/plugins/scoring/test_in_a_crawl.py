"""The plugins as the steps call them, on real sites."""

from support import html


def paths(crawler, site):
    return sorted(page.url.removeprefix(site.url("/")) for page in crawler.pages())


def test_session_ids_do_not_multiply_pages(serve, crawl):
    links = [f"{path}={number:032x}" for number in (1, 2) for path in ("/p;jsessionid", "/q?id=7&PHPSESSID")]
    pages = {path: html(path) for path in ("/p", "/q?id=7", "/q?id=8")}
    site = serve({"/": html("", "", *links, "/q?id=8", "/logo.png?v=2"), **pages})
    assert paths(crawl(site.url("/")), site) == ["", "p", "q?id=7", "q?id=8"]


def test_a_seed_hands_down_its_depth_limit_and_tags(serve, crawl, tmp_path):
    site = serve({f"/{n}": html(f"page {n}", "", f"/{n + 1}") for n in range(6)})
    (tmp_path / "seeds.txt").write_text(f"{site.url('/0')}\t_maxdepth_=3\tteam=red\n")
    plugins = ["scoring-depth", "scoring-orphan", "urlmeta"]
    crawler = crawl(tmp_path / "seeds.txt", plugins=plugins, settings={"urlmeta.tags": "team"})
    assert paths(crawler, site) == ["0", "1", "2"]
    assert {page.datum.metadata["team"] for page in crawler.pages()} == {"red"}


def test_a_focused_crawl_stops_at_pages_off_its_topic(serve, crawl, tmp_path):
    site = serve(
        {
            "/": html("", "hazel trees", "/nuts", "/cars"),
            "/nuts": html("", "", "/nuts/more", head='<meta name="Description" content="hazel trees">'),
            "/cars": html("", "engines and wheels", "/cars/more"),
            "/nuts/more": html("a"),
            "/cars/more": html("b"),
        }
    )
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/goldstandard.txt").write_text("Growing a hazel tree")
    settings = {"plugin.excludes": "scoring-opic", "generate.min.score": 0.3}
    crawler = crawl(site.url("/"), plugins=["scoring-similarity"], settings=settings, conf=tmp_path / "conf")
    assert paths(crawler, site) == ["", "cars", "nuts", "nuts/more"]
