from datetime import UTC, datetime

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError, CrawlDatum, Document, Inlink, Outlink, Page

URL = "https://www.example.co.uk/a"
FETCHED = datetime(2026, 5, 1, tzinfo=UTC)


def run(plugin, settings=None, fields=None, conf=(), **facts):
    """The fields after the filter, or None if it dropped the page."""
    usual = {"url": URL, "title": "Title", "text": "Some text", "content_type": "text/html"}
    page = Page(**{**usual, "fetched_at": FETCHED, **facts})
    document = make_plugin(plugin, settings, conf).filter(Document(page.url, dict(fields or {})), page)
    return document and document.fields


def test_basic_fields():
    assert run("index-basic", {"indexer.add.domain": True}, text="bro\ufffdken") == {
        "url": [URL],
        "host": ["www.example.co.uk"],
        "domain": ["example.co.uk"],
        "title": ["Title"],
        "content": ["broken"],
        "contentType": ["text/html"],
        "tstamp": [FETCHED],
    }


def test_basic_limits_and_gaps():
    fields = run("index-basic", {"indexer.max.title.length": 2, "indexer.max.content.length": 4})
    assert (fields["title"], fields["content"]) == (["Ti"], ["Some"])
    assert not {"title", "host"} & set(run("index-basic", url="file:///a", title=""))
    assert run("index-basic", fields={"title": ["Chosen"]})["title"] == ["Chosen"]


def test_anchors_count_once_for_each_host():
    links = [("a/1", "Home"), ("a/2", "Home"), ("b/1", "Home"), ("b/2", "HOME"), ("b/3", "")]
    inlinks = [Inlink(f"http://{source}", anchor) for source, anchor in links]
    assert run("index-anchor", inlinks=inlinks) == {"anchor": ["Home", "Home", "HOME"]}
    assert run("index-anchor", {"anchorIndexingFilter.deduplicate": True}, inlinks=inlinks) == {
        "anchor": ["Home"]
    }


def test_more_reads_the_headers():
    modified = datetime(2020, 1, 2, 2, 4, 5, tzinfo=UTC)
    headers = {
        "last-modified": "Thu, 02 Jan 2020 03:04:05 +0100",
        "content-length": "12",
        "content-disposition": "attachment; filename*=UTF-8''r%C3%A9sum%C3%A9.pdf",
    }
    assert run("index-more", title="", headers=headers) == {
        "type": ["text/html", "text", "html"],
        "contentLength": [12],
        "lastModified": [modified],
        "date": [modified],
        "title": ["résumé.pdf"],
    }
    assert "title" not in run("index-more", headers=headers)


@pytest.mark.parametrize("junk", ["", "-1", "soon", "9" * 30, "Thu, 32 Jan 99999 00:00:00 GMT", "a\nb"])
def test_more_ignores_junk(junk):
    fields = run("index-more", title="", headers={"last-modified": junk, "content-length": junk})
    assert fields == {"type": ["text/html", "text", "html"], "date": [FETCHED]}


def test_more_maps_types(tmp_path):
    (tmp_path / "contenttype-mapping.txt").write_bytes(b"\xef\xbb\xbfWeb page\tTEXT/html \ttext/xml\r\n")
    settings = {"moreIndexingFilter.mapMimeTypes": True, "moreIndexingFilter.indexMimeTypeParts": False}
    assert run("index-more", settings, conf=tmp_path)["type"] == ["Web page"]
    fields = run("index-more", settings | {"moreIndexingFilter.mapMimeTypes.field": "kind"}, conf=tmp_path)
    assert (fields["type"], fields["kind"]) == (["text/html"], ["Web page"])


def test_metadata_from_each_source():
    settings = {
        "index.db.md": "team,absent",
        "index.parse.md": "metatag.keywords,pages",
        "index.content.md": "Server",
        "index.metadata.separator": "(,|;)",
        "index.metadata.multivalued.fields": "metatag.keywords",
    }
    fields = run(
        "index-metadata",
        settings,
        fields={"metatag.keywords": ["a, b;;c"]},
        datum=CrawlDatum(URL, metadata={"team": " x,y "}),
        metadata={"metatag.keywords": "a, b;;c", "pages": 3},
        headers={"server": "nginx"},
    )
    assert fields == {"team": ["x,y"], "metatag.keywords": ["a", "b", "c"], "pages": [3], "Server": ["nginx"]}


