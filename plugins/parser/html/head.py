"""What a page says about itself: title, base, meta tags, canonical URL and refresh (WHATWG HTML)."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from cobnut.extension_points import Content, Parse

from ..links import Resolver, absolute
from .tree import SOFT_HYPHEN, Tree, is_within

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_LONGEST_BASE = 2048  # every link gets a copy
_SPACES = re.compile(r"[ \t\n\f\r]+")
_WORDS = re.compile(r"[\w-]+(?:\s*:\s*[\w-]+)?")  # so that max-image-preview:none is not taken for none
_REFRESH = re.compile(r"\s*[\d.]+(?:$|(?=[;,\s])\s*[;,]?\s*(?:url\s*=\s*)?(.*))", re.I | re.S | re.A)


def title_of(tree: Tree) -> str:
    for title in tree.tags["title"][:20]:
        # One that was within an SVG's style or script has been cut off from the page, and from that SVG.
        if is_within(title, ("html",)) and not is_within(title, ("svg", "math")):
            return _SPACES.sub(" ", title.text().replace(SOFT_HYPHEN, "")).strip(" ")
    return ""


def base_of(bases: Iterable[LexborNode], url: str) -> str:
    """The URL against which a page's links resolve, given its <base> elements."""
    href = next((base.attrs.sget("href") for base in bases if "href" in base.attrs), None)
    return (href and len(href) <= _LONGEST_BASE and absolute(url, href)) or url


def read_meta(tree: Tree, parse: Parse, content: Content, resolver: Resolver, robots: Container[str]) -> None:
    """Fill in `metadata`, `noindex`, `nofollow`, `refresh` and `canonical`."""
    values: dict[str, list[str]] = {}
    refreshes = [content.headers.get("refresh", "")]
    for meta in tree.tags["meta"]:
        attributes = meta.attributes
        if (value := attributes.get("content")) is None:
            continue
        if name := (attributes.get("name") or "").strip().lower():
            values.setdefault(name, []).append(value)
        if name in robots:
            words = _WORDS.findall(value.lower())
            parse.noindex |= "noindex" in words or "none" in words
            parse.nofollow |= "nofollow" in words or "none" in words
        # A refresh within <noscript> leads away from the page, to one that asks for JavaScript.
        is_refresh = (attributes.get("http-equiv") or "").strip().lower() == "refresh"
        if is_refresh and (parent := meta.parent) and parent.tag != "noscript":
            refreshes.append(value)
    parse.metadata = {name: found[0] if len(found) == 1 else found for name, found in values.items()}
    parse.refresh = _refresh_target(refreshes, content.url, resolver)
    parse.canonical = _canonical(tree, resolver)


def _refresh_target(refreshes: list[str], url: str, resolver: Resolver) -> str | None:
    refresh = next(filter(None, map(_REFRESH.match, refreshes)), None)
    if refresh is None or not (reference := refresh[1]):
        return None
    if reference[0] in "'\"":
        reference = reference[1:].partition(reference[0])[0]
    target = (resolver[reference] or url).removesuffix("#")
    return None if target == url else target


def _canonical(tree: Tree, resolver: Resolver) -> str | None:
    for link in tree.tags["link"]:
        if "canonical" in link.attrs.sget("rel").lower().split() and (href := link.attrs.sget("href")):
            return (resolver[href] or "").removesuffix("#") or None
    return None
