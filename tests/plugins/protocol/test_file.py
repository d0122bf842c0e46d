import os
import re
from html import unescape

import pytest

from cobnut.extension_points import FetchError, resolve

NAMES = [
    "a b.txt",
    "#1.txt",
    "100%.txt",
    "%41.txt",
    "café.txt",
    "what?.txt",
    "x:y&amp;.txt",
    '<b>".txt',
    "a\\b\n",
]


@pytest.fixture
def get(protocol):
    return protocol("protocol-file")


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "root").mkdir()
    return folder


def links(url, response):
    return [resolve(url, unescape(href)) for href in re.findall(r'href="([^"]*)"', response.body.decode())]


def test_a_listing_leads_to_every_file(get, root):
    names = [*NAMES, os.fsdecode(b"caf\xe9")]
    for name in names:
        (root / name).write_bytes(os.fsencode(name))
    page = get(url := root.as_uri() + "/")
    assert b"<b>" not in page.body
    assert sorted(get(link).body for link in links(url, page)) == sorted(map(os.fsencode, names))


def test_a_listing_holds_only_what_can_be_read(protocol, get, root):
    (root / "sub").mkdir()
    os.mkfifo(root / "pipe")
    (root / "dangling").symlink_to("nowhere")
    (root / "self").symlink_to("self")
    url = root.as_uri() + "/"
    assert links(url, get(url)) == [url + "sub/"]
    upward = protocol("protocol-file", {"file.crawl.parent": True})
    assert links(url, upward(url)) == [root.parent.as_uri() + "/", url + "sub/"]
    with pytest.raises(FetchError, match="not a regular file"):
        get(url + "pipe")
    assert {get(url + name).status for name in ("dangling", "self", "missing", "a%00", "x" * 999)} == {404}


@pytest.mark.parametrize(
    ("asked", "real"),
    [
        ("/root", "/root/"),
        ("/root/out", "/secret%20file"),
        ("/root/loop/loop/a", "/root/a"),
        ("/root/loop", "/root/"),
        ("/root/..%2Fsecret%20file", "/secret%20file"),
        ("/root//a", "/root/a"),
        ("/root/a?v=1", "/root/a"),
    ],
)
def test_any_other_way_to_a_file_is_a_redirect(get, root, asked, real):
    (root / "a").write_text("a")
    (root.parent / "secret file").write_text("secret")
    (root / "out").symlink_to("../secret file")
    (root / "loop").symlink_to(".")
    base = root.parent.as_uri()
    response = get(base + asked)
    assert (response.status, response.body, dict(response.headers)) == (301, b"", {"Location": base + real})


def test_conditional_requests(get, root):
    (file := root / "a").write_text("one")
    os.utime(file, (1e9, 1e9 + 0.1))
    headers = dict(get(file.as_uri()).headers)
    since, tag = {"If-Modified-Since": headers["Last-Modified"]}, {"If-None-Match": headers["ETag"]}
    assert [get(file.as_uri(), h).status for h in (since, tag, {"If-Modified-Since": "?"})] == [304, 304, 200]
    os.utime(file, (1e9, 1e9 + 0.2))
    assert get(file.as_uri(), since | tag).status == 200
    os.utime(file, (1e9, 1e9 + 1))
    assert get(file.as_uri(), since).status == 200


def test_the_lower_limit_holds(protocol, root):
    (file := root / "a").write_text("12345")
    get = protocol("protocol-file", {"file.content.limit": 4})
    responses = get(file.as_uri()), get(file.as_uri(), max_bytes=3)
    assert [(r.body, r.truncated) for r in responses] == [(b"1234", "length"), (b"123", "length")]


def test_a_url_with_a_host_is_explained(get):
    with pytest.raises(FetchError, match="file:///path"):
        get("file://docs/a.txt")


def test_a_crawl_stays_in_the_seeds_folder(crawl, root, tmp_path):
    (root / "sub (1)").mkdir()
    files = [root / name for name in NAMES[:-1]] + [root / "sub (1)" / os.fsdecode(b"caf\xe9.txt")]
    for number, file in enumerate(files):
        file.write_text(f"note {number}")
    (tmp_path / "secret.txt").write_text("note of a secret")
    (root / "out.txt").symlink_to("../secret.txt")
    (root / "up").symlink_to("..")
    (root / "sub (1)" / "loop").symlink_to(root)
    (root / "links.html").write_text('<a href="..%2Fsecret.txt">a</a> <a href="up/secret.txt">b</a>')
    (tmp_path / "alias").symlink_to(root)

    def notes(crawler):
        return sorted(page.text for page in crawler.pages() if page.text.startswith("note"))

    expected = [f"note {number}" for number in range(len(files))]
    assert notes(crawl((tmp_path / "alias").as_uri(), plugins=["protocol-file"])) == expected
    files[0].write_text("note 0 again")
    assert notes(crawl(plugins=["protocol-file"], refresh=True)) == ["note 0 again", *expected[1:]]
