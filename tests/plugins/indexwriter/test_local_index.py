import math
import random
import subprocess
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError, Document, IndexTarget, LockedError, Searcher, StoreError

LOCAL = "indexer-local"
PAGES = {
    "http://a.org/docs/create": {"title": "CREATE INDEX", "content": "Defines a new index on a table."},
    "http://a.org/docs2": {
        "title": "Tables",
        "content": "Create a table, then an index. Indexes help queries.",
    },
    "http://www.b.org:81/": {"content": "Un cafe\u0301 à Zürich", "lang": "fr-CH", "anchor": "coffee"},
    "http://b.org/zh": {"title": "教程", "content": "学习Python编程语言。한국어를 배우다", "lang": "zh"},
    "http://c.org/x.pdf": {
        "content": "Use std::vector, see http://c.org/help",
        "contentType": "application/pdf",
        "Brand": "Acme Tools",
        "json.ld": {"offers": [{"seller": "Zebra"}]},
    },
}
CREATE, TABLES, CAFE, CHINESE, PDF = PAGES


@pytest.fixture
def search(tmp_path):
    searcher = make_plugin(LOCAL, point=Searcher)
    return lambda query, limit=10, offset=0: searcher.search(str(tmp_path), query, limit, offset)


def urls(hits):
    return [hit.url for hit in hits]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("create index", [CREATE, TABLES]),
        ("create zebra", []),
        ('"new index"', [CREATE]),
        ("“index new”", []),
        ('"an index', [TABLES]),
        ("index -help", [CREATE]),
        ('index -"new index"', [TABLES]),
        ("query", [TABLES]),
        ('"query"', []),
        ("title:tables", [TABLES]),
        ("CAFÉ zurich", [CAFE]),
        ("coffee", [CAFE]),
        ("编程", [CHINESE]),
        ("程编", []),
        ("python 한국어", [CHINESE]),
        ("std::vector", [PDF]),
        ("http://c.org/help", [PDF]),
        ("zebra", [PDF]),
        ('brand:"acme tools"', [PDF]),
        ("json.ld:zebra", [PDF]),
        ("brand:zebra", []),
        ("Site:B.org", [CHINESE, CAFE]),
        ("site:www.b.org:81", [CAFE]),
        ("site:https://a.org/docs/", [CREATE]),
        ("site:org -site:a.org -lang:zh -type:pdf", [CAFE]),
        ("type:application/pdf", [PDF]),
        ("lang:fr", [CAFE]),
    ],
)
def test_queries(send, search, query, expected):
    send(LOCAL, PAGES)
    assert urls(search(query)) == expected


@pytest.mark.parametrize(
    "spellings",
    ["İstanbul istanbul", "ΟΔΟΣ οδός οδος", "ёлка елка", "ｶﾞｲﾄﾞ ガイド", "كَتَبَ كتب", "Do\xadnau Donau"],
)
def test_any_spelling_of_a_word_finds_the_others(send, search, spellings):
    pages = {f"http://a.org/{n}": {"content": f"in {word}."} for n, word in enumerate(spellings.split())}
    send(LOCAL, pages)
    for word in spellings.split():
        assert sorted(urls(search(word))) == list(pages)


@pytest.mark.parametrize("query", ["", "  ", "?!", "-index", '""', "word " * 2000])
def test_a_query_that_cannot_be_run_says_why(send, search, query):
    send(LOCAL, PAGES)
    with pytest.raises(ConfigError, match=r"nothing to search for|at most 1000 words"):
        search(query)


