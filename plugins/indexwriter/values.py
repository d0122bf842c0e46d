"""A document's values in the forms that indexes take."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from cobnut.extension_points import Document

ALWAYS_LISTS = frozenset({"anchor", "inlinks", "outlinks"})


def to_json(value: object) -> bytes:
    """JSON with times in UTC, as Solr requires."""
    return orjson.dumps(value, default=str, option=orjson.OPT_UTC_Z | orjson.OPT_NAIVE_UTC)


def to_text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode().strip('"')  # a time comes quoted


def to_record(document: Document) -> dict[str, Any]:
    """The fields as one JSON object, in which a lone value stands for itself."""
    return {
        name: values[0] if len(values) == 1 and name not in ALWAYS_LISTS else values
        for name, values in document.fields.items()
        if values
    }


def leaves(values: Iterable[Any]) -> Iterator[Any]:
    """The plain values within lists and objects, at any depth."""
    for value in values:
        if isinstance(value, dict | list):
            yield from leaves(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield value
