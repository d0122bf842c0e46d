"""The step commands, under Nutch's own configuration, give the crawl that Nutch gave."""

import csv
import json
import os
import shlex
import subprocess

import polars as pl
import pytest

from support import COBNUT, SHARED, cobnut, need

GOLDEN = SHARED / "nutch" / "golden"
SCRIPT = """
set -e
cobnut() { %s "$@"; }
cobnut inject crawl/crawldb "$TESTWEB_SEEDS"
for round in 1 2 3; do
  cobnut generate crawl/crawldb crawl/segments
  segment=$(ls -d crawl/segments/* | tail -1)
  cobnut fetch "$segment"
  cobnut parse "$segment"
  cobnut updatedb crawl/crawldb "$segment"
done
"""


def golden(name):
    with (GOLDEN / name).open(encoding="utf-8", newline="") as file:
        return {row["url"]: row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


def share(matches):
    matches = list(matches)
    return sum(matches) / len(matches)


@pytest.mark.parametrize("site", ["git", "postgres", "sqlite"])
def test_three_rounds_match_nutch(site, tmp_path):
    need(GOLDEN.is_dir() and os.geteuid() == 0, "../shared and root")
    command = [SHARED / "testweb", "run", "--sites", site, "--", "bash", "-c", SCRIPT % shlex.join(COBNUT)]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"NUTCH_CONF_DIR": str(GOLDEN / "conf")}, check=True
    )

    def export(what):
        lines = cobnut("export", tmp_path / "crawl", "--what", what).stdout.split("\n")
        return {row["url"]: row for row in map(json.loads, filter(None, lines))}

    ours, theirs = export("urls"), golden(f"{site}.crawldb.tsv")
    common = ours.keys() & theirs.keys()
    assert sum(ours[url]["status"] == theirs[url]["status"] for url in common) >= 0.995 * len(ours | theirs)
    assert (
        share(ours[url]["score"] == pytest.approx(float(theirs[url]["score"]), rel=1e-3) for url in common)
        >= 0.99
    )

    pages, expected = export("pages"), golden(f"{site}.pages.tsv")
    titled = {url: row for url, row in expected.items() if row["title"]}
    assert share(pages.get(url, {}).get("title") == row["title"] for url, row in titled.items()) >= 0.99
    parses = pl.read_parquet(tmp_path / "crawl/segments/*/parse-*.parquet")
    outlinks = dict(parses.select("url", pl.col("outlinks").fill_null(0)).iter_rows())
    assert share(outlinks.get(url) == int(row["outlinks"]) for url, row in expected.items()) >= 0.99
