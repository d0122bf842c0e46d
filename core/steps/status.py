"""The status table: what a fetch and its parse do to a URL's row in the crawl database."""

from collections.abc import Callable, Mapping
from typing import Any

from cobnut.core.calls import PluginFailure, call
from cobnut.core.store.segment import Outcome
from cobnut.extension_points import (
    Configuration,
    FetchSchedule,
    Status,
    datum_from,
    dump_json,
    load_json,
)

Row = dict[str, Any]
Result = Mapping[str, Any]

_PAGE = ("canonical", "shape", "wording")
_NO_CONTENT = {
    **dict.fromkeys(("segment", "part", "etag", "last_modified", "duplicate_of", *_PAGE)),
    "parsed": False,
    "noindex": False,
}
_REDIRECTS = {Outcome.REDIR_PERM: Status.REDIR_PERM, Outcome.REDIR_TEMP: Status.REDIR_TEMP}
_LOOKS_AT_A_DETOUR = 3
_DAY_MS = 86_400_000


class StatusTable:
    """Both methods change the row in place."""

    def __init__(self, conf: Configuration, schedule: FetchSchedule, segment: str) -> None:
        self._schedule = schedule
        self._segment = segment
        self._longest = conf.get_int("db.fetch.interval.max")
        self._usual = conf.get_int("db.fetch.interval.default")
        self._retry_delay = conf.get_int("db.fetch.retry.delay")
        self._backoff = conf.get_float("db.fetch.retry.backoff")
        self._most_retries = conf.get_int("db.fetch.retry.max")
        self._demote = conf.get_bool("db.fetch.retry.demote")
        self._mark_failed_parse = conf.get_bool("parser.delete.failed.parse")
        self._sitemap_interval = conf.get_int("sitemap.interval")

    def fetched(self, row: Row, result: Result) -> None:
        if result["fetched_at"] < row["fetched_at"]:
            return  # from a segment that is applied late
        outcome, was_due = Outcome(result["outcome"]), row["due"] <= result["fetched_at"]
        row.update(
            {name: result[name] for name in ("fetched_at", "code", "reason", "elapsed")}, generated_at=0
        )
        if outcome is Outcome.RETRY or self._may_pass(row, result, was_due=was_due):
            if result["location"]:
                row["reason"] = f"redirects for now to {result['location']}"
            self._failed(row, was_due=was_due)
            return
        row["found_in"] = None
        if outcome is Outcome.GONE:
            self._gone(row)
            return
        row["retries"], modified = 0, None
        is_new_detour = outcome is Outcome.REDIR_TEMP and row["status"] != Status.REDIR_TEMP
        if row["status"] == Status.GONE:  # its interval grew while it was away
            row["interval"] = min(row["interval"], self._usual)
        if outcome is Outcome.NOTMODIFIED:
            row["status"], modified = Status.NOTMODIFIED.value, False
        elif outcome is Outcome.SUCCESS:
            modified = self._store(row, result)
        else:
            refusal = f", which is refused: {result['refused']}" if result["refused"] else ""
            row.update(_NO_CONTENT, status=_REDIRECTS[outcome].value, signature=None)
            row["reason"] = f"redirects to {result['location']}{refusal}"
        row["duplicate_of"] = None  # dedup looks at it again
        self._reschedule(row, self._schedule.fetched, modified)
        if is_new_detour and not self._demote:  # it may lead to a maintenance page
            row["due"] = min(row["due"], row["fetched_at"] + _DAY_MS)
        if row["sitemap"]:
            row["due"] = row["fetched_at"] + self._sitemap_interval * 1000

    def reparsed(self, row: Row, result: Result) -> None:
        """The fetch has been applied before; only its parse is new."""
        is_latest = row["segment"] == self._segment or row["fetched_at"] == result["fetched_at"]
        if is_latest and result["outcome"] == Outcome.SUCCESS:
            status, reason = row["status"], row["reason"]
            if self._store(row, result) is False and status in (Status.FETCHED, Status.DUPLICATE):
                row["status"] = status
            else:
                row["duplicate_of"] = None
            if row["fetched_at"] > result["fetched_at"] and row["retries"]:
                row["reason"] = reason  # a later fetch has failed

    def _may_pass(self, row: Row, result: Result, *, was_due: bool) -> bool:
        """Neither a run without the password nor a detour to a maintenance page may remove a stored page."""
        if self._demote or not row["parsed"]:
            return False
        counts = was_due or not row["retries"]
        has_lasted = counts and row["retries"] + 1 >= min(_LOOKS_AT_A_DETOUR, self._most_retries)
        return bool(result["code"] == 401 or (result["outcome"] == Outcome.REDIR_TEMP and not has_lasted))

    def _store(self, row: Row, result: Result) -> bool | None:
        """Take in new content. Returns whether it differs from the last, if that can be told."""
        row["status"], row["reason"] = Status.FETCHED.value, result["failure"]
        if row["parsed"] and result["plugin_fault"] is not False:
            # Not parsed yet, or a plugin failed. The stored page stays, and the next fetch must be whole.
            row["etag"] = row["last_modified"] = None
            return None
        old, new = row["signature"], result["signature"]
        is_parsed = result["plugin_fault"] is False and not result["failure"]
        row.update({name: result[name] for name in ("content_type", "part", "signature", *_PAGE)})
        row.update(segment=self._segment, parsed=is_parsed, noindex=bool(result["noindex"]))
        for name in ("etag", "last_modified"):
            # A 304 would not tell that a header has stopped saying noindex.
            row[name] = None if result["plugin_fault"] or result["noindex"] else result[name]
        if result["is_sitemap"] is not None:
            row["sitemap"] = result["is_sitemap"]
        if result["children"]:
            row["children"] = sorted({*(row["children"] or ()), *result["children"]})
        if result["db_metadata"]:
            row["metadata"] = dump_json(load_json(row["metadata"]) | load_json(result["db_metadata"]))
        if result["failure"] and self._mark_failed_parse and not row["sitemap"]:
            row["status"] = Status.PARSE_FAILED.value
        elif old is not None and old == new:
            row["status"] = Status.NOTMODIFIED.value
        return None if old is None or new is None else old != new

    def _failed(self, row: Row, *, was_due: bool) -> None:
        # Asking early, as a new run or a refresh does, must not use up a page's retries.
        if not was_due and row["retries"]:
            return
        row["retries"] += 1
        if row["retries"] >= self._most_retries:
            self._gone(row)
            return
        wait = self._retry_delay * self._backoff ** min(row["retries"] - 1, 40)
        row["due"] = row["fetched_at"] + int(min(wait, self._longest) * 1000)
        if self._demote:
            row["status"] = Status.UNFETCHED.value

    def _gone(self, row: Row) -> None:
        row.update(_NO_CONTENT, status=Status.GONE.value)
        self._reschedule(row, self._schedule.gone)

    def _reschedule(self, row: Row, method: Callable[..., None], *arguments: object) -> None:
        datum = datum_from(row)
        try:
            call(self._schedule, datum.url, method, datum, *arguments)
        except PluginFailure:
            datum.due = row["fetched_at"] + row["interval"] * 1000
        row["interval"] = min(int(datum.interval), self._longest)
        row["due"] = min(int(datum.due), row["fetched_at"] + self._longest * 1000)
        row["modified_at"], row["metadata"] = int(datum.modified_at), dump_json(datum.metadata)
