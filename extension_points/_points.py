"""The extension points. Each class's docstring is its contract."""

import re
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from typing import ClassVar

import attrs

from ._config import Configuration, Setting
from ._counters import Counters, current_counters
from ._records import Content, CrawlDatum, Document, Hit, Page, Parse, Request, Response

API_VERSION = 1

_SECRET_NAME = re.compile(r"pass|secret|token|key|user|auth|credential", re.IGNORECASE)


class Extension:
    """What all extension points share.

    Each process makes its own instance, by calling the class with the configuration. `self.conf` is set
    before `__init__` runs. The driver makes one too, before any work, so `__init__` is the place to check
    settings and read rule files, and not the place to open connections.
    """

    api_version: ClassVar[int] = API_VERSION
    settings: ClassVar[Sequence[Setting]] = ()
    """The properties that the plugin reads."""

    conf: Configuration
    id: str
    """The plugin id under which it was enabled."""

    def __init__(self, conf: Configuration | None = None) -> None:
        if conf is not None:
            self.conf = conf

    @property
    def counters(self) -> Counters:
        """The running task's counters, which end up in the round's report."""
        return current_counters()

    def overrides(self, point: type, *methods: str) -> bool:
        """Whether the plugin has its own version of any of these methods of `point`."""
        return any(getattr(type(self), name) is not getattr(point, name) for name in methods)


class Protocol(Extension):
    """Makes one request for a URL whose scheme is in `schemes`.

    The fetcher owns queues, delays, robots.txt, redirects, retries and the deadline, so a protocol follows
    no redirect and repeats nothing. It must call `request.check_address` before it connects anywhere.
    """

    schemes: ClassVar[Sequence[str]] = ()
    polite: ClassVar[bool] = True
    """False where there is no server to be polite to: delays and robots.txt are then skipped."""

    def fetch(self, request: Request) -> Response | Awaitable[Response]:
        """Return the response, whatever its status, or raise `FetchError` if there is none.

        Write it with `async def`, or with `def` to have it called in a thread.
        """
        raise NotImplementedError

    def handles(self, url: str) -> bool:
        """Whether to fetch this URL. A protocol that narrows this is asked before those that do not."""
        return url.partition(":")[0] in self.schemes

    def warm_up(self) -> None:
        """Import slow libraries ahead of the first request; called as a fetch worker starts."""

    async def close(self) -> None:
        """Release connections; called once, when the crawl ends. A plain `def` will do too."""


class Parser(Extension):
    """Turns content whose media type is in `content_types` (or `text/x-*`, `text/*`, `*`) into documents."""

    content_types: ClassVar[Sequence[str]] = ()

    def parse(self, content: Content) -> Parse | Iterable[Parse | Content]:
        """Return the document, or yield it and then the documents within it, each with its own `url`.

        A `Content` among those, such as a member of an archive, is parsed in turn by the parser for its type.
        Raise `ParseError` for content that is at fault; the next parser for the type is then tried.
        """
        raise NotImplementedError


class ParseFilter(Extension):
    """Runs after the parser, on each document, before its links are vetted."""

    def filter(self, content: Content, parse: Parse) -> None:
        """Change `parse` in place, usually by adding to `parse.fields`. `parse.dom` is None unless HTML."""
        raise NotImplementedError


class URLFilter(Extension):
    """Decides which URLs are crawled. It sees seeds, links and redirects after the normalizers.

    The answer must depend on the URL alone, because it is cached. Write `filter` or `filter_many`.
    """

    def filter(self, url: str) -> str | None:
        """Return the URL to pass it to the next filter, or None to drop it."""
        if not self.overrides(URLFilter, "filter_many"):
            raise NotImplementedError
        return self.filter_many([url])[0]

    def filter_many(self, urls: Sequence[str]) -> Sequence[str | None]:
        """One answer for each URL, in order."""
        return [self.filter(url) for url in urls]

    def explain(self, url: str) -> str | None:
        """For `cobnut why`: the rule that decides this URL, with its file and line."""
        return None


class ExemptionFilter(Extension):
    """Rescues links that `db.ignore.external.links` would drop."""

    def exempts(self, source: str, target: str) -> bool:
        """True keeps the link, if every other exemption filter agrees."""
        raise NotImplementedError


