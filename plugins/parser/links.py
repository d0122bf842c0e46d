"""Turns the references in a document into absolute URLs."""

import re
from functools import lru_cache

from cobnut.extension_points import Outlink, resolve

_SPACE_AND_CONTROLS = "".join(map(chr, range(0x21)))
_FOLDER = re.compile(r"[^?#]*//[^?#]*/")
_LONGEST_REMEMBERED = 512
_ANY_BASE = "file:///"
_URL_IN_TEXT = re.compile(r"""\b(?:https?|ftp)://[^\s<>"`\x00-\x1f]+""", re.I)


def absolute(base: str, reference: str, encoding: str = "utf-8") -> str | None:
    """None for a broken reference, and for one that names no place, such as `mailto:` or `data:`."""
    try:
        url = resolve(base, reference, encoding)
    except ValueError:
        return None
    return url if url.startswith("//", url.find(":") + 1) and not url.startswith("javascript:") else None


_remembered = lru_cache(maxsize=50_000)(absolute)


class Resolver(dict[str, str | None]):
    """The target of each reference in one document: `resolver[href]`.

    A fragment shrinks to a bare `#`. Links to parts of one page are then one string for the caches
    downstream, yet still differ from the page's own URL, as Nutch's scoring needs. `#!` is kept whole.
    """

    def __init__(self, base: str, encoding: str = "utf-8") -> None:
        self.base = base.partition("#")[0]
        self.encoding = encoding
        # The pages of a folder share most of their links, so answers are remembered by folder.
        self.folder = folder[0] if (folder := _FOLDER.match(self.base)) else self.base

    def __missing__(self, href: str) -> str | None:
        reference, mark, fragment = href.strip(_SPACE_AND_CONTROLS).partition("#")
        if fragment and fragment[0] != "!":
            return self[reference + mark]
        reference += mark + fragment
        base = self.base if reference[:1] in "?#" else self.folder
        if reference.startswith(("http://", "https://")):
            base = _ANY_BASE  # so that the answer is remembered across folders
        find = _remembered if len(reference) <= _LONGEST_REMEMBERED else absolute
        url = self[href] = find(base, reference, self.encoding)
        return url


def links_in_text(text: str) -> list[Outlink]:
    """The URLs that plain text spells out, without the punctuation of the sentence around them."""
    links = []
    for found in _URL_IN_TEXT.findall(text) if "://" in text else ():
        spelled = found.rstrip(".,;:!?'*")
        for opening, closing in ("()", "[]"):
            if spelled.count(closing) > spelled.count(opening):
                spelled = spelled.rpartition(closing)[0].rstrip(".,;:!?")
        if url := absolute(spelled, spelled):
            links.append(Outlink(url))
    return links
