import json
import socket
import subprocess
from contextlib import ExitStack

import pytest

from support import COBNUT, cobnut


@pytest.fixture
def crawl(crawl):
    """The usual crawl under the name `mybot`, with what most of these tests look at."""

    def run(*seeds, settings=None, **options):
        crawler = crawl(*seeds, settings={"http.agent.name": "mybot", **(settings or {})}, **options)
        crawler.got = {page.url: page for page in crawler.pages()}
        crawler.status = {datum.url: datum.status.label for datum in crawler.urls()}
        crawler.count = lambda *name: sum(report.counters.value(*name) for report in crawler.reports)
        crawler.find = lambda query: sorted(hit.url for hit in crawler.search(query, 1000))
        return crawler

    return run


@pytest.fixture
def start():
    """Starts the command line in a process group of its own, as a shell does."""
    with ExitStack() as stack:

        def run(*arguments):
            command = [*COBNUT, *map(str, arguments)]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture
def exported():
    def rows(folder, what="pages"):
        lines = cobnut("export", folder, "--what", what).stdout.splitlines()
        return {row["url"]: row for row in map(json.loads, lines)}

    return rows


@pytest.fixture
def dead_host():
    """The URL of a port that we hold and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.200", 0))
        yield f"http://127.0.0.200:{held.getsockname()[1]}/"
