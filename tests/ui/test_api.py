import itertools
import re
import signal
import socket
import subprocess

import httpx
import pytest

from cobnut.core import Crawler
from cobnut.extension_points import ConfigError
from support import COBNUT, ROOT, html

PAGES = ["/", "/search", "/hosts", "/broken", "/drops", "/runs", "/run", "/url"]


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options)


@pytest.fixture
def api(crawled):
    return lambda name, **query: crawled.client.get(f"/api/{name}", params=query).raise_for_status().json()


def test_the_overview_agrees_with_the_crawl(crawled, api):
    overview, urls = api("overview"), list(crawled.crawler.urls())
    assert sum(overview["statuses"].values()) == len(urls)
    assert overview["statuses"]["db_gone"] == 2 and overview["due"]["now"] == 0 and not overview["running"]
    assert (
        overview["totals"]["pages"] == overview["timeline"][-1]["pages"] == len(list(crawled.crawler.pages()))
    )
    (host,) = overview["hosts"]["rows"]
    assert (host["urls"], host["backlog"], host["traps"], host["errors"]) == (len(urls), 0, 1, 1)
    assert host["requests"] == len(crawled.site.requests) and host["rate"] > 0


def test_broken_links_come_with_the_pages_that_hold_them(crawled, api):
    (broken,) = api("broken")["rows"]  # what robots.txt forbids is not broken
    assert (broken["url"], broken["code"]) == (crawled.site.url("/missing"), 404)
    assert broken["sources"] == [crawled.site.url()]


def test_drops_come_with_examples(crawled, api):
    examples, url = {row["reason"]: row["examples"] for row in api("drops")["rows"]}, crawled.site.url
    assert examples["HTTP 404"] == [url("/missing")] and examples["robots.txt"] == [url("/private")]
    assert examples["filtered by urlfilter-regex"] == [url("/logo.png")]
    assert any("calendar" in reason and "month=" in some[0] for reason, some in examples.items())
    assert all(examples.values())


def test_hosts_are_sorted_filtered_and_paged(crawl, serve):
    sites = [serve({"/": html("", "", *(f"/{n}" for n in range(size)))}) for size in (2, 5, 0)]
    with crawl(*(site.url() for site in sites)).ui(0) as server:
        for query, order in {
            "": [1, 0, 2],
            "sort=errors&order=asc": [2, 0, 1],
            "sort=origin": [0, 1, 2],
            "limit=2&page=2": [2],
            "host=0.0.2": [1],
        }.items():
            rows = get(f"{server.url}api/hosts?{query}").json()["rows"]
            assert [row["origin"] for row in rows] == [sites[number].origin for number in order]


def test_search_pages_filters_and_explains(crawled, api):
    pages = [api("search", q="apple", page=number) for number in (1, 2, 3)]
    assert [page["more"] for page in pages] == [True, True, False]
    assert len({hit["url"] for page in pages for hit in page["rows"]}) == 27
    for name, value, path in (("type", "txt", "/notes.txt"), ("lang", "de", "/de")):
        assert [hit["url"] for hit in api("search", q='"apple', **{name: value})["rows"]] == [
            crawled.site.url(path)
        ]
    assert len(api("search", q="apple", site=crawled.site.url("/fruit"), limit=100)["rows"]) == 25
    hit = pages[0]["rows"][0]
    *parts, factor = (part["value"] for part in api("url", url=hit["url"], q="apple")["scoring"])
    assert sum(parts) * factor == pytest.approx(hit["score"], rel=1e-3)


def test_a_url_has_all_that_why_knows(crawled, api):
    found = api("url", url=crawled.site.url())
    assert found.items() >= crawled.crawler.why(crawled.site.url()).as_dict().items()
    assert found["stored"] and found["inlinks"]["total"] == 26


