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
    """The target of each reference in the document at `url`: `resolver[href]`.

    Fragments are dropped, but for `#!`. A link to a part of the document itself keeps a bare `#`, so that it
    differs from the document's URL, as Nutch's scoring needs.
    """

    def __init__(self, url: str, encoding: str = "utf-8", base: str | None = None) -> None:
        self._url = url
        self._base = (base or url).partition("#")[0]
        self._encoding = encoding
        # The pages of a folder share most of their links, so answers are remembered by folder.
        self._folder = folder[0] if (folder := _FOLDER.match(self._base)) else self._base

    def __missing__(self, href: str) -> str | None:
        reference, mark, fragment = href.strip(_SPACE_AND_CONTROLS).partition("#")
        if fragment[:1] == "!":
            reference, mark = f"{reference}#{fragment}", ""
        base = self._base if reference[:1] in "?#" else self._folder
        if reference.startswith(("http://", "https://")):
            base = _ANY_BASE  # so that the answer is remembered across folders
        find = _remembered if len(reference) <= _LONGEST_REMEMBERED else absolute
        url = find(base, reference, self._encoding)
        self[href] = url = self._url + mark if url == self._url else url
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
