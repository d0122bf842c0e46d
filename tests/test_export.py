import csv
import io
import json

import polars as pl
import pytest

from cobnut.core import Crawler
from cobnut.core.testing import Reply
from cobnut.extension_points import ConfigError, ParseFilter, StoreError
from support import cobnut, html


class Fields(ParseFilter):
    def filter(self, content, parse):
        if content.url.endswith("/a"):
            parse.fields |= {"tags": ["x", "y"], "price": -3.5, "title": "own", "=sum": "@cmd"}


@pytest.fixture
def site(serve):
    return serve(
        {
            "/": html("Home", 'Grüße, "all"', ("/a", "=A1"), "/b.html", "/gone", "/copy", "/secret"),
            "/a": html("=HYPERLINK(1)", "1 &lt; 2"),
            "/b.html": html("-5", "bee"),
            "/copy": html("-5", "bee"),
            "/secret": html("Hidden", head='<meta name="robots" content="noindex">'),
        }
    )


@pytest.fixture
def crawler(crawl, site):
    return crawl(site.url(), plugins=[Fields], settings={"crawl.index": False})


def exported(crawler, what, format):
    count = crawler.export(file := io.BytesIO(), what, format)
    data = file.getvalue()
    if format == "jsonl":
        rows = list(map(json.loads, data.splitlines()))
    elif format == "csv":
        rows = list(csv.DictReader(io.StringIO(data.decode(), newline="")))
    else:
        rows = pl.read_parquet(data).to_dicts()
    assert count == len(rows)
    return rows


def by_path(rows):
    return {"/" + row["url"].split("/", 3)[3]: row for row in rows}


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_every_table_in_every_format(crawler, site, format):
    pages = by_path(exported(crawler, "pages", format))
    assert set(pages) == {"/", "/a", "/b.html", "/copy"}
    assert pages["/"]["text"].startswith('Grüße, "all"')
    assert pages["/"]["content_type"] == "text/html"
    assert pages["/"]["fetched_at"].endswith("+00:00")
    assert pages["/b.html"]["duplicate_of"] == site.url("/copy")
    urls = by_path(exported(crawler, "urls", format))
    assert (urls["/gone"]["status"], urls["/secret"]["status"]) == ("db_gone", "db_fetched")
    assert len(bytes.fromhex(urls["/"]["signature"])) == 16
    links = exported(crawler, "links", format)
    assert len(links) == 5
    assert {"source": site.url(), "target": site.url("/gone"), "anchor": "link"} in links


def test_fields_stand_beside_the_columns(crawler):
    page = by_path(exported(crawler, "pages", "jsonl"))["/a"]
    assert (page["tags"], page["price"]) == (["x", "y"], -3.5)
    assert (page["title"], page["field_title"]) == ("=HYPERLINK(1)", "own")
    pages = by_path(exported(crawler, "pages", "parquet"))
    assert (pages["/a"]["tags"], pages["/"]["tags"]) == ('["x","y"]', None)


def test_a_spreadsheet_runs_no_formula_and_keeps_numbers(crawler):
    pages = by_path(exported(crawler, "pages", "csv"))
    assert (pages["/a"]["title"], pages["/a"]["'=sum"]) == ("'=HYPERLINK(1)", "'@cmd")
    assert (pages["/a"]["price"], pages["/copy"]["title"]) == ("-3.5", "-5")
    assert "'=A1" in {link["anchor"] for link in exported(crawler, "links", "csv")}


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_crawl_that_has_only_seeds(tmp_path, format):
    with Crawler(tmp_path, settings={"dag.engine": "inline"}) as crawler:
        crawler.inject(["http://127.0.0.1:9/"])
        assert [len(exported(crawler, what, format)) for what in ("pages", "urls", "links")] == [0, 1, 0]


def test_markdown_loses_no_page_to_a_name_clash(crawl, serve, tmp_path):
    paths = ["/a", "/a.html", "/A", "/a.md/b", "/a?x=1", "/index.html"]
    pages = {path: html(path, f"text of {path} &lt;b>") for path in paths}
    site = serve({"/": html("/", "home", *paths, "/twin"), "/twin": pages["/a"], **pages})
    crawler = crawl(site.url(), settings={"crawl.index": False})
    for _ in range(2):  # a second export replaces the first
        assert crawler.export(tmp_path / "md", format="markdown") == 7
        files = {path: path.read_text() for path in (tmp_path / "md").rglob("*.md") if path.is_file()}
        assert sorted(text.splitlines()[2] for text in files.values()) == sorted(
            f'title: "{path}"' for path in ["/", *paths]
        )
    (home,) = (tmp_path / "md").iterdir()
    assert files[home / "a@x=1.md"].endswith("---\n\ntext of /a?x=1 &lt;b>\n")


def test_only_the_latest_version_of_a_page(crawler, crawl, site):
    site.pages |= {"/a": html("New"), "/copy": Reply("", 410)}
    pages = by_path(exported(crawl(refresh=True, settings={"crawl.index": False}), "pages", "jsonl"))
    assert (set(pages), pages["/a"]["title"]) == ({"/", "/a", "/b.html"}, "New")


def test_the_command_goes_by_the_file_name(crawler, tmp_path):
    folder = crawler.folders.root
    assert len(cobnut("export", folder).stdout.splitlines()) == 4
    assert "6 URLs" in cobnut("export", folder, "--what", "urls", "-o", tmp_path / "new/out.CSV").stderr
    assert (tmp_path / "new/out.CSV").read_text().startswith("url,status,score,signature")


@pytest.mark.parametrize(
    ("what", "format"), [("x", "csv"), ("urls", "x"), ("urls", "warc"), ("pages", "markdown")]
)
def test_what_cannot_be_exported(crawler, what, format):
    with pytest.raises(ConfigError):
        crawler.export(io.BytesIO(), what, format)


def test_a_failure_leaves_the_earlier_file(crawler, tmp_path):
    (output := tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(StoreError, match="cannot write"):
        crawler.export(output / "below")
    max((tmp_path / "crawl/segments").glob("*/parse-*.parquet")).write_bytes(b"not Parquet at all")
    for target in (output, tmp_path / "new/out.csv"):
        (line,) = cobnut("export", tmp_path / "crawl", "-o", target, status=1).stderr.splitlines()
        assert "damaged" in line
    assert output.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["crawl", "out.jsonl"]
