"""Fetching again at a fixed interval."""

from cobnut.extension_points import Configuration, CrawlDatum, FetchSchedule


class DefaultFetchSchedule(FetchSchedule):
    """Fetches each page again after its own interval, whether or not it changes."""

    def __init__(self, conf: Configuration) -> None:
        self._default_interval = conf.get_int("db.fetch.interval.default")

    def fetched(self, datum: CrawlDatum, modified: bool | None) -> None:
        datum.interval = datum.interval or self._default_interval
        datum.due = datum.fetched_at + datum.interval * 1000
        if modified or datum.modified_at <= 0:
            datum.modified_at = datum.fetched_at
