"""Each rule file in docs/urls.md gives the results in the table below it."""

import re

import pytest

from cobnut.core.testing import make_plugin
from support import ROOT

MANUAL = (ROOT / "docs/urls.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r'title="(.*?)"\n(.*?)```\n\n(.*?)\n\n', MANUAL, re.DOTALL)


@pytest.mark.parametrize(("filename", "rules", "table"), EXAMPLES, ids=[name for name, *_ in EXAMPLES])
def test_example(tmp_path, filename, rules, table):
    (tmp_path / filename).write_text(rules)
    plugin = make_plugin(re.search(rf"\| `(\S+)` \| `{filename}`", MANUAL)[1], conf=tmp_path)
    rows = re.findall(r"\| `(.*?)` \| `?(.*?)`? \|", table)
    assert rows
    for url, result in rows:
        answer = plugin.normalize(url, "default") if filename.endswith(".xml") else plugin.filter(url)
        assert answer == {"accepted": url, "rejected": None}.get(result, result)
