"""What the tests of third-party plugins share."""

import json
import re

from . import ROOT, cobnut

MANUAL = (ROOT / "docs/plugins.md").read_text()
EXAMPLES = sorted(file.parent for file in ROOT.glob("docs/examples/*/pyproject.toml"))


def including(*ids):
    return {"plugin.includes": "|".join(["${plugin.includes}", *ids])}


def blocks(text, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def listed(*options, **more):
    return [json.loads(line) for line in cobnut("plugins", "--json", *options, **more).stdout.splitlines()]


def exported(folder):
    return {row["url"]: row for row in map(json.loads, cobnut("export", folder).stdout.splitlines())}
