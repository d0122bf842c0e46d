"""parse-tika: what Nutch's plugin of that name reads, by cobnut's own parsers."""

from importlib.util import find_spec

from cobnut.extension_points import Parser, hookimpl

from .feed import FeedParser
from .office import OfficeParser
from .pdf import PdfParser
from .text import TextParser


@hookimpl
def cobnut_extensions() -> list[type[Parser]]:
    optional: dict[str, type[Parser]] = {"anydoc": OfficeParser, "feedparser": FeedParser}
    return [PdfParser, TextParser, *(parser for module, parser in optional.items() if find_spec(module))]
