"""The steps of a round as commands, with bin/nutch's arguments and exit codes."""

import logging
import sys
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from cobnut.core.wording import many
from cobnut.extension_points import Command, ConfigError, StoreError

from .common import count, open_crawler, print_counters, printable

if TYPE_CHECKING:
    from cobnut.core.crawler import Crawler
    from cobnut.core.storage import Folder

log = logging.getLogger("cobnut")

NUTCH_FAILURE = 255


def beside(
    options: Namespace, home: str, settings: dict[str, object] | None = None, **stores: str | None
) -> "Crawler":
    """A crawler for stores that are named one by one. The others are looked for beside `home`."""
    return open_crawler(options, _parent(home), settings or {}, **stores)


def _parent(location: str) -> str:
    from cobnut.core.storage import Folder

    return str(Folder(location).parent)


def add_segments(parser: ArgumentParser) -> None:
    parser.add_argument("segments", metavar="SEGMENT", nargs="*")
    parser.add_argument(
        "-dir", metavar="SEGMENTS", action="append", default=[], help="all segments in this folder"
    )


def segments_of(options: Namespace) -> list[str]:
    from cobnut.core.storage import Folder

    if not (options.segments or options.dir):
        raise ConfigError("name some segments, or their folder with -dir")
    found: list[str] = list(options.segments)
    for folder in map(Folder, options.dir):
        found += segments_in(folder)
    return found


def segments_in(folder: "Folder") -> list[str]:
    inside = {name: (folder / name).folders() for name in folder.folders()}
    if nutchs := sum("crawl_generate" in folders for folders in inside.values()):
        log.warning("Leaving out %s of Nutch's own, which cobnut cannot read", many(nutchs, "segment"))
    if not (found := [folder.locate(name) for name, folders in inside.items() if "manifest" in folders]):
        raise StoreError(f"there are no segments in {folder}")
    return found


def _require_hostdb(location: str | None) -> None:
    from cobnut.core.storage import Folder
    from cobnut.core.store.hostdb import HostDb

    if location and "counts" not in Folder(location).folders():
        HostDb(location).require()


def add_flags(parser: ArgumentParser, **flags: str) -> None:
    for name, text in flags.items():
        parser.add_argument(f"-{name}", action="store_true", help=text)


def add_refused(parser: ArgumentParser, flag: str, why: str) -> None:
    """One of Nutch's flags that cobnut does not have."""

    class Refuse(Action):
        def __call__(self, *_: object, **__: object) -> None:
            parser.error(f"{flag} is not supported: {why}")

    parser.add_argument(flag, nargs="?", action=Refuse, help=SUPPRESS)


_UNCHECKED = {"noFilter": "skip the URL filters", "noNormalize": "skip the normalizers"}
_FORCE = "accepted for Nutch's scripts; a lock ends with its process, so none is ever stale"


def _inject_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    parser.add_argument(
        "seeds", metavar="SEEDS", nargs="+", help="a URL, a seed file or a folder of seed files"
    )
    add_flags(
        parser,
        overwrite="replace known URLs",
        filterNormalizeAll="check the known URLs too",
        update="give known URLs the seeds' metadata",
        **_UNCHECKED,
    )


def _inject(options: Namespace) -> None:
    with beside(options, options.crawldb, crawldb=options.crawldb) as crawler:
        counters = crawler.inject(
            options.seeds,
            overwrite=options.overwrite,
            update=options.update,
            filter=not options.noFilter,
            normalize=not options.noNormalize,
        )
        if options.filterNormalizeAll:
            counters.merge(crawler.refilter(filter=not options.noFilter, normalize=not options.noNormalize))
    print_counters(counters)


def _generate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    parser.add_argument("segments", metavar="SEGMENTS", help="the folder for the new segment")
    parser.add_argument("-topN", metavar="N", type=count, help="the most URLs to take")
    parser.add_argument(
        "-adddays", metavar="N", type=float, default=0, help="also take what is due within N days"
    )
    parser.add_argument("-maxNumSegments", metavar="N", type=count, default=1, help="make up to N segments")
    parser.add_argument("-hostdb", metavar="HOSTDB", help="the host database, if it is not beside CRAWLDB")
    parser.add_argument("-expr", metavar="JEXL", help="take only the URLs for which this is true")
    parser.add_argument(
        "-numFetchers", metavar="N", type=count, help="accepted; fetcher.tasks decides at fetch"
    )
    add_flags(
        parser, noFilter=_UNCHECKED["noFilter"], noNorm="accepted; stored URLs are normalized", force=_FORCE
    )


def _generate(options: Namespace) -> int:
    _require_hostdb(options.hostdb)
    stores = {"crawldb": options.crawldb, "segments": options.segments, "hostdb": options.hostdb}
    with beside(options, options.crawldb, None, **stores) as crawler:
        segments = crawler.generate_many(
            options.maxNumSegments,
            options.topN,
            add_days=options.adddays,
            filter=not options.noFilter,
            expression=options.expr,
        )
    for reason, number in crawler.owed.items():
        print(printable(f"not taken: {number:,} {reason}"), file=sys.stderr)
    if not segments:
        print(f"Nothing {'else ' if crawler.owed else ''}is due, so no segment was made.", file=sys.stderr)
        return 1
    print(*segments, sep="\n")
    return 0


def _fetch_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("segment", metavar="SEGMENT")
    parser.add_argument("-threads", metavar="N", type=count, help="requests in flight")


def _fetch(options: Namespace) -> None:
    from .progress import progress

    with (
        beside(options, _parent(options.segment), {"fetcher.threads.fetch": options.threads}) as crawler,
        progress(crawler),
    ):
        counters = crawler.fetch(options.segment)
    print_counters(counters)


