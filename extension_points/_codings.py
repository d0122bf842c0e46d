"""Removes content codings a piece at a time, so that a bomb is stopped at the size limit."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import brotli
from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE = 256 * 1024
_MAX_CODINGS = 5
_MAX_MEMBERS = 4096
"""Each costs a copy of the input behind it, and an empty one takes only twenty bytes."""
_GZIP_MAGIC = b"\x1f\x8b"
_CORRUPT: tuple[Any, ...] = (igzip_lib.IsalError, brotli.error, zstd.ZstdError)


class TooLong(Exception):
    """There is more of the body than the limit allows."""


class BadCoding(Exception):
    """The bytes cannot be decoded, or no further."""


class _Brotli:
    """Gives brotli the interface of the other decompressors."""

    unused_data = b""

    def __init__(self) -> None:
        self._state = brotli.Decompressor()
        self.eof = self.needs_input = False

    def decompress(self, data: bytes, max_length: int) -> bytes:
        piece: bytes = self._state.process(data, output_buffer_limit=max_length)
        self.eof = self._state.is_finished()
        self.needs_input = not piece and self._state.can_accept_more_data()
        return piece


def _gzip(start: bytes) -> Any:
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def _deflate(start: bytes) -> Any:
    # RFC 9110 8.4.1.2: some servers leave out the zlib wrapper, which RFC 1950 2.2 lets us recognise.
    is_wrapped = start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB if is_wrapped else igzip_lib.DECOMP_DEFLATE)


_DECOMPRESSORS: dict[str, Callable[[bytes], Any]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": lambda start: _Brotli(),
    "zstd": lambda start: zstd.ZstdDecompressor(),
}
_NO_CODING = re.compile(
    r"identity|none|(?:aws-)?chunked|binary|[78]bit|plain|text.*|.*(?:utf|iso|ascii|windows|latin|charset).*"
).fullmatch


class _Stage:
    """Removes one coding and writes the result onward."""

    def __init__(self, coding: str, onward: Callable[[bytes], None], limit: float) -> None:
        self._coding, self._onward = coding, onward
        # Coded bytes that decode to nothing would be read for ever, or inflated by the stage before.
        self._allowance = 2 * limit + _PIECE
        self._decompressor: Any = None
        self._held = b""
        self._members = 0

    def write(self, data: bytes) -> None:
        self._allowance -= len(data)
        data, self._held = self._held + data, b""
        while data and (self._decompressor or self._begin(data)):
            data = self._decompress(data)
        if self._allowance < 0:
            raise TooLong

    def finish(self) -> None:
        if self._decompressor or (self._held and not self._members):
            raise BadCoding(f"{self._coding} ends early")

    def _begin(self, data: bytes) -> bool:
        """Start on a member, if one starts here. Gzip and zstd may have several; the rest is noise."""
        if self._coding not in _DECOMPRESSORS:
            raise BadCoding(f"{self._coding[:40]} is not supported")
        if self._members >= _MAX_MEMBERS:
            raise BadCoding(f"{self._coding} has over {_MAX_MEMBERS} members")
        if len(data) < 2 and self._coding != "br":
            self._held = data
        elif not self._members or self._coding == "zstd" or data.startswith(_GZIP_MAGIC):
            self._decompressor = _DECOMPRESSORS[self._coding](data)
            self._members += 1
        return self._decompressor is not None

    def _decompress(self, data: bytes) -> bytes:
        """Returns what follows the end of the member."""
        decompressor = self._decompressor
        while True:
            try:
                piece = decompressor.decompress(data, _PIECE)
            except _CORRUPT as error:
                raise BadCoding(f"{self._coding} is corrupt") from error
            self._onward(piece)
            if decompressor.eof:
                self._decompressor = None
                return bytes(decompressor.unused_data)
            if decompressor.needs_input and len(piece) < _PIECE:
                return b""
            data = b""


class Decoder:
    """Removes HTTP content codings. `onward` gets the decoded bytes, and raises `TooLong` to stop.

    `write` takes coded bytes and `finish` checks that they were whole. Both raise `BadCoding`.
    What servers put there by mistake, such as `utf-8` or `none`, is ignored.
    """

    def __init__(self, codings: Sequence[str], onward: Callable[[bytes], None], limit: float) -> None:
        codings = [coding for coding in codings if not _NO_CODING(coding[:40])]
        if len(codings) > _MAX_CODINGS:
            raise BadCoding(f"more than {_MAX_CODINGS} codings")
        self.write = onward
        self._stages: list[_Stage] = []
        for coding in codings:
            self._stages.append(_Stage(coding, self.write, limit))
            self.write = self._stages[-1].write

    def finish(self) -> None:
        for stage in self._stages:
            stage.finish()
