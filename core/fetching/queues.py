"""The fetcher's state: URLs waiting in queues, and what is known of each origin."""

import asyncio
import time
from collections import deque
from typing import Any

import attrs

from cobnut.extension_points import host_of

from .pace import QUICK_SECONDS, Pace
from .robots import Robots

_LAG_SECONDS = 1.0
_MUCH_SLOWER = 5


class Postponed(Exception):
    """The URL cannot be requested in this round. It gets no record, and so stays due."""


@attrs.define
class Item:
    """A URL to fetch. `row` has the fetch list's columns."""

    row: dict[str, Any]
    request_url: str
    """What to ask for. It differs from the row's URL where a server insists on another spelling."""
    not_before: float = 0.0
    chain: tuple[str, ...] = ()
    """The URLs whose redirects led here within this round."""
    got_cookie: bool = False


@attrs.define(eq=False)
class Queue:
    """The URLs of one host, domain or IP address."""

    key: str
    pace: Pace
    slots: asyncio.Semaphore
    nested_slots: asyncio.Semaphore
    """For the requests that a page makes while it holds one of `slots`."""
    items: deque[Item] = attrs.Factory(deque)
    runners: int = 0
    progressed: float = 0.0
    """When it was last given work while idle, or last got a useful answer."""
    attempts: dict[str, int] = attrs.Factory(dict)
    """Failed attempts at the URLs that are to be tried again."""
    fruitful: bool = False
    """Whether it has fetched anything in this round, and so may have more to do in the next."""

    def lags(self, now: float, others_latency: float) -> bool:
        """Whether it is stuck, or will need much longer than the configured delay and other hosts do."""
        pace = self.pace
        step = max(pace.latency + pace.delay, now - self.progressed + max(pace.wait(now), 0))
        if step > pace.base_delay + _LAG_SECONDS:
            return True
        is_slow = pace.latency > max(_MUCH_SLOWER * others_latency, pace.base_delay / 2, QUICK_SECONDS)
        # A pause of this process makes one answer slow, for each request in flight, but not several in turn.
        is_slow &= now - pace.last_quick > 3 * pace.latency
        return is_slow and len(self.items) * pace.latency > 2 * _LAG_SECONDS * self.runners


@attrs.define(eq=False)
class Origin:
    """A scheme, host and port. Times are in milliseconds since the epoch."""

    name: str
    queue: Queue
    robots: Robots | None = None
    robots_at: int = 0
    robots_failures: int = 0
    robots_lock: asyncio.Lock = attrs.Factory(asyncio.Lock)
    failures: int = 0
    """Requests in a row that got no answer."""
    wasted: float = 0.0
    """The seconds that those took, for URLs that had not failed before."""
    off_until: int = 0
    reason: str | None = None
    """Why it is put off or resting."""
    noted: bool = False
    """Whether this round has recorded that."""

    @property
    def host(self) -> str:
        return host_of(self.name)

    def state(self) -> dict[str, Any]:
        """The columns of a fetch record that the host database keeps."""
        pace = self.queue.pace
        rest = pace.rest_until - time.monotonic()
        return {
            "origin": self.name,
            "rest_until": int((time.time() + rest) * 1000) + 1 if rest > 0 else 0,
            "off_until": self.off_until,
            "penalty": pace.penalty,
            "crawl_delay": self.robots.crawl_delay if self.robots else 0.0,
            "host_reason": self.reason if self.off_until else "Retry-After" if rest > 0 else None,
        }