def _parse_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("segment", metavar="SEGMENT")
    add_flags(parser, **_UNCHECKED)


def _parse(options: Namespace) -> None:
    with beside(options, _parent(options.segment)) as crawler:
        print_counters(
            crawler.parse(options.segment, filter=not options.noFilter, normalize=not options.noNormalize)
        )


def _updatedb_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    add_segments(parser)
    add_flags(parser, noAdditions="update known URLs only", force=_FORCE)
    add_flags(parser, filter="filter all known URLs", normalize="normalize all known URLs")


def _updatedb(options: Namespace) -> None:
    settings = {
        "crawldb.url.filters": options.filter or None,
        "crawldb.url.normalizers": options.normalize or None,
    }
    with beside(options, options.crawldb, settings, crawldb=options.crawldb) as crawler:
        purges = any(crawler.conf.get_bool(f"db.update.purge.{kind}") for kind in ("404", "orphans"))
        if (options.filter or options.normalize or purges) and not (options.segments or options.dir):
            print_counters(crawler.refilter(filter=options.filter, normalize=options.normalize))
        else:
            print_counters(crawler.updatedb(segments_of(options), additions=not options.noAdditions))


def _invertlinks_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linkdb", metavar="LINKDB")
    add_segments(parser)
    add_flags(parser, force=_FORCE, **_UNCHECKED)


def _invertlinks(options: Namespace) -> None:
    with beside(options, options.linkdb, linkdb=options.linkdb) as crawler:
        segments = segments_of(options)
        print_counters(
            crawler.invertlinks(segments, filter=not options.noFilter, normalize=not options.noNormalize)
        )


def _dedup_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    parser.add_argument("-group", choices=("none", "host", "domain"), help="where to look for duplicates")
    parser.add_argument(
        "-compareOrder", metavar="LIST", help="of score, fetchTime, httpsOverHttp and urlLength"
    )


def _dedup(options: Namespace) -> None:
    with beside(options, options.crawldb, crawldb=options.crawldb) as crawler:
        print_counters(crawler.dedup(options.group, options.compareOrder and options.compareOrder.split(",")))


def _index_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    add_segments(parser)
    parser.add_argument("-linkdb", metavar="LINKDB", help="where to find anchors")
    parser.add_argument("-params", metavar="K=V&K=V", default="", help="parameters for the index writers")
    add_flags(parser, deleteGone="remove pages that have gone, moved or become duplicates")
    add_flags(
        parser, filter="leave out what the URL filters refuse", normalize="normalize the documents' ids"
    )
    add_flags(parser, addBinaryContent="add each body as the field binaryContent", base64="in base64")
    add_refused(
        parser, "-nocrawldb", "the crawl database says which version of a page is the latest; run updatedb"
    )
    add_refused(parser, "-noCommit", "a document counts as delivered only once it is committed")


def _index(options: Namespace) -> None:
    parameters = dict(pair.partition("=")[::2] for pair in options.params.split("&") if pair)
    with beside(options, options.crawldb, crawldb=options.crawldb, linkdb=options.linkdb) as crawler:
        counters = crawler.index(
            segments_of(options),
            delete_gone=options.deleteGone,
            anchors=bool(options.linkdb),
            parameters=parameters,
            filter=options.filter,
            normalize=options.normalize,
            binary=("base64" if options.base64 else "text") if options.addBinaryContent else None,
        )
    print_counters(counters)


def _sitemap_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    parser.add_argument(
        "-sitemapUrls", metavar="SEEDS", help="sitemaps or hosts: a URL, a file or a folder of files"
    )
    parser.add_argument("-hostdb", metavar="HOSTDB", help="read the sitemaps of the hosts in this database")
    parser.add_argument("-threads", metavar="N", type=count, help="requests in flight")
    add_flags(parser, noStrict="accepted; the crawl's scope decides", **_UNCHECKED)


def _sitemap(options: Namespace) -> None:
    _require_hostdb(options.hostdb)
    settings = {
        "fetcher.threads.fetch": options.threads,
        "parse.filter.urls": False if options.noFilter else None,
        "parse.normalize.urls": False if options.noNormalize else None,
    }
    with beside(
        options, options.crawldb, settings, crawldb=options.crawldb, hostdb=options.hostdb
    ) as crawler:
        if options.sitemapUrls:
            print_counters(crawler.sitemap(options.sitemapUrls))
        if options.hostdb or not options.sitemapUrls:
            print_counters(crawler.sitemap())


def nutch_command(
    name: str,
    summary: str,
    run: Callable[[Namespace], int | None],
    arguments: Callable[[ArgumentParser], object] | None,
    usage: int = NUTCH_FAILURE,
    failure: int = NUTCH_FAILURE,
) -> Command:
    return Command(name, summary, run, arguments, usage, failure)


COMMANDS = [
    nutch_command("inject", "Add seeds to a crawl database.", _inject, _inject_arguments),
    nutch_command(
        "generate", "Make a segment of the best URLs that are due.", _generate, _generate_arguments
    ),
    nutch_command("fetch", "Fetch a segment's URLs.", _fetch, _fetch_arguments),
    nutch_command("parse", "Parse what a segment has fetched.", _parse, _parse_arguments, failure=1),
    nutch_command("updatedb", "Apply segments to a crawl database.", _updatedb, _updatedb_arguments),
    nutch_command(
        "invertlinks", "Add segments' links to a link database.", _invertlinks, _invertlinks_arguments
    ),
    nutch_command("dedup", "Mark duplicate pages.", _dedup, _dedup_arguments, usage=1),
    nutch_command("index", "Send segments' pages to the index writers.", _index, _index_arguments),
    nutch_command("sitemap", "Read sitemaps into a crawl database.", _sitemap, _sitemap_arguments),
]
