"""One walk over a page's elements, and its text as a reader sees it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Container
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "details", "dialog", "dir", "div"),
    *("dl", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6"),
    *("header", "hgroup", "legend", "main", "menu", "nav", "ol", "p", "pre", "search", "section", "select"),
    *("summary", "table", "ul"),
}
UNSEEN = {"script", "style", "title", "desc", "iframe", "noembed", "noframes", "datalist", "rp", "rt"}
MAYBE_HIDDEN = '[hidden], [style*="none" i]'
_DISPLAY_NONE = re.compile(r"(?<![\w-])display\s*:\s*none", re.I)
_WORD_END = re.compile(r"[^\W\d_]{4}").match
# What follows each of these is another of its kind or the end of a block, so one break will do.
_LINE_STARTS = {"br", "hr", "li", "dt", "dd", "tr", "option"}
_CELLS = {"td", "th", "button", "textarea"}
MEDIA = ("img", "video", "audio", "source", "iframe", "embed")
_KEPT = UNSEEN | {"base", "meta", "link", "pre", "sup", *MEDIA}
SOFT_HYPHEN = "\xad"

# HTML parsing never leaves a NUL in text, so it can stand for a line break while white space is collapsed.
_BREAK = b"\0"
_KEPT_SPACE, _KEPT_BREAK = "\1", "\2"
_MOST_GAPS = 2_000_000  # splitting more would take many times the page's size


def is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    # Scripts are sure to show a hidden body, and the parts that React streams under ids such as S:1.
    if node.tag == "body" or (attributes.get("id") or "").startswith("S:"):
        return False
    if attributes.get("hidden", "until-found") != "until-found":
        return True
    return _DISPLAY_NONE.search(attributes.get("style") or "") is not None


@cache
def _roles(link_tags: frozenset[str]) -> dict[int, tuple[str, bytes | None, bool, bool, bool]]:
    """By lexbor's tag id: its name, what goes before it, and whether it is a block, a link, and kept."""
    from selectolax.lexbor import LexborHTMLParser

    document = LexborHTMLParser("")
    before = dict.fromkeys(BLOCKS | _LINE_STARTS, _BREAK) | dict.fromkeys(_CELLS, b" ")
    return {
        document.create_node(tag).tag_id: (
            tag,
            before.get(tag),
            tag in BLOCKS,
            tag in link_tags,
            tag in _KEPT,
        )
        for tag in {*before, *link_tags, *_KEPT}
    }


def is_within(node: LexborNode, tags: Container[str | None]) -> bool:
    ancestor = node.parent
    while ancestor is not None and ancestor.tag not in tags:
        ancestor = ancestor.parent
    return ancestor is not None


def _for_bytes(method: Callable[[LexborNode, bytes], None]) -> Callable[[LexborNode, bytes], None]:
    """Cython chooses a method's variant at each call, which is half its cost; this chooses once."""
    return dict(getattr(method, "__signatures__", {})).get("bytes") or method


def _preserved(pre: LexborNode) -> str:
    code = pre.text_lexbor().replace("\0", "\n").rstrip().lstrip("\n").replace("\t", "    ")
    return code.replace(" ", _KEPT_SPACE).replace("\n", _KEPT_BREAK)


class Tree:
    """A parsed page with its line breaks marked, and the elements of interest in document order."""

    def __init__(self, markup: str, link_tags: frozenset[str] = frozenset()) -> None:
        from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

        self._document = LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)
        self.links: list[tuple[str, LexborNode]] = []
        self.tags: defaultdict[str | None, list[LexborNode]] = defaultdict(list)
        root, roles = self._document.root, _roles(link_tags)
        assert root  # HTML parsing always makes one
        insert_before = _for_bytes(LexborNode.insert_before)
        insert_after = _for_bytes(LexborNode.insert_after)
        # Every page pays for this loop; one walk costs a third of what CSS selectors would.
        for node in root.traverse():
            if role := roles.get(node.tag_id):
                tag, before, is_block, is_link, is_kept = role
                if before:
                    insert_before(node, before)
                    if is_block:
                        insert_after(node, before)
                if is_link:
                    self.links.append((tag, node))
                if is_kept:
                    self.tags[tag].append(node)
        self._drop("script", "style")

    def take_text(self) -> str:
        """The visible text, a line for each block. This takes the tree apart, so it comes last."""
        if (body := self._document.body) is None:
            return ""
        self._drop(*UNSEEN)
        for node in filter(is_hidden, body.css(MAYBE_HIDDEN)):
            node.decompose(recursive=False)
        for node in self.tags["sup"]:  # a footnote's mark is no part of its word, unlike the "nd" of "2nd"
            if (word := node.prev) and _WORD_END((word.text_content or "")[-4:]):
                node.insert_before(" ")
        for node in self.tags["pre"]:
            if node.parent is not None:
                node.insert_before(_preserved(node))
                node.decompose()
        text = body.text_lexbor().replace(SOFT_HYPHEN, "")
        for space in "\n\t\r\f\xa0":
            text = text.replace(space, " ")
        text = "\n".join(filter(None, map(str.strip, text.split("\0"))))
        text = " ".join(filter(None, map(str.strip, text.split("  ", _MOST_GAPS))))
        return text.replace(_KEPT_SPACE, " ").replace(_KEPT_BREAK, "\n")

    def _drop(self, *tags: str) -> None:
        for tag in tags:
            for node in self.tags.pop(tag, ()):
                node.decompose(recursive=False)
