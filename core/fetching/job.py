"""One fetch task's share of a round."""

import asyncio
import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import attrs

from cobnut.core.scope import Judge

Row = dict[str, Any]


@attrs.frozen
class Job:
    rows: Sequence[Row]
    """The URLs to fetch, best first."""
    hosts: Sequence[Row]
    """What the host database knew of their origins."""
    judge: Judge
    quiet_since: float
    """A `time.monotonic()` moment after which no other process has asked any of these hosts."""
    robots_since: int
    owns: Callable[[str], bool]
    """Whether a queue belongs to this task."""
    stopping: Callable[[], bool]
    known: Callable[[list[str]], Mapping[str, int]] = lambda urls: {}
    """The statuses of those redirect targets that the crawl database has a schedule for."""
    done: Collection[str] = ()
    """The URLs that an earlier attempt fetched."""
    redirects: Sequence[Row] = ()
    """That attempt's redirects, whose targets may still be owed."""
    delays: Mapping[str, float] = attrs.Factory(dict)
    """By queue, the delays that replace the configured one."""
    ends_at: float = math.inf
    has_next_round: bool = False
    """If so, slow hosts do not hold this one up: what they have in flight finishes in the next."""
    others_wait: threading.Event = attrs.Factory(threading.Event)
    """Set once another task has fetched its share, and waits for this one."""


class KnownUrls:
    """Asks the crawl database about redirect targets, many at a time and off the event loop."""

    def __init__(self, lookup: Callable[[list[str]], Mapping[str, int]], listed: Mapping[str, int]) -> None:
        self._lookup = lookup
        self._lock = asyncio.Lock()
        self._asked: list[str] = []
        self._answers: dict[str, int | None] = dict(listed)

    async def status(self, url: str) -> int | None:
        self._asked.append(url)
        async with self._lock:
            if url not in self._answers:
                urls, self._asked = [asked for asked in set(self._asked) if asked not in self._answers], []
                known = await asyncio.to_thread(self._lookup, urls)
                self._answers |= {asked: known.get(asked) for asked in urls}
        return self._answers[url]