class Normalizer(Extension):
    """Rewrites a URL to the one spelling under which it is stored.

    `scope` says where the URL comes from: `inject`, `outlink`, `fetcher` (a redirect), `crawldb`, `linkdb`,
    `indexer` or `default`. The answer must depend on these two alone, because it is cached.
    Write `normalize` or `normalize_many`.
    """

    def normalize(self, url: str, scope: str) -> str | None:
        """Return the URL for the next normalizer, or None if it is not a URL at all."""
        if not self.overrides(Normalizer, "normalize_many"):
            raise NotImplementedError
        return self.normalize_many([url], scope)[0]

    def normalize_many(self, urls: Sequence[str], scope: str) -> Sequence[str | None]:
        """One answer for each URL, in order."""
        return [self.normalize(url, scope) for url in urls]

    def explain(self, url: str, scope: str) -> str | None:
        """For `cobnut preview`: the first rule that rewrites this URL, with its file."""
        return None


class Signature(Extension):
    """Fingerprints a page for change detection and dedup. `db.signature.class` chooses one."""

    def calculate(self, content: Content, parse: Parse) -> bytes:
        """Equal bytes mean the same page. `parse` is empty if parsing failed."""
        raise NotImplementedError


class FetchSchedule(Extension):
    """Decides when a page is fetched again. `db.fetch.schedule.class` chooses one."""

    def fetched(self, datum: CrawlDatum, modified: bool | None) -> None:
        """Set `due`, `interval` and `modified_at` after a fetch at `datum.fetched_at`.

        `modified` is None when there was nothing to compare with.
        """
        raise NotImplementedError

    def gone(self, datum: CrawlDatum) -> None:
        """Set `due` and `interval` for a page that is not there; by default it is asked for less often."""
        longest = self.conf.get_int("db.fetch.interval.max")
        datum.interval = round(datum.interval * 1.5 if datum.interval * 1.5 < longest else longest * 0.9)
        datum.due = datum.fetched_at + datum.interval * 1000


class IndexingFilter(Extension):
    """Fills in the document that index writers receive for a page."""

    wants_inlinks: ClassVar[bool] = False
    wants_outlinks: ClassVar[bool] = False

    def filter(self, document: Document, page: Page) -> Document | None:
        """Return the document for the next filter, or None to keep the page out of every index."""
        raise NotImplementedError


@attrs.frozen
class IndexTarget:
    """One index for a writer to fill."""

    name: str
    folder: str
    """The crawl's index folder, where a writer may keep files."""
    parameters: Mapping[str, str] = attrs.Factory(dict)


class IndexWriter(Extension):
    """Keeps an index in step with the crawl. One task calls `open`, `write` and `delete`, `commit`, `close`.

    Changes count as delivered once `commit` returns. If anything raises before that, they are all sent again
    by the next run, so writing the same document twice must do no harm.
    """

    def check(self, parameters: Mapping[str, str], where: str) -> None:
        """At start-up: raise `ConfigError`, starting with `where`, unless these `<parameters>` will do."""

    def destination(self, parameters: Mapping[str, str]) -> str:
        """Which index these parameters mean. When the answer changes, every page is sent again.

        By default it is all of them but the credentials, so that a new password costs nothing.
        """
        kept = sorted((name, value) for name, value in parameters.items() if not _SECRET_NAME.search(name))
        return re.sub(r"//[^/@\s]*@", "//", repr(kept))

    def open(self, target: IndexTarget) -> None:
        """Get ready to write; called only when there is something to send."""

    def write(self, document: Document) -> None:
        """Add the document, replacing any with the same id."""
        raise NotImplementedError

    def delete(self, url: str) -> None:
        """Remove the document with this id, if there is one."""

    def commit(self) -> Mapping[str, str] | None:
        """Make everything since `open` durable and visible.

        Return the reason for each id that the index refused; the next run sends those again.
        """
        return None

    def close(self) -> None:
        """Release what `open` took; called after failures too."""


class Exchange(Extension):
    """Routes documents to index writers. `exchanges.xml` says which writers each use of it feeds."""

    def check(self, parameters: Mapping[str, str], where: str) -> None:
        """Raise `ConfigError`, starting with `where`, unless these `<params>` will do."""

    def matches(self, document: Document, parameters: Mapping[str, str]) -> bool:
        """Whether the document goes to the writers of the exchange that has these `<params>`."""
        raise NotImplementedError


class Searcher(Extension):
    """Answers `cobnut search` from an index. The first one enabled is used."""

    def search(self, folder: str, query: str, limit: int, offset: int) -> Sequence[Hit]:
        """The best hits first. `folder` is the crawl's index folder, and `query` is as the user typed it."""
        raise NotImplementedError

    def explain(self, folder: str, query: str, url: str) -> Sequence[tuple[str, float]]:
        """Why a hit scored as it did: each contribution or factor, described in a few words."""
        return ()
