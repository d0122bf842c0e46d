"""Nutch's tools for the crawl, link and host databases and for segments."""

import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from functools import partial

from cobnut.extension_points import ConfigError

from .common import count, open_crawler, print_counters, printable
from .steps import add_flags, add_segments, beside, nutch_command, segments_of

_VETTING = {"normalize": "apply the normalizers", "filter": "apply the URL filters"}
_SECTIONS = {
    "content": "the bodies",
    "generate": "the fetch list",
    "fetch": "the outcomes of fetches",
    "parse": "signatures and link scores",
    "parsedata": "titles, links and metadata",
    "parsetext": "the text",
}
_ONE_FILE = "accepted; the output is always one file"
_GRAPH_FAILURE = 254


def _vetting(options: Namespace) -> dict[str, bool]:
    return {name: getattr(options, name) for name in _VETTING}


def _only_with(options: Namespace, mode: str, flags: Iterable[str]) -> None:
    for flag in flags:
        if not getattr(options, mode) and not any(getattr(options, flag) is unset for unset in (None, False)):
            raise ConfigError(f"-{flag} goes with -{mode}")


def _no_listening(_: str) -> None:
    raise ArgumentTypeError("not supported; use -url, which takes under a second")


def _readdb_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    parser.add_argument("-stats", action="store_true", help="print counts and ranges")
    parser.add_argument("-sort", action="store_true", help="with -stats: count each host too")
    parser.add_argument("-url", help="print this URL's entry")
    parser.add_argument(
        "-topN", nargs="+", metavar=("N OUT", "MIN"), help="write the N best URLs with a score of MIN or more"
    )
    parser.add_argument("-dump", metavar="OUT", help="write the entries to OUT/part-r-00000")
    parser.add_argument("-listen", type=_no_listening, help=SUPPRESS)
    dump = parser.add_argument_group("with -dump")
    dump.add_argument("-format", type=str.lower, choices=("normal", "csv", "json", "crawldb"))
    dump.add_argument("-regex", help="only the URLs that this matches as a whole")
    dump.add_argument("-status", help="only this status, such as db_fetched")
    dump.add_argument("-retry", metavar="N", type=count, help="only URLs with at least N retries")
    dump.add_argument("-expr", metavar="JEXL", help="only the entries for which this is true")
    dump.add_argument("-sample", metavar="FRACTION", type=float, help="only a random share of the entries")


def _readdb(options: Namespace) -> None:
    _only_with(options, "stats", ["sort"])
    _only_with(options, "dump", ["format", "regex", "status", "retry", "expr", "sample"])
    if not (options.stats or options.url or options.topN or options.dump):
        raise ConfigError("say what to do: -stats, -url, -topN or -dump")
    top = options.topN and _top_arguments(options.topN)
    with beside(options, options.crawldb, crawldb=options.crawldb) as crawler:
        if options.stats:
            lines = crawler.readdb_stats(by_host=options.sort).lines()
            heads = (
                f"{head}: {options.crawldb}"
                for head in ("CrawlDb statistics start", "Statistics for CrawlDb")
            )
            print(printable("\n".join([*heads, *lines, "CrawlDb statistics: done"])))
        if options.url:
            print(printable(f"URL: {options.url}\n{crawler.readdb_url(options.url) or 'not found'}"))
        if top:
            crawler.readdb_top(*top)
        if options.dump:
            crawler.readdb_dump(
                options.dump,
                options.format or "normal",
                regex=options.regex,
                status=options.status,
                retry=options.retry or 0,
                expression=options.expr,
                sample=1 if options.sample is None else options.sample,
            )


def _top_arguments(words: list[str]) -> tuple[int, str, float]:
    try:
        number, output, least = words if len(words) == 3 else [*words, "0"]
        return count(number), output, float(least)
    except (ValueError, ArgumentTypeError):
        raise ConfigError(f"-topN: expected N OUT [MIN], not {' '.join(words)}") from None


def _readlinkdb_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linkdb", metavar="LINKDB")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("-url", help="print the links to this URL")
    mode.add_argument("-dump", metavar="OUT", help="write all links to OUT/part-r-00000")
    parser.add_argument("-regex", help="with -dump: only the targets that this matches as a whole")
    parser.add_argument("-listen", type=_no_listening, help=SUPPRESS)


def _readlinkdb(options: Namespace) -> None:
    _only_with(options, "dump", ["regex"])
    with beside(options, options.linkdb, linkdb=options.linkdb) as crawler:
        if options.dump:
            crawler.readlinkdb_dump(options.dump, regex=options.regex)
        else:
            print(printable(crawler.readlinkdb_url(options.url) or " - no link information.\n"), end="")