def test_stored_copies(crawled, api):
    german, notes = ({"url": crawled.site.url(path)} for path in ("/de", "/notes.txt"))
    shown = crawled.client.get("/copy/page", params=german)
    assert "süß" in shown.text and shown.headers["Content-Security-Policy"].startswith("sandbox ")
    saved = crawled.client.get("/copy/download", params=german)
    assert saved.content == crawled.site.pages["/de"].body
    assert saved.headers["Content-Disposition"] == 'attachment; filename="de.txt"'
    assert api("copy", **notes)["text"] == "an apple in plain text"
    assert crawled.client.get("/copy/page", params=notes).status_code == 404


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("search?q=-apple", 400, "nothing to search for"),
        ("search?q=" + "a+" * 5000, 400, "at most"),
        ("search?q=apple&page=0", 400, "page must be"),
        ("search?q=apple&page=99999", 400, "page must be"),
        ("runs?limit=²", 400, "limit must be"),
        ("hosts?sort=nonsense", 400, "sort must be one of"),
        ("run?id=../crawldb/manifest/1", 404, "no such run"),
        ("copy?url=http://127.0.0.1/never", 404, "no stored copy"),
        ("copy", 404, "no stored copy"),
        ("nowhere", 404, "no such page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(crawled, path, status, words):
    page, data = crawled.client.get(f"/{path}"), crawled.client.get(f"/api/{path}")
    assert page.status_code == data.status_code == status
    assert words in page.text and words in data.json()["error"]


@pytest.mark.parametrize("query", ["", "?url=+"])
def test_a_lookup_without_a_url_is_a_form_or_an_error(crawled, query):
    assert "Enter any URL" in crawled.client.get(f"/url{query}").text
    answer = crawled.client.get(f"/api/url{query}")
    assert answer.status_code == 400 and "parameter url" in answer.json()["error"]


@pytest.mark.parametrize(
    "text", ["%00", "%ff%fe", "%ed%a0%80", "%22", "(", "a%0d%0ab", "%23", "http://[", "x" * 20_000], ids=len
)
def test_odd_text_breaks_no_page(crawled, text):
    for path in (
        "/search?q=",
        "/search?site=",
        "/url?url=",
        "/url?url=x&q=",
        "/copy?url=",
        "/hosts?host=",
        "/?order=",
    ):
        assert crawled.client.get(path + text).status_code in (200, 400, 404), path


def test_metrics(crawled, api):
    text = crawled.client.get("/metrics").text
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert int(samples["cobnut_pages_total"]) == api("overview")["totals"]["pages"]
    assert samples['cobnut_urls{status="db_gone"}'] == "2"
    assert samples['cobnut_drops_total{kind="errors",reason="HTTP 404"}'] == "1"


def test_the_manual_names_every_field_and_metric(crawled, api):
    manual, asked = (ROOT / "docs/ui.md").read_text(), {"url": crawled.site.url(), "q": "apple"}
    names = set(re.findall(r"# TYPE (\w+)", crawled.client.get("/metrics").text))
    for view in re.findall(r"(?m)^\| `/api/(\w+)`", manual):
        data = api(view, **asked)
        names |= {*data, *data.get("rows", [{}])[0]}
    names -= set(crawled.crawler.why(crawled.site.url()).as_dict())
    assert len(names) > 60 and not {name for name in names if f"`{name}`" not in manual}


def test_it_changes_nothing(crawled):
    def files():
        return {path: path.read_bytes() for path in crawled.folder.rglob("*") if path.is_file()}

    before = files()
    with crawled.crawler.ui(0) as server:
        for path in [*PAGES, "/copy", "/metrics"]:
            assert (
                get(server.url + path[1:], params={"q": "apple", "url": crawled.site.url()}).status_code
                == 200
            )
    assert files() == before
    assert {
        crawled.client.request(verb, "/api/overview").status_code for verb in ("POST", "PUT", "DELETE")
    } == {405}


@pytest.mark.parametrize(
    ("host", "status"),
    [("LOCALHOST:1", 200), ("[::1]:80", 200), ("evil.test", 403), ("127.0.0.1.evil.test", 403), ("[", 403)],
)
def test_the_host_header_is_checked(crawled, host, status):
    for path in ("/", "/api/runs", "/metrics", "/static/cobnut.css"):
        assert crawled.client.get(path, headers={"Host": host}).status_code == status


def test_any_other_address_needs_a_token(crawled):
    with crawled.crawler.ui(0, "0.0.0.0") as server:
        here = f"http://127.0.0.1:{httpx.URL(server.url).port}"
        assert server.url.endswith(f"/?token={server.token}") and len(server.token) > 20
        for path in [*PAGES, "/metrics", "/api/runs", "/copy/page", "/?token=wrong", "/?token=é"]:
            assert get(here + path).status_code == 401
        assert get(f"{here}/metrics", headers={"Authorization": f"Bearer {server.token}"}).status_code == 200
        opened = get(here, params={"token": server.token}, follow_redirects=True)
        assert opened.status_code == 200 and "token" not in str(opened.url)
        assert "HttpOnly" in opened.history[0].headers["Set-Cookie"]


def test_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="already in use"):
        Crawler(tmp_path).ui(taken.getsockname()[1])
    with Crawler(tmp_path).ui() as first, Crawler(tmp_path).ui() as second:
        assert first.url != second.url


def test_a_large_crawl_is_not_surveyed_for_traps_again(crawl, serve, monkeypatch):
    monkeypatch.setattr("cobnut.core.steps.select._LARGE_ROWS", 0)
    numbers = itertools.count()
    site = serve({"*": lambda _: html("same", "words", f"/page?n={next(numbers)}")})
    crawler = crawl(site.url(), settings={"crawl.traps.identical.levels": 5}, rounds=30)
    (waiting,) = (datum.url for datum in crawler.urls() if not datum.fetched_at)
    monkeypatch.delattr("cobnut.core.why.large_families")
    with crawler.ui(0) as server:
        assert get(server.url + "api/hosts").json()["rows"][0]["traps"] == 1
        assert "trap" in get(server.url + "api/url", params={"url": waiting}).json()["summary"]


def test_a_damaged_crawl_is_named(crawl, serve, tmp_path):
    crawl(serve({"/": html("home")}).url())
    moved = (tmp_path / "crawl").rename(tmp_path / "moved")  # this process remembers the files that it read
    for file in (moved / "crawldb").glob("rows*"):
        file.write_text("damaged")
    with Crawler(moved).ui(0) as server:
        assert "damaged or missing" in get(server.url).text
        assert get(server.url + "runs").status_code == 200


def test_the_command_serves_until_it_is_interrupted(crawled, monkeypatch):
    monkeypatch.setenv("COBNUT_UI_TOKEN", "open sesame")
    command = [*COBNUT, "ui", crawled.folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert "Ctrl-C" in process.stderr.readline()
            assert get(url.partition("?")[0]).status_code == 401
            assert "Overview" in get(url, follow_redirects=True).text
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
