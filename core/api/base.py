"""What every part of `Crawler` builds on."""

import os
from collections.abc import Iterable

from cobnut.core.steps.context import Context
from cobnut.core.storage import Folder
from cobnut.core.store.layout import CrawlFolders
from cobnut.extension_points import ConfigError, Configuration

Location = str | os.PathLike[str]
Segments = Location | Iterable[Location] | None


def seed_list(seeds: object) -> list[Location]:
    """A column of a data frame may have blanks, which count as blank lines."""
    found: list[Location] = []
    for seed in seeds if isinstance(seeds, Iterable) and not isinstance(seeds, str | bytes) else [seeds]:
        if isinstance(seed, str | os.PathLike):
            found.append(seed)
        elif str(seed) not in ("None", "nan", "<NA>"):
            raise ConfigError(f"a seed is a URL or a path, not {seed!r:.80}")
    return found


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
