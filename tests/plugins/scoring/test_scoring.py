import math
import time
from datetime import UTC, datetime

import polars as pl
import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import (
    ConfigError,
    Content,
    CrawlDatum,
    Document,
    Inlink,
    Outlink,
    Page,
    Parse,
    Status,
    datums_to_frame,
)

URL = "http://a.org/"
DAY = 86_400


def page(**fields):
    return Page(URL, "", "", "text/html", datetime.now(UTC), datum=CrawlDatum(URL, **fields))


def links_of(plugin, datum, urls=(URL + "next",), parse=None, headers=None):
    """The links as they leave the three hooks of the parse step."""
    content, parse = Content(datum.url, b"", headers=headers or {}), parse or Parse()
    links = [Outlink(url) for url in urls]
    plugin.before_parse(datum, content)
    plugin.after_parse(datum, content, parse)
    plugin.distribute_score(datum, parse, links)
    return links


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.5, 0.5, 0.5, 0.5]),
        ({"db.score.link.internal": 0.5, "db.score.link.external": 2}, [0.25, 0.25, 0.25, 1]),
        ({"db.score.count.filtered": True}, [0.25] * 4),
    ],
)
def test_opic_shares_a_score_among_links_with_repeats_counted(settings, expected):
    opic, datum = make_plugin("scoring-opic", settings), CrawlDatum(URL, score=2)
    urls = [URL + "x", URL + "x", "https://a.org:81/", "http://b.org/"]
    assert [link.score for link in links_of(opic, datum, urls, Parse(outlinks=[Outlink("")] * 8))] == expected
    assert links_of(opic, datum, []) == []
    assert datum.score == 2


def test_opic_sums_do_not_depend_on_the_order_of_links():
    opic = make_plugin("scoring-opic")
    datums = datums_to_frame([CrawlDatum("z", score=1), CrawlDatum("unlinked", score=3), CrawlDatum("a")])
    # In float32 the small scores vanish after the large one, but count before it.
    links = pl.DataFrame(
        {"target": ["z"] * 1001 + ["a", "unknown"], "score": [2.0**24 - 1] + [0.25] * 1002},
        {"target": pl.String, "score": pl.Float32},
    )
    for seed in range(5):
        updated = opic.update_scores(datums, links.sample(fraction=1, shuffle=True, seed=seed))
        assert updated["score"].to_list() == [2**24 + 250, 3, 0.25]
        assert updated.schema == datums.schema
    assert opic.update_scores(datums, links.clear()).equals(datums)


def test_order_and_boost():
    opic, link = (
        make_plugin("scoring-opic"),
        make_plugin("scoring-link", {"link.analyze.normalize.score": 10}),
    )
    for plugin in (opic, link):
        assert plugin.sort_value(CrawlDatum(URL, score=3), 2.0) == 6
    assert opic.indexer_score(page(score=9), 2) == 6
    assert opic.indexer_score(page(score=-1), 2) == 0
    assert link.indexer_score(page(score=9), 1) == 90
    assert links_of(link, CrawlDatum(URL, score=3))[0].score == 0


def test_depth_counts_seeds_as_level_one():
    depth = make_plugin("scoring-depth", {"scoring.depth.max": 2})
    assert [len(links_of(depth, CrawlDatum(URL, depth=n))) for n in range(3)] == [1, 0, 0]
    datums = [
        CrawlDatum(URL),
        CrawlDatum(URL, depth=1),
        CrawlDatum(URL, depth=1, metadata={"_maxdepth_": "5"}),
    ]
    assert [depth.sort_value(datum, 1.0) for datum in datums] == [2, 1, 4]


def test_a_seed_hands_down_its_own_depth_limit(caplog):
    depth = make_plugin("scoring-depth", {"scoring.depth.max": 2})
    (link,) = links_of(depth, CrawlDatum(URL, depth=1, metadata={"_maxdepth_": "3"}))
    assert links_of(depth, CrawlDatum(link.url, depth=2, metadata=link.metadata)) == []
    assert link.metadata == {"_maxdepth_": 3}
    depth.injected_score(seed := CrawlDatum(URL, metadata={"_maxdepth_": "deep"}))
    assert seed.metadata == {}
    assert "_maxdepth_=deep is not a whole number" in caplog.text


