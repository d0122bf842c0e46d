"""What the parse filters read from elements. Nothing here changes the DOM, which the filters share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.extension_points import Parse

from ..parser.html.tree import Tree

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


def text_of(node: LexborNode) -> str:
    """An element's text as a reader sees it, on one line."""
    if next(node.iter(), None) is None:
        return " ".join(node.text().split())
    # Rows and cells mean nothing to the parser outside a table.
    context = "<table>" if node.tag in ("table", "thead", "tbody", "tfoot", "tr") else "<body>"
    return " ".join(Tree(context + (node.inner_html or "")).take_text().split())


def meta_tags(parse: Parse, *keys: str) -> dict[str, list[str]]:
    """The contents of a page's meta tags, by the lower-case value of any of the attributes `keys`."""
    found: dict[str, list[str]] = {}
    for meta in parse.dom.tags("meta") if parse.dom else ():
        attributes = meta.attributes
        if content := " ".join((attributes.get("content") or "").split()):
            for name in {name.strip().lower() for key in keys if (name := attributes.get(key))}:
                found.setdefault(name, []).append(content)
    return found


def one_or_many(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values
