"""Fetching a page more often when it changes, and less often when it does not."""

import math
from collections.abc import Sequence
from typing import ClassVar

from cobnut.extension_points import Configuration, CrawlDatum, RuleFile, Setting

from ..urlfilter.hosts import host_name, read_host, rows
from .default import DefaultFetchSchedule

_PREFIX = "db.fetch.schedule.adaptive."
_HOSTS, _TYPES = _PREFIX + "host.file", "db.fetch.schedule.mime.file"


def _number(text: str, file: RuleFile, line: int, most: float = math.inf) -> float:
    try:
        if 0 <= (number := float(text)) < most:
            return number
    except ValueError:
        pass
    bound = "" if most == math.inf else f" and below {most:g}"
    raise file.error(line, f"expected a number of at least 0{bound}, not: {text}")


class AdaptiveFetchSchedule(DefaultFetchSchedule):
    """Shortens a page's interval each time it has changed, and lengthens it each time it has not."""

    settings: ClassVar[Sequence[Setting]] = (
        Setting(
            _PREFIX + "inc_rate", 0.4, float, "The share by which an unchanged page's interval grows.", 0
        ),
        Setting(_PREFIX + "dec_rate", 0.2, float, "The share by which a changed page's interval shrinks.", 0),
        Setting(_PREFIX + "min_interval", 60, float, "The shortest interval, in seconds.", 1),
        Setting(_PREFIX + "max_interval", 31_536_000, float, "The longest interval, in seconds.", 1),
        Setting(_PREFIX + "sync_delta", True, bool, "Take the time since the last change into account."),
        Setting(
            _PREFIX + "sync_delta_rate", 0.3, float, "The share of that time by which a fetch comes early.", 0
        ),
        Setting(
            _HOSTS, "adaptive-host-specific-intervals.txt", str, "The file of hosts' own interval limits."
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        super().__init__(conf)
        for name in (_PREFIX + "dec_rate", _PREFIX + "sync_delta_rate"):
            if conf.get_float(name) >= 1:
                raise conf.error(name, f"expected a share below 1, not {conf[name]}")
        self._rates = conf.get_float(_PREFIX + "inc_rate"), conf.get_float(_PREFIX + "dec_rate")
        self._sync = conf.get_bool(_PREFIX + "sync_delta")
        self._sync_rate = conf.get_float(_PREFIX + "sync_delta_rate")
        self._limits = conf.get_float(_PREFIX + "min_interval"), conf.get_float(_PREFIX + "max_interval")
        if self._limits[0] > self._limits[1]:
            raise conf.error(_PREFIX + "min_interval", f"it is above {_PREFIX}max_interval")
        file = conf.rules(_HOSTS)
        self._host_limits = {
            read_host(host, file, line): self._read_limits(limits, file, line)
            for line, (host, *limits) in rows(file, "HOST", "MIN", "MAX")
        }

    def _read_limits(self, words: list[str], file: RuleFile, line: int) -> tuple[float, float]:
        least, most = self._limits
        own_least, own_most = (
            0 if word.lower() == "default" else _number(word, file, line) for word in words
        )
        if not least <= (own_least or least) <= (own_most or most) <= most:
            raise file.error(
                line, f"MIN and MAX must be in order, and between {least:.0f} and {most:.0f} seconds"
            )
        return own_least or least, own_most or most

    def rates(self, datum: CrawlDatum) -> tuple[float, float]:
        """By what shares the page's interval grows and shrinks."""
        return self._rates

    def fetched(self, datum: CrawlDatum, modified: bool | None) -> None:
        fixed = round(float(datum.metadata.get("fixedInterval", 0)))
        datum.interval = fixed or datum.interval
        super().fetched(datum, modified)
        if fixed:
            return
        grow, shrink = self.rates(datum)
        interval = datum.interval * {True: 1 - shrink, False: 1 + grow, None: 1}[modified]
        unchanged_for = max(datum.fetched_at - datum.modified_at, 0) // 1000 if self._sync else 0
        least, most = self._host_limits.get(host_name(datum.url), self._limits)
        datum.interval = round(min(max(interval, unchanged_for, least), most))
        # Bounded by the interval, or a page that has not changed for years would always be due.
        early = round(min(unchanged_for, datum.interval) * self._sync_rate)
        datum.due = datum.fetched_at + (datum.interval - early) * 1000


class MimeAdaptiveFetchSchedule(AdaptiveFetchSchedule):
    """The adaptive schedule, with rates that depend on the media type."""

    settings = (
        *AdaptiveFetchSchedule.settings,
        Setting(_TYPES, "adaptive-mimetypes.txt", str, "The file of media types with their own two rates."),
    )

    def __init__(self, conf: Configuration) -> None:
        super().__init__(conf)
        file = conf.rules(_TYPES)
        self._type_rates: dict[str, tuple[float, float]] = {}
        for line, (media_type, grow, shrink) in rows(file, "TYPE", "INC_RATE", "DEC_RATE"):
            if "/" not in media_type:
                raise file.error(line, f"expected a media type such as text/html, not: {media_type}")
            self._type_rates[media_type.lower()] = _number(grow, file, line), _number(shrink, file, line, 1)

    def rates(self, datum: CrawlDatum) -> tuple[float, float]:
        return self._type_rates.get(datum.content_type or "", self._rates)
