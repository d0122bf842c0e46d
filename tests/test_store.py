"""The tables against simple models, and what the store does with faults."""

import json
import tempfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobnut import extension_points
from cobnut.core import Crawler
from cobnut.core.steps import dedup, select
from cobnut.core.store import crawldb, table
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.linkdb import LinkDb
from cobnut.extension_points import LockedError, StoreError
from support import QUICK, cobnut, html

seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)
names = st.sampled_from([f"http://h/{number}" for number in range(12)])


@pytest.fixture(autouse=True, scope="module")
def _keep_small_deltas():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "_ALWAYS_MERGED_ROWS", 0)
        patch.setattr(table, "FEW_VALUES", 3)
        yield


def split(store):
    count = store.partitions * 2
    store.publish([store.split(number, count) for number in range(store.partitions)], count)


@seeded
@given(st.lists(st.dictionaries(names, st.none() | st.integers(0, 9)), max_size=10), st.integers(0, 9))
def test_the_crawl_database_is_a_dictionary(batches, split_at):
    with tempfile.TemporaryDirectory() as folder:
        db, model = CrawlDb(folder), {}
        for number, batch in enumerate(batches):
            rows = pl.DataFrame(list(batch.items()), {"url": pl.String, "depth": pl.Int32}, orient="row")
            rows, since = (
                CrawlDb.new_rows(rows.with_columns(deleted=pl.col("depth").is_null())),
                db.generation,
            )
            if number % 2:  # as a writer does that has looked them up
                rows = rows.join(db.lookup(rows["url"], places=True)["url", table.PLACE], "url", "left")
            db.publish([db.write_all(rows)])
            model = {url: depth for url, depth in (model | batch).items() if depth is not None}
            if number == split_at:
                split(db)
            db.sweep()
            reader = CrawlDb(folder)
            assert sorted(reader.scan_all().select("url", "depth").collect().rows()) == sorted(model.items())
            found = reader.lookup(pl.Series([*{*batch, *model}], dtype=pl.String))
            assert dict(found.select("url", "depth").rows()) == model
            for partition in range(db.partitions):
                live = reader.columns(partition, "url", "depth").reverse()
                assert live["url"].reverse().equals(reader.scan(partition).collect()["url"])
                assert reader.at(partition, live[table.PLACE], ["url", "depth"]).equals(live["url", "depth"])
            # The files of the last commit hold its rows, and none that are out of date.
            recent = dict(reader.scan_all(since).select("url", "depth").collect().rows())
            assert (
                {url: model[url] for url in batch if url in model}.items() <= recent.items() <= model.items()
            )


@seeded
@given(
    st.lists(st.dictionaries(names, st.sets(names, max_size=4), max_size=4), max_size=8), st.integers(0, 7)
)
def test_a_page_fetched_anew_replaces_its_links(rounds, split_at):
    with tempfile.TemporaryDirectory() as folder:
        links, model, seen = LinkDb(folder), {}, set()
        for number, pages in enumerate(rounds):
            now, layouts = links.generation + 1, []
            rows = [(target, source, "a", now) for source, targets in pages.items() for target in targets]
            pieces = links.by_partition(pl.DataFrame(rows, LinkDb.schema, orient="row"))
            marks = pl.DataFrame(
                [(None, s, None, now) for s in pages if s in model], LinkDb.schema, orient="row"
            )
            for partition in range(links.partitions):
                layouts.append(
                    links.write(partition, pl.concat([pieces.get(partition, links.empty()), marks]))
                )
            links.publish(layouts)
            lost = {target for source in pages for target in model.get(source, ())}
            model |= pages
            if number == split_at:
                split(links)
            expected = sorted((source, target) for source, targets in model.items() for target in targets)
            assert sorted(links.scan_all().select("source", "target").collect().rows()) == expected
            targets = pl.Series([f"http://h/{number}" for number in range(12)])
            assert sorted(links.inlinks(targets)["source", "target"].rows()) == expected
            retitled = set(links.retitled(targets.to_frame("target").with_columns(since=now - 1)))
            assert lost | (set().union(*pages.values()) - {target for _, target in seen}) <= retitled
            seen.update(expected)
            assert retitled <= {target for source, target in seen if source in pages}


