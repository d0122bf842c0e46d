"""Turns what came of a request into a fetch record."""

from collections.abc import Iterable, Sequence

import attrs

from cobnut.core.calls import failure_reason, tally
from cobnut.core.gate import without_login
from cobnut.core.store.segment import Kind, Outcome, now_ms
from cobnut.extension_points import Counters, FetchError, Response, dump_json

from .mime import UNKNOWN, media_type
from .outbox import Record
from .policy import Policy

OVERLOADED = (429, 503)

_ENDLESS_BYTES = 8 * 1024 * 1024
_SECRET_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "set-cookie2"})
_OUTCOMES = {
    **dict.fromkeys((300, 301, 308), Outcome.REDIR_PERM),
    **dict.fromkeys((302, 303, 307), Outcome.REDIR_TEMP),
    **dict.fromkeys((400, 401, 404, 410, 414), Outcome.GONE),
    304: Outcome.NOTMODIFIED,
}
_HINTS = {
    401: " (see http.auth.basic and http.auth.bearer)",
    **dict.fromkeys((301, 302, 303, 307, 308), " without a Location header"),
}
_NUTCH_STATUS = {
    Outcome.SUCCESS: "success",
    Outcome.RETRY: "exception",
    Outcome.REDIR_TEMP: "temp_moved",
    Outcome.REDIR_PERM: "moved",
    Outcome.NOTMODIFIED: "notmodified",
    Outcome.GONE: "gone",
}


@attrs.define
class Exchange:
    """One request, and its response or error."""

    response: Response | None
    error: FetchError | None
    seconds: float
    headers: dict[str, str]
    """The response's, by lower-case name."""
    protocol: str | None = None

    @property
    def code(self) -> int:
        return self.response.status if self.response else 0

    @property
    def outcome(self) -> Outcome:
        if 200 <= self.code < 300:
            return Outcome.SUCCESS
        if 300 <= self.code < 400 and self.code != 304:
            # RFC 9110 15: an unknown code counts as the first of its class.
            return (
                _OUTCOMES.get(self.code, Outcome.REDIR_PERM) if self.headers.get("location") else Outcome.GONE
            )
        return _OUTCOMES.get(self.code, Outcome.RETRY)

    @property
    def is_passing(self) -> bool:
        """Whether it failed in a way that may be over in a second or two."""
        if self.response is None:
            return bool(self.error and self.error.retry)
        return self.code in (408, 425, 429) or self.code >= 500 or self.response.truncated == "disconnect"

    def record(self) -> Record:
        outcome = self.outcome
        record = blank_record(Kind.PAGE, outcome)
        record.update(requested=True, elapsed=round(self.seconds * 1000), protocol=self.protocol)
        if self.error:
            record.update(cause=self.error.reason, reason=str(self.error))
        if response := self.response:
            record.update(
                code=response.status,
                address=response.address,
                headers=_stored(response.headers),
                request_headers=_stored(response.request_headers),
            )
            if outcome in (Outcome.RETRY, Outcome.GONE):
                record["cause"] = f"HTTP {response.status}"
                hints = {401: " (see ftp.auth)"} if self.protocol == "protocol-ftp" else _HINTS
                record["reason"] = record["cause"] + hints.get(response.status, "")
        return record


def add_body(record: Record, exchange: Exchange, policy: Policy, *, may_retry: bool) -> None:
    response, headers = exchange.response, exchange.headers
    assert response is not None
    truncated = response.truncated or ("partial" if response.status == 206 else None)
    # Part of a page is better than nothing, and worse than the whole one that is stored.
    unwanted = may_retry or record["stored"] or not policy.keep_partial
    if (truncated == "disconnect" and unwanted) or (
        truncated in ("encoding", "partial") and record["stored"]
    ):
        record.update(outcome=Outcome.RETRY.value, cause="incomplete body", reason="incomplete body")
        return
    body = response.body
    # A 202 is no page yet; firewalls send their challenges with it.
    if record["stored"] and (response.status == 202 or not body or body.isspace()):
        cause = "HTTP 202" if response.status == 202 else "empty body"
        record.update(outcome=Outcome.RETRY.value, cause=cause, reason=cause)
        return
    kind = media_type(record["url"], headers.get("content-type"), body, sniff=policy.sniff)
    if truncated == "length" and kind in ("text/html", "text/plain", UNKNOWN) and not record["sitemap"]:
        # Mostly a bomb or a stream, whose rest would only cost memory at every step.
        body = body[: max(_ENDLESS_BYTES, len(body) // 4)]
    record.update(
        body=body,
        size=len(body),
        truncated=truncated,
        content_type=kind,
        etag=None if truncated else headers.get("etag"),
        last_modified=None if truncated else headers.get("last-modified"),
    )


def blank_record(kind: Kind, outcome: Outcome, cause: str | None = None, reason: str | None = None) -> Record:
    return {
        "kind": kind.value,
        "outcome": outcome.value,
        "final": True,
        "requested": False,
        "fetched_at": now_ms(),
        "code": 0,
        "elapsed": 0,
        "size": 0,
        "cause": cause,
        "reason": reason or cause,
    }


def count(records: Iterable[Record], counters: Counters) -> None:
    for record in records:
        outcome = Outcome(record["outcome"])
        counters.add("fetcher", "requests", record["requested"])
        counters.add("fetcher", "bytes_downloaded", record["size"])
        counters.add("fetcher", "response_ms", record["elapsed"])
        if protocol := record.get("protocol"):
            tally(counters, protocol, 1, record["cause"] == failure_reason(protocol))
        if record["kind"] != Kind.PAGE:
            continue
        if not record["final"]:
            counters.add("fetcher", "repeated")
            continue
        counters.add("fetcher", "done")
        if not record["requested"]:
            counters.add("fetcher", "robots_denied")
            counters.add("refused", record["cause"])
            continue
        status = {401: "access_denied", 404: "notfound"}.get(record["code"]) or _NUTCH_STATUS[outcome]
        counters.add("fetcher", status)
        if record["cause"]:
            counters.add("errors", record["cause"])
        elif outcome in (Outcome.SUCCESS, Outcome.NOTMODIFIED) and not record["sitemap"]:
            counters.add("fetcher", "pages")
        if refusal := record.get("refused"):
            counters.add("refused", refusal if "redirect" in refusal else f"redirect: {refusal}")
        if record.get("truncated"):
            counters.add("truncated", record["truncated"])


def _stored(headers: Sequence[tuple[str, str]]) -> str | None:
    kept = [pair for pair in headers if pair[0].lower() not in _SECRET_HEADERS]
    return dump_json([(name, without_login(value) if "@" in value else value) for name, value in kept])