def test_depth_override():
    depth = make_plugin("scoring-depth", {"scoring.depth.max": 2, "scoring.depth.override.pattern": "/docs/"})
    assert links_of(depth, CrawlDatum(URL + "docs/", depth=8))[0].metadata == {"_maxdepth_": 10}
    assert links_of(depth, CrawlDatum(URL + "blog/", depth=1, metadata={"_maxdepth_": 10})) == []
    with pytest.raises(ConfigError, match=r"scoring\.depth\.override\.pattern: bad regular"):
        make_plugin("scoring-depth", {"scoring.depth.override.pattern": "("})


@pytest.mark.parametrize(
    ("days", "depth", "status"),
    [(29, 1, Status.FETCHED), (31, 1, Status.GONE), (41, 1, Status.ORPHAN), (41, 0, Status.FETCHED)],
)
def test_orphans(days, depth, status):
    orphan = make_plugin("scoring-orphan")
    datum = CrawlDatum(URL, Status.FETCHED, depth=depth)
    orphan.orphaned_score(datum)
    orphan.update_score(datum, [Inlink("http://b.org/")])
    assert datum.status == Status.FETCHED
    assert datum.metadata["_orphan_"] == pytest.approx(time.time(), abs=300)
    datum.metadata["_orphan_"] -= days * DAY
    orphan.update_score(datum, [])
    assert datum.status == status


def test_metadata_travels_only_as_far_as_it_is_listed():
    settings = {
        "scoring.db.md": "a,b,c",
        "scoring.content.md": "a,b,Server",
        "scoring.parse.md": "a,c,Server",
    }
    datum = CrawlDatum(URL, metadata={"a": 1, "b": 2, "c": 3})
    (link,) = links_of(make_plugin("scoring-metadata", settings), datum, headers={"server": "nginx"})
    assert link.metadata == {"a": 1, "Server": "nginx"}


def test_urlmeta_hands_down_and_indexes_tags():
    urlmeta = make_plugin("urlmeta", {"urlmeta.tags": "team, absent"})
    metadata = {"team": "red", "other": 1}
    (link,) = links_of(
        urlmeta, CrawlDatum(URL, metadata=metadata), parse=Parse(metadata={"absent": "forged"})
    )
    assert link.metadata == {"team": "red"}
    assert urlmeta.filter(Document(URL), page(metadata=metadata)).fields == {"team": ["red"]}


@pytest.fixture
def similarity(tmp_path):
    (tmp_path / "goldstandard.txt").write_text("Growing the hazel trees")
    return lambda **settings: make_plugin("scoring-similarity", settings, tmp_path)


def score(plugin, text, **metadata):
    return links_of(plugin, CrawlDatum(URL), parse=Parse(text=text, metadata=metadata))[0].score


def test_similarity_is_a_cosine_of_stems(similarity):
    plugin = similarity()
    assert score(plugin, "A tree grows: HAZEL!") == pytest.approx(1)
    assert score(plugin, "hazel hazel nut") == pytest.approx(2 / math.sqrt(3 * 5))
    assert score(plugin, "trees", description="hazel", keywords=["grow"]) == pytest.approx(1)
    assert score(plugin, "the car") == score(plugin, "") == 0


def test_similarity_with_ngrams_and_stop_words(similarity, tmp_path):
    pairs = similarity(**{"scoring.similarity.ngrams": "2"})
    assert (score(pairs, "trees hazel"), score(pairs, "hazel trees")) == (0, pytest.approx(math.sqrt(0.5)))
    (tmp_path / "stopwords.txt").write_text("Growing\ntrees\n")
    assert score(similarity(), "hazel") == pytest.approx(1)


def test_similarity_keeps_the_best_link(similarity):
    datum = CrawlDatum(URL, score=0.25)
    for scores, expected in [((0.125, 0.5), 0.5), ((0.25,), 0.5), ((), 0.5)]:
        similarity().update_score(datum, [Inlink("x", "", 9 * n, {"_similarity_": n}) for n in scores])
        assert similarity().sort_value(datum, 1.0) == expected


def test_similarity_says_what_it_lacks(similarity, tmp_path):
    with pytest.raises(ConfigError, match="expected two sizes"):
        similarity(**{"scoring.similarity.ngrams": "2,1"})
    with pytest.raises(ConfigError, match=r"no file 'goldstandard\.txt'"):
        make_plugin("scoring-similarity")
    (tmp_path / "goldstandard.txt").write_text("the")
    with pytest.raises(ConfigError, match="has no words"):
        similarity()