def test_any_text_is_a_query(send, search):
    send(LOCAL, PAGES)
    pieces = st.sampled_from(
        ["site:", "type:", "a.b:", "title:", '"', "-", " ", "\\", "[", "index", "\udc80"]
    )

    @settings(deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
    @given(st.lists(pieces | st.text(max_size=3)).map("".join))
    def check(query):
        try:
            assert set(urls(search(query))) <= set(PAGES)
        except ConfigError as error:
            assert "nothing to search for" in str(error)

    check()


def test_snippets_mark_what_matched(send, search):
    text = "é filler. " * 100 + "Über\n\x1b[2J the 编程语言 <b>crawlers</b> " + "more " * 100
    send(LOCAL, {"http://a/": {"title": "A\x07\n教程", "content": text}, "http://b/": {"title": "uber"}})
    for query, marked in [("uber 编程", ["Über", "编程"]), ("crawler", ["crawlers"]), ("site:a", [])]:
        (hit,) = search(query)
        assert [hit.snippet[start:end] for start, end in hit.highlights] == marked
        assert hit.title == "A 教程"
        assert hit.snippet.isprintable() and 0 < len(hit.snippet) <= 220


def test_updates_and_deletions(send, search):
    send(LOCAL, PAGES)
    send(
        LOCAL,
        [(CREATE, None), (TABLES, {"content": "one"}), (TABLES, {"content": "two"}), ("http://x/", None)],
    )
    assert (search("index"), search("one"), urls(search("two"))) == ([], [], [TABLES])


@pytest.mark.parametrize("count", [30, 3000])
def test_ties_are_in_url_order_on_every_page(send, search, count):
    pages = [(f"http://a/{n:04}", {"content": "same", "boost": 1.0 + (n > count - 20)}) for n in range(count)]
    expected = [url for url, fields in sorted(pages, key=lambda page: (-page[1]["boost"], page[0]))]
    pages += [(f"http://0/{n}", {"content": "same", "boost": 0.0}) for n in range(count)]
    random.Random(1).shuffle(pages)
    for start in range(3):
        send(LOCAL, pages[start::3])
    assert [url for offset in (0, 10, 20) for url in urls(search("same", 10, offset))] == expected[:30]
    assert search("same", 0) == search("same", 10, 10**12) == []


def test_the_explanation_adds_up(send, search, tmp_path):
    send(LOCAL, PAGES)
    explain = make_plugin(LOCAL, point=Searcher).explain
    *parts, (_, factor) = explain(str(tmp_path), "create index site:a.org", CREATE)
    assert '"create" in title' in dict(parts)
    assert sum(dict(parts).values()) * factor == pytest.approx(search("create index")[0].score)
    assert not explain(str(tmp_path), "create", PDF)


def test_no_index(search, tmp_path):
    with pytest.raises(StoreError, match="no search index"):
        search("word")
    assert not list(tmp_path.iterdir())


def test_a_damaged_index(send, search, tmp_path):
    send(LOCAL, PAGES)
    next(tmp_path.glob("local/*.idx")).write_bytes(b"")
    with pytest.raises(StoreError, match="cannot read the search index"):
        search("word")


def test_one_bad_document_costs_only_itself(send, search):
    changes = {"http://a/": {"content": "half \ud800"}, "http://b/": {"content": "fine", "boost": math.nan}}
    assert list(send(LOCAL, changes)) == ["http://a/"]
    assert search("fine")[0].score > 0


def test_readers_see_the_last_commit_and_a_second_writer_is_refused(send, search, tmp_path):
    send(LOCAL, PAGES)
    writer = make_plugin(LOCAL)
    writer.open(IndexTarget("test", str(tmp_path)))
    writer.write(Document(CREATE, {"content": ["changed"]}))
    assert urls(search('"new index"')) == [CREATE]
    with pytest.raises(LockedError):
        send(LOCAL, {})
    writer.close()
    assert search("changed") == []


def test_a_folder_that_may_only_be_read():
    with tempfile.TemporaryDirectory() as folder:
        writer = make_plugin(LOCAL)
        writer.open(IndexTarget("test", folder))
        writer.write(Document(CREATE, {"content": ["word"]}))
        writer.commit()
        writer.close()
        script = f"""
import os
from cobnut.plugins.indexwriter.local import LocalSearcher, query
if os.getuid() == 0:
    os.setuid(65534)
assert LocalSearcher().search({folder!r}, "word", 1, 0)
"""
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        subprocess.run([sys.executable, "-c", script], check=True)


def test_small_rounds_leave_few_files(send, search, tmp_path):
    for number in range(60):
        send(LOCAL, {f"http://a/{number}": {"content": "word"}})
    assert len(search("word", 100)) == 60
    assert len(list(tmp_path.glob("local/*.idx"))) <= 8


def test_searching_does_not_import_polars(send, tmp_path):
    send(LOCAL, PAGES)
    script = f"""
import sys, cobnut.core.outlets
from cobnut.plugins.indexwriter.local import LocalSearcher
assert LocalSearcher().search({str(tmp_path)!r}, "index", 1, 0) and "polars" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
