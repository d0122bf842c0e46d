"""Shows how a crawl is going: a live line on a terminal, and now and then a plain line elsewhere."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from cobnut.core.crawler import Crawler
from cobnut.core.dag import Run
from cobnut.extension_points import Counters

_RATE_SECONDS = 10.0


class Meter:
    """Listens to the executor, and describes the run so far every `period` seconds."""

    def __init__(self, show: Callable[[str], object], period: float, most_pages: float) -> None:
        self._show = show
        self._period = period
        self._most_pages = most_pages
        self._earlier = Counters()
        self._samples = deque([(time.monotonic(), 0)])

    def __call__(self, run: Run) -> None:
        now = time.monotonic()
        if run.ended:
            self._earlier.merge(run.counters)
        elif now - self._samples[-1][0] >= self._period:
            live = run.live_counters()
            done = self._earlier.value("fetcher", "done") + live.value("fetcher", "done")
            self._samples.append((now, done))
            while len(self._samples) > 2 and now - self._samples[0][0] > _RATE_SECONDS:
                self._samples.popleft()
            since, before = self._samples[0]
            rate = (done - before) / (now - since)
            due = max(live.value("generator", "due"), live.value("generator", "urls_selected"))
            pages = self._earlier.value("fetcher", "pages") + live.value("fetcher", "pages")
            queued = int(max(min(due - live.value("fetcher", "done"), self._most_pages - pages), 0))
            errors = self._earlier.value("errors") + live.value("errors")
            left = f"{timedelta(seconds=round(queued / rate))} left" if rate and queued else None
            busy = " ".join(dict.fromkeys(attempt.vertex for attempt in run.attempts if not attempt.ended))
            facts = [
                f"{rate:,.1f} pages/s",
                f"{done:,} done",
                f"{queued:,} queued",
                f"{errors:,} failed",
                left,
                busy,
            ]
            self._show(" | ".join(filter(None, facts)))


@contextmanager
def progress(crawler: Crawler) -> Iterator[None]:
    most_pages = crawler.conf.get_limit("crawl.max.pages")
    with ExitStack() as stack:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            status = stack.enter_context(Console(stderr=True).status("starting"))
            crawler.listen(Meter(lambda line: status.update(Text(line)), 0.25, most_pages))
        else:
            crawler.listen(Meter(lambda line: print(line, file=sys.stderr), _RATE_SECONDS, most_pages))
        yield
