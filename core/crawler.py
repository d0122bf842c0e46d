"""The Python face of cobnut. Steps are imported when they are called, so that a search starts quickly."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self
from weakref import WeakSet

from cobnut.extension_points import (
    ConfigError,
    Counters,
    CrawlDatum,
    Hit,
    Inlink,
    Page,
    RoundReport,
    Searcher,
    StoreError,
    datums_from,
)

from .api.base import Location, Segments, seed_list
from .api.content import ContentTools
from .api.databases import DatabaseTools
from .api.jobs import Jobs
from .api.watching import Watching
from .config.layers import ConfFolders
from .history import Recorder
from .mirror import readable
from .runtime import Runtime
from .steps.context import Context
from .store.layout import CrawlFolders

if TYPE_CHECKING:
    from .dag import Run
    from .steps.seeds import Seeds
    from .why import Explanation

log = logging.getLogger("cobnut")


class Crawler(DatabaseTools, ContentTools, Jobs, Watching):
    """A crawl in `folder`.

    `conf` is a folder with a nutch-site.xml and rule files, and `settings` override it. `plugins` adds ids,
    classes or instances to those configured. `stores` moves any of crawldb, segments, linkdb, hostdb and
    index out of the folder. Workers start with the first step that needs them, and end with `close`.
    """

    def __init__(
        self,
        folder: Location,
        conf: ConfFolders = None,
        settings: Mapping[str, object] | None = None,
        plugins: Iterable[object] = (),
        *,
        stores: Mapping[str, Location | None] | None = None,
    ) -> None:
        runtime = Runtime.load(conf, settings, plugins)
        self.conf = runtime.conf
        self.folders = CrawlFolders.under(folder, **(stores or {}))
        self.context = Context(runtime, self.folders)
        self.context.listeners.append(Recorder(self.context))
        self.owed: dict[str, int] = {}
        """After a run that went on until nothing was due: the URLs left for later, by reason."""
        self._runs: WeakSet[Generator[RoundReport]] = WeakSet()
        self._lossy = "; ".join(runtime.lossy_defaults)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if error:  # the next run continues this one
            for run in list(self._runs):
                self.context.abandoned = True
                run.close()
        self.close()

    def close(self) -> None:
        try:
            for run in list(self._runs):
                run.close()
        finally:
            self.context.close()

    # Crawling

    def inject(
        self,
        seeds: Seeds,
        *,
        overwrite: bool = False,
        update: bool = False,
        filter: bool = True,
        normalize: bool = True,
    ) -> Counters:
        """Add seeds: URLs, seed files or folders of them. Rejected lines are logged."""
        self.context.executor.warm()
        from .steps.inject import Injection, inject

        return inject(self.context, seed_list(seeds), Injection(overwrite, update, filter, normalize))

    def rounds(
        self, count: int | None = None, *, refresh: bool = False, overlap: bool = False
    ) -> Iterator[RoundReport]:
        """Run up to `count` rounds, or until nothing is due. `refresh` makes every known URL due.

        With `overlap` a round's pages are indexed while the next one fetches, which is faster, and so
        they cannot be searched yet when its report is given.
        """
        self._start()
        self._runs.add(run := self._rounds(count, refresh, overlap))
        return run

    def crawl(
        self, seeds: Seeds = (), rounds: int | None = None, *, refresh: bool = False
    ) -> list[RoundReport]:
        """`inject`, if there are seeds, and then `rounds` to the end."""
        self._start()
        if any(seeds := seed_list(seeds)):
            self.inject(seeds)
        return list(self._rounds(rounds, refresh, overlap=True))

    def stop(self) -> None:
        """End the run, from any thread. The round under way keeps what it has fetched; the rest stays due."""
        self.context.executor.stopping.set()

    def listen(self, listener: Callable[[Run], None]) -> None:
        """Have `listener` called with the running DAG's state, several times a second."""
        self.context.listeners.append(listener)

    # The steps of a round, alone

    def generate(self, top_n: int | None = None, **options: Any) -> str | None:
        """Make a segment of the best URLs that are due, and return its path; None if none is."""
        return next(iter(self.generate_many(1, top_n, **options)), None)

    def generate_many(
        self,
        most: int,
        top_n: int | None = None,
        *,
        add_days: float = 0,
        filter: bool = True,
        expression: str | None = None,
    ) -> list[str]:
        """The same for up to `most` segments, each of `top_n` URLs."""
        if not (1 <= most <= 1000) or (top_n is not None and top_n < 1):
            raise ConfigError("expected from 1 to 1000 segments, of at least 1 URL each")
        self.context.executor.warm()
        from .steps.generate import generate
        from .steps.select import Selection

        segments, counters = generate(
            self.context, Selection(top_n or math.inf, most, add_days, filter, expression)
        )
        self.owed = dict(counters.get("owed", {}))
        return [str(segment.folder) for segment in segments]

    def fetch(self, segment: Location) -> Counters:
        """Fetch a segment's list, or what is left of it. With fetcher.parse, parse it too."""
        self._start()
        from .steps.fetch import fetch

        counters = fetch(self.context, self._segments(segment)[0])
        return counters.merge(self.parse(segment)) if self.conf.get_bool("fetcher.parse") else counters

    def parse(self, segment: Location, *, filter: bool = True, normalize: bool = True) -> Counters:
        self.context.executor.warm()
        from .steps.parse import Parsing, parse

        return parse(self.context, Parsing(self._segments(segment)[0], True, normalize, filter))

    def updatedb(self, segments: Segments = None, *, additions: bool = True) -> Counters:
        """Apply segments, by default all, to the crawl database. Applying one again changes nothing."""
        self.context.executor.warm()
        from .steps.round import updatedb

        counters = updatedb(self.context, self._segments(segments), additions=additions)
        return counters.merge(self._refilter_if_configured())

    def refilter(self, *, filter: bool = True, normalize: bool = True) -> Counters:
        """Put every known URL through the normalizers and filters again, and apply db.update.purge.*."""
        from .tools.mergedb import refilter

        return refilter(self.context, normalize=normalize, filter=filter, purge=True)

    def invertlinks(
        self, segments: Segments = None, *, filter: bool = True, normalize: bool = True
    ) -> Counters:
        self.context.executor.warm()
        from .steps.round import invertlinks

        return invertlinks(self.context, self._segments(segments), normalize=normalize, filter=filter)

    def dedup(self, group: str | None = None, order: Sequence[str] | None = None) -> Counters:
        from .steps.dedup import Dedup, dedup

        return dedup(self.context, Dedup.of(self.context, group, order))

    def index(
        self,
        segments: Segments = None,
        *,
        delete_gone: bool = True,
        anchors: bool = True,
        parameters: Mapping[str, str] | None = None,
        filter: bool = False,
        normalize: bool = False,
        binary: Literal["text", "base64"] | None = None,
    ) -> Counters:
        """Send the indexes all that they lack, or the pages whose latest version is in `segments`."""
        from .steps.index import Indexing, index
        from .store.segment import Segment

        named = None
        if segments is not None:
            named = {Segment(folder).require().name: folder for folder in self._segments(segments)}
        return index(
            self.context,
            Indexing(
                self.folders, True, named, delete_gone, anchors, parameters or {}, filter, normalize, binary
            ),
        )

    def sitemap(self, sitemaps: Seeds = ()) -> Counters:
        """Read sitemaps now: those given, those of the given hosts, or else those of all known hosts."""
        self._start()
        from .steps.sitemap import read_sitemaps

        return read_sitemaps(self.context, seed_list(sitemaps))

    def prune(self, older_than_days: float = 0) -> Counters:
        """Remove from old segments everything but the latest version of each page."""
        from .steps.prune import prune

        return prune(self.context, older_than_days)

    # Reading, which works during a crawl too

    def pages(self) -> Iterator[Page]:
        """The latest version of each parsed page."""
        from .export import page_frames
        from .store.pages import page_from

        return (page_from(row) for frame in page_frames(self.folders) for row in frame.iter_rows(named=True))

    def urls(self) -> Iterator[CrawlDatum]:
        """Every entry of the crawl database."""
        from .export import url_frames

        return (datum for frame in url_frames(self.folders) for datum in datums_from(frame))

    def inlinks(self, url: str) -> list[Inlink]:
        import polars as pl

        from .store.linkdb import LinkDb

        with self.folders.linkdb.pinned():
            links = LinkDb(self.folders.linkdb).inlinks(pl.Series([url]))
        return [Inlink(*row) for row in links.select("source", "anchor").sort(pl.all()).iter_rows()]

    def search(self, query: str, limit: int = 10, offset: int = 0) -> list[Hit]:
        searchers = self.context.runtime.chain(Searcher)
        if not searchers:
            raise self.conf.error("plugin.includes", "no enabled plugin can search; add indexer-local")
        if not (self.folders.index.folders() or self.folders.crawldb.folders()):
            raise StoreError(f"there is no search index, and no crawl, at {self.folders.root}")
        return list(searchers[0].search(readable(self.folders.index), query, limit, offset))

    def export(self, output: Location | BinaryIO, what: str = "pages", format: str = "jsonl") -> int:
        """Write pages, urls or links to a file, and return how many."""
        from .export import export

        return export(self.folders, output, what, format)

    def why(self, url: str) -> Explanation:
        """All that the crawl knows, or can work out, about any URL."""
        from .why import explain

        return explain(self.context, url)

    def _start(self) -> None:
        self.context.warm()
        self.context.executor.stopping.clear()  # a `stop` that met no run is not meant for this one

    def _rounds(self, count: int | None, refresh: bool, overlap: bool) -> Generator[RoundReport]:
        from .outlets import outlets
        from .steps.crawl import Crawl

        if self._lossy:
            log.warning("The conf folder brings back Nutch's defaults: %s", self._lossy)
            self._lossy = ""
        self.context.runtime.service(outlets)
        self._refilter_if_configured()
        crawl = Crawl(self.context, count, refresh=refresh, overlap=overlap)
        with closing(crawl.run()) as reports:
            yield from reports
        self.owed = crawl.owed

    def _refilter_if_configured(self) -> Counters:
        from .tools.mergedb import refilter

        filter, normalize = (self.conf.get_bool(f"crawldb.url.{kind}") for kind in ("filters", "normalizers"))
        return (
            refilter(self.context, filter=filter, normalize=normalize) if filter or normalize else Counters()
        )
