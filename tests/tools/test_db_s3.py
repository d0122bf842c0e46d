"""The database tools on a crawl in a bucket."""

from cluster.conftest import bucket, s3  # noqa: F401

from cobnut.core import Crawler
from cobnut.core.storage import Folder
from support import QUICK, html


def test_the_tools_need_no_local_crawl_folder(bucket, serve, tmp_path):  # noqa: F811
    site, home = serve({"/": html("Home", "text", "/a"), "/a": html("A")}), Folder(bucket)
    settings = QUICK | {"dag.engine": "inline", "crawl.index": False}
    with Crawler(f"{bucket}/old", settings=settings) as old, Crawler(bucket, settings=settings) as new:
        old.crawl(site.url("/"))
        new.mergedb(f"{bucket}/old/crawldb")
        new.mergelinkdb(f"{bucket}/old/linkdb")
        (merged,) = old.mergesegs(f"{bucket}/segments")
        new.linkrank(f"{bucket}/linkdb")
        new.scoreupdater(f"{bucket}/linkdb")
        new.updatehostdb()
        assert sorted(page.title for page in new.pages()) == ["A", "Home"]
        assert list(new.readdb_top(1)) == [site.url("/a")]
        assert new.readhostdb_get("127.0.0.1").startswith("0\t2\t")
        new.readseg_dump(merged, f"{bucket}/text")
        assert b"Title: Home" in (home / "text").get("dump")
        new.readdb_dump(tmp_path / "dump", "json")
    with Crawler(f"{bucket}/imported", settings=settings) as imported:
        imported.import_dump(tmp_path / "dump")
        assert imported.readdb_stats().total == 2
