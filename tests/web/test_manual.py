"""docs/limits.md and docs/real-web.md say what is so."""

import re
import shlex

from web.routes import fan

from cobnut.core.runtime import Runtime
from support import ROOT, cobnut


def test_the_limits_are_the_defaults():
    conf = Runtime.load([]).conf
    limits = re.findall(r"\| ([\d,]+) \| `([\w.]+)` \|", (ROOT / "docs/limits.md").read_text())
    assert len(limits) > 10
    assert {name: int(limit.replace(",", "")) for limit, name in limits} == {
        name: conf.get_float(name) for _, name in limits
    }


def test_the_commands_run(serve, crawl, tmp_path):
    site = serve(fan(1))
    crawl(site.url())
    commands = re.findall(r"(?m)^cobnut (.*)", (ROOT / "docs/real-web.md").read_text())
    assert len(commands) == 4
    for command in commands:
        arguments = shlex.split(command.replace("https://example.org", site.origin))
        cobnut(*arguments, "-Dfetcher.server.delay=0", "-Ddag.engine=inline", cwd=tmp_path)
    assert sorted(site.paths) == ["/", "/", "/0", "/0", "/sitemap.xml"]
