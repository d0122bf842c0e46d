"""One walk over a page's elements, and its text as a reader sees it."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

BLOCKS = frozenset(
    "address article aside blockquote caption center details dialog dir div dl fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hgroup legend main menu nav ol p pre search section select summary "
    "table ul".split()
)
UNSEEN = frozenset("script style title desc iframe noembed noframes datalist rp".split())
# React streams a page's content in hidden elements with ids such as S:1, and then moves it into view.
HIDDEN = (
    '[hidden]:not([hidden="until-found"], [id^="S:"]), [style*="display:none" i], [style*="display: none" i]'
)
# What follows each of these is another of its kind or the end of a block, so one break will do.
_LINE_STARTS = frozenset("br hr li dt dd tr option".split())
_CELLS = frozenset("td th button textarea".split())
_KEPT = UNSEEN | {"base", "meta", "link", "pre"}

# HTML parsing never leaves a NUL in text, so it can stand for a line break while white space is collapsed.
_BREAK = b"\0"
_KEPT_SPACE = "\1"


@cache
def _roles(link_tags: frozenset[str]) -> dict[int, tuple[bytes | None, bool, bool, bool]]:
    """By lexbor's tag id: what goes before the element, and whether it is a block, a link, and kept."""
    from selectolax.lexbor import LexborHTMLParser

    document = LexborHTMLParser("")
    before = dict.fromkeys(BLOCKS | _LINE_STARTS, _BREAK) | dict.fromkeys(_CELLS, b" ")
    return {
        document.create_node(tag).tag_id: (before.get(tag), tag in BLOCKS, tag in link_tags, tag in _KEPT)
        for tag in {*before, *link_tags, *_KEPT}
    }


class Tree:
    """A parsed page with its line breaks marked, and the elements of interest in document order."""

    def __init__(self, markup: str, link_tags: frozenset[str] = frozenset()) -> None:
        from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

        self._document = LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)
        self.links: list[LexborNode] = []
        self.tags: defaultdict[str | None, list[LexborNode]] = defaultdict(list)
        root, roles = self._document.root, _roles(link_tags)
        assert root  # HTML parsing always makes one
        # Every page pays for this loop; one walk costs a third of what CSS selectors would.
        for node in root.traverse():
            if node.tag_id in roles:
                before, is_block, is_link, is_kept = roles[node.tag_id]
                if before:
                    node.insert_before(before)
                    if is_block:
                        node.insert_after(before)
                if is_link:
                    self.links.append(node)
                if is_kept:
                    self.tags[node.tag].append(node)
        self._drop("script", "style")

    def take_text(self) -> str:
        """The visible text, a line for each block. This takes the tree apart, so it comes last."""
        if (body := self._document.body) is None:
            return ""
        self._drop(*UNSEEN)
        for node in body.css(HIDDEN):
            if node.tag != "body":  # a page that hides all of itself means to show it by script
                node.decompose(recursive=False)
        for node in self.tags["pre"]:
            if node.parent is not None:
                node.insert_before(node.text().expandtabs(4).replace(" ", _KEPT_SPACE).replace("\n", "\0"))
                node.decompose()
        lines = " ".join(body.text().split()).split("\0")
        return "\n".join(filter(None, map(str.strip, lines))).replace(_KEPT_SPACE, " ")

    def _drop(self, *tags: str) -> None:
        for tag in tags:
            for node in self.tags.pop(tag, ()):
                node.decompose(recursive=False)
