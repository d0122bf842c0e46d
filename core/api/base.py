"""What every part of `Crawler` builds on."""

import os
from collections.abc import Iterable

from cobnut.core.steps.context import Context
from cobnut.core.storage import Folder
from cobnut.core.store.layout import CrawlFolders
from cobnut.extension_points import Configuration

Location = str | os.PathLike[str]
Segments = Location | Iterable[Location] | None


class CrawlerBase:
    conf: Configuration
    folders: CrawlFolders
    context: Context

    def _segments(self, segments: Segments) -> list[Folder]:
        """None stands for all segments of this crawl, and a bare 14-digit name for one of them."""
        from cobnut.core.store.segment import segment_names

        home = self.folders.segments
        names = segment_names(home)
        if segments is None:
            return [home / name for name in names if "manifest" in (home / name).folders()]
        given = [segments] if isinstance(segments, str | os.PathLike) else segments
        return [home / str(segment) if segment in names else Folder(segment) for segment in given]
