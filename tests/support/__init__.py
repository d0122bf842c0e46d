"""What tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
COBNUT = [sys.executable, "-m", "cobnut.core"]
QUICK = {"fetcher.server.delay": 0, "fetcher.threads.per.queue": 4}
"""Settings for a crawl that does not wait."""


def need(condition, what):
    """Skip the test where something is missing, except in CI, which must provide everything."""
    if not condition:
        (pytest.fail if os.environ.get("COBNUT_CI") else pytest.skip)(f"needs {what}")


def cobnut(*arguments, status=0, **options):
    """Run the command line, check its exit status (None: any), and return the finished process."""
    done = subprocess.run([*COBNUT, *map(str, arguments)], capture_output=True, text=True, **options)
    assert status is None or done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr or "-v" in arguments, done.stderr
    return done


def html(title="", text="", *links, head=""):
    """A page with these links, each an href or an (href, anchor) pair."""
    pairs = [(link, "link") if isinstance(link, str) else link for link in links]
    anchors = " ".join(f'<a href="{href}">{anchor}</a>' for href, anchor in pairs)
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body><p>{text}</p>{anchors}"


def site_xml(folder, properties, name="nutch-site.xml"):
    """Write a conf folder's site file, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [f"<property><name>{k}</name><value>{v}</value></property>\n" for k, v in properties.items()]
    (folder / name).write_text(f"<configuration>\n{''.join(rows)}</configuration>\n", encoding="utf-8")
    return folder
