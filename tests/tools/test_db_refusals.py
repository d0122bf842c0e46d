"""Bad paths, stores and flags get one line and a failing status, and change nothing."""

import json
import shutil

import pytest

from cobnut.core import Crawler
from cobnut.core.cli import main
from cobnut.core.testing import Site
from support import QUICK, html

# Each command, with the store that is spoilt in place of {}, and Nutch's status.
COMMANDS = [
    ("readdb {} -stats", "crawldb", 1),
    ("readdb {} -url http://x/", "crawldb", 1),
    ("readdb {} -topN 3 new/out", "crawldb", 1),
    ("readdb {} -dump new/out", "crawldb", 1),
    ("readdb {} -dump new/out -format crawldb", "crawldb", 1),
    ("domainstats {} new/out host", "crawldb", 255),
    ("protocolstats {} new/out", "crawldb", 255),
    ("mergedb new/out {}", "crawldb", 255),
    ("updatehostdb -hostdb new/out -crawldb {}", "crawldb", 255),
    ("scoreupdater -crawldb {} -webgraphdb linkdb", "crawldb", 255),
    ("scoreupdater -crawldb crawldb -webgraphdb {}", "linkdb", 255),
    ("readlinkdb {} -url http://x/", "linkdb", 255),
    ("readlinkdb {} -dump new/out", "linkdb", 255),
    ("mergelinkdb new/out {}", "linkdb", 255),
    ("linkrank -webgraphdb {}", "linkdb", 254),
    ("readhostdb {} -get x", "hostdb", 255),
    ("readhostdb {} new/out", "hostdb", 255),
    ("readseg -list {}", "segment", 255),
    ("readseg -get {} http://x/", "segment", 255),
    ("readseg -dump {} new/out", "segment", 255),
    ("mergesegs new/out {} -slice 1", "segment", 1),
    ("webgraph -webgraphdb new/out -segment {}", "segment", 254),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with (
        Site({"/": html("Home", "text", "/a")}) as site,
        Crawler(folder, None, QUICK | {"dag.engine": "inline"}) as crawler,
    ):
        (report,) = crawler.crawl(site.url("/"), 1)
        crawler.updatehostdb()
        crawler.linkrank(folder / "linkdb")
    shutil.copytree(folder / "segments" / report.segment, folder / "segment")
    return folder


@pytest.fixture
def refused(original, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(original, tmp_path, dirs_exist_ok=True))

    def contents():
        paths = (path for path in tmp_path.rglob("*") if path.name != ".lock" and "history" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def refused(line, status):
        before = contents()
        assert main([*line.split(), "-Ddag.engine=inline"]) == status
        out, error = capsys.readouterr()
        assert (out, error.count("\n")) == ("", 1), error
        assert contents() == before
        return error

    return refused


@pytest.mark.parametrize(("line", "store", "status"), COMMANDS)
def test_spoilt_stores(refused, tmp_path, line, store, status):
    assert "there " in refused(line.format("missing"), status)
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain/notes.txt").write_text("hello")
    refused(line.format("plain"), status)
    refused(line.format("plain/notes.txt"), status)
    for file in (tmp_path / store).rglob("*.parquet"):
        file.write_bytes(file.read_bytes()[:100])
    assert "damaged" in refused(line.format(store), status)
    for file in (tmp_path / store).rglob("manifest/*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    assert "upgrade cobnut" in refused(line.format(store), status)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("readdb crawldb -dump linkdb", 1, "exists already"),
        ("mergedb crawldb crawldb", 255, "exists already"),
        ("readdb linkdb -stats", 1, "is a link database"),
        ("webgraph -webgraphdb crawldb -segment segment", 254, "is a crawl database"),
        ("updatehostdb -hostdb linkdb -crawldb crawldb", 255, "is a link database"),
        ("readdb crawldb", 1, "-stats"),
        ("readdb crawldb -stats -regex x", 1, "-regex goes with -dump"),
        ("readdb crawldb -topN ten out", 1, "N OUT"),
        ("readdb crawldb -dump out -status fine", 1, "db_fetched"),
        ("readdb crawldb -dump out -regex (", 1, "-regex"),
        ("readdb crawldb -dump out -expr score>", 1, "-expr"),
        ("readdb crawldb -dump out -sample 50", 1, "fraction"),
        ("mergesegs out segment -slice 0", 1, "at least 1"),
        ("freegen missing.txt out", 255, "missing.txt"),
        ("import out missing", 1, "missing"),
        ("import out crawldb", 1, "crawldb"),
    ],
)
def test_bad_arguments(refused, line, status, words):
    assert words in refused(line, status)


@pytest.mark.parametrize("command", ["readdb", "readlinkdb"])
def test_listen_is_refused_by_name(command, capsys):
    with pytest.raises(SystemExit, match="255"):
        main([command, "db", "-listen", "8080"])
    assert "-listen: not supported" in capsys.readouterr().err
