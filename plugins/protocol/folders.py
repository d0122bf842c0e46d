"""What file and FTP URLs share: names as bytes, listings as HTML, and HTTP's conditional requests."""

from collections.abc import Iterable
from email.utils import formatdate
from html import escape
from urllib.parse import quote, unquote_to_bytes

from cobnut.extension_points import Request, path_of

from .network import http_time

LISTING_TYPE = ("Content-Type", "text/html; charset=utf-8")


def path_in(url: str) -> bytes:
    return unquote_to_bytes(path_of(url).partition("?")[0])


def spelt(path: bytes) -> str:
    """Escapes no more than a browser would, so that a page's link to a file is the same URL."""
    return quote(path, "/!$&'()*+,:;=@[]")


def listing(folder: bytes, names: Iterable[bytes]) -> bytes:
    """A page that links to each name. The name of a folder ends in a slash."""

    def shown(name: bytes) -> str:
        return escape(name.decode(errors="replace"))

    items = "".join(f'<li><a href="./{escape(spelt(name))}">{shown(name)}</a>\n' for name in sorted(names))
    return f"<!doctype html>\n<title>Index of {shown(folder)}</title>\n<ul>\n{items}</ul>\n".encode()


def validators(modified: float, version: str) -> dict[str, str]:
    """`version` tells apart what a date in whole seconds cannot."""
    return {"Last-Modified": formatdate(modified, usegmt=True), "ETag": f'"{version}"'}


def is_unchanged(request: Request, current: dict[str, str]) -> bool:
    """RFC 9110 13.2.2."""
    if tag := request.headers.get("If-None-Match"):
        return tag == current["ETag"]
    since = http_time(request.headers.get("If-Modified-Since", ""))
    return since is not None and (http_time(current["Last-Modified"]) or 0) <= since