def _readseg_arguments(parser: ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("-list", action="store_true", help="print a line for each segment")
    mode.add_argument("-get", nargs=2, metavar=("SEGMENT", "URL"), help="print a URL's records")
    mode.add_argument("-dump", nargs=2, metavar=("SEGMENT", "OUT"), help="write all records to OUT/dump")
    add_segments(parser)
    flags = {f"no{name}": f"leave out {text}" for name, text in _SECTIONS.items()}
    add_flags(parser, **flags, recode="convert content from its own charset to UTF-8")


def _readseg(options: Namespace) -> None:
    skip = [name for name in _SECTIONS if getattr(options, f"no{name}")]
    if not options.list and (options.segments or options.dir):
        raise ConfigError("-get and -dump take one segment; more go with -list")
    segments = segments_of(options) if options.list else (options.get or options.dump)
    with beside(options, f"{segments[0].rstrip('/')}/..") as crawler:
        if options.get:
            print(printable(crawler.readseg_get(*options.get, skip=skip, recode=options.recode)), end="")
        elif options.dump:
            crawler.readseg_dump(*options.dump, skip=skip, recode=options.recode)
        else:
            lines = [summary.line(skip) for summary in crawler.readseg_list(segments)]
            print("NAME\t\tGENERATED\tFETCHER START\t\tFETCHER END\t\tFETCHED\tPARSED", *lines, sep="\n")


def _merge_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT")
    parser.add_argument("inputs", metavar="IN", nargs="+")
    add_flags(parser, **_VETTING)


def _merge(store: str, options: Namespace) -> None:
    with beside(options, options.output, None, **{store: options.output}) as crawler:
        merge = crawler.mergedb if store == "crawldb" else crawler.mergelinkdb
        print_counters(merge(options.inputs, **_vetting(options)))


def _mergesegs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="the folder for the new segment")
    add_segments(parser)
    parser.add_argument("-slice", metavar="N", type=count, help="make several segments, of N URLs each")
    add_flags(parser, **_VETTING)


def _mergesegs(options: Namespace) -> None:
    with beside(options, options.output) as crawler:
        made = crawler.mergesegs(
            options.output, segments_of(options), slice=options.slice, **_vetting(options)
        )
    print(*made, sep="\n")


def _freegen_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("urls", metavar="URLS", help="a URL, a file of URLs or a folder of such files")
    parser.add_argument("segments", metavar="SEGMENTS", help="the folder for the new segment")
    parser.add_argument(
        "-numFetchers", metavar="N", type=count, help="accepted; fetcher.tasks decides at fetch"
    )
    add_flags(parser, **_VETTING)


def _freegen(options: Namespace) -> None:
    with beside(options, options.segments, segments=options.segments) as crawler:
        print(crawler.freegen(options.urls, **_vetting(options)))


def _updatehostdb_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-hostdb", required=True)
    parser.add_argument("-crawldb", help="count the URLs of this crawl database")
    parser.add_argument("-tophosts", metavar="FILE", help="lines of a host, a tab and its score")
    parser.add_argument("-urlLimit", metavar="N", type=int, default=0, help="leave out hosts with fewer URLs")
    add_flags(
        parser,
        checkAll="look up every host's name in DNS",
        checkNew="those never looked up",
        checkKnown="those that were found",
        checkFailed="those that were not",
        force="even if hostdb.recheck.interval has not passed",
        **_VETTING,
    )


def _updatehostdb(options: Namespace) -> None:
    kinds = {"new": options.checkNew, "known": options.checkKnown, "failed": options.checkFailed}
    with beside(
        options, options.crawldb or options.hostdb, hostdb=options.hostdb, crawldb=options.crawldb
    ) as crawler:
        counters = crawler.updatehostdb(
            recount=bool(options.crawldb),
            top_hosts=options.tophosts,
            check=[kind for kind, is_given in kinds.items() if is_given or options.checkAll],
            force=options.force,
            url_limit=options.urlLimit,
            **_vetting(options),
        )
    print_counters(counters)


def _readhostdb_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("hostdb", metavar="HOSTDB")
    parser.add_argument("output", metavar="OUT", nargs="?", help="write all hosts to OUT/part-r-00000")
    parser.add_argument("-get", metavar="HOST", help="print this host's counts instead")
    parser.add_argument("-expr", metavar="JEXL", help="only the hosts for which this is true")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("-dumpHostnames", dest="only", action="store_const", const="host", help="names only")
    only.add_argument("-dumpHomepages", dest="only", action="store_const", const="homepage", help="URLs only")


def _readhostdb(options: Namespace) -> None:
    if bool(options.get) == bool(options.output) or (options.get and (options.only or options.expr)):
        raise ConfigError("give either -get HOST alone, or an output folder")
    with beside(options, options.hostdb, hostdb=options.hostdb) as crawler:
        if options.output:
            crawler.readhostdb_dump(options.output, only=options.only, expression=options.expr)
        elif line := crawler.readhostdb_get(options.get):
            print(line)
        else:
            print(printable(f"{options.get} is not in {options.hostdb}"), file=sys.stderr)


