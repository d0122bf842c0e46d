"""Makes one request through a protocol plugin, when the queue's pace allows it."""

import asyncio
import inspect
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import attrs

from cobnut.core.calls import PluginFailure
from cobnut.core.runtime import Runtime
from cobnut.extension_points import CobnutError, FetchError, Protocol, Request, Response

from .pace import retry_after
from .policy import Policy
from .queues import Postponed, Queue
from .records import OVERLOADED, Exchange

_HELD_SECONDS = 0.5

is_nested = ContextVar("is_nested", default=False)
"""Whether a protocol is asking, in the course of its own request. Such requests go to a plain protocol."""
is_plain = ContextVar("is_plain", default=False)
"""Whether the request goes to a plain protocol in any case."""


class Client:
    def __init__(self, runtime: Runtime, policy: Policy) -> None:
        self._policy = policy
        # Those that narrow what they handle come first; otherwise a later one replaces an earlier.
        ranked = sorted(runtime.chain(Protocol), key=lambda protocol: protocol.overrides(Protocol, "handles"))
        self._protocols = ranked[::-1]
        self._plain = [p for p in self._protocols if not p.overrides(Protocol, "handles")]
        self._blocking = {p.id for p in self._protocols if not inspect.iscoroutinefunction(p.fetch)}
        self._threads = ThreadPoolExecutor(policy.in_flight)
        self._slots = asyncio.Semaphore(policy.in_flight)
        self._nested_slots = asyncio.Semaphore(policy.in_flight)
        self.is_open = False
        """Whether a round is under way. Between rounds, requests may finish but none starts."""
        self.is_held = False

    def open(self) -> None:
        for protocol in self._protocols:
            with suppress(Exception):  # its first request will meet the same fault, and report it
                protocol.warm_up()

    def protocol_for(self, url: str) -> Protocol | None:
        protocols = self._plain if is_nested.get() or is_plain.get() else self._protocols
        return next((protocol for protocol in protocols if protocol.handles(url)), None)

    def is_plain(self, url: str) -> bool:
        return len(self._plain) == len(self._protocols) or self.protocol_for(url) in self._plain

    async def request(
        self, queue: Queue, request: Request, *, again: bool = False, has_turn: bool = False
    ) -> Exchange:
        """Wait for the queue's turn and ask. `again` says that this URL has just failed."""
        protocol = self.protocol_for(request.url)
        if protocol is None:
            return Exchange(
                None, FetchError("no protocol plugin", request.url.partition(":")[0], retry=False), 0, {}
            )
        pace = queue.pace
        slots = self._nested_slots if is_nested.get() else self._slots
        async with queue.nested_slots if is_nested.get() else queue.slots:
            await self._take_turn(queue, slots, polite=protocol.polite and not has_turn)
            pace.last = started = time.monotonic()
            try:
                response, error = await self._fetch(protocol, request), None
            except FetchError as failure:
                response, error = None, failure
            finally:
                slots.release()
                pace.last = time.monotonic()
        headers = {name.lower(): value for name, value in reversed(response.headers)} if response else {}
        exchange = Exchange(response, error, pace.last - started, headers, protocol.id)
        if exchange.code in OVERLOADED:
            pace.overloaded(again=again)
        elif response:
            # Neither a small static file nor a browser's rendering shows how fast the host's pages come.
            is_typical = request.subrequest is None and not request.url.endswith("/robots.txt")
            pace.answered(exchange.seconds if is_typical else None)
        if response and exchange.code < 500 and exchange.code != 429:
            queue.progressed = pace.last
        if exchange.code >= 300 and (rest := retry_after(headers.get("retry-after"), headers.get("date"))):
            pace.rest_until = max(pace.rest_until, pace.last + rest)
        return exchange

    async def close(self) -> None:
        closers: list[Callable[[], Any]] = [protocol.close for protocol in self._protocols]
        closing = (c() if inspect.iscoroutinefunction(c) else asyncio.to_thread(c) for c in closers)
        await asyncio.gather(*closing, return_exceptions=True)
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _take_turn(self, queue: Queue, slots: asyncio.Semaphore, *, polite: bool) -> None:
        """Return with one of the fetcher's slots, at a moment when the queue may send."""
        pace = queue.pace
        while True:
            await slots.acquire()
            now = time.monotonic()
            wait = pace.wait(now) if polite else 0.0
            if self.is_held and not is_nested.get():
                wait, queue.progressed = max(wait, _HELD_SECONDS), now  # the host is not to blame
            is_open = self.is_open or is_nested.get()
            if is_open and wait <= 0:
                return
            slots.release()
            if not is_open or pace.rest_until - now > self._policy.max_rest:
                raise Postponed
            await asyncio.sleep(max(wait, 0.001))

    async def _fetch(self, protocol: Protocol, request: Request) -> Response:
        deadline = self._policy.deadline
        fetch: Callable[[Request], Any] = protocol.fetch
        timeout = asyncio.timeout(None if math.isinf(deadline) else deadline)
        try:
            async with timeout:
                if protocol.id in self._blocking:
                    response = await asyncio.get_running_loop().run_in_executor(self._threads, fetch, request)
                else:
                    response = await fetch(request)
            if not isinstance(response, Response) or not isinstance(response.body, bytes):
                raise TypeError("fetch() must return a Response whose body is bytes")
        except (FetchError, CobnutError):
            raise
        except Exception as error:
            if timeout.expired():
                raise FetchError("too slow", f"over {deadline:g} s (http.time.limit)", retry=False) from None
            failure = PluginFailure(protocol, request.url, error)
            raise FetchError(failure.reason, repr(error), retry=False) from error
        if len(response.body) > request.max_bytes:
            return attrs.evolve(response, body=response.body[: int(request.max_bytes)], truncated="length")
        return response
