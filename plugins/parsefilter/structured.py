"""parsefilter-structured: JSON-LD and Open Graph as fields."""

import json
import re
from typing import Any

import orjson

from cobnut.extension_points import Content, Parse, ParseFilter

from .elements import meta_tags, one_or_many

MAX_DEPTH = 100

_OPEN_GRAPH = ("og:", "article:", "book:", "music:", "product:", "profile:", "video:")
_WRAPPING = re.compile(r"\A[^\[{]*(?:\[CDATA\[[^\[{]*)?")  # comment and CDATA openers


class StructuredDataParseFilter(ParseFilter):
    """Adds JSON-LD and Open Graph data as fields.

    `jsonld` lists a page's JSON-LD objects. Each Open Graph property is a field, such as `og:title`.
    """

    def filter(self, content: Content, parse: Parse) -> None:
        if parse.dom is None:
            return
        objects = []
        for script in parse.dom.tags("script"):
            if script.attrs.sget("type").strip().lower().startswith("application/ld+json"):
                try:
                    objects += _objects(script.text())
                except (ValueError, RecursionError, orjson.JSONEncodeError):
                    self.counters.add("parser", "invalid JSON-LD")
        if objects:
            parse.fields["jsonld"] = objects
        for name, values in meta_tags(parse, "property", "name").items():
            if name.startswith(_OPEN_GRAPH):
                parse.fields[name] = one_or_many(values)


def _objects(source: str) -> list[dict[str, Any]]:
    """Forgives what templates commonly leave: raw line breaks in strings, and text around the value."""
    decoder = json.JSONDecoder(strict=False, parse_int=_integer)
    data = decoder.raw_decode(_WRAPPING.sub("", source))[0]
    if _depth(data) > MAX_DEPTH:
        raise ValueError("nested too deeply")
    data = orjson.loads(orjson.dumps(data))  # what cannot be stored must fail here, not cost the page
    objects = []
    for item in data if isinstance(data, list) else [data]:
        graph = item.get("@graph") if isinstance(item, dict) else None
        objects += graph if isinstance(graph, list) else [item]
    return [item for item in objects if isinstance(item, dict)]


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits


def _depth(value: object) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, children), default=0)
