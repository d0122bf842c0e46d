import itertools

import pytest

from cobnut.core import Crawler
from cobnut.core.testing import Reply
from cobnut.extension_points import CobnutError
from support import SHARED, cobnut, html, need

QUICK = ["-D", "fetcher.server.delay=0"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def site(serve):
    return serve(
        {
            "/robots.txt": Reply("User-agent: *\nDisallow: /page", headers={"Content-Type": "text/plain"}),
            "/page": html("A page", "word " * 50 + "last", ("/a.gif?utm_source=x", "Picture")),
            "/old": Reply("", 301, {"Location": "/page"}),
            "/hidden": html("Hidden", head='<meta name="robots" content="noindex">'),
            "/blob.png": Reply(b"\x89PNG\0\0", headers={"Content-Type": "image/png"}),
        }
    )


def test_the_url_checkers_print_what_nutch_prints():
    need(SHARED.is_dir(), "../shared")
    conf = SHARED / "nutch/golden/conf"
    samples = (conf.parent / "output-samples.txt").read_text()

    def sample(command):
        lines = samples.partition(f"$ nutch {command} -stdin\n")[2].split("\n\n")[0].splitlines()
        return [line for line in lines if not line.startswith("#")]

    urls = "".join(f"{line[1:]}\n" for line in sample("filterchecker")[1:])
    answer = cobnut("filterchecker", "-stdin", "--conf", conf, input=urls).stdout.splitlines()
    assert answer == sample("filterchecker")
    urls = "\ufeffHTTP://WWW.Example.COM:80/a/../b.html#top\r\nhttp://www.example.com/a b;jsessionid=1\n"
    done = cobnut(
        "normalizerchecker", "-stdin", "--conf", conf, input=urls + "http://www.example.com\nnonsense"
    )
    assert done.stdout.splitlines() == [*sample("normalizerchecker"), ""]


def test_one_plugin_need_not_be_enabled():
    rules = ["-D", "urlfilter.prefix.rules=https://"]
    done = cobnut(
        "filterchecker", "-filterName", "urlfilter-prefix", *rules, "--why", "https://h/a.gif", "http://h/"
    )
    banner, accepted, refused = done.stdout.splitlines()
    assert (banner.split(": ")[1], accepted) == ("PrefixURLFilter ", "+https://h/a.gif")
    assert refused.startswith("-http://h/\tfiltered by urlfilter-prefix")
    done = cobnut("normalizerchecker", "-normalizer", "urlnormalizer-querystring", "http://H/?b=1&a=2")
    assert done.stdout.splitlines()[1] == "http://H/?a=2&b=1"
    assert "not a URLFilter" in cobnut("filterchecker", "-filterName", "parse-html", "x", status=255).stderr


def test_a_scope_has_its_own_normalizers():
    with Crawler(".", settings={"urlnormalizer.scope.linkdb": "urlnormalizer-pass"}) as crawler:
        answers = [crawler.check_normalizers("http://H/", scope) for scope in ("linkdb", "inject")]
    assert answers == ["http://H/", "http://h/"]


def test_parsechecker(site, tmp_path):
    done = cobnut("parsechecker", site.url("/page"), *QUICK)
    assert done.stdout.splitlines()[:7] == [
        site.url("/page"),
        "Version: 5",
        "Status: success(1,0)",
        "Title: A page",
        "Outlinks: 1",
        f"  outlink: toUrl: {site.url('/a.gif?utm_source=x')} anchor: Picture",
        "Content Metadata:",
    ]
    assert "  Content-Type = text/html; charset=utf-8\n" in done.stdout and "last" not in done.stdout
    assert "contentType: text/html\nsignature: " in done.stderr
    assert [seen.path for seen in site.requests] == ["/page"]
    flags = ["-followRedirects", "-dumpText", "-forceAs", "text/plain"]
    assert "<title>A page</title>" in cobnut("parsechecker", *flags, site.url("/old"), *QUICK).stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("/missing", {}, "Fetch failed.*HTTP 404"),
        ("/old", {}, "HTTP 301, a redirect to .*/page.*-followRedirects"),
        ("/page", {"robots": True}, "forbidden by robots.txt, line 2"),
        ("/blob.png", {}, "Parse failed.*no parser for image/png"),
        (":x", {}, "not a URL"),
    ],
)
def test_a_failure_says_why(site, path, options, message):
    with (
        Crawler(".", settings={"fetcher.server.delay": 0}) as crawler,
        crawler.checker(**options) as checker,
        pytest.raises(CobnutError, match=message),
    ):
        checker.check(site.url(path))


def test_a_redirect_does_not_open_another_private_address(site, serve):
    other = serve({"/": html("Inner")})
    site.pages["/out"] = Reply("", 302, {"Location": other.url()})
    assert (
        "private" in cobnut("parsechecker", "-followRedirects", site.url("/out"), *QUICK, status=255).stderr
    )
    assert other.requests == []


def test_many_urls_keep_the_delay_and_outlast_a_failure(site):
    urls = "".join(f"{site.url(path)}\n\n" for path in ("/page", "/missing", "/page", "/hidden"))
    out = cobnut("indexchecker", "-stdin", "-D", "fetcher.server.delay=0.5", input=urls).stdout
    assert (out.count("title :\tA page\n"), out.count("HTTP 404"), out.count("discarded: noindex")) == (
        2,
        1,
        1,
    )
    assert all(b.time - a.time > 0.45 for a, b in itertools.pairwise(site.requests))


def test_indexchecker(site, tmp_path):
    plugins = ["-D", "plugin.includes=${plugin.includes}|index-metadata", "-D", "index.db.md=team"]
    url = site.url("/page").replace("page", "x/../page?utm_source=y")
    out = cobnut("indexchecker", "-normalize", "-md", "team=blue", url, *plugins, *QUICK).stdout
    fields = dict(line.split(" :\t") for line in out.splitlines() if " :\t" in line)
    assert (fields["url"], fields["team"], len(fields["content"])) == (site.url("/page"), "blue", 100)
    assert not list(tmp_path.iterdir())
    assert "last" in cobnut("indexchecker", "-doIndex", "-dumpText", "--crawl", "c", site.url("/page")).stdout
    assert site.url("/page") in cobnut("search", "c", "last").stdout


@pytest.mark.parametrize("command", ["parsechecker", "filterchecker"])
def test_usage(command):
    assert "-stdin" in cobnut(command, status=255).stderr
    assert "-listen is not supported" in cobnut(command, "-listen", 1234, status=255).stderr
