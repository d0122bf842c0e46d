"""parse-html: a page's title, text, links and instructions to robots."""

import re

import attrs

from cobnut.extension_points import Configuration, Content, Parse, Parser, Setting

from ..confined import MEMORY, confined
from ..text import decode
from .limits import cut_to_limits
from .reader import Reader

_HUGE = 100_000_000
"""A page that needs more memory is read in a process of its own, since a worker would keep much of it."""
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
        MEMORY,
    )

    def __init__(self, conf: Configuration) -> None:
        self._reader = Reader(conf)

    def parse(self, content: Content) -> Parse:
        encoding, markup = decode(content)
        markup, truncated, memory = cut_to_limits(_as_plain_html(markup, content))
        if memory > _HUGE:
            parse = confined(self.conf, self._reader.read, attrs.evolve(content, body=b""), markup, encoding)
        else:
            parse = self._reader.read(content, markup, encoding)
        parse.markup, parse.truncated = markup, truncated
        return parse


def _as_plain_html(markup: str, content: Content) -> str:
    """Respells what a browser shows and lexbor would swallow: XHTML's <script/>, and shadow roots."""
    if content.content_type == "application/xhtml+xml":
        markup = _SELF_CLOSED.sub(r"<\1\2></\1>", markup)
    return _SHADOW_ROOT.sub("<span", markup) if "shadowrootmode" in markup else markup
