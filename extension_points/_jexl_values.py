"""What JEXL's operators and methods do. An expression can reach nothing that is not listed here."""

import math
import operator
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

import regex

from ._config import Configuration, as_text
from ._errors import ConfigError
from ._records import Document
from ._regex import REGEX_TIMEOUT, java_regex

Binary = Callable[[Any, Any], Any]

_LISTS = (list, tuple, set, frozenset)
_LONGEST_TEXT = 100_000_000
_LARGEST_PRODUCT = 2**1024


def number(value: Any) -> int | float:
    """A time counts as its milliseconds since the epoch."""
    if isinstance(value, str):
        if value.endswith("Z"):
            return number(datetime.fromisoformat(value))
        return int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    if isinstance(value, datetime):
        return round(value.timestamp() * 1000)
    if isinstance(value, int | float):
        return value
    raise TypeError("not a number")


def truth(value: object) -> bool:
    return bool(value) and value != "false"


def size(value: Any) -> int:
    return 0 if value is None else len(value)


def empty(value: object) -> bool:
    return not value and value is not False


def member(owner: Any, key: Any) -> object:
    """`owner.key` and `owner[key]`."""
    if isinstance(owner, Document | Mapping | Configuration):
        value = (owner.fields if isinstance(owner, Document) else owner).get(key)
        return value[0] if isinstance(value, list) and len(value) == 1 else value
    if operator.index(key) < 0:
        raise IndexError(key)
    # A field with one value is that value, and `field[0]` must not depend on how many there are.
    return _listed(owner)[key]


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, _LISTS) else [] if value is None else [value]


def _equal(left: Any, right: Any) -> bool:
    if type(left) is type(right) or left is None or right is None:
        return bool(left == right)
    if isinstance(left, bool) or isinstance(right, bool):
        return truth(left) == truth(right)
    try:
        return number(left) == number(right)
    except (TypeError, ValueError):
        return False


def _ordering(compare: Binary) -> Binary:
    return lambda a, b: compare(a, b) if type(a) is type(b) else compare(number(a), number(b))


def _add(left: Any, right: Any) -> object:
    if not isinstance(left, str) and not isinstance(right, str):
        return number(left) + number(right)
    if len(text := as_text(left) + as_text(right)) > _LONGEST_TEXT:
        raise OverflowError
    return text


def _multiply(left: Any, right: Any) -> object:
    if abs(product := number(left) * number(right)) > _LARGEST_PRODUCT:
        raise OverflowError
    return product


def _divide(left: Any, right: Any) -> int | float:
    """As in Java, whole numbers give a whole number, rounded towards zero."""
    a, b = number(left), number(right)
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _remainder(left: Any, right: Any) -> int | float:
    a, b = number(left), number(right)
    return math.fmod(a, b) if isinstance(a, float) or isinstance(b, float) else a - b * _divide(a, b)


@lru_cache(1000)
def _computed_pattern(text: str) -> "regex.Pattern[str]":
    try:
        return java_regex(text, "")
    except ConfigError as error:
        raise ValueError(text) from error  # it came from the data, so only this evaluation fails


def _matches(value: Any, choices: Any) -> bool:
    """`=~`: a full match of a regular expression, or membership."""
    if value is None or choices is None:
        return value is choices
    if isinstance(choices, str):
        choices = _computed_pattern(choices)
    if isinstance(choices, regex.Pattern):
        return choices.fullmatch(as_text(value), timeout=REGEX_TIMEOUT) is not None
    if isinstance(choices, (*_LISTS, Mapping)):
        return all(any(_equal(item, choice) for choice in choices) for item in _listed(value))
    return _equal(value, choices)


def _starts(value: Any, start: Any) -> bool:
    return value is not None and as_text(value).startswith(as_text(start))


def _ends(value: Any, end: Any) -> bool:
    return value is not None and as_text(value).endswith(as_text(end))


def _negated(test: Binary) -> Binary:
    return lambda left, right: not test(left, right)


_LEVELS: list[dict[str, Binary]] = [
    {"==": _equal, "!=": _negated(_equal)},
    {
        "<": _ordering(operator.lt),
        "<=": _ordering(operator.le),
        ">": _ordering(operator.gt),
        ">=": _ordering(operator.ge),
        "=~": _matches,
        "!~": _negated(_matches),
        "=^": _starts,
        "!^": _negated(_starts),
        "=$": _ends,
        "!$": _negated(_ends),
    },
    {"+": _add, "-": lambda left, right: number(left) - number(right)},
    {"*": _multiply, "/": _divide, "%": _remainder},
]
OPERATORS = {symbol: apply for level in _LEVELS for symbol, apply in level.items()}
PRECEDENCE = {symbol: rank for rank, level in enumerate([["||"], ["&&"], *_LEVELS], 1) for symbol in level}
PREFIXES: dict[str, Callable[[Any], object]] = {
    "!": lambda value: not truth(value),
    "-": lambda value: -number(value),
    "+": number,
    "empty": empty,
    "size": size,
}


def _getter(convert: Callable[[Any], object]) -> Callable[..., object]:
    def get(owner: object, key: object, default: object = None) -> object:
        value = member(owner, key)
        return convert(default if value is None else value)

    return get


def _contains(owner: Any, item: Any) -> bool:
    return item in owner if isinstance(owner, str) else _matches(item, _listed(owner))


def _replace(text: str, old: str, new: str) -> str:
    if str.count(text, old) * len(new) > _LONGEST_TEXT:
        raise OverflowError
    return text.replace(old, new)


def _keys(owner: Any) -> list[object]:
    return list(owner.fields if isinstance(owner, Document) else dict(owner))


METHODS: dict[str, Callable[..., object]] = {
    "contains": _contains,
    "containsKey": lambda owner, key: member(owner, key) is not None,
    "endsWith": _ends,
    "equals": _equal,
    "equalsIgnoreCase": lambda text, other: str.lower(text) == as_text(other).lower(),
    "get": _getter(lambda value: value),
    "getBoolean": _getter(lambda value: as_text(value).lower() == "true"),
    "getDouble": _getter(lambda value: float(number(value))),
    "getFieldNames": _keys,
    "getFieldValue": _getter(lambda value: next(iter(_listed(value)), None)),
    "getFieldValues": _getter(_listed),
    "getFloat": _getter(lambda value: float(number(value))),
    "getInt": _getter(lambda value: int(number(value))),
    "getLong": _getter(lambda value: int(number(value))),
    "getTime": number,
    "indexOf": str.find,
    "isEmpty": empty,
    "keySet": _keys,
    "lastIndexOf": str.rfind,
    "length": size,
    "matches": _matches,
    "replace": _replace,
    "size": size,
    "split": lambda text, pattern: _computed_pattern(pattern).split(text, timeout=REGEX_TIMEOUT),
    "startsWith": _starts,
    "substring": lambda text, start, end=None: text[start:end],
    "toLowerCase": str.lower,
    "toString": as_text,
    "toUpperCase": str.upper,
    "trim": str.strip,
}
