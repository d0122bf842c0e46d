"""Decides whether an origin may be asked now: by its robots.txt, and by how its last requests went."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from cobnut.core.store.segment import Kind, Outcome, now_ms
from cobnut.extension_points import origin_of, resolve

from . import robots
from .outbox import Outbox, Record
from .pace import MAX_PENALTY
from .policy import Policy
from .queues import Origin, Postponed
from .records import Exchange, blank_record
from .robots import Robots, Rule

ROBOTS_LIFE_MS = 24 * 3600 * 1000
"""RFC 9309 2.4."""

_PATIENCE_SECONDS = 150.0
_FORBID_ALL = b"User-agent: *\nDisallow: /\n"

Ask = Callable[[str, float, bool], Awaitable[Exchange]]
"""Requests a URL politely, given a size limit and whether it has just failed."""


class Permission:
    def __init__(self, policy: Policy, outbox: Outbox, ask: Ask) -> None:
        self._policy = policy
        self._outbox = outbox
        self._ask = ask
        self.robots_since = 0
        """A robots.txt read before this time is stale, however young."""

    async def refusal(self, origin: Origin, url: str) -> Rule | None:
        """The robots.txt rule that forbids the URL, if any. Raises `Postponed` if the origin is put off."""
        if not origin.off_until and self._is_stale(origin):
            async with origin.robots_lock:
                while not origin.off_until and self._is_stale(origin):
                    await self._read_robots(origin)
        if origin.off_until:
            raise Postponed
        return origin.robots.refusal(url) if origin.robots else None

    def adopt(self, origin: Origin, body: bytes, read_at: int) -> None:
        """Go by this robots.txt from now on."""
        origin.robots, origin.robots_at = Robots(body, self._policy.agents), read_at
        delay, pace = origin.robots.crawl_delay, origin.queue.pace
        if delay > self._policy.max_crawl_delay:
            self._put_off(origin, f"Crawl-delay of {delay:g} s (fetcher.max.crawl.delay)")
        elif delay:
            pace.crawl_delay = max(pace.crawl_delay, delay, self._policy.min_crawl_delay)

    def observe(self, origin: Origin, exchange: Exchange, *, failed_before: bool) -> None:
        """Take note of how a page's request went."""
        origin.failures = 0 if exchange.response else origin.failures + 1
        # URLs that are known to be bad do not count, or they would keep a host's good ones waiting for ever.
        origin.wasted = 0.0 if exchange.response else origin.wasted + exchange.seconds * (not failed_before)
        if origin.queue.pace.penalty > MAX_PENALTY / 2 and exchange.is_passing:
            self._put_off(origin, f"it keeps answering HTTP {exchange.code}")
        elif origin.wasted > _PATIENCE_SECONDS and math.isfinite(self._policy.max_failures):
            origin.wasted = 0.0
            self._put_off(origin, f"page after page fails ({exchange.error})")
        elif origin.failures >= self._policy.max_failures:
            # A few dead URLs do not make a dead host. Asking for robots.txt again tells which it is.
            origin.failures = origin.robots_at = 0
            if self._policy.skips_robots(origin.host):
                self._put_off(origin, str(exchange.error))

    def note(self, origin: Origin) -> None:
        """Record, once a round, that the origin is resting or put off."""
        state = origin.state()
        if state["host_reason"] and not origin.noted:
            origin.noted = True
            self._outbox.put(blank_record(Kind.NOTE, Outcome.RETRY) | state | {"url": origin.name})

    def _put_off(self, origin: Origin, reason: str) -> None:
        origin.off_until, origin.reason = now_ms() + self._policy.put_off_ms, reason

    def _is_stale(self, origin: Origin) -> bool:
        fresh = origin.robots_at >= max(self.robots_since, now_ms() - ROBOTS_LIFE_MS)
        return not fresh and not self._policy.skips_robots(origin.host)

    async def _read_robots(self, origin: Origin) -> None:
        """One attempt. Until one succeeds nothing else is requested (RFC 9309 2.3.1.4)."""
        policy = self._policy
        url = f"{origin.name}/robots.txt"
        exchange = await self._follow(url, again=origin.robots_failures > 0)
        record: Record = exchange.record() | {"kind": Kind.ROBOTS.value, "url": url}
        body = self._rules_in(exchange)
        if body is not None:
            origin.robots_failures = 0
            self.adopt(origin, body, record["fetched_at"])
            record.update(outcome=Outcome.SUCCESS.value, cause=None, reason=None, robots=body, size=len(body))
        else:
            origin.robots_failures += 1
            record.update(outcome=Outcome.RETRY.value, reason=record["reason"] or "connection lost")
            if origin.robots_failures > policy.robots_retries or not exchange.is_passing:
                origin.robots_failures = 0
                self._put_off(origin, record["reason"] + (" for robots.txt" if exchange.response else ""))
        self._outbox.put(record | origin.state())
        if origin.robots_failures:
            await asyncio.sleep(0.25 * 2**origin.robots_failures)

    async def _follow(self, url: str, *, again: bool) -> Exchange:
        """Redirects are followed across hosts too (RFC 9309 2.3.1.2)."""
        exchange = await self._ask(url, robots.MAX_BYTES, again)
        for _ in range(self._policy.robots_redirects):
            if exchange.outcome not in (Outcome.REDIR_PERM, Outcome.REDIR_TEMP):
                break
            try:
                url = resolve(url, exchange.headers["location"])
            except ValueError:
                break
            if not origin_of(url).startswith(("http:", "https:")):
                break
            exchange = await self._ask(url, robots.MAX_BYTES, again)
        return exchange

    def _rules_in(self, exchange: Exchange) -> bytes | None:
        """The rules that an answer amounts to, or None if the file is unreachable."""
        response = exchange.response
        if response is None:
            return None
        if exchange.outcome is Outcome.SUCCESS:
            if response.truncated == "length":
                # Half a rule would be another rule.
                return response.body[: max(map(response.body.rfind, b"\r\n")) + 1]
            return None if response.truncated else response.body
        if exchange.is_passing and self._policy.robots_defers:
            return None
        return _FORBID_ALL if exchange.code == 403 and not self._policy.robots_403_allows else b""
