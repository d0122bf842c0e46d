"""Judges a body's media type, since servers often get it wrong. After the WHATWG MIME Sniffing standard."""

import mimetypes
import re

from cobnut.extension_points import path_of

UNKNOWN = "application/octet-stream"

_MAGIC = {
    b"%PDF-": "application/pdf",
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b\x08": "application/gzip",
    b"\xd0\xcf\x11\xe0": "application/x-ole-storage",
    b"{\\rtf": "application/rtf",
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_MAGIC_PREFIXES = tuple(_MAGIC)
_CONTAINED = ("application/vnd.", "application/msword", "application/epub", "application/java-archive")
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_MARKUP = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)*+<(!doctype\s+)?([\w:]+)", re.I | re.S
)
_HTML_TAGS = b"html head body script iframe h1 div font table a style title b br p meta link".split()
_XML_ROOTS = {
    b"rss": "application/rss+xml",
    b"rdf:rdf": "application/rss+xml",
    b"feed": "application/atom+xml",
}
_HTML = ("text/html", "application/xhtml+xml")
_VAGUE = (
    "",
    UNKNOWN,
    "binary/octet-stream",
    "application/unknown",
    "unknown/unknown",
    "*/*",
    "application/x-download",
)


def media_type(url: str, header: str | None, body: bytes, *, sniff: bool = True) -> str:
    declared = (header or "").partition(";")[0].partition(",")[0].strip().lower()
    vague = declared in _VAGUE or "/" not in declared
    if vague:
        declared = mimetypes.guess_type(path_of(url).partition("?")[0])[0] or UNKNOWN
    if not sniff or not body:
        return declared
    if body.startswith(_MAGIC_PREFIXES):
        found = next(kind for prefix, kind in _MAGIC.items() if body.startswith(prefix))
        is_container = found in ("application/zip", "application/x-ole-storage")
        return declared if is_container and declared.startswith(_CONTAINED) else found
    head = body[:2048]
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or "utf-16" in (header or "").lower():
        return declared
    markup = _MARKUP.match(head)
    if markup is None:
        # A stray control character does not make text binary.
        if len(_BINARY.findall(head)) * 50 > len(head):
            return UNKNOWN if declared.startswith("text/") or declared in _HTML else declared
        return "text/plain" if declared == UNKNOWN else declared
    root = markup[3].lower()
    if root in _XML_ROOTS:
        return _XML_ROOTS[root]
    if declared in _HTML:
        return declared
    # Plain text and XML may quote HTML, so they give way only to a whole HTML document.
    if root == b"html" or (
        root in _HTML_TAGS and (vague or not declared.startswith("text/")) and "xml" not in declared
    ):
        return "text/html"
    return ("application/xml" if markup[1] else "text/plain") if declared == UNKNOWN else declared
