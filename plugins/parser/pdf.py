"""parse-pdf: a PDF's title, text and links, through PDFium."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from cobnut.extension_points import Content, Outlink, Parse, ParseError, Parser, Setting

from .confined import MAX_TEXT, MEMORY, confined
from .links import Resolver, links_in_text

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument, PdfPage, PdfTextPage

# PDFium marks a hyphen at the end of a line with U+FFFE or U+0002, having joined the two lines.
_NOISE = dict.fromkeys(map(ord, "\r\0\2\ufffe"))
_FACTS = ("Author", "Subject", "Keywords")


class PdfParser(Parser):
    """Reads the text layer. A scan without one gives an empty text."""

    content_types = ("application/pdf", "application/x-pdf")
    settings = (
        Setting("parser.pdf.max.pages", 10_000, int, "Pages read from one PDF; a negative number means all."),
        MEMORY,
    )

    def parse(self, content: Content) -> Parse:
        return confined(
            self.conf, _open, content.url, content.body, self.conf.get_limit("parser.pdf.max.pages")
        )


def _open(url: str, body: bytes, max_pages: float) -> Parse:
    import pypdfium2 as pdfium

    try:
        with closing(pdfium.PdfDocument(body)) as document:
            return _read(document, Resolver(url), max_pages)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise ParseError("encrypted PDF" if locked else "corrupt PDF", str(error)) from error


def _read(document: PdfDocument, resolver: Resolver, max_pages: float) -> Parse:
    from pypdfium2 import PdfiumError

    parse = Parse(title=_fact(document, "Title"))
    parse.metadata = {name.lower(): value for name in _FACTS if (value := _fact(document, name))}
    parse.metadata["pages"] = len(document)
    texts: list[str] = []
    size = 0
    for number in range(len(document)):
        if number >= max_pages or size > MAX_TEXT:
            parse.truncated = "text length" if size > MAX_TEXT else "pages"
            break
        try:
            with closing(document[number]) as page, closing(page.get_textpage()) as text:
                texts.append(text.get_text_range().translate(_NOISE).strip())
                parse.outlinks += _annotations(document, page, text, resolver)
                size += len(texts[-1])
        except PdfiumError:
            parse.truncated = "corrupt page"
    if parse.truncated == "corrupt page" and not texts:
        raise ParseError("corrupt PDF", "none of its pages can be read")
    parse.text = "\n\n".join(filter(None, texts))
    # A URL that is both clickable and spelled out may be broken across lines, so annotations win.
    parse.outlinks = parse.outlinks or links_in_text(parse.text)
    return parse


def _fact(document: PdfDocument, name: str) -> str:
    try:
        return " ".join(document.get_metadata_value(name).replace("\0", "").split())
    except UnicodeDecodeError:
        return ""


def _annotations(
    document: PdfDocument, page: PdfPage, text: PdfTextPage, resolver: Resolver
) -> Iterator[Outlink]:
    from pypdfium2 import raw

    position, link, box = ctypes.c_int(0), raw.FPDF_LINK(), raw.FS_RECTF()
    while raw.FPDFLink_Enumerate(page, position, link):
        action = raw.FPDFLink_GetAction(link)
        if not action or raw.FPDFAction_GetType(action) != raw.PDFACTION_URI:
            continue
        target = ctypes.create_string_buffer(raw.FPDFAction_GetURIPath(document, action, None, 0) or 1)
        raw.FPDFAction_GetURIPath(document, action, target, len(target))
        if url := resolver[target.value.decode(errors="replace")]:
            raw.FPDFLink_GetAnnotRect(link, box)
            anchor = text.get_text_bounded(box.left, box.bottom, box.right, box.top)
            yield Outlink(url, " ".join(anchor.translate(_NOISE).split()))