@seeded
@given(
    st.lists(st.from_regex(r"[a-z]{1,4}:(//([a:]*@)?(h\.x|\[::1\]|)(:8)?)?(/[a/@:?#]{0,6})?", fullmatch=True))
)
def test_the_column_forms_of_url_parts_agree(urls):
    frame, url = pl.DataFrame({"url": urls}, {"url": pl.String}), pl.col("url")
    for name in ("origin_of", "host_of"):
        expected = list(map(getattr(extension_points, name), urls))
        assert frame.select(getattr(crawldb, name)(url)).to_series().to_list() == expected


def test_a_stale_writer_cannot_commit(tmp_path):
    one, other = CrawlDb(tmp_path), CrawlDb(tmp_path)
    one.commit(waiting=1)
    with pytest.raises(LockedError):
        other.commit(waiting=2)
    assert CrawlDb(tmp_path).state["waiting"] == 1


def test_a_newer_format_and_damage_are_named(serve, crawl, tmp_path):
    crawl(serve({"/": "x"}).url())
    (manifest,) = (tmp_path / "crawl/crawldb/manifest").glob("*.json")
    whole = manifest.read_text()
    for text, message in (
        (json.dumps(json.loads(whole) | {"format": 99}), "upgrade cobnut"),
        (whole[:20], "damaged"),
    ):
        manifest.write_text(text)
        with pytest.raises(StoreError, match=message):
            crawl()
    manifest.write_text(whole)
    for file in (tmp_path / "crawl/crawldb").glob("rows-*"):
        file.write_bytes(file.read_bytes()[:100])
    assert "damaged" in cobnut("export", tmp_path / "crawl", status=1).stderr


@pytest.mark.parametrize("settings", [{}, {"generate.max.count": 2}])
def test_results_do_not_depend_on_partitions_or_on_how_rows_are_read(serve, tmp_path, monkeypatch, settings):
    def page(seen):
        number = int(seen.path[1:])
        links = [(f"/{(number * 7 + step) % 60}", f"to {step}") for step in range(4)]
        return html("Title", f"word{number % 25}", *links)

    site, outcomes = serve({"/robots.txt": None, "*": page}), []
    seeds = [f"{site.url(f'/{number}')}\tnutch.score={number * 11 % 40}" for number in range(40)]
    settings = QUICK | settings | {"dag.engine": "inline", "crawl.top.n": 12, "dedup.order": "urlLength"}
    for partitions, few in ((1, 1000), (8, 0)):
        monkeypatch.setattr(select, "_FEW_ROWS", few)
        monkeypatch.setattr(dedup, "FEW_VALUES", few)
        with Crawler(tmp_path / str(partitions), settings=settings) as crawler:
            crawler.inject(seeds)
            db, links = CrawlDb(crawler.folders.crawldb), LinkDb(crawler.folders.linkdb)
            while db.partitions < partitions:
                split(db)
                split(links)
            crawler.crawl(rounds=4)
        rows = CrawlDb(db.folder).scan_all().select("url", "status", "score", "duplicate_of")
        inlinks = LinkDb(links.folder).scan_all().select("source", "target", "anchor")
        outcomes.append([sorted(some.collect().rows(), key=str) for some in (rows, inlinks)])
    assert outcomes[0] == outcomes[1] and all(outcomes[0])


def test_a_small_round_writes_little_of_a_large_database(serve, tmp_path):
    site = serve({"*": lambda seen: html(seen.path, "", *(f"{seen.path}/{n}" for n in "abcdefghij"))})
    seeds = pl.select(url=pl.format("{}/{}", pl.lit(site.origin), pl.int_range(1_000_000).hash()))
    seeds.write_csv(tmp_path / "seeds.txt", include_header=False)

    def sizes():
        return {file.name: file.stat().st_size for file in (tmp_path / "crawl/crawldb").glob("*.parquet")}

    with Crawler(tmp_path / "crawl", settings=QUICK | {"crawl.top.n": 100}) as crawler:
        crawler.inject(tmp_path / "seeds.txt")
        before = sizes()
        assert [report.fetched for report in crawler.rounds(1)] == [100]
    assert 0 < sum(size for name, size in sizes().items() if name not in before) < 0.05 * sum(before.values())
