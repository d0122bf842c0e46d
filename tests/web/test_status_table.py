"""What holds for a URL's row after any history of fetches."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from cobnut.core.runtime import Runtime
from cobnut.core.steps.status import StatusTable
from cobnut.core.store.crawldb import FETCHED_STATUSES, CrawlDb
from cobnut.core.store.segment import FETCH, PARSE, Outcome
from cobnut.extension_points import FetchSchedule, Status

RUNTIME = Runtime.load([], {"db.fetch.retry.max": 3})
LONGEST = RUNTIME.conf.get_int("db.fetch.interval.max") * 1000
NEW = CrawlDb.new_rows(pl.DataFrame({"url": ["http://h/"], "interval": [3600]})).row(0, named=True)
FETCHES = st.fixed_dictionaries(
    {
        "outcome": st.sampled_from([*Outcome, Outcome.SUCCESS, Outcome.RETRY, Outcome.RETRY]),
        "signature": st.sampled_from([b"a", b"b"]),
        "noindex": st.booleans(),
        "parse": st.sampled_from([(None, False), (None, False), ("corrupt", False), ("crashed", True)]),
        "after": st.sampled_from([1, 10**6, 10**10]),
    }
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def has_page(row):
    return row["parsed"] and row["status"] in FETCHED_STATUSES and not row["noindex"]


def is_detour(before, result):
    """A stored page's temporary redirect, before the third failure that counts."""
    is_third = before["retries"] >= 2 and result["fetched_at"] >= before["due"]
    return result["outcome"] is Outcome.REDIR_TEMP and before["parsed"] and not is_third


def steps(history):
    """For each fetch: the table, the row before, the result, and the row after."""
    row = dict(NEW)
    for number, fetch in enumerate(history):
        if fetch["outcome"] is Outcome.NOTMODIFIED and not row["etag"]:
            continue  # the fetcher takes a 304 only in answer to a validator
        result = dict.fromkeys(FETCH | PARSE) | fetch | {"part": f"part{number}", "etag": "v", "code": 0}
        result["failure"], result["plugin_fault"] = fetch["parse"]
        result["fetched_at"] = row["fetched_at"] + fetch["after"]
        table = StatusTable(
            RUNTIME.conf, RUNTIME.chosen(FetchSchedule, "db.fetch.schedule.class"), f"s{number}"
        )
        before = dict(row)
        table.fetched(row, result)
        yield table, before, result, dict(row)


@seeded
@given(st.lists(FETCHES, max_size=12))
def test_a_stored_page_goes_only_for_a_reason(history):
    for _, before, result, after in steps(history):
        outcome = result["outcome"]
        is_passing = (outcome is Outcome.RETRY and after["retries"] < 3) or is_detour(before, result)
        is_our_fault = outcome is Outcome.SUCCESS and result["plugin_fault"]
        if has_page(before) and (is_passing or is_our_fault or outcome is Outcome.NOTMODIFIED):
            assert has_page(after)
            assert all(after[name] == before[name] for name in ("segment", "part", "signature"))
        elif outcome is Outcome.SUCCESS and not result["failure"]:
            assert has_page(after) is not result["noindex"]
            assert (after["part"], after["signature"]) == (result["part"], result["signature"])
        else:
            assert not has_page(after)


@seeded
@given(st.lists(FETCHES, max_size=12))
def test_a_url_is_due_again_neither_at_once_nor_never(history):
    for _, before, result, after in steps(history):
        assert after["fetched_at"] < after["due"] <= after["fetched_at"] + LONGEST
        assert not after["etag"] or after["segment"]
        has_failed = result["outcome"] is Outcome.RETRY or is_detour(before, result)
        if has_failed and before["retries"] and result["fetched_at"] < before["due"]:
            assert after["retries"] == before["retries"]
        elif not has_failed and result["outcome"] is not Outcome.GONE:
            assert after["retries"] == 0
            assert after["status"] not in (Status.UNFETCHED, Status.GONE)


@seeded
@given(st.lists(FETCHES, max_size=12))
def test_an_older_fetch_changes_nothing(history):
    if done := list(steps(history)):
        row = dict(done[-1][3])
        for table, _, result, _ in done[:-1]:
            table.fetched(row, result)
        assert row == done[-1][3]