def _stats_arguments(parser: ArgumentParser, *modes: str) -> None:
    parser.add_argument("crawldbs", metavar="CRAWLDB,...", type=lambda text: text.split(","))
    parser.add_argument("output", metavar="OUT")
    if modes:
        parser.add_argument("mode", type=str.lower, choices=modes)
    parser.add_argument("reducers", metavar="REDUCERS", nargs="?", type=count, help=_ONE_FILE)


def _stats(options: Namespace) -> None:
    with beside(options, options.crawldbs[0]) as crawler:
        if "mode" in options:
            crawler.domainstats(options.mode, options.output, options.crawldbs)
        else:
            crawler.protocolstats(options.output, options.crawldbs)


def _graph_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-webgraphdb", metavar="GRAPH", required=True)


def _webgraph_arguments(parser: ArgumentParser) -> None:
    _graph_arguments(parser)
    parser.add_argument(
        "-segment", dest="segments", metavar="SEGMENT", nargs="+", action="extend", default=[]
    )
    parser.add_argument(
        "-segmentDir", dest="dir", action="append", default=[], help="all segments in this folder"
    )
    add_flags(parser, **_VETTING)


def _webgraph(options: Namespace) -> None:
    if not (options.segments or options.dir):
        raise ConfigError("name some segments with -segment, or their folder with -segmentDir")
    with beside(options, options.webgraphdb) as crawler:
        print_counters(crawler.webgraph(segments_of(options), options.webgraphdb, **_vetting(options)))


def _linkrank(options: Namespace) -> None:
    with beside(options, options.webgraphdb) as crawler:
        print_counters(crawler.linkrank(options.webgraphdb))


def _scoreupdater_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-crawldb", required=True)
    _graph_arguments(parser)


def _scoreupdater(options: Namespace) -> None:
    with beside(options, options.crawldb, crawldb=options.crawldb) as crawler:
        print_counters(crawler.scoreupdater(options.webgraphdb))


def _import_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a crawl folder, or its crawldb; it need not exist")
    parser.add_argument("dumps", metavar="DUMP", nargs="+", help="a file or folder from Nutch's readdb -dump")
    parser.add_argument("-timezone", metavar="ZONE", help="that of Nutch's machine, such as Asia/Kolkata")
    add_flags(
        parser,
        skipBad="leave out the lines that cannot be read",
        filter=_VETTING["filter"],
        noNormalize="keep the URLs as they are spelt",
    )


def _import(options: Namespace) -> None:
    from cobnut.core.storage import Folder

    folder = Folder(options.folder)
    is_crawldb = folder.name == "crawldb" or "manifest" in folder.folders()
    root, crawldb = (str(folder.parent), options.folder) if is_crawldb else (options.folder, None)
    with open_crawler(options, root, crawldb=crawldb) as crawler:
        if all(dump.endswith((".warc", ".warc.gz")) for dump in options.dumps):
            counters = crawler.import_warc(options.dumps, filter=options.filter, salvage=options.skipBad)
        else:
            counters = crawler.import_dump(
                options.dumps,
                timezone=options.timezone,
                skip_bad=options.skipBad,
                normalize=not options.noNormalize,
                filter=options.filter,
            )
    print_counters(counters)


COMMANDS = [
    nutch_command("readdb", "Print or dump a crawl database.", _readdb, _readdb_arguments, failure=1),
    nutch_command("readlinkdb", "Print or dump a link database.", _readlinkdb, _readlinkdb_arguments),
    nutch_command("readseg", "List, print or dump segments.", _readseg, _readseg_arguments),
    nutch_command("mergedb", "Merge crawl databases.", partial(_merge, "crawldb"), _merge_arguments),
    nutch_command("mergelinkdb", "Merge link databases.", partial(_merge, "linkdb"), _merge_arguments),
    nutch_command("mergesegs", "Merge or slice segments.", _mergesegs, _mergesegs_arguments, failure=1),
    nutch_command("freegen", "Make a segment of a list of URLs.", _freegen, _freegen_arguments),
    nutch_command("updatehostdb", "Count each host's URLs.", _updatehostdb, _updatehostdb_arguments),
    nutch_command("readhostdb", "Print or dump the hosts' counts.", _readhostdb, _readhostdb_arguments),
    nutch_command(
        "domainstats",
        "Count fetched pages by host or domain.",
        _stats,
        lambda parser: _stats_arguments(parser, "host", "domain", "suffix", "tld"),
        usage=1,
    ),
    nutch_command("protocolstats", "Count URLs by HTTP status.", _stats, _stats_arguments, usage=1),
    nutch_command(
        "webgraph",
        "Add segments' links to a web graph.",
        _webgraph,
        _webgraph_arguments,
        failure=_GRAPH_FAILURE,
    ),
    nutch_command(
        "linkrank", "Score a web graph's pages.", _linkrank, _graph_arguments, failure=_GRAPH_FAILURE
    ),
    nutch_command(
        "scoreupdater", "Give a crawl database those scores.", _scoreupdater, _scoreupdater_arguments
    ),
    nutch_command(
        "import", "Take over a crawl database that Nutch has dumped.", _import, _import_arguments, 2, 1
    ),
]
