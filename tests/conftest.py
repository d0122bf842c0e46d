import itertools
import logging
import os
from contextlib import ExitStack

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from cobnut.core.testing import Site
from support import QUICK

# The same examples in every run, however busy the machine is.
hypothesis.settings.register_profile(
    "steady", derandomize=True, database=None, deadline=None, suppress_health_check=["too_slow"]
)
hypothesis.settings.load_profile("steady")
# Hypothesis also draws on the literals of our modules, but only of those that earlier tests have imported.
providers.is_local_module_file = lambda path: False


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, and each worker must collect the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "NUTCH_CONF_DIR":
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _plain_logging():
    """The command line sets up logging for its whole process, which must not reach the next test."""
    yield
    log = logging.getLogger("cobnut")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def serve():
    """Starts a site for the length of the test. Each is a host of its own."""
    numbers = itertools.count(1)
    with ExitStack() as stack:
        yield lambda pages=None, **options: stack.enter_context(
            Site(pages, **{"host": f"127.0.0.{next(numbers)}", **options})
        )


@pytest.fixture
def crawl(tmp_path):
    """Crawls from these seeds to the end, with no delay, and returns the open `Crawler`.

    Called again, it continues the same crawl. Tasks run in this process unless `dag.engine` says otherwise.
    """
    from cobnut.core import Crawler

    with ExitStack() as stack:

        def run(*seeds, settings=None, plugins=(), conf=None, folder="crawl", rounds=None, **options):
            settings = {**QUICK, "dag.engine": "inline", **(settings or {})}
            crawler = Crawler(tmp_path / folder, conf=conf, settings=settings, plugins=plugins)
            stack.enter_context(crawler)
            if seeds:
                crawler.inject(seeds)
            crawler.reports = list(crawler.rounds(rounds, **options))
            return crawler

        yield run
