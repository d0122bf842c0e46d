"""parsefilter-css: fields picked out of a page by CSS selectors."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import attrs

from cobnut.extension_points import Configuration, Content, Parse, ParseFilter, RuleFile, Setting

from ..parser.html.head import base_of
from ..parser.links import absolute
from .elements import text_of

_RULE = re.compile(r"([^\s=\[\]]+)\s*(\[\])?\s*=\s*(.+?)\s*(?:::text|::attr\(\s*([^\s()]+)\s*\))?", re.I)
_PAGE_COLUMNS = ("id", "url", "title", "text", "content", "content_type", "fetched_at")
_URL_ATTRIBUTES = ("href", "src", "action", "poster")


@attrs.frozen
class _Rule:
    many: bool
    selector: str
    attribute: str


class CssParseFilter(ParseFilter):
    """Adds fields that are chosen by CSS selector.

    Each line is `name = selector`, or `name[] = selector` for every match rather than the first.

    The value is the element's text, or with `selector::attr(name)` an attribute. A page with no match has no
    such field.
    """

    settings = (
        Setting("parsefilter.css.file", "css-fields.txt", str, "The file of fields and their selectors."),
        Setting(
            "parsefilter.css.rules", "", str, "Fields and their selectors, one a line, in place of the file."
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._rules = _read_rules(conf.rules("parsefilter.css.file", "parsefilter.css.rules"))

    def filter(self, content: Content, parse: Parse) -> None:
        for name, rule in self._rules.items() if parse.dom else ():
            if found := list(islice(filter(None, _values(rule, content, parse)), None if rule.many else 1)):
                parse.fields[name] = found if rule.many else found[0]


def _values(rule: _Rule, content: Content, parse: Parse) -> Iterator[str]:
    base = base_of(parse.dom.tags("base"), content.url) if rule.attribute in _URL_ATTRIBUTES else None
    # An element that matches two selectors of a list is found twice.
    for node in {node.mem_id: node for node in parse.dom.css(rule.selector)}.values():
        value = node.attrs.sget(rule.attribute).strip() if rule.attribute else text_of(node)
        yield (base and value and absolute(base, value, parse.metadata.get("encoding", "utf-8"))) or value


def _read_rules(file: RuleFile) -> dict[str, _Rule]:
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    rules = {}
    for number, line in file.lines():
        if (found := _RULE.fullmatch(line)) is None:
            raise file.error(number, f"expected 'name = selector', not {line!r}")
        name, many, selector, attribute = found.groups("")
        if name in rules:
            raise file.error(number, f"{name} is defined twice; join its selectors with a comma")
        if name in _PAGE_COLUMNS:
            raise file.error(number, f"every page has a field named {name}; choose another name")
        try:
            LexborHTMLParser("").css(selector)
        except SelectolaxError:
            raise file.error(number, f"{name}: {selector!r} is not a CSS selector") from None
        rules[name] = _Rule(bool(many), selector, attribute.lower())
    return rules
