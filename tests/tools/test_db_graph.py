"""webgraph, linkrank and scoreupdater."""

import random
from collections import Counter

import pytest

from cobnut.core.cli import main
from cobnut.core.store.linkdb import LinkDb
from cobnut.extension_points import StoreError
from support import html

EVERY_LINK = dict.fromkeys(
    ("link.ignore.internal.host", "link.ignore.internal.domain", "link.ignore.limit.domain"), False
)


def ranks(links, counted=None, passes=10, damping=0.85):
    nodes = {url for link in links for url in link}
    degrees, scores = Counter(source for source, _ in links), dict.fromkeys(nodes, 1.0)
    for _ in range(passes):
        sums = dict.fromkeys(nodes, 1 / len(nodes))
        for source, target in counted or links:
            sums[target] += scores[source] / degrees[source]
        scores = {url: 1 - damping + damping * total for url, total in sums.items()}
    return scores


def scores(crawler):
    return {datum.url: datum.score for datum in crawler.urls()}


def graph_links(tmp_path):
    return set(LinkDb(tmp_path / "crawl/webgraphdb").scan_all().select("source", "target").collect().rows())


def test_linkrank_agrees_with_the_formula(serve, crawl, tmp_path, monkeypatch):
    monkeypatch.setattr(LinkDb, "partition_rows", 200)
    dice, site = random.Random(1), serve()
    graph = {f"/{n}": [f"/{dice.randrange(40)}" for _ in range(n % 6)] for n in range(40)}
    site.pages.update({path: html(path, path, *targets) for path, targets in graph.items()})
    crawler = crawl(*map(site.url, graph), site.url("/alone"), settings=EVERY_LINK | {"dag.engine": "local"})
    crawler.webgraph()
    assert LinkDb(tmp_path / "crawl/webgraphdb").partitions > 1
    crawler.linkrank()
    crawler.scoreupdater()
    links = {(site.url(a), site.url(b)) for a, targets in graph.items() for b in targets if a != b}
    assert scores(crawler) == pytest.approx(dict.fromkeys(scores(crawler), 0) | ranks(links), rel=1e-6)
    assert crawler.index().value("indexer", "indexed") == 40
    assert not crawler.scoreupdater()
    assert crawler.index().value("indexer", "indexed") == 0


def test_nutchs_limits_on_links(serve, crawl, tmp_path, monkeypatch):
    one, two = serve(), serve()
    a, b, x, y = one.url("/a"), one.url("/b"), two.url("/x"), two.url("/y")
    one.pages.update({"/a": html("a", "a", b, x, y), "/b": html("b", "b", x)})
    two.pages.update({"/x": html("x", "x", b), "/y": html("y")})
    crawler = crawl(a, x)
    monkeypatch.chdir(tmp_path / "crawl")
    for line in ("webgraph -segmentDir segments", "linkrank", "scoreupdater -crawldb crawldb"):
        assert main([*line.split(), "-webgraphdb", "webgraphdb", "-Ddag.engine=inline"]) == 0
    links = {(a, x), (b, x), (x, b)}
    assert graph_links(tmp_path) == links
    assert scores(crawler) == pytest.approx(ranks(links, links - {(b, x)}) | {y: 0})


@pytest.mark.parametrize("delete_gone", [True, False])
def test_the_graph_follows_changes(serve, crawl, tmp_path, delete_gone):
    site = serve({"/": html("home", "home", "/a", "/b"), "/a": html("a", "a", "/b"), "/b": html("b")})
    settings = EVERY_LINK | {"link.delete.gone": delete_gone}
    crawl(site.url("/"), settings=settings).webgraph()
    site.pages.update({"/": html("home", "home", "/b"), "/a": None})
    crawl(refresh=True, settings=settings).webgraph()
    sources = ["/"] if delete_gone else ["/", "/a"]
    assert graph_links(tmp_path) == {(site.url(source), site.url("/b")) for source in sources}


def test_an_empty_graph_says_how_to_fill_it(serve, crawl):
    crawler = crawl(serve({"/": html("home", "home", "/a")}).url("/"))
    crawler.webgraph()
    with pytest.raises(StoreError, match=r"link\.ignore\.internal\.host=false"):
        crawler.linkrank()
    with pytest.raises(StoreError, match="run cobnut linkrank"):
        crawler.scoreupdater()
