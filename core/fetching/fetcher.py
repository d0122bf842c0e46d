"""Serves the queues. One fetcher lives in each fetch worker, with its event loop, for the whole crawl."""

import asyncio
import re
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import uvloop

from cobnut.core.gate import NOT_A_URL, shown
from cobnut.core.runtime import Runtime
from cobnut.core.scope import OUT_OF_SCOPE
from cobnut.core.store.segment import LIST, Kind, Outcome, now_ms
from cobnut.extension_points import FetchError, Request, Response, Status, host_of, origin_of, resolve

from .addresses import allow_any, require_public
from .client import Client, is_nested, is_plain
from .job import Job, KnownUrls, Row
from .outbox import Outbox, Record
from .pace import Pace
from .permission import Permission
from .policy import Policy, queue_of
from .queues import Item, Origin, Postponed, Queue
from .records import Exchange, add_body, blank_record

T = TypeVar("T")

_WATCH_SECONDS = 0.05
_NOINDEX = re.compile(r"noindex|(?<!:)none", re.IGNORECASE).search
_UNFETCHED = {"status": 1, "retries": 0, "modified_at": 0, "stored": False}
_UNFETCHED_NULLS = dict.fromkeys(("signature", "content_type", "etag", "last_modified"))


class Fetcher:
    """The loop has a thread of its own, so it keeps fetching while parts are written, and in a notebook."""

    def __init__(self, runtime: Runtime) -> None:
        self.outbox = Outbox()
        self._policy = Policy(runtime.conf)
        self._client = Client(runtime, self._policy)
        self._permission = Permission(self._policy, self.outbox, self._ask_plainly)
        self._queues: dict[str, Queue] = {}
        self._origins: dict[str, Origin] = {}
        self._runners: dict[asyncio.Task[None], Queue] = {}
        self._busy: set[str] = set()
        self._claimed: set[str] = set()
        self._job: Job
        self._known: KnownUrls
        self._idle = asyncio.Event()
        self._failure: BaseException | None = None
        self._loop = uvloop.new_event_loop()
        # Name lookups block a thread each, and dead name servers must not hold up the others.
        self._loop.set_default_executor(ThreadPoolExecutor(self._policy.in_flight))
        self._loop.call_soon(self._client.open)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def start(self, job: Job) -> Future[None]:
        """Begin a round. Take its records from `outbox` until that says there are no more."""
        attended = threading.Event()
        finished = self._submit(self._run(job, attended))
        attended.wait()
        return finished

    def hold(self, is_held: bool) -> None:
        """Start no requests for now, or go on. Those in flight finish."""
        self._client.is_held = is_held

    def close(self) -> None:
        self.outbox.leave()
        self._submit(self._cancel()).result()
        self._submit(self._client.close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _run(self, job: Job, attended: threading.Event) -> None:
        waiting = self.outbox.attend()
        attended.set()  # at once, since a full outbox blocks this loop until the task takes from it
        try:
            await self._load(job, waiting)
            await self._watch()
        finally:
            self._close_round()
            self.outbox.leave()

    async def _load(self, job: Job, waiting: set[str]) -> None:
        hops = {row["url"]: row["status"] for row in job.rows if row["status"] == Status.REDIR_TEMP}
        self._job, self._known = job, KnownUrls(job.known, hops)
        self._permission.robots_since = job.robots_since
        self._forget_idle({row["origin"] for row in job.rows})
        under_way = waiting | self._busy | set(job.done)
        # A page may be sent through a gate, such as one that sets a cookie, which is on the list itself.
        self._claimed = under_way | {row["url"] for row in job.rows if row["url"] not in hops}
        hosts = {host["origin"]: host for host in job.hosts}
        self._client.is_open, self._client.is_held = True, False
        for row in job.rows:
            origin = self._origins.get(row["origin"]) or self._restore(row, hosts.get(row["origin"]))
            if row["url"] not in under_way:
                self._enqueue(origin.queue, Item(row, row["url"]))
        for record in job.redirects:
            await self._follow(Item({name: record[name] for name in LIST}, record["url"]), record["location"])

    def _forget_idle(self, listed: set[str]) -> None:
        """Memory follows the round, not the crawl; the host database has what is forgotten here."""
        for name, origin in list(self._origins.items()):
            origin.noted = False
            if name not in listed and not origin.queue.runners:
                del self._origins[name]
            elif origin.off_until and name in listed:  # generate has judged that it is time to try again
                origin.off_until = origin.robots_at = 0
        used = {origin.queue for origin in self._origins.values()}
        now = time.monotonic()
        self._queues = {key: q for key, q in self._queues.items() if q in used or q.pace.wait(now) > 0}
        for queue in self._queues.values():
            queue.fruitful, queue.pace.base_delay = False, self._delay_of(queue.key)

    def _delay_of(self, queue: str) -> float:
        return self._job.delays.get(queue, self._policy.delay)

    def _restore(self, row: Row, host: Row | None) -> Origin:
        origin = self._add_origin(row["origin"], row["queue"])
        if host:
            pace = origin.queue.pace
            if now_ms() - host["last_request"] < 2 * self._policy.put_off_ms:
                pace.penalty = max(pace.penalty, host["penalty"])
            pace.rest_until = max(pace.rest_until, host["rest_until"] / 1000 - time.time() + time.monotonic())
            if host["robots"] is not None:
                self._permission.adopt(origin, host["robots"], host["robots_at"])
                if host["off_until"] or origin.off_until:  # it may have changed its mind, or died
                    origin.off_until = origin.robots_at = 0
        return origin

    def _add_origin(self, name: str, key: str) -> Origin:
        if key not in self._queues:
            pace = Pace(self._delay_of(key), self._job.quiet_since)
            slots, nested_slots = (asyncio.Semaphore(self._policy.per_queue) for _ in range(2))
            self._queues[key] = Queue(key, pace, slots, nested_slots)
        return self._origins.setdefault(name, Origin(name, self._queues[key]))

    async def _origin(self, url: str) -> Origin:
        if origin := self._origins.get(name := origin_of(url)):
            return origin
        return self._add_origin(
            name, await asyncio.to_thread(queue_of, host_of(url), self._policy.queue_mode)
        )

    async def _watch(self) -> None:
        """Wait for the round's end: when the queues are empty, time is up, or only laggards are left."""
        job = self._job
        while self._runners and not self._failure:
            if job.stopping():
                await self._cancel()
            elif time.monotonic() > job.ends_at or (job.has_next_round and self._only_laggards_left()):
                self._close_round()
                if job.has_next_round:
                    break
            self._idle.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), _WATCH_SECONDS)
        if failure := self._failure:
            self._failure = None
            await self._cancel()
            raise failure

    def _only_laggards_left(self) -> bool:
        """Whether hosts that may have more to do in the next round are waiting only for slow ones."""
        now = time.monotonic()
        if not all(queue.lags(now, 0.0) for queue in self._runners.values()):
            return False
        waiting = [q.pace.latency for q in self._queues.values() if q.fruitful and not q.runners]
        waiting += [0.0] * self._job.others_wait.is_set()
        usual = min(waiting, default=0.0)
        return bool(waiting) and all(queue.lags(now, usual) for queue in self._runners.values())

    def _close_round(self) -> None:
        self._client.is_open = False
        for queue in self._runners.values():
            queue.items.clear()

    async def _cancel(self) -> None:
        self._close_round()
        for runner in self._runners:
            runner.cancel()
        await asyncio.gather(*self._runners, return_exceptions=True)

    def _enqueue(self, queue: Queue, item: Item, *, first: bool = False) -> None:
        if not self._client.is_open:
            return
        queue.items.appendleft(item) if first else queue.items.append(item)
        self._add_runner(queue)

    def _add_runner(self, queue: Queue) -> None:
        if not queue.runners:
            queue.progressed = time.monotonic()
        if queue.runners < self._policy.per_queue:
            queue.runners += 1
            runner = asyncio.create_task(self._serve(queue))
            self._runners[runner] = queue
            runner.add_done_callback(self._runner_ended)

    def _runner_ended(self, runner: asyncio.Task[None]) -> None:
        queue = self._runners.pop(runner)
        queue.runners -= 1
        if not runner.cancelled() and runner.exception():
            self._failure = runner.exception()
        elif queue.items:  # one arrived between the runner's last look and now
            self._add_runner(queue)
        if self._failure or not self._runners:
            self._idle.set()

    async def _serve(self, queue: Queue) -> None:
        while queue.items:
            item = queue.items.popleft()
            url, origin = item.row["url"], self._origins[item.row["origin"]]
            self._busy.add(url)
            try:
                await self._visit(origin, item)
            except Postponed:
                self._permission.note(origin)
            finally:
                self._busy.discard(url)
            if len(queue.items) % 16 == 15:
                await asyncio.sleep(0)  # a protocol that never waits must not starve the others

    async def _ask(
        self,
        url: str,
        max_bytes: float,
        again: bool,
        conditions: Row | None = None,
        *,
        has_turn: bool = False,
        anonymous: bool = False,
    ) -> Exchange:
        headers = {"User-Agent": self._policy.user_agent, **(conditions or {})}
        check = allow_any if self._job.judge.scope.allows_private(url) else require_public
        subrequest = None if self._client.is_plain(url) else partial(self._subrequest, url, {url: conditions})
        request = Request(url, headers, max_bytes, check, subrequest, anonymous)
        return await self._client.request(
            (await self._origin(url)).queue, request, again=again, has_turn=has_turn
        )

    async def _ask_plainly(self, url: str, max_bytes: float, again: bool) -> Exchange:
        """For robots.txt: a protocol that renders it would wait for that same robots.txt."""
        token = is_plain.set(True)
        try:
            return await self._ask(url, max_bytes, again)
        finally:
            is_plain.reset(token)

    async def _subrequest(self, page: str, own: dict[str, Row | None], url: str) -> Response:
        """`page` is the URL that the protocol was asked for. `own` holds it until it has used that turn."""
        token = is_nested.set(True)
        try:
            if not url.startswith(("http:", "https:")):
                raise FetchError("not HTTP", retry=False)
            if await self._permission.refusal(await self._origin(url), url):
                raise FetchError("robots.txt", retry=False)
            has_turn, anonymous = url in own, origin_of(url) != origin_of(page)
            exchange = await self._ask(
                url, self._policy.max_bytes, False, own.pop(url, None), has_turn=has_turn, anonymous=anonymous
            )
        except Postponed:
            raise FetchError("host put off") from None
        finally:
            is_nested.reset(token)
        if exchange.response is None:
            raise exchange.error or FetchError("no answer")
        return exchange.response

    async def _visit(self, origin: Origin, item: Item) -> None:
        policy, queue, row, url = self._policy, origin.queue, item.row, item.row["url"]
        if item.not_before:
            await asyncio.sleep(item.not_before - time.monotonic())
        protocol = self._client.protocol_for(url)
        if (
            protocol
            and protocol.polite
            and (rule := await self._permission.refusal(origin, item.request_url))
        ):
            reason = f"forbidden by robots.txt, line {rule.line}: {rule.text}"
            self.outbox.put(
                row | blank_record(Kind.PAGE, Outcome.GONE, "robots.txt", reason) | origin.state()
            )
            return
        validators = {"If-None-Match": row["etag"], "If-Modified-Since": row["last_modified"]}
        conditions = {name: value for name, value in validators.items() if value and policy.conditional}
        limit = policy.sitemap_bytes if row["sitemap"] else policy.max_bytes
        failures = queue.attempts.get(url, 0)
        exchange = await self._ask(item.request_url, limit, failures > 0, conditions)
        if exchange.code == 304 and conditions and _NOINDEX(exchange.headers.get("x-robots-tag", "")):
            # The header may be new though the body is not, and only a parse takes it in.
            exchange = await self._ask(item.request_url, limit, False, conditions := {})
        self._permission.observe(origin, exchange, failed_before=bool(failures or row["retries"]))
        record = row | exchange.record() | origin.state()
        target = None
        if exchange.outcome is Outcome.SUCCESS:
            add_body(record, exchange, policy, may_retry=failures < policy.retries)
        elif exchange.outcome is Outcome.NOTMODIFIED and not conditions:
            record.update(outcome=Outcome.RETRY.value, cause="HTTP 304 unasked", reason="HTTP 304 unasked")
        elif exchange.outcome in (Outcome.REDIR_PERM, Outcome.REDIR_TEMP):
            target = self._redirect(origin, item, exchange, record)
        if record["outcome"] == Outcome.RETRY and exchange.is_passing and failures < policy.retries:
            record["final"] = False
            queue.attempts[url] = failures + 1
            item.not_before = time.monotonic() + 0.5 * 2**failures
            self._enqueue(queue, item)
        else:
            queue.attempts.pop(url, None)
        queue.fruitful |= record["outcome"] != Outcome.RETRY
        self.outbox.put(record)
        if target:
            await self._follow(item, target)

    def _redirect(self, origin: Origin, item: Item, exchange: Exchange, record: Record) -> str | None:
        """Judge a redirect and complete its record. Returns the target if it is to be followed now."""
        policy, judge, row = self._policy, self._job.judge, item.row
        item.got_cookie |= "set-cookie" in exchange.headers
        try:
            spelling = resolve(item.request_url, exchange.headers["location"]).partition("#")[0]
        except ValueError:
            record.update(location=shown(exchange.headers["location"]), refused=NOT_A_URL)
            return None
        judge.learn([spelling])
        target, refusal = judge.verdicts[spelling]
        if row["sitemap"] and refusal and refusal.startswith("filtered"):
            refusal = None  # the filters are about pages
        is_detour = row["stored"] and exchange.outcome is Outcome.REDIR_TEMP  # as to a status page
        if refusal == OUT_OF_SCOPE and (row["sitemap"] or (row["depth"] == 0 and not is_detour)):
            refusal = None  # a crawl goes where its seeds redirect to
        if judge.minds_source and policy.judge_redirect_source:
            refusal = refusal or judge.source_refusal(row["url"], target)
        visits = (*item.chain, row["url"]).count(target)
        # A server that has set a cookie, or that insists on its own spelling, is not going in circles yet.
        respelt = target == row["url"] and spelling != item.request_url and origin_of(spelling) == origin.name
        if visits > (2 if respelt or item.got_cookie else 0):
            refusal = "redirect loop"
        elif row["hops"] >= policy.max_hops:
            refusal = refusal or "too many redirects (http.redirect.chain.max)"
        elif target == row["url"]:
            record["final"] = False
            request_url = spelling if respelt else item.request_url
            again = Item(row, request_url, chain=(*item.chain, target), got_cookie=item.got_cookie)
            self._enqueue(origin.queue, again, first=True)
            return None
        elif len(item.chain) >= policy.follow and policy.skip_unfollowed:
            refusal = refusal or "too many redirects (http.redirect.max)"
        record.update(location=target, refused=refusal)
        return None if refusal else target

    async def _follow(self, item: Item, target: str) -> None:
        """Queue a redirect's target. If it is not fetched here, its link brings it to a later round."""
        policy, row = self._policy, item.row
        if len(item.chain) >= policy.follow or (target in self._claimed and target not in item.chain):
            return
        origin = await self._origin(target)
        if not self._job.owns(origin.queue.key):
            return
        if target not in item.chain:
            status = await self._known.status(target)
            # A known URL keeps its schedule, unless it may be a gate that this page must pass, or a page that
            # was turned away at this gate. What redirected last time too, and sets no cookie, is neither.
            may_be_gated = item.got_cookie or row["status"] not in (Status.REDIR_TEMP, Status.REDIR_PERM)
            if target in self._claimed or not (
                status is None or (status == Status.REDIR_TEMP and may_be_gated)
            ):
                return
            self._claimed.add(target)
        inherited = {"url": target, "origin": origin.name, "queue": origin.queue.key, "hops": row["hops"] + 1}
        inherited["score"] = row["score"] if policy.redirects_inherit else 0.0
        followed = row | _UNFETCHED | _UNFETCHED_NULLS | inherited
        self._origins[origin.name] = origin  # a new round may have forgotten it while we waited
        chain = (*item.chain, row["url"])
        self._enqueue(
            origin.queue, Item(followed, target, chain=chain, got_cookie=item.got_cookie), first=True
        )
