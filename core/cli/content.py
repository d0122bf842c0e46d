"""Stored content: original files, WARC, checking and reparsing."""

import sys
from argparse import ArgumentParser, Namespace

import attrs

from cobnut.core.wording import many
from cobnut.extension_points import Command, ConfigError

from . import checkers
from .common import count, open_crawler, print_counters, print_json, printable
from .steps import add_flags, add_refused, add_segments, beside, nutch_command, segments_in, segments_of


def _dump_arguments(parser: ArgumentParser) -> None:
    add, where = parser.add_argument, "a crawl, its folder of segments, or one segment"
    add("folder", metavar="DIR", nargs="?", help=where)
    add("-segment", metavar="DIR", help="the same, as Nutch takes it")
    add("-o", "-outputDir", dest="output", metavar="FOLDER", help="where to write the files")
    add("-mimetype", metavar="TYPE", nargs="+", default=[], help="only these media types")
    add_flags(parser, mimeStats="only count the bodies of each media type")
    layout = parser.add_mutually_exclusive_group().add_argument
    layout("-flatdir", dest="layout", action="store_const", const="flat", help="one folder: MD5_NAME.EXT")
    layout(
        "-reverseUrlDirs", dest="layout", action="store_const", const="reversed", help="org/example/SHA.EXT"
    )


def _dump(options: Namespace) -> None:
    from cobnut.core.storage import Folder

    if bool(options.folder) == bool(options.segment) or not (options.output or options.mimeStats):
        raise ConfigError("name one folder to read, and with -o one to write to")
    folder = Folder(options.folder or options.segment)
    home = folder / "segments" if "segments" in folder.folders() else folder
    segments = [str(folder)] if "manifest" in folder.folders() else segments_in(home)
    with open_crawler(options, str(folder)) as crawler:
        output = None if options.mimeStats else options.output
        counters = crawler.dump(output, segments, types=options.mimetype, layout=options.layout or "tree")
    if options.mimeStats:
        for kind, number in sorted(counters.get("stored", {}).items()):
            print(printable(f"{kind}\t{number}"))
        return
    if cut := counters.value("truncated"):
        print(f"warning: {cut:,} of the bodies were cut short when they were fetched", file=sys.stderr)
    print(f"{many(counters.value('dump', 'files'), 'file')} written to {options.output}", file=sys.stderr)


def _warc_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="the folder for SEGMENT.warc.gz and index.cdxj")
    add_segments(parser)
    add_flags(
        parser,
        onlySuccessfulResponses="leave out redirects and errors",
        includeParseData="add each page's metadata and fields, as JSON",
        includeParseText="add each page's text",
    )


def _warc(options: Namespace) -> None:
    segments = segments_of(options)
    with beside(options, segments[0]) as crawler:
        counters = crawler.warc(
            options.output,
            segments,
            only_successful=options.onlySuccessfulResponses,
            parse_data=options.includeParseData,
            parse_text=options.includeParseText,
        )
    print_counters(counters)


def _add_crawl(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--no-index", dest="index", action="store_const", const=False, help="do not index")


def _import_arguments(parser: ArgumentParser) -> None:
    _add_crawl(parser)
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="a WARC file, gzipped or plain, or a folder of them")
    add("--filter", action="store_true", help="take only the URLs that the filters accept")
    add("--salvage", action="store_true", help="take what can be read of a damaged file")
    add("--no-parse", dest="parse", action="store_false", help="only make the segment, as if it were fetched")


def _import(options: Namespace) -> None:
    with open_crawler(options, options.folder, {"crawl.index": options.index}) as crawler:
        print_counters(
            crawler.import_warc(
                options.files, filter=options.filter, salvage=options.salvage, parse=options.parse
            )
        )


def _preview_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--examples", metavar="N", type=count, default=5, help="URLs to show for each rule (5)"
    )
    parser.add_argument(
        "--json", action="store_true", help="one object a line: action, rule, count, examples"
    )


def _preview(options: Namespace) -> None:
    with open_crawler(options, options.folder) as crawler:
        changes = crawler.preview(options.examples)
    for change in changes:
        lines = [f"{change.action} {change.count:,}: {change.rule}", *change.examples]
        print_json(attrs.asdict(change)) if options.json else print(printable("\n    ".join(lines)))
    if not changes:
        print("These rules would change nothing.", file=sys.stderr)


def _reparse_arguments(parser: ArgumentParser) -> None:
    _add_crawl(parser)
    parser.add_argument(
        "--scope", choices=("path", "host", "domain", "any"), help="by default the last run's"
    )


def _reparse(options: Namespace) -> None:
    settings = {"crawl.index": options.index, "crawl.scope": options.scope}
    with open_crawler(options, options.folder, settings) as crawler:
        print_counters(crawler.reparse())


def _clean_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("crawldb", metavar="CRAWLDB")
    add_refused(parser, "-noCommit", "a deletion counts as sent only once it is committed")


def _clean(options: Namespace) -> None:
    with beside(options, options.crawldb, crawldb=options.crawldb) as crawler:
        print_counters(crawler.clean())


COMMANDS = [
    nutch_command("clean", "Remove gone and duplicate pages from the indexes.", _clean, _clean_arguments, 1),
    nutch_command("dump", "Write out the files as they were served.", _dump, _dump_arguments),
    nutch_command("warc", "Write segments as WARC files.", _warc, _warc_arguments),
    Command("warc-import", "Add the pages of WARC files to a crawl.", _import, _import_arguments),
    Command("preview", "Show what changed URL rules would do to a crawl.", _preview, _preview_arguments),
    Command("reparse", "Parse the stored content again, with no fetch.", _reparse, _reparse_arguments),
    *checkers.COMMANDS,
]
