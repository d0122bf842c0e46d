"""Reads a response's status line and headers as leniently as browsers do (RFC 9112)."""

import re

import attrs

from cobnut.extension_points import FetchError

MAX_HEAD = 256 * 1024

END = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"HTTP/(\d(?:\.\d)?)[ \t]+([1-9]\d\d)(?!\d)", re.IGNORECASE)
_FOLD = re.compile(rb"\n[ \t]+")
_FIELD = re.compile(rb"\n([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([^\n]*)")
# Section 2.2 and RFC 9110 5.5 have these replaced by spaces. A line's own CR is then trimmed with them.
_CONTROLS = bytes([*range(9), *range(11, 32), 127])
_BLANK_CONTROLS = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))


def bad_response(detail: str, *, retry: bool = False) -> FetchError:
    return FetchError("bad response", detail, retry=retry)


def check_start(data: bytes) -> None:
    if not b"HTTP/".startswith(data[:5].upper()):
        # It may be the late surplus of the response before, so a new connection is worth a try.
        raise bad_response("not HTTP", retry=True)


@attrs.define
class Head:
    status: int
    fields: list[tuple[bytes, bytes]]
    length: int | None = None
    """Of the body, if that is known."""
    chunked: bool = False
    keep_alive: bool = False


def _items(values: list[bytes]) -> list[bytes]:
    return [item.strip() for item in b",".join(values).lower().split(b",")] if values else []


def parse_head(data: bytes) -> Head:
    """Lines that are not fields are left out. Raises `FetchError` if the body's end cannot be told."""
    data = data.translate(_BLANK_CONTROLS)
    if not (line := _STATUS.match(data)):
        raise bad_response("bad status line")
    fields = [(name, value.rstrip()) for name, value in _FIELD.findall(_FOLD.sub(b" ", data))]
    framing: dict[bytes, list[bytes]] = {b"content-length": [], b"transfer-encoding": [], b"connection": []}
    for name, value in fields:
        if (values := framing.get(name.lower())) is not None:
            values.append(value)
    lengths, codings, options = map(_items, framing.values())
    head = Head(int(line[2]), fields)
    head.keep_alive = b"close" not in options and (line[1] == b"1.1" or b"keep-alive" in options)
    # Section 6.3, in its order.
    if head.status < 200 or head.status in (204, 304):
        head.length = 0
    elif codings and codings != [b"identity"]:
        head.chunked = codings[-1] == b"chunked"
        head.keep_alive &= head.chunked and not lengths and line[1] == b"1.1"
    elif lengths:
        if not all(text.isdigit() and len(text) < 19 for text in lengths) or len({*map(int, lengths)}) > 1:
            raise bad_response("invalid or conflicting Content-Length")
        head.length = int(lengths[0])
    else:
        head.keep_alive = False
    return head
