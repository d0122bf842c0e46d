"""When a queue may send its next request. Times are `time.monotonic()` seconds."""

import math
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

import attrs

MAX_PENALTY = 60.0
QUICK_SECONDS = 0.1
_MAX_REST = 30 * 86_400.0
_MAX_STRAIN = 10.0
_NORMAL_LATENCY = 0.5
# Servers log in whole milliseconds, and must not see a gap that rounds to less than the delay.
_MARGIN = 0.002


@attrs.define
class Pace:
    """The delay runs from the start of each request and again from its end, at any concurrency."""

    base_delay: float
    last: float
    """When the last request started or ended."""
    crawl_delay: float = 0.0
    penalty: float = 0.0
    """Doubles each time the host says it is overloaded, and halves with each good answer."""
    rest_until: float = 0.0
    latency: float = 0.0
    usual_latency: float | None = None
    last_quick: float = -math.inf
    """When it last answered within `QUICK_SECONDS`."""

    @property
    def delay(self) -> float:
        # A host that has become much slower than it was gets that much longer to recover.
        strain = self.latency - max(_NORMAL_LATENCY, 2 * (self.usual_latency or 0.0))
        return max(self.base_delay + min(max(strain, 0.0), _MAX_STRAIN), self.crawl_delay, self.penalty)

    def wait(self, now: float) -> float:
        """Seconds until the next request may start."""
        delay = self.delay
        return max(self.last + delay + (_MARGIN if delay else 0.0), self.rest_until) - now

    def answered(self, seconds: float | None) -> None:
        """The host gave a proper answer: after this long, if that says anything about it."""
        self.penalty = self.penalty / 2 if self.penalty > 0.1 else 0.0
        if seconds is None:
            return
        if seconds <= QUICK_SECONDS:
            self.last_quick = self.last
        self.latency = seconds if self.usual_latency is None else (self.latency + seconds) / 2
        # The usual latency drifts upwards, so a host that stays slow is in time taken as it is.
        usual = seconds if self.usual_latency is None else self.usual_latency
        self.usual_latency = min(self.latency, usual + (self.latency - usual) / 50)

    def overloaded(self, *, again: bool) -> None:
        """The host answered 429 or 503. `again`: for the same URL, which says no more about the host."""
        least = max(2 * self.base_delay, 1.0)
        self.penalty = min(max(self.penalty * (1 if again else 2), least), MAX_PENALTY)


def retry_after(value: str | None, date: str | None = None) -> float:
    """The seconds that a Retry-After header asks for (RFC 9110 10.2.3); 0 if it makes no sense."""
    if not value:
        return 0.0
    try:
        if value.replace(".", "", 1).isdigit():
            seconds = float(value)
        else:
            # Measured on the server's own clock where it gives one, since ours may differ.
            seconds = _http_date(value) - (_http_date(date) if date else time.time())
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), _MAX_REST)


def _http_date(text: str) -> float:
    moment = parsedate_to_datetime(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
