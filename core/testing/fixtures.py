"""pytest fixtures for plugin authors. Nothing slow is imported until a test asks for one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

if TYPE_CHECKING:
    from cobnut.core import Crawler
    from cobnut.extension_points import Counters, Page

    from .site import Site

_QUICK = {"fetcher.server.delay": 0, "dag.engine": "inline"}


class Crawled(NamedTuple):
    """What `cobnut_crawl` returns: the pages by URL, the counters of all rounds, and the open crawler."""

    pages: dict[str, Page]
    counters: Counters
    crawler: Crawler


@pytest.fixture
def cobnut_site() -> Iterator[Site]:
    """A site on loopback: / links to /about, /blog/first and /notes.txt. Change its `pages` as you like."""
    from .site import Reply, Site

    links = '<a href="/about">About</a> <a href="/blog/first">Blog</a> <a href="/notes.txt">Notes</a>'
    with Site() as site:
        site.pages["/"] = f"<title>Home</title><h1>Welcome</h1>{links}"
        site.pages["/about"] = "<title>About</title><p>We grow hazelnuts."
        site.pages["/blog/first"] = '<title>First post</title><p>The harvest is in. <a href="/">Home</a>'
        site.pages["/notes.txt"] = Reply("Prune in winter.", headers={"Content-Type": "text/plain"})
        yield site


@pytest.fixture
def cobnut_crawl(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., Crawled]]:
    """cobnut_crawl(*seeds, plugins=[], settings={}, conf=folder, rounds=N) crawls into a temporary folder.

    It runs in this process with no delay, and continues the same crawl if it is called again. A plugin that
    raises fails the test, unless `allow_failures=True`.
    """
    from cobnut.core import Crawler
    from cobnut.extension_points import Counters

    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "NUTCH_CONF_DIR":
            monkeypatch.delenv(name)

    def crawl(
        *seeds: str,
        settings: Mapping[str, object] = {},
        rounds: int | None = None,
        allow_failures: bool = False,
        **options: Any,
    ) -> Crawled:
        crawler = stack.enter_context(Crawler(tmp_path / "crawl", settings={**_QUICK, **settings}, **options))
        counters = Counters.total(report.counters for report in crawler.crawl(seeds, rounds))
        if (failures := counters.get("plugin_failures")) and not allow_failures:
            pytest.fail(f"plugins raised (--log-level=DEBUG shows where): {failures}", pytrace=False)
        return Crawled({page.url: page for page in crawler.pages()}, counters, crawler)

    with ExitStack() as stack:
        yield crawl
