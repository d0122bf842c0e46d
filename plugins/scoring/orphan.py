"""Retires pages that nothing has linked to for a long time."""

import time
from collections.abc import Sequence

from cobnut.extension_points import Configuration, CrawlDatum, Inlink, ScoringFilter, Setting, Status

_LAST_LINKED = "_orphan_"
_GONE, _ORPHAN = "scoring.orphan.mark.gone.after", "scoring.orphan.mark.orphan.after"


class OrphanScoringFilter(ScoringFilter):
    """Marks a page gone, and later an orphan, when no link to it has been seen for long. Seeds are exempt."""

    settings = (
        Setting(_GONE, 2_592_000, int, "Seconds without a link until a page is db_gone.", 0),
        Setting(_ORPHAN, 3_456_000, int, "Seconds without a link until a page is db_orphan.", 0),
    )

    def __init__(self, conf: Configuration) -> None:
        self._gone_after, self._orphan_after = conf.get_int(_GONE), conf.get_int(_ORPHAN)

    def update_score(self, datum: CrawlDatum, links: Sequence[Inlink]) -> None:
        if links:
            datum.metadata[_LAST_LINKED] = int(time.time())
        else:
            self.orphaned_score(datum)

    def orphaned_score(self, datum: CrawlDatum) -> None:
        if datum.depth == 0 or _LAST_LINKED not in datum.metadata:
            return
        age = time.time() - int(datum.metadata[_LAST_LINKED])
        if age > self._orphan_after:
            datum.status = Status.ORPHAN
        elif age > self._gone_after:
            datum.status = Status.GONE
