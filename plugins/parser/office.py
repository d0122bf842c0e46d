"""parse-office: Word, Excel, PowerPoint, OpenDocument, RTF and EPUB, through anydoc."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, Content, Outlink, Parse, ParseError, Parser

from .archive import refuse_bomb
from .confined import MAX_TEXT, MEMORY, confined
from .extras import require
from .links import Resolver

if TYPE_CHECKING:
    from anydoc import Block, Inline

_OPEN_XML = ("wordprocessingml.document", "spreadsheetml.sheet", "presentationml.presentation")
_DAMAGE = (EOFError, RuntimeError, ValueError, zlib.error)
_CELL_BYTES = 1000
"""The least memory that anydoc takes for a cell with a value."""


class OfficeParser(Parser):
    """Reads Word, Excel, PowerPoint, OpenDocument, RTF and EPUB files.

    The format is judged by the bytes. The title is the file's own, or else its first top-level heading.
    """

    content_types = (
        *(f"application/vnd.openxmlformats-officedocument.{kind}" for kind in _OPEN_XML),
        "application/vnd.openxmlformats-officedocument.presentationml.slideshow",
        *(f"application/vnd.oasis.opendocument.{kind}" for kind in ("text", "spreadsheet", "presentation")),
        "application/msword",
        "application/vnd.ms-word.document.macroenabled.12",
        "application/vnd.ms-excel",
        "application/vnd.ms-excel.sheet.macroenabled.12",
        "application/vnd.ms-powerpoint",
        "application/x-ole-storage",
        "application/rtf",
        "application/epub+zip",
    )
    settings = (MEMORY,)

    def __init__(self, conf: Configuration) -> None:
        require("anydoc", "office", "the plugin parse-office")

    def parse(self, content: Content) -> Parse:
        return confined(self.conf, _read, content.url, content.body, self.conf.get_int(MEMORY.name))


def _refuse_huge_workbook(body: bytes, megabytes: int) -> None:
    """Counting cells is far quicker than running out of memory."""
    from zipfile import BadZipFile, ZipFile

    room = megabytes << 20
    with suppress(BadZipFile, *_DAMAGE), ZipFile(io.BytesIO(body)) as archive:
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(name) as sheet:
                while room >= 0 and (piece := sheet.read(1 << 20)):
                    room -= piece.count(b"</c>") * _CELL_BYTES
    if room < 0:
        raise MemoryError


def _own_title(body: bytes) -> str:
    """From the properties of an Open XML or OpenDocument file, which anydoc does not read."""
    from xml.etree import ElementTree
    from zipfile import BadZipFile, ZipFile

    with (
        suppress(BadZipFile, *_DAMAGE, ElementTree.ParseError, LookupError),
        ZipFile(io.BytesIO(body)) as archive,
    ):
        with archive.open("meta.xml" if "meta.xml" in archive.namelist() else "docProps/core.xml") as part:
            title = ElementTree.fromstring(part.read(1 << 20)).findtext(".//{*}title", "")
        return " ".join(title.split())
    return ""


def _read(url: str, body: bytes, megabytes: int) -> Parse:
    import anydoc

    refuse_bomb(body)
    _refuse_huge_workbook(body, megabytes)
    try:
        document = anydoc.to_document(body)
    except anydoc.EncryptedError as error:
        raise ParseError("encrypted document") from error
    except anydoc.ResourceLimitError as error:
        raise ParseError("document too large", str(error)) from error
    except anydoc.ConvertError as error:
        raise ParseError("corrupt document", str(error)) from error
    reader = _Reader(url)
    reader.parse.title = _own_title(body)
    blocks = [*document.blocks, *(block for note in document.notes for block in note.blocks)]
    text = "\n".join(filter(None, reader.lines(blocks)))
    reader.parse.text, reader.parse.truncated = (
        text[:MAX_TEXT],
        "text length" if len(text) > MAX_TEXT else None,
    )
    return reader.parse


class _Reader:
    """Turns anydoc's blocks into lines, noting the title and the links on the way."""

    def __init__(self, url: str) -> None:
        self.parse = Parse()
        self._resolver = Resolver(url)

    def lines(self, blocks: Iterable[Block]) -> Iterator[str]:
        for block in blocks:
            line = (block.text or self._text(block.content or ())).strip()
            if block.level == 1 and not self.parse.title:
                self.parse.title = " ".join(line.split())
            yield line
            yield from self.lines(block.blocks or ())
            for item in block.list.items if block.list else ():
                yield from self.lines(item.blocks)
            for row in block.table.grid if block.table else ():
                cells = (line for slot in row if slot.cell for line in self.lines(slot.cell.blocks))
                yield " ".join(filter(None, cells))

    def _text(self, inlines: Iterable[Inline]) -> str:
        texts = []
        for inline in inlines:
            texts.append(
                "\n" if inline.kind == "line_break" else inline.text or self._text(inline.content or ())
            )
            if (
                (target := inline.target)
                and target.kind != "anchor"
                and (url := self._resolver[target.value])
            ):
                self.parse.outlinks.append(Outlink(url, " ".join(texts[-1].split())))
        return "".join(texts)
