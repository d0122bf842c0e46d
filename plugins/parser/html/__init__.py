"""parse-html: a page's title, text, links and instructions to robots."""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, Content, Outlink, Parse, Parser, Setting

from ..links import Resolver
from ..text import decode
from .head import base_of, read_meta, title_of
from .limits import cut_to_limits
from .tree import MEDIA, SOFT_HYPHEN, Tree

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_LINK_ATTRIBUTES = {
    **dict.fromkeys(["a", "area", "link"], "href"),
    **dict.fromkeys(["frame", "iframe", "script", "img", "source"], "src"),
}
_LONGEST_ANCHOR = 1000
_MOST_MEDIA = 100
_VOID = "area|base|br|col|embed|frame|hr|img|input|link|meta|param|source|track|wbr"
_SELF_CLOSED = re.compile(rf"<(?!(?:{_VOID})[\s/])([\w:-]++)([^<>]*)/>")
_SHADOW_ROOT = re.compile(r"<template(?=\s[^<>]*shadowrootmode)")


class HtmlParser(Parser):
    """Reads HTML as a browser without JavaScript does."""

    content_types = ("text/html", "application/xhtml+xml")
    settings = (
        Setting(
            "parser.html.outlinks.ignore_tags",
            "img,script,source",
            list,
            "Tags that give no links, out of a, area, link, frame, iframe, script, img and source.",
        ),
        Setting(
            "parser.html.outlinks.ignore_rels",
            "stylesheet,icon,apple-touch-icon,apple-touch-icon-precomposed,apple-touch-startup-image,"
            "mask-icon,fluid-icon,image_src,manifest,preload,modulepreload,prefetch,preconnect,dns-prefetch,"
            "made,search,pingback,webmention,edituri,wlwmanifest,profile,https://api.w.org/,shortlink,"
            "application/json,application/json+oembed,text/xml+oembed",
            list,
            "Values of rel or type that mark a <link> as no page of its own, so that it is not followed.",
        ),
        Setting(
            "parser.html.outlinks.ignore_empty",
            False,
            bool,
            "Leave out an <a> with no content, as Nutch does; style sheets make cards and icons of those.",
        ),
        Setting("parser.html.form.use_action", False, bool, "Whether the action of a GET form is a link."),
        Setting(
            "parser.html.outlinks.htmlnode_metadata_name",
            description="If set, each link's metadata holds the name of its tag under this key.",
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        ignored = {tag.lower() for tag in conf.get_list("parser.html.outlinks.ignore_tags")}
        self._attributes = {tag: name for tag, name in _LINK_ATTRIBUTES.items() if tag not in ignored}
        if conf.get_bool("parser.html.form.use_action"):
            self._attributes["form"] = "action"
        self._link_tags = frozenset(self._attributes)
        self._ignored_rels = {rel.lower() for rel in conf.get_list("parser.html.outlinks.ignore_rels")}
        self._ignores_empty = conf.get_bool("parser.html.outlinks.ignore_empty")
        self._tag_key = conf["parser.html.outlinks.htmlnode_metadata_name"]
        self._robot_names = {"robots", conf["http.agent.name"].lower() or "robots"}

    def parse(self, content: Content) -> Parse:
        encoding, markup = decode(content)
        markup, truncated = cut_to_limits(_as_plain_html(markup, content))
        tree = Tree(markup, self._link_tags)
        parse = Parse(title=title_of(tree), markup=markup, truncated=truncated)
        resolver = Resolver(content.url, encoding, base_of(tree.tags["base"], content.url))
        read_meta(tree, parse, content, resolver, self._robot_names)
        parse.metadata["encoding"] = encoding
        parse.outlinks = self._outlinks(tree, resolver, parse.unfollowed)
        parse.media = _media(tree)
        parse.text = tree.take_text()
        return parse

    def _outlinks(self, tree: Tree, resolver: Resolver, unfollowed: list[str]) -> list[Outlink]:
        links = []
        names, tag_key = self._attributes, self._tag_key
        for tag, node in tree.links:
            attributes, name = node.attributes, names[tag]
            if name not in attributes or not (url := resolver[attributes[name] or ""]):
                continue
            if "rel" in attributes or tag == "link":
                relation = attributes.get("rel") or attributes.get("rev") or ""
                rels = relation.lower().replace(",", " ").split()
                if tag == "link" and not self._ignored_rels.isdisjoint([*rels, attributes.get("type")]):
                    continue
                if "nofollow" in rels:
                    unfollowed.append(url)
                    continue
            if tag == "a":
                text = node.text_lexbor()[:_LONGEST_ANCHOR].replace("\0", " ").replace(SOFT_HYPHEN, "")
                if not (anchor := " ".join(text.split())):
                    if self._ignores_empty and node.first_child is None:
                        continue
                    anchor = _image_texts(node)
            elif tag == "form" and (attributes.get("method") or "").lower() == "post":
                continue
            else:
                anchor = " ".join((attributes.get("alt") or "").split())
            links.append(Outlink(url, anchor, 0.0, {tag_key: tag} if tag_key else None))
        return links


def _image_texts(link: LexborNode) -> str:
    texts = (node.attrs.sget("alt") for node in islice(link.traverse(), 50) if node.tag == "img")
    return " ".join(" ".join(texts).split())


def _media(tree: Tree) -> list[str]:
    shown = (node.attributes for tag in MEDIA for node in tree.tags[tag][:_MOST_MEDIA])
    return [source for found in shown if (source := found.get("data-src") or found.get("src"))]


def _as_plain_html(markup: str, content: Content) -> str:
    """Respells what a browser shows and lexbor would swallow: XHTML's <script/>, and shadow roots."""
    if content.content_type == "application/xhtml+xml":
        markup = _SELF_CLOSED.sub(r"<\1\2></\1>", markup)
    return _SHADOW_ROOT.sub("<span", markup) if "shadowrootmode" in markup else markup
