"""Makes one request through a protocol plugin, when the queue's pace allows it."""

import asyncio
import inspect
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import attrs

from cobnut.core.calls import PluginFailure
from cobnut.core.runtime import Runtime
from cobnut.extension_points import CobnutError, FetchError, Protocol, Request, Response

from .pace import retry_after
from .policy import Policy
from .queues import Postponed, Queue
from .records import OVERLOADED, Exchange


class Client:
    def __init__(self, runtime: Runtime, policy: Policy) -> None:
        self._policy = policy
        self._protocols = sorted(
            # Those that narrow what they handle come first; otherwise a later one replaces an earlier.
            reversed(runtime.chain(Protocol)),
            key=lambda protocol: not protocol.overrides(Protocol, "handles"),
        )
        self._blocking = {p.id for p in self._protocols if not inspect.iscoroutinefunction(p.fetch)}
        self._threads = ThreadPoolExecutor(policy.in_flight)
        self._slots = asyncio.Semaphore(policy.in_flight)
        self.is_open = False
        """Whether a round is under way. Between rounds, requests may finish but none starts."""

    def open(self) -> None:
        for protocol in self._protocols:
            with suppress(Exception):  # its first request will meet the same fault, and report it
                protocol.warm_up()

    def protocol_for(self, url: str) -> Protocol | None:
        return next((protocol for protocol in self._protocols if protocol.handles(url)), None)

    async def request(self, queue: Queue, request: Request, *, again: bool = False) -> Exchange:
        """Wait for the queue's turn and ask. `again` says that this URL has just failed."""
        protocol = self.protocol_for(request.url)
        if protocol is None:
            return Exchange(
                None, FetchError("no protocol plugin", request.url.partition(":")[0], retry=False), 0, {}
            )
        pace = queue.pace
        async with queue.slots:
            await self._take_turn(queue, polite=protocol.polite)
            pace.last = started = time.monotonic()
            queue.in_flight.append(started)
            try:
                response, error = await self._fetch(protocol, request), None
            except FetchError as failure:
                response, error = None, failure
            finally:
                self._slots.release()
                queue.in_flight.remove(started)
                pace.last = time.monotonic()
        headers = {name.lower(): value for name, value in reversed(response.headers)} if response else {}
        exchange = Exchange(response, error, pace.last - started, headers, protocol.id)
        if exchange.code in OVERLOADED:
            pace.overloaded(again=again)
        elif response:
            pace.answered(exchange.seconds)
        if exchange.code >= 300 and (rest := retry_after(headers.get("retry-after"), headers.get("date"))):
            pace.rest_until = max(pace.rest_until, pace.last + rest)
        return exchange

    async def close(self) -> None:
        await asyncio.gather(*(protocol.close() for protocol in self._protocols), return_exceptions=True)
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _take_turn(self, queue: Queue, *, polite: bool) -> None:
        """Return with one of the fetcher's slots, at a moment when the queue may send."""
        pace = queue.pace
        while True:
            await self._slots.acquire()
            now = time.monotonic()
            wait = pace.wait(now) if polite else 0.0
            if self.is_open and wait <= 0:
                return
            self._slots.release()
            if not self.is_open or pace.rest_until - now > self._policy.max_rest:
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
