"""Nutch's checkers, which show what the plugins make of single URLs."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from cobnut.extension_points import ConfigError, Extension, Normalizer, URLFilter

from .common import open_crawler, printable
from .steps import add_flags, add_refused, nutch_command

if TYPE_CHECKING:
    from cobnut.core.crawler import Crawler
    from cobnut.core.tools.checkers import Checked, Checker

_SCOPES = ("default", "inject", "outlink", "fetcher", "crawldb", "linkdb", "indexer")


def _add_input(parser: ArgumentParser) -> None:
    parser.add_argument("urls", metavar="URL", nargs="*")
    add_flags(parser, stdin="read URLs from standard input, one a line, and answer each at once")
    for flag in ("-listen", "-keepClientCnxOpen"):
        add_refused(parser, flag, "pipe URLs to -stdin")


def _urls(options: Namespace) -> Iterator[str]:
    if bool(options.urls) == options.stdin:
        raise ConfigError("give either URLs or -stdin")
    lines = options.urls or (line.decode("utf-8-sig", errors="replace") for line in sys.stdin.buffer)
    return map(str.strip, lines)


def _say(*lines: str) -> None:
    print(printable("\n".join(lines)), flush=True)


def _with_plugin(options: Namespace, name: str | None, order: str) -> tuple["Crawler", str | None]:
    """As in Nutch, the plugin that is named need not be enabled."""
    from cobnut.core.crawler import Crawler
    from cobnut.core.discovery import plugin_id

    settings = options.settings | ({order: ""} if name else {})
    return Crawler(".", options.conf, settings, [name] if name else ()), name and plugin_id(name)


def _banner(kind: str, chain: Sequence[Extension], only: str | None) -> None:
    from cobnut.core.discovery import nutch_names

    java = {ours: name.rpartition(".")[2] for name, ours in nutch_names().items()}
    names = [java.get(one.id, type(one).__name__) for one in chain if only in (None, one.id)]
    if only and not names:
        raise ConfigError(f"{only} is not a {kind}")
    _say(f"Checking combination of these {kind}s: {''.join(f'{name} ' for name in names)}")


def _filter_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-filterName", metavar="PLUGIN", help="use this filter alone")
    parser.add_argument("--why", action="store_true", help="after a refused URL, a tab and the rule")
    _add_input(parser)


def _filterchecker(options: Namespace) -> None:
    urls = _urls(options)
    crawler, only = _with_plugin(options, options.filterName, "urlfilter.order")
    with crawler:
        _banner("URLFilter", crawler.context.runtime.chain(URLFilter), only)
        for url in urls:
            passed, refusal = crawler.check_filters(url, only)
            _say(f"+{passed}" if not refusal else f"-{url}\t{refusal}" if options.why else f"-{url}")


def _normalizer_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-normalizer", metavar="PLUGIN", help="use this normalizer alone")
    parser.add_argument("-scope", choices=_SCOPES, default="default", help="where the URLs come from")
    _add_input(parser)


def _normalizerchecker(options: Namespace) -> None:
    from cobnut.core.gate import Gate

    urls = _urls(options)
    crawler, only = _with_plugin(options, options.normalizer, "urlnormalizer.order")
    with crawler:
        runtime = crawler.context.runtime
        chain = runtime.chain(Normalizer) if only else runtime.service(Gate).normalizers(options.scope)
        _banner("URLNormalizer", chain, only)
        for url in urls:
            _say(crawler.check_normalizers(url, options.scope, only) or "")


def _pair(text: str) -> tuple[str, str]:
    if "=" not in text:
        raise ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return text.partition("=")[::2]


def _page_arguments(parser: ArgumentParser) -> None:
    add_flags(
        parser,
        normalize="pass the URL through the normalizers first",
        followRedirects="show the page that a redirect leads to",
        checkRobotsTxt="obey robots.txt",
        dumpText="show the whole text",
    )
    parser.add_argument("-md", metavar="KEY=VALUE", type=_pair, action="append", help="a seed's metadata")
    _add_input(parser)


def _parse_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-forceAs", metavar="TYPE", help="parse it as this media type")
    parser.set_defaults(crawl=".")
    _page_arguments(parser)


def _index_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, doIndex="send the document to the index writers")
    parser.add_argument(
        "--crawl", metavar="DIR", default=".", help="with -doIndex, writers keep files in DIR/index"
    )
    parser.set_defaults(forceAs=None)
    _page_arguments(parser)


def _check_pages(show: Callable[[Namespace, "Checker", "Checked"], None], options: Namespace) -> None:
    from cobnut.core.tools.checkers import CheckFailed

    urls = filter(None, _urls(options))
    with (
        open_crawler(options, options.crawl) as crawler,
        crawler.checker(
            normalize=options.normalize,
            follow_redirects=options.followRedirects,
            robots=options.checkRobotsTxt,
            force_type=options.forceAs,
            metadata=dict(options.md or ()),
        ) as checker,
    ):
        for url in urls:
            try:
                checked = checker.check(url)
                content = checked.content
                facts = {"parsing": content.url, "contentType": content.content_type}
                facts |= {"signature": checked.signature.hex(), "truncated": content.truncated or ""}
                print(printable("\n".join(f"{k}: {v}" for k, v in facts.items() if v)), file=sys.stderr)
                show(options, checker, checked)
            except CheckFailed as failure:
                if not options.stdin:
                    raise
                _say(str(failure), "")


def _listed(pairs: Iterable[tuple[str, object]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[0].lower())
    return [
        f"  {name} = {one}"
        for name, value in ordered
        for one in (value if isinstance(value, list) else [value])
    ]


def _show_parse(options: Namespace, checker: "Checker", checked: "Checked") -> None:
    for parse in checked.parses:
        _say(
            parse.url or checked.content.url,
            "Version: 5",
            "Status: success(1,0)",
            f"Title: {parse.title}",
            f"Outlinks: {len(parse.outlinks)}",
            *(f"  outlink: toUrl: {link.url} anchor: {link.anchor}" for link in parse.outlinks),
            "Content Metadata:",
            *_listed([*checked.headers, *checked.content.metadata.items()]),
            "Parse Metadata:",
            *_listed((parse.metadata | parse.fields).items()),
            *(["", parse.text] if options.dumpText else []),
            "",
        )


def _show_index(options: Namespace, checker: "Checker", checked: "Checked") -> None:
    documents = list(checker.documents(checked))
    if not documents:
        _say("Document discarded by indexing filter" if checked.pages else "Document discarded: noindex", "")
    for document in documents:
        values = ((name, str(value)) for name, values in document.fields.items() for value in values)
        _say(*(f"{name} :\t{text if options.dumpText else text[:100]}" for name, text in values if text), "")
    if options.doIndex and documents:
        checker.index(documents)


COMMANDS = [
    nutch_command(
        "parsechecker",
        "Fetch a URL and show its parse.",
        partial(_check_pages, _show_parse),
        _parse_arguments,
    ),
    nutch_command(
        "indexchecker",
        "Fetch a URL and show what an index would get.",
        partial(_check_pages, _show_index),
        _index_arguments,
    ),
    nutch_command("filterchecker", "Show which URLs the filters accept.", _filterchecker, _filter_arguments),
    nutch_command(
        "normalizerchecker",
        "Show what the normalizers make of URLs.",
        _normalizerchecker,
        _normalizer_arguments,
    ),
]
