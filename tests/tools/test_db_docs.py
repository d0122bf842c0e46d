"""Runs the examples of docs/tools.md, in order."""

import re
import shlex
import shutil

from cobnut.core import Crawler
from cobnut.core.cli import main
from support import ROOT, html

DOCS = (ROOT / "docs/tools.md").read_text()


def test_the_examples_work(serve, crawl, tmp_path, monkeypatch):
    one, two = serve(), serve({"/": html("Two")})
    one.pages["/"] = html("One", "text", two.url("/"))
    crawl(one.url("/"), two.url("/"))
    crawl(two.url("/"), folder="other")
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", DOCS, re.DOTALL)).splitlines():
        if line == "rm -r crawl/segments && mv merged crawl/segments":
            shutil.rmtree("crawl/segments")
            shutil.move("merged", "crawl/segments")
        else:  # cobnut's dump stands in for Nutch's
            words = shlex.split(line.replace("old/", "crawl/"))[1:]
            assert main([*words, "-Ddag.engine=inline"]) == 0, line
    assert (tmp_path / "hosts/part-r-00000").read_text().count("\n") == 2
    with Crawler("both") as both, Crawler("moved") as moved:
        assert sorted(page.title for page in both.pages()) == ["One", "Two"]
        assert len(list(moved.urls())) == 2


def test_the_methods_exist():
    methods = re.findall(r"(?m)\| `(\w+)\(.*\)` \|$", DOCS)
    assert methods and all(hasattr(Crawler, name) for name in methods)
