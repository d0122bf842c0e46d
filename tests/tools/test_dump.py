import gzip
import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobnut.core.testing import Reply
from cobnut.core.tools.tree import Tree, path_for
from cobnut.extension_points import StoreError
from support import cobnut, html

NO_INDEX = {"crawl.index": False}
BINARY = bytes(range(256)) * 9


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "filenameToUrl" not in path.name)
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.fixture
def site(serve):
    pages = {
        "/docs/a.html": Reply(gzip.compress(b"<p>caf\xe9\r\n"), headers={"Content-Encoding": "gzip"}),
        "/docs/data.bin": Reply(BINARY, headers={"Content-Type": "application/octet-stream"}),
        "/empty.txt": Reply(b"", headers={"Content-Type": "text/plain"}),
        "/old": Reply("", 301, {"Location": "/docs/a.html"}),
    }
    return serve({"/": html("Home", "", *pages, "/missing"), **pages})


def test_files_are_as_they_were_served(crawl, site, tmp_path):
    crawler = crawl(site.url(), site.url("/docs/data.bin"), settings=NO_INDEX)
    assert "4 files" in cobnut("dump", crawler.folders.root, "-o", tmp_path / "out").stderr
    assert files(tmp_path / "out" / site.origin[7:].replace(":", "_")) == {
        "index.html": site.pages["/"].encode(),
        "docs/a.html": b"<p>caf\xe9\r\n",
        "docs/data.bin": BINARY,
        "empty.txt": b"",
    }
    maps = [json.loads(path.read_text()) for path in (tmp_path / "out").glob("*_filenameToUrl.json")]
    assert {name for some in maps for name in some} == files(tmp_path / "out").keys()


def test_the_latest_version_wins(crawl, site, tmp_path):
    crawl(site.url(), settings=NO_INDEX).dump(tmp_path / "out")
    site.pages["/empty.txt"] = Reply("now full", headers={"Content-Type": "text/plain"})
    crawler = crawl(refresh=True, settings=NO_INDEX)
    before = files(tmp_path / "out")
    crawler.dump(tmp_path / "out", sorted((tmp_path / "crawl/segments").iterdir(), reverse=True))
    assert files(tmp_path / "out") == before | {path_for(site.url("/empty.txt")): b"now full"}


def test_nutchs_options(crawl, site, tmp_path):
    segments = crawl(site.url(), settings=NO_INDEX).folders.segments
    assert "text/html\t2\n" in cobnut("dump", "-segment", segments, "-mimeStats").stdout
    cobnut(
        "dump", "-segment", segments, "-outputDir", tmp_path / "flat", "-flatdir", "-mimetype", "text/html"
    )
    assert sorted(name[32:] for name in files(tmp_path / "flat")) == ["_a.html", "_index.html"]
    cobnut("dump", min((tmp_path / "crawl/segments").iterdir()), "-o", tmp_path / "rev", "-reverseUrlDirs")
    (name,) = files(tmp_path / "rev")
    assert name.startswith("1/0/0/127/") and len(name) == len("1/0/0/127/.html") + 64


def write_all(folder, urls):
    with closing(Tree(folder, [(url, 0) for url in urls], path_for)) as tree:
        return {url: tree.write(url, 0, url.encode()) for url in urls}


def test_names_that_clash(tmp_path):
    paths = ["a", "a/b", "a/", "a/index.html", "README", "readme", "q?x=1", "q?x=2", "q@x=1", "a//b"]
    paths += [
        "é" * 300 + "1.pdf",
        "é" * 300 + "2.pdf",
        "d/" * 500 + "1",
        "d/" * 501 + "1",
        "%C3%A9",
        "e%CC%81",
    ]
    urls = [f"http://h/{path}" for path in paths] + ["https://h/README"]
    names = write_all(tmp_path, urls)
    assert files(tmp_path) == {name: url.encode() for url, name in names.items()}
    assert len({name.casefold() for name in names.values()}) == len(urls)
    assert [names[f"http://h/{path}"] for path in ("a/index.html", "q?x=2")] == ["h/a/index.html", "h/q@x=2"]
    assert names[urls[10]].endswith(".pdf")


PIECES = ["/", "/", "..", ".", "%2e%2e", "%2F", "%5C", "%00", "a", "A", "?", "~", "index.html", " ", "%FF"]


@settings(deadline=None, max_examples=60)
@given(st.sets(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=12))
def test_no_url_leaves_the_folder_or_is_lost(tmp_path_factory, paths):
    top = tmp_path_factory.mktemp("dump")
    urls = [f"{start}/{path}" for path in paths for start in ("http://h", "file://", "http://..")]
    names = write_all(top / "x/out", urls)
    assert files(top) == {f"x/out/{name}": url.encode() for url, name in names.items()}
    assert len(set(names.values())) == len(urls)


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "out/h").mkdir(parents=True)
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "out/h/file").symlink_to(tmp_path / "mine")
    (tmp_path / "out/h/folder").symlink_to(tmp_path)
    write_all(tmp_path / "out", ["http://h/file"])
    with pytest.raises(StoreError, match="symbolic link"):
        write_all(tmp_path / "out", ["http://h/folder/mine"])
    assert (tmp_path / "mine").read_text() == "mine"
