"""Reads WARC files, whole or damaged, as whoever wrote them left them."""

import gzip
import hashlib
import io
import re
import zlib
from base64 import b32encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import attrs

from cobnut.extension_points import BadCoding, Decoder, Response, StoreError, TooLong

_PIECE = 1 << 20
_HEAD_END = re.compile(rb"\r?\n\r?\n|\Z")
_STATUS = re.compile(rb"(?:HTTP/\S+ +1\d\d.*?\r?\n\r?\n)*HTTP/\S+ +(\d{3})", re.DOTALL)
_CHUNK = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,12})[ \t]*(?:;[^\n]*)?\r?\n")
_RENAMED = "x-crawler-"


class _Unsound(Exception):
    """One record is damaged, and the next can be read."""


@attrs.frozen
class Record:
    number: int
    fields: dict[str, str]
    """By lower-case name, without the prefix `warc-`."""
    time: int
    block: bytes
    is_whole: bool

    @property
    def url(self) -> str:
        return self.fields.get("target-uri", "").removeprefix("<").removesuffix(">")  # wget's brackets

    def head(self) -> Response | None:
        """The response that the record holds, if any, with its body still coded."""
        cut = self.fields.get("truncated", "unspecified" if "segment-number" in self.fields else None)
        cut = cut if self.is_whole else "length"
        address = self.fields.get("ip-address")
        if self.fields["type"] == "resource":
            headers = [("Content-Type", self.fields.get("content-type", ""))]
            return Response(200, self.block, headers, cut, address)
        if self.fields["type"] != "response" or not (status := _STATUS.match(self.block)):
            return None
        head, *body = _HEAD_END.split(self.block[status.end() :], 1)
        return Response(int(status[1]), b"".join(body), _pairs(head.partition(b"\n")[2]), cut, address)


def records(path: Path, keep: float, damaged: Callable[[str], None]) -> Iterator[Record]:
    """Each record, with at most `keep` bytes of its block. `damaged` is told of what is left out."""
    number = 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while line := file.readline(_PIECE):
                if line.strip():
                    number += 1
                    if not line.startswith(b"WARC/"):
                        if number == 1:
                            raise StoreError(f"{path} is not a WARC file")
                        raise ValueError("it does not start with WARC/")
                    try:
                        yield _record(number, file, keep)
                    except _Unsound as error:
                        damaged(f"{path}: record {number} is damaged: {error}")
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        damaged(f"{path} is damaged from record {max(number, 1)} on: {error}")
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None


def _record(number: int, file: io.BufferedIOBase, keep: float) -> Record:
    head = bytearray()
    while (line := file.readline(_PIECE)).strip() and len(head) < _PIECE:
        head += line
    fields = {name.lower().removeprefix("warc-"): value for name, value in _pairs(bytes(head))}
    if not (fields.get("content-length", "").isdigit() and "type" in fields):
        raise ValueError("it lacks WARC-Type or Content-Length")
    algorithm, _, expected = fields.get("block-digest", "").lower().partition(":")
    is_checked = algorithm in ("md5", "sha1", "sha256", "sha512")
    digest, block = hashlib.new(algorithm if is_checked else "sha1", usedforsecurity=False), bytearray()
    left = length = int(fields["content-length"])
    while left:
        if not (piece := file.read(min(left, _PIECE))):
            raise EOFError("the file ends within it")
        left -= len(piece)
        digest.update(piece)
        if len(block) < keep:
            block += piece
    if file.readline(4).strip():
        raise ValueError("its Content-Length is wrong")
    spellings = (digest.hexdigest(), b32encode(digest.digest()).decode().lower().rstrip("="))
    # Some writers use base64, whose letter case is lost above; its length gives it away.
    if (
        is_checked
        and len(expected := expected.rstrip("=")) in map(len, spellings)
        and expected not in spellings
    ):
        raise _Unsound("it does not match its digest")
    try:
        date = datetime.fromisoformat(fields.get("date", ""))
    except ValueError:
        raise _Unsound("its WARC-Date is not a date") from None
    time = round(date.replace(tzinfo=date.tzinfo or UTC).timestamp() * 1000)
    return Record(number, fields, time, bytes(block), len(block) == length)


def _pairs(head: bytes) -> list[tuple[str, str]]:
    lines = re.sub(r"\r?\n[ \t]+", " ", head.decode(errors="replace")).split("\n")
    parts = (line.partition(":") for line in lines)
    return [(name.strip(), value.strip()) for name, colon, value in parts if colon]


def decoded(response: Response, limit: float) -> Response:
    """As a protocol would have returned it. Some writers decode a body but keep its old headers."""
    headers = {name.lower(): value.lower() for name, value in response.headers}
    data, cut, body = response.body, response.truncated, bytearray()
    if "chunked" in headers.get("transfer-encoding", "") and _CHUNK.match(data):
        data, is_whole = _dechunked(data)
    else:
        is_whole = not (length := headers.get("content-length", "")).isdecimal() or len(data) >= int(length)

    def keep(piece: bytes) -> None:
        body.extend(piece)
        if len(body) > limit:
            del body[int(limit) :]
            raise TooLong

    codings = headers.get("content-encoding", "").replace(",", " ").split()
    try:
        decoder = Decoder(codings, keep, limit)
        decoder.write(data)
        decoder.finish()
    except TooLong:
        cut = "length"
    except BadCoding:
        if body or data.startswith(b"\x1f\x8b") or b"\0" in data[:1024]:
            cut = cut or "encoding"
        else:
            with suppress(TooLong):
                keep(data)
            cut = "length" if len(data) > limit else cut
    cut = cut or (None if is_whole else "disconnect") or ("partial" if response.status == 206 else None)
    return attrs.evolve(response, body=bytes(body), truncated=cut, headers=_as_sent(response))


def _dechunked(data: bytes) -> tuple[bytes, bool]:
    pieces, at = [], 0
    while (chunk := _CHUNK.match(data, at)) and (size := int(chunk[1], 16)):
        pieces.append(data[chunk.end() : (at := chunk.end() + size)])
    return b"".join(pieces), chunk is not None


def _as_sent(response: Response) -> list[tuple[str, str]]:
    """The headers, with those that the archive's writer renamed given their names back."""
    names = {name.lower() for name, _ in response.headers}
    is_replaced = bool({f"{_RENAMED}content-length", f"{_RENAMED}transfer-encoding"} & names)
    return [
        (re.sub(f"(?i)^{_RENAMED}(?=content-|transfer-)", "", name), value)
        for name, value in response.headers
        if not (is_replaced and name.lower() == "content-length")
    ]
