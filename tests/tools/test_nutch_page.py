"""docs/nutch.md and the life cycle that it links to. Run this file to write the page's tables anew."""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from cobnut.core.cli import built_in_commands
from cobnut.core.config.checks import packaged_table
from cobnut.core.discovery import installed_plugins
from support import COBNUT, ROOT, SHARED, cobnut, html, need

PAGE = ROOT / "docs/nutch.md"


def fresh_page():
    lines = [PAGE.read_text().partition("-->")[0] + "-->", "", "## Plugins", ""]
    lines += ["| Nutch | cobnut | Note |", "|---|---|---|"]
    for theirs, ours, classes, note in packaged_table("nutch-plugins.tsv"):
        name = classes.rpartition(".")[2] if theirs == "-" else theirs
        lines.append(f"| `{name}` | {'none' if ours == '-' else f'`{ours}`'} | {note} |")
    lines += [
        "",
        "## Properties",
        "",
        "Those that are not listed here work, and are in [Settings](settings.md).",
    ]
    for wanted, title in (("maps", "Mapped to something else"), ("no effect", "With no effect")):
        by_note = defaultdict(list)
        for name, group, *note in packaged_table("nutch-properties.tsv"):
            if group == wanted:
                by_note[note[0]].append(f"`{name}`")
        lines += ["", f"### {title}", "", "| Properties | Note |", "|---|---|"]
        lines += [f"| {', '.join(names)} | {note} |" for note, names in by_note.items()]
    return "\n".join(lines) + "\n"


def with_cobnut_on_path(folder):
    (folder / "bin").mkdir()
    (folder / "bin/cobnut").write_text(f'#!/bin/sh\nexec {shlex.join(COBNUT)} "$@"\n')
    (folder / "bin/cobnut").chmod(0o755)
    return os.environ | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


def test_the_page_is_fresh():
    assert PAGE.read_text() == fresh_page(), f"run: python {__file__}"


def test_the_plugins_and_commands_that_it_names_exist():
    ids = {source.id for source in installed_plugins()}
    rows = packaged_table("nutch-plugins.tsv")
    for theirs, ours, _, note in rows:
        assert ours in ids if ours != "-" else theirs not in ids
        assert (
            set(
                re.findall(
                    r"\b(?:index|indexer|parsefilter|protocol|scoring)-\w+", note.replace("index-writers", "")
                )
            )
            <= ids
        )
    table = PAGE.read_text().partition("| For | Commands |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) <= {
        c.name for some in built_in_commands().values() for c in some
    }


def test_it_has_every_plugin_of_nutch():
    need(SHARED.is_dir(), "../shared")
    listed = (SHARED / "nutch/behaviour.md").read_text().partition("## 19.")[2]
    theirs = set(re.findall(r"^\| ([a-z][\w-]+)", listed, re.M))
    assert {row[0] for row in packaged_table("nutch-plugins.tsv")} == theirs | {"-"}


def test_the_examples_of_the_content_page(crawl, serve, tmp_path):
    from cobnut.core.tools.tree import path_for

    site = serve({"/": html("Home", "vacuum", "/tag/1", "/tag/2"), "/tag/1": "1", "/tag/2": "2"})
    crawl(site.url()).close()
    page = (ROOT / "docs/content.md").read_text()
    names = re.findall(r"^\| `(http.*?)` \| `(.*?)` \|$", page, re.M)
    assert len(names) == 4 and all(path_for(url) == name for url, name in names)
    page = page.replace("https://example.org", site.origin).replace("/home/me", str(tmp_path))
    blocks = defaultdict(str)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        blocks[language] += code
    options = {"cwd": tmp_path, "env": with_cobnut_on_path(tmp_path), "text": True}
    printed = subprocess.check_output(["bash", "-ec", blocks["sh"]], **options)
    assert blocks["text"] in printed and "1. Home" in printed and "title :\tHome" in printed
    assert subprocess.check_output([sys.executable, "-c", blocks["python"]], **options).startswith("Home [{")


def test_a_whole_life_cycle(tmp_path):
    golden = SHARED / "nutch/golden"
    need(golden.is_dir() and os.geteuid() == 0, "../shared and root")
    # What the dump holds is compared with what the site serves, while the site is up.
    compare = """
import json, pathlib, urllib.request
folder = pathlib.Path("crawl/out/files")
(names,) = [json.loads(path.read_text()) for path in folder.glob("*.json")]
for name, url in names.items():
    assert (folder / name).read_bytes() == urllib.request.urlopen(url).read(), url
print(len(names), "files are as served")
"""
    script = '"$0" "$TESTWEB_SEEDS" crawl && "$1" -c "$2"'
    command = ["bash", "-c", script, ROOT / "docs/examples/nutch-life-cycle.sh", sys.executable, compare]
    printed = subprocess.check_output(
        [SHARED / "testweb", "run", "--sites", "git", "--", *command],
        cwd=tmp_path,
        env=with_cobnut_on_path(tmp_path) | {"NUTCH_CONF_DIR": str(golden / "conf")},
        text=True,
    )
    assert "TOTAL urls:\t170\n" in printed and "154 files are as served" in printed
    out = tmp_path / "crawl/out"
    assert "/git.html" in (out / "top/part-r-00000").read_text().splitlines()[0]
    assert "127.0.4.1" in (out / "hosts/part-r-00000").read_text()
    assert len((out / "warc/index.cdxj").read_text().splitlines()) == 155
    assert "git-rebase.html" in cobnut("search", tmp_path / "crawl", "rebase").stdout


if __name__ == "__main__":
    PAGE.write_text(fresh_page())
