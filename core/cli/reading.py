"""The commands that read a crawl."""

import sys
from argparse import ArgumentParser, Namespace

from cobnut.core.wording import many
from cobnut.extension_points import Command, ConfigError

from .common import count, open_crawler, print_json, printable

_FORMATS = ("jsonl", "csv", "parquet", "markdown", "warc")
_ENDINGS = {".csv": "csv", ".parquet": "parquet", ".warc": "warc", ".warc.gz": "warc"}
_OTHER_ENDINGS = "arrow bz2 db docx gz htm html json md ods pdf sqlite tar tsv xls xlsx xml xz yaml zip zst"


def _search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("query", metavar="QUERY", nargs="+", help='words, "a phrase", -word, site:HOST')
    parser.set_defaults(takes_dashed_words=True)
    parser.add_argument("-n", "--limit", metavar="N", type=count, default=10, help="how many hits (10)")
    parser.add_argument("--json", action="store_true", help="one object a line: url, title, snippet, score")


def _search(options: Namespace) -> None:
    with open_crawler(options, options.folder) as crawler:
        hits = crawler.search(" ".join(map(str.strip, options.query)), options.limit)
    bold, plain = ("\x1b[1m", "\x1b[0m") if sys.stdout.isatty() else ("", "")
    for number, hit in enumerate(hits, 1):
        if options.json:
            print_json({"url": hit.url, "title": hit.title, "snippet": hit.snippet, "score": hit.score})
            continue
        snippet = printable(hit.snippet)
        for start, end in sorted(hit.highlights, reverse=True):
            snippet = f"{snippet[:start]}{bold}{snippet[start:end]}{plain}{snippet[end:]}"
        print(f"{number}. {bold}{printable(hit.title or hit.url)}{plain}\n   {printable(hit.url)}")
        print(f"   {' '.join(snippet.split())}\n")
    if not hits:
        print("No page matches.", file=sys.stderr)


def _export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--what", choices=("pages", "urls", "links"), default="pages")
    parser.add_argument("--format", choices=_FORMATS, help="by default as FILE ends, or else jsonl")
    parser.add_argument("-o", "--output", metavar="FILE", help="by default stdout; for markdown, a folder")


def _export(options: Namespace) -> None:
    name = (options.output or "").lower()
    format = options.format or next((f for end, f in _ENDINGS.items() if name.endswith(end)), None)
    if not format and "." in name and (ending := name.rpartition(".")[2]) in _OTHER_ENDINGS.split():
        raise ConfigError(
            f"export does not write .{ending} files; end the name in .jsonl, {', '.join(_ENDINGS)}, "
            f"or give --format ({', '.join(_FORMATS)})"
        )
    format = format or "jsonl"
    to_stdout = options.output in (None, "-")
    if to_stdout and format in ("parquet", "warc") and sys.stdout.isatty():
        raise ConfigError(f"{format} is not text; name a file with -o")
    with open_crawler(options, options.folder) as crawler:
        written = crawler.export(sys.stdout.buffer if to_stdout else options.output, options.what, format)
    if not to_stdout:
        unit = "response" if format == "warc" else options.what.removesuffix("s").replace("url", "URL")
        print(f"{many(written, unit)} written to {options.output}", file=sys.stderr)


def _why_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("url", metavar="URL")
    parser.add_argument("--json", action="store_true")


def _why(options: Namespace) -> None:
    with open_crawler(options, options.folder) as crawler:
        explanation = crawler.why(options.url)
    print_json(explanation.as_dict()) if options.json else print(printable(explanation))


COMMANDS = [
    Command("search", "Search the crawled pages.", _search, _search_arguments),
    Command("export", "Write out pages, URLs or links.", _export, _export_arguments),
    Command("why", "Explain what became of a URL.", _why, _why_arguments),
]
