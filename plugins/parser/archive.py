"""parse-zip: hands each member of a zip archive on to the parser for its type."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from cobnut.extension_points import Content, Parse, ParseError, Parser, Setting

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_MEMBERS = 10_000
MAX_MEMBER_BYTES = 32 * 2**20

_BOMB_RATIO = 100
# Stored and deflated. The other methods cannot be unpacked a bounded amount at a time.
_METHODS = (0, 8)
_ENCRYPTED = 1


class ZipParser(Parser):
    """Reads zip archives, making a page of each member.

    The archive's own text lists its members. Each member's URL is the archive's, `#`, and its path.
    """

    content_types = ("application/zip", "application/x-zip-compressed")
    settings = (
        Setting("parser.zip.max.bytes", 100 * 2**20, int, "Bytes unpacked from one archive.", minimum=1),
    )

    def parse(self, content: Content) -> Iterator[Parse | Content]:
        limit = self.conf.get_int("parser.zip.max.bytes")
        if (archive := _open(content.body)) is None:
            raise ParseError("corrupt zip")
        refuse_bomb(content.body, limit)
        files = _files(archive)
        parse = Parse(text="\n".join(files), truncated="members" if len(files) > MAX_MEMBERS else None)
        members, fault = [], None
        for name in list(files)[:MAX_MEMBERS]:
            try:
                body = _read(archive, files[name], limit)
            except ParseError as error:
                fault, parse.truncated = error, error.reason
                continue
            limit -= len(body)
            members.append(Content(f"{content.url}{'/' if '#' in content.url else '#'}{quote(name)}", body))
        if fault and not members:
            raise fault
        yield parse
        yield from members


def refuse_bomb(body: bytes, limit: int = 0) -> None:
    """Raise `ParseError` for a zip of implausible size; `limit` bytes may be read to find the zips in it."""
    plausible = max(MAX_MEMBER_BYTES, len(body) * _BOMB_RATIO)
    bodies = [body]
    while bodies:
        if (archive := _open(bodies.pop())) is None:
            continue
        plausible -= sum(info.file_size + 512 for info in archive.infolist())
        if plausible < 0:
            raise ParseError("zip bomb", f"it unpacks to over {_BOMB_RATIO} times its size")
        for info in archive.infolist()[:MAX_MEMBERS]:
            with suppress(ParseError):
                limit -= len(member := _read(archive, info, limit))
                if member.startswith(b"PK"):
                    bodies.append(member)


def _open(body: bytes) -> ZipFile | None:
    from zipfile import BadZipFile, ZipFile

    try:
        return ZipFile(io.BytesIO(body))
    except (BadZipFile, NotImplementedError, ValueError):
        return None


def _files(archive: ZipFile) -> dict[str, ZipInfo]:
    infos = (info for info in archive.infolist() if info.filename and not info.is_dir())
    return {info.filename: info for info in infos if not info.filename.startswith("__MACOSX/")}


def _read(archive: ZipFile, info: ZipInfo, limit: int) -> bytes:
    from zipfile import BadZipFile

    if info.flag_bits & _ENCRYPTED:
        raise ParseError("encrypted zip", info.filename)
    if info.compress_type not in _METHODS:
        raise ParseError("unsupported zip compression", info.filename)
    if info.file_size > min(limit, MAX_MEMBER_BYTES):
        raise ParseError("zip too large", info.filename)
    try:
        with archive.open(info) as member:
            return member.read(info.file_size + 1)  # without a count, a false size would not stop it
    except (BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error) as error:
        raise ParseError("corrupt zip", f"{info.filename}: {error}") from error
