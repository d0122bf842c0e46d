"""The writers that keep files, killed and out of room."""

import csv
import json
import subprocess
import sys
import time

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Searcher

PLUGINS = ["indexer-local", "indexer-jsonl", "indexer-csv"]
ROUNDS = """
import os, resource, sys
from cobnut.core.testing import make_plugin
from cobnut.extension_points import Document, IndexTarget, StoreError

plugin, folder, room = sys.argv[1:]
writer = make_plugin(plugin)
if room:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), int(room)))
for number in range(100_000):
    try:
        writer.open(IndexTarget("test", folder))
        for page in range(number % 3 * 10, number % 3 * 10 + 20):
            url, text = f"http://a/{page}", os.urandom(20_000 if room else 500).hex(" ", 4)
            writer.write(Document(url, {"id": [url], "title": ["old"], "content": [text]}))
        writer.commit()
    except StoreError as error:
        sys.exit(f"StoreError: {error}")
    finally:
        writer.close()
    print(flush=True)
"""


def assert_recovers(send, plugin, folder):
    expected = sorted((f"http://a/{page}", "new") for page in range(40))
    send(plugin, {url: {"title": title} for url, title in expected})
    if plugin == "indexer-local":
        hits = make_plugin(plugin, point=Searcher).search(str(folder), "site:a", 100, 0)
        found = [(hit.url, hit.title) for hit in hits]
    else:
        with next(folder.glob("test/nutch.*")).open(newline="") as file:
            rows = csv.DictReader(file) if plugin == "indexer-csv" else map(json.loads, file)
            found = [(row["id"], row["title"]) for row in rows]
    assert sorted(found) == expected


@pytest.mark.parametrize("plugin", PLUGINS)
def test_killed_at_any_moment(send, plugin, tmp_path):
    for moment in range(6):
        command = [sys.executable, "-c", ROUNDS, plugin, tmp_path, ""]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            time.sleep(moment * 0.011)
            process.kill()
        assert_recovers(send, plugin, tmp_path)


def test_killed_just_before_the_commit_is_published(send, tmp_path):
    """The next run makes the same changes, and so chooses the names of the files that were left."""
    send("indexer-local", {f"http://a/{page}": {"title": "old"} for page in range(40)})
    meta = (tmp_path / "local/meta.json").read_bytes()
    for _ in range(2):
        (tmp_path / "local/meta.json").write_bytes(meta)
        send("indexer-local", {"http://a/1": {"title": "new"}})
    assert_recovers(send, "indexer-local", tmp_path)


def test_searches_during_commits_and_merges(tmp_path):
    searcher = make_plugin("indexer-local", point=Searcher)
    command = [sys.executable, "-c", ROUNDS, "indexer-local", tmp_path, ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            for _ in range(60):
                assert process.stdout.readline()
                assert len(searcher.search(str(tmp_path), "old", 100, 0)) in (20, 30, 40)
        finally:
            process.kill()


@pytest.mark.parametrize("plugin", PLUGINS)
def test_out_of_room(send, plugin, tmp_path):
    send(plugin, {"http://a/0": {"title": "old"}})
    done = subprocess.run([sys.executable, "-c", ROUNDS, plugin, tmp_path, "100000"], capture_output=True)
    assert done.stderr.startswith(f"StoreError: {tmp_path}".encode()), done.stderr
    assert_recovers(send, plugin, tmp_path)
