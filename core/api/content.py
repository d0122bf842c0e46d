"""Stored content: original files, WARC, checking and reparsing."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from cobnut.core.storage import Folder, local
from cobnut.extension_points import Counters, Normalizer, StoreError, URLFilter

from .base import CrawlerBase, Location, Segments

if TYPE_CHECKING:
    from cobnut.core.config.layers import ConfFolders
    from cobnut.core.tools.checkers import Checker
    from cobnut.core.tools.preview import Change
    from cobnut.core.tools.settings import Effective, Finding


class ContentTools(CrawlerBase):
    def dump(
        self,
        output: Location | None,
        segments: Segments = None,
        *,
        types: Collection[str] = (),
        layout: str = "tree",
    ) -> Counters:
        """Write the latest body of each URL as a file, or with no `output` only count them by media type.

        `layout` is `tree`, which follows the URLs, or Nutch's `flat` or `reversed`.
        """
        from cobnut.core.tools.dump import dump

        kinds = [types] if isinstance(types, str) else types
        return dump(self._stored(segments), None if output is None else local(output), kinds, layout)

    def warc(
        self,
        output: Location,
        segments: Segments = None,
        *,
        only_successful: bool = False,
        parse_data: bool = False,
        parse_text: bool = False,
    ) -> Counters:
        """Write a WARC file for each segment, and index.cdxj, into the folder `output`."""
        from cobnut.core.tools.warc import Archiving, export_segments

        options = Archiving(only_successful, parse_data, parse_text)
        return export_segments(self._stored(segments), local(output), options)

    def import_warc(
        self,
        files: Location | Iterable[Location],
        *,
        filter: bool = False,
        salvage: bool = False,
        parse: bool = True,
    ) -> Counters:
        """Make a segment of WARC files, and unless `parse` is false do the rest of a round with it."""
        from cobnut.core.tools.reparse import apply, parse_anew
        from cobnut.core.tools.warc_import import import_warc

        paths = list(map(local, [files] if isinstance(files, str | os.PathLike) else files))
        segment, counters = import_warc(self.context, paths, filter=filter, salvage=salvage)
        if parse and segment.exists:
            with self.context.writing(self.folders.crawldb, segment.folder):
                counters.merge(parse_anew(self.context, segment))
                counters.merge(apply(self.context, [segment.folder]))
        return counters

    def preview(self, examples: int = 5) -> list[Change]:
        """What this configuration's filters and normalizers would do to the stored URLs and refused links."""
        self.context.executor.warm()
        from cobnut.core.tools.preview import preview

        return preview(self.context, examples)

    def reparse(self) -> Counters:
        """Parse all stored content with this configuration, and update the databases and indexes."""
        self.context.executor.warm()
        from cobnut.core.tools.reparse import reparse

        return reparse(self.context, self._segments(None))

    def clean(self) -> Counters:
        """Remove from the indexes the pages that have gone, moved or become duplicates."""
        from cobnut.core.steps.index import Indexing, index

        counters = index(self.context, Indexing(self.folders, segments={}))
        return Counters({"cleaning": {"deleted_documents": counters.value("indexer", "deleted")}})

    def checker(
        self,
        *,
        normalize: bool = False,
        follow_redirects: bool = False,
        robots: bool = False,
        force_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Checker:
        """A context manager whose `check(url)` fetches and parses one URL, and stores nothing."""
        from cobnut.core.tools.checkers import Checker

        return Checker(self.context, normalize, follow_redirects, robots, force_type, metadata or {})

    def check_filters(self, url: str, plugin: str | None = None) -> tuple[str, str | None]:
        """The URL after the filters, or after the one named, and the rule that refuses it if one does."""
        from cobnut.core.gate import Gate, Verdicts

        verdicts = Verdicts([url])
        for one in self.context.runtime.chain(URLFilter):
            if plugin in (None, one.id):
                verdicts.apply(one, one.filter_many, f"filtered by {one.id}")
        passed, refusal = verdicts[0]
        return passed, refusal and self.context.runtime.service(Gate).explained(passed, refusal)

    def check_normalizers(self, url: str, scope: str = "default", plugin: str | None = None) -> str | None:
        """The URL after the normalizers, or after the one named; None if it is not a URL."""
        from cobnut.core.gate import Gate, Verdicts

        for one in self.context.runtime.chain(Normalizer):
            if one.id == plugin:
                return one.normalize(url, scope)
        normalized, refusal = self.context.runtime.service(Gate).normalize(Verdicts([url]), scope)[0]
        return None if refusal else normalized

    def properties(self) -> list[Effective]:
        """Each property's value and where it came from, with secrets hidden."""
        from cobnut.core.tools.settings import effective

        return effective(self.conf)

    @staticmethod
    def check_config(
        conf: ConfFolders = None, settings: Mapping[str, object] | None = None, *, everything: bool = False
    ) -> list[Finding]:
        """What becomes of each setting and plugin, even where no `Crawler` could start with them."""
        from cobnut.core.tools.settings import Review

        return Review(conf, settings).check(everything=everything)

    def _stored(self, segments: Segments) -> list[Folder]:
        if not (folders := self._segments(segments)):
            raise StoreError(f"there are no segments in {self.folders.segments}")
        return folders
