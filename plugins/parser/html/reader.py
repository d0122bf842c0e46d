"""Turns a page's markup into its `Parse`."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, Content, Outlink, Parse

from ..links import Resolver
from .head import base_of, read_meta, title_of
from .tree import MEDIA, SOFT_HYPHEN, Tree

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_LINK_ATTRIBUTES = {
    **dict.fromkeys(["a", "area", "link"], "href"),
    **dict.fromkeys(["frame", "iframe", "script", "img", "source"], "src"),
}
_LONGEST_ANCHOR = 1000
_MOST_MEDIA = 100


class Reader:
    """Holds only plain values, so that it can be sent to another process."""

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

    def read(self, content: Content, markup: str, encoding: str) -> Parse:
        tree = Tree(markup, self._link_tags)
        parse = Parse(title=title_of(tree))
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