def test_static_fields():
    settings = {"index.static": "tags: a  b,\n from:http://x/,"}
    assert run("index-static", settings) == {"tags": ["a", "b"], "from": ["http://x/"]}
    settings = {"index.static": "n=a b|c;m=d", "index.static.fieldsep": ";", "index.static.keysep": "="}
    assert run("index-static", settings | {"index.static.valuesep": "|"}) == {"n": ["a b", "c"], "m": ["d"]}


def test_links():
    links = {
        "outlinks": [Outlink(url) for url in (f"{URL}/b", "http://b/1", "http://b/2", "http://b/1")],
        "inlinks": [Inlink(f"{URL}/c"), Inlink("http://c/")],
    }
    assert run("index-links", **links)["outlinks"] == [f"{URL}/b", "http://b/1", "http://b/2"]
    settings = {"index.links.outlinks.host.ignore": True, "index.links.hosts.only": True}
    assert run("index-links", settings, **links) == {"outlinks": ["b"], "inlinks": ["www.example.co.uk", "c"]}


def test_replace_rules_and_their_scopes():
    rules = r"""
        title=/ - EXAMPLE$//2
        urlmatch=/a$
        title:short=#(\w+) .*#$1/#
        hostmatch=\.uk$
        title=/one/a\/b/
        size=/1/2/
        hostmatch=\.com$
        title=/.*/wrong/
    """
    fields = run(
        "index-replace", {"index.replace.regexp": rules}, {"title": ["An one - Example"], "size": [1]}
    )
    assert fields == {"title": ["An a/b"], "short": ["An/"], "size": [1]}


@pytest.mark.parametrize(
    ("rules", "kept"),
    [(None, ["text/html"]), ("+\r\nIMAGE/*\n", ["text/html", "text/plain"]), ("-\ntext/p", ["text/plain"])],
)
def test_mimetype_filter(tmp_path, rules, kept):
    if rules:
        (tmp_path / "mimetype-filter.txt").write_text(rules)
    types = ["text/html", "text/plain", "image/png"]
    assert [t for t in types if run("mimetype-filter", conf=tmp_path, content_type=t) is not None] == kept


@pytest.mark.parametrize("rules", ["text/html", "+\n-\n", "-text/html"])
def test_mimetype_filter_needs_one_mode(tmp_path, rules):
    (tmp_path / "mimetype-filter.txt").write_text(rules)
    with pytest.raises(ConfigError, match=r"mimetype-filter\.txt.*expected"):
        run("mimetype-filter", conf=tmp_path)


@pytest.mark.parametrize(
    ("expression", "kept"),
    [
        ("doc.lang[0] == 'en' && size(text) > 3", True),
        ("doc.getFieldValue('lang') == 'de'", False),
        ("contentMeta['Content-Language'][0] == 'en' and score < 1 and url =~ '.*/a'", True),
        ("parseMeta.absent[0] == 'x'", False),
    ],
)
def test_jexl_filter(expression, kept):
    settings = {"index.jexl.filter": expression}
    assert (
        bool(run("index-jexl-filter", settings, {"lang": ["en"]}, headers={"content-language": "en"})) == kept
    )


@pytest.mark.parametrize(
    ("plugin", "name", "value", "message"),
    [
        ("index-static", "index.static", "a:b,c", "expected name:value, not 'c'"),
        ("index-replace", "index.replace.regexp", "a=/x/y/\nb=/x", ":2: expected field="),
        ("index-replace", "index.replace.regexp", "a=/(/y/", "bad regular expression"),
        ("index-replace", "index.replace.regexp", "a=/x/$1/", "group 1"),
        ("index-replace", "index.replace.regexp", "a=/x/y/128", "flags"),
        ("index-jexl-filter", "index.jexl.filter", "", "needs an expression"),
        ("index-jexl-filter", "index.jexl.filter", "titel == 'a'", "no variable titel"),
    ],
)
def test_bad_settings_are_named(plugin, name, value, message):
    with pytest.raises(ConfigError, match=f"{name}.*{message}"):
        run(plugin, {name: value})
