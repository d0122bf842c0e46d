"""Finds a page's main content by its landmarks, the names of its parts and their share of link text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from ...parser.html.tree import MAYBE_HIDDEN, UNSEEN, is_hidden, is_within

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_NOT_CONTENT = UNSEEN | {"button", "select", "textarea", "svg", "dialog", "noscript"}
_CONTAINERS = {"div", "section", "header", "footer", "nav", "aside", "form", "ul", "ol", "table", "td", "p"}
_FURNITURE_ROLES = ("navigation", "contentinfo", "complementary", "search", "dialog", "alertdialog")
# Names that mark furniture outright, and those that do so only for a part that is largely links.
_FURNITURE = re.compile(
    r"(?<![\w-])(?:(?:page|site|nav)[-_]?(?:footer|header)|footer|cookie[-_]?(?:banner|notice|consent|bar)|ads?"
    r"|advert\w*|breadcrumbs?|comments|newsletter|sr-only|visually-hidden|skip-link|noprint)(?![\w-])"
)
_NAVIGATION = re.compile(
    r"nav|menu|sidebar|header|footer|banner|breadcrumb|pager|pagination|share|social|related|toolbar"
    r""
)
_SHORT = 120
_PERMALINK_SIGNS = ("¶", "#", "§", "🔗")


def main_element(markup: str) -> LexborNode | None:
    """The element that holds the content, in a DOM of its own from which all else has been removed."""
    from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

    if (body := LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS).body) is None:
        return None
    _remove([node for node in body.css(MAYBE_HIDDEN) if is_hidden(node)])
    unwanted, containers = [link for link in body.css('a[href^="#"]') if _is_permalink(link)], []
    for node in body.traverse():
        if (tag := node.tag) in _CONTAINERS:
            containers.append(node)
        elif tag in _NOT_CONTENT:
            unwanted.append(node)
    _remove(unwanted)
    whole = _size(body)
    _remove([node for node in containers if _is_furniture(node, whole)])
    rest = _size(body)
    if (main := body.css_first("main, [role=main]")) and _size(main) > rest / 5:
        return main
    # These are less sure: several articles may be a list of them, and the heading may stand outside.
    for selector in ("article", "#content, #main, #main-content, #page-content"):
        best = max(body.css(selector)[:100], key=_size, default=None)
        if best and _size(best) > rest * 0.6 and (best.css_first("h1") or not body.css_first("h1")):
            return best
    return body


def _remove(nodes: list[LexborNode]) -> None:
    for node in nodes:
        node.decompose(recursive=False)


def _size(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _is_permalink(link: LexborNode) -> bool:
    return link.text_lexbor().strip() in _PERMALINK_SIGNS


def _is_furniture(node: LexborNode, page_size: int) -> bool:
    tag, attributes = node.tag, node.attributes
    if not attributes and tag not in ("nav", "footer", "aside", "header"):
        return False
    # The id of a section is made from its heading, and says nothing of its role.
    names = f"{attributes.get('class')} {attributes.get('id') if tag != 'section' else ''}"[:300].lower()
    is_certain, is_likely = _judge(tag, attributes.get("role"), names)
    if not is_likely or node.css_first("main, [role=main], h1:not(:has(a))"):
        return False
    if tag == "header" and is_within(node, ("article", "main")):
        return False
    size = _size(node)
    linked = sum(map(_size, node.css("a[href]")))
    # A wrapper of the whole page may be named after a part of it, as in class="has-sidebar".
    if size - linked > page_size / 2:
        return False
    return is_certain or linked > size / 2 or (linked > 0 and size < _SHORT)


@lru_cache(maxsize=4096)
def _judge(tag: str | None, role: str | None, names: str) -> tuple[bool, bool]:
    """Whether an element so named is certainly furniture, and whether it may be."""
    if "footnote" in names:
        return False, False
    is_certain = tag in ("nav", "footer") or role in _FURNITURE_ROLES or bool(_FURNITURE.search(names))
    return is_certain, is_certain or tag in ("aside", "header") or bool(_NAVIGATION.search(names))
