"""Nutch's tools for the crawl, link and host databases and for segments."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from cobnut.core.storage import Folder
from cobnut.extension_points import ConfigError, Counters

from .base import CrawlerBase, Location, Segments, seed_list

if TYPE_CHECKING:
    from cobnut.core.steps.seeds import Seeds
    from cobnut.core.tools.passes import Vetting
    from cobnut.core.tools.readdb import Statistics
    from cobnut.core.tools.readseg import Reader, SegmentSummary

Locations = Location | Iterable[Location]


def _several(locations: Locations) -> list[Location]:
    if not (found := [locations] if isinstance(locations, str | os.PathLike) else list(locations)):
        raise ConfigError("name at least one input")
    return found


def _vetting(normalize: bool, filter: bool) -> Vetting:
    from cobnut.core.tools.passes import Vetting

    return Vetting(normalize, filter)


class DatabaseTools(CrawlerBase):
    """Each `output` is a folder that must not hold anything yet."""

    # The crawl database

    def readdb_stats(self, *, by_host: bool = False) -> Statistics:
        from cobnut.core.tools.readdb import statistics

        return statistics(self.context, by_host=by_host)

    def readdb_url(self, url: str) -> str | None:
        """The URL's entry as Nutch prints it."""
        from cobnut.core.tools.readdb import entry

        return entry(self.context, url)

    def readdb_dump(
        self,
        output: Location,
        format: str = "normal",
        *,
        regex: str | None = None,
        status: str | None = None,
        retry: int = 0,
        expression: str | None = None,
        sample: float = 1.0,
    ) -> None:
        """Write the entries that pass all of these tests as normal, csv, json or crawldb."""
        from cobnut.core.tools.readdb import Choice, dump

        dump(self.context, output, format, Choice(regex, status, retry, expression, sample))

    def readdb_top(self, count: int, output: Location | None = None, least: float = 0) -> dict[str, float]:
        """The URLs with the highest scores, best first."""
        from cobnut.core.tools.readdb import report, top

        return report(top(self.context, count, least), output)

    def domainstats(
        self, mode: str = "host", output: Location | None = None, crawldbs: Locations | None = None
    ) -> dict[str, int]:
        """How many pages have been fetched from each host, domain, suffix or tld."""
        from cobnut.core.tools.readdb import domainstats, report

        return report(domainstats(self.context, self._crawldbs(crawldbs), mode), output)

    def protocolstats(
        self, output: Location | None = None, crawldbs: Locations | None = None
    ) -> dict[str, int]:
        """How many URLs last got each HTTP status."""
        from cobnut.core.tools.readdb import protocolstats, report

        return report(protocolstats(self.context, self._crawldbs(crawldbs)), output)

    def mergedb(self, inputs: Locations, *, normalize: bool = False, filter: bool = False) -> Counters:
        """Make this crawl's database, which must not exist yet, of others."""
        from cobnut.core.tools.mergedb import mergedb

        return mergedb(
            self.context, self.folders.crawldb, self._crawldbs(inputs), _vetting(normalize, filter)
        )

    def import_dump(
        self,
        dumps: Locations,
        *,
        timezone: str | None = None,
        skip_bad: bool = False,
        normalize: bool = True,
        filter: bool = False,
    ) -> Counters:
        """Add what Nutch's `readdb -dump` wrote as JSON or CSV: files, or folders of them."""
        from cobnut.core.tools.importdb import import_dump

        return import_dump(
            self.context, _several(dumps), _vetting(normalize, filter), timezone, skip_bad=skip_bad
        )

    # Links

    def readlinkdb_url(self, url: str) -> str | None:
        """The links to a URL as Nutch prints them; `inlinks` gives them as records."""
        from cobnut.core.tools.readdb import inlinks

        return inlinks(self.context, url)

    def readlinkdb_dump(self, output: Location, *, regex: str | None = None) -> None:
        from cobnut.core.tools.readdb import dump_links

        dump_links(self.context, output, regex)

    def mergelinkdb(self, inputs: Locations, *, normalize: bool = False, filter: bool = False) -> Counters:
        """Make this crawl's link database, which must not exist yet, of others."""
        from cobnut.core.tools.mergedb import mergelinkdb

        sources = list(map(Folder, _several(inputs)))
        return mergelinkdb(self.context, self.folders.linkdb, sources, _vetting(normalize, filter))

    def webgraph(
        self,
        segments: Segments = None,
        graph: Location | None = None,
        *,
        normalize: bool = False,
        filter: bool = False,
    ) -> Counters:
        """Add segments' links to a web graph, by default the crawl's folder `webgraphdb`."""
        from cobnut.core.tools.webgraph import webgraph

        return webgraph(
            self.context, self._graph(graph), self._segments(segments), _vetting(normalize, filter)
        )

    def linkrank(self, graph: Location | None = None) -> Counters:
        """Score the pages of a web graph, or of any link database."""
        from cobnut.core.tools.webgraph import linkrank

        return linkrank(self.context, self._graph(graph))

    def scoreupdater(self, graph: Location | None = None) -> Counters:
        """Give the crawl database the scores of `linkrank`."""
        from cobnut.core.tools.webgraph import scoreupdater

        return scoreupdater(self.context, self._graph(graph))

    # Segments

    def freegen(self, urls: Seeds, *, normalize: bool = False, filter: bool = False) -> str:
        """Make a segment of these URLs, files or folders of files, and return its path."""
        from cobnut.core.tools.freegen import freegen

        return freegen(self.context, seed_list(urls), _vetting(normalize, filter))

    def readseg_list(self, segments: Segments = None) -> list[SegmentSummary]:
        from cobnut.core.tools.readseg import summary

        return list(map(summary, self._segments(segments)))

    def readseg_get(
        self, segment: Location, url: str, *, skip: Collection[str] = (), recode: bool = False
    ) -> str:
        """`skip` has some of content, generate, fetch, parse, parsedata and parsetext."""
        from cobnut.core.tools.readseg import get

        return get(self._reader(segment, skip, recode, url))

    def readseg_dump(
        self, segment: Location, output: Location, *, skip: Collection[str] = (), recode: bool = False
    ) -> None:
        from cobnut.core.tools.readseg import dump

        dump(self.context, self._reader(segment, skip, recode), output)

    def mergesegs(
        self,
        folder: Location,
        segments: Segments = None,
        *,
        slice: int | None = None,
        normalize: bool = False,
        filter: bool = False,
    ) -> list[str]:
        """Make in `folder` a segment, or some of `slice` URLs each, that can take the place of these."""
        from cobnut.core.tools.mergesegs import mergesegs

        return mergesegs(
            self.context, Folder(folder), self._segments(segments), slice, _vetting(normalize, filter)
        )

    # Hosts

    def updatehostdb(
        self,
        *,
        recount: bool = True,
        top_hosts: Location | None = None,
        check: Iterable[str] = (),
        force: bool = False,
        normalize: bool = False,
        filter: bool = False,
        url_limit: int = 0,
    ) -> Counters:
        """Count each host's URLs. `check` has the hosts to look up in DNS: some of new, known and failed."""
        from cobnut.core.tools.updatehostdb import HostUpdate, updatehostdb

        update = HostUpdate(
            recount, top_hosts, frozenset(check), force, _vetting(normalize, filter), url_limit
        )
        return updatehostdb(self.context, update)

    def readhostdb_get(self, host: str) -> str | None:
        """The host's counts as Nutch prints them."""
        from cobnut.core.tools.updatehostdb import host_entry

        return host_entry(self.context, host)

    def readhostdb_dump(
        self, output: Location, *, only: str | None = None, expression: str | None = None
    ) -> None:
        """`only` may be host or homepage."""
        from cobnut.core.tools.updatehostdb import dump_hosts

        dump_hosts(self.context, output, only, expression)

    def _crawldbs(self, locations: Locations | None) -> list[Folder]:
        return [self.folders.crawldb] if locations is None else list(map(Folder, _several(locations)))

    def _graph(self, location: Location | None) -> Folder:
        return Folder(location) if location else self.folders.root / "webgraphdb"

    def _reader(
        self, segment: Location, skip: Collection[str], recode: bool, url: str | None = None
    ) -> Reader:
        from cobnut.core.tools.readseg import Reader

        recode = recode or self.conf.get_bool("segment.reader.content.recode")
        return Reader(self._segments(segment)[0], skip, recode, url)
