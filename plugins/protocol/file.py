"""protocol-file."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from cobnut.extension_points import FetchError, Protocol, Request, Response, Setting, TooLong, site_of

from .body import Body
from .folders import LISTING_TYPE, is_unchanged, listing, path_in, spelt, validators

_STATUSES = {
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG), 404),
    **dict.fromkeys((errno.EACCES, errno.EPERM), 403),
}


def _open_plain(path: str, flags: int) -> int:
    """A link or a pipe may have taken the file's place since it was looked at."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


class FileProtocol(Protocol):
    """Reads files, and lists folders as HTML.

    A file is read under its real path alone, and any other way to it is a redirect. So the crawl's scope
    judges where a symbolic link leads, and a link back up a tree finds nothing new.
    """

    schemes = ("file",)
    polite = False
    settings = (
        Setting("file.crawl.hidden", False, bool, "List names that start with a dot, such as .env and .git."),
        Setting("file.content.limit", -1, int, "Bytes to keep of a file, if fewer than http.content.limit."),
        Setting("file.crawl.parent", False, bool, "Have a folder's listing link to the folder above."),
    )

    def fetch(self, request: Request) -> Response:
        if site_of(request.url) not in ("", "localhost"):
            raise FetchError("bad URL", "a local file is written file:///path", retry=False)
        path = path_in(request.url)
        if b"\0" in path:
            return Response(404)
        try:
            return self._answer(request, path)
        except OSError as error:
            if error.errno not in _STATUSES:
                raise FetchError("cannot read", str(error.strerror)) from error
            return Response(_STATUSES[error.errno])

    def _answer(self, request: Request, path: bytes) -> Response:
        real = os.path.realpath(path, strict=True)
        facts = os.lstat(real)
        is_folder = stat.S_ISDIR(facts.st_mode)
        if is_folder:
            real = real.removesuffix(b"/") + b"/"
        elif not stat.S_ISREG(facts.st_mode):
            raise FetchError("not a regular file", retry=False)
        if real != path or "?" in request.url:
            address = request.url.partition("?")[0]  # as it was spelt, since the scope goes by its spelling
            respelt = {path: address, path + b"/": address + "/"}.get(real, f"file://{spelt(real)}")
            return Response(301, headers=[("Location", respelt)])
        current = validators(facts.st_mtime, f"{facts.st_mtime_ns:x}-{facts.st_size:x}")
        headers = list(current.items())
        if is_unchanged(request, current):
            return Response(304, headers=headers)
        if is_folder:
            return Response(200, listing(real, self._names(real)), [*headers, LISTING_TYPE])
        truncated = None
        limit = min(request.max_bytes, self.conf.get_limit("file.content.limit"))
        with open(real, "rb", opener=_open_plain) as source, Body(limit) as body:
            try:
                while piece := source.read(256 * 1024):
                    body.write(piece)
            except TooLong:
                truncated = "length"
            return Response(200, body.read(), [*headers, ("Content-Length", str(facts.st_size))], truncated)

    def _names(self, folder: bytes) -> Iterator[bytes]:
        if self.conf.get_bool("file.crawl.parent") and folder != b"/":
            yield b"../"
        hidden = self.conf.get_bool("file.crawl.hidden")
        with os.scandir(folder) as entries:
            for entry in entries:
                with suppress(OSError):  # a link that leads nowhere
                    if (entry.is_dir() or entry.is_file()) and (hidden or not entry.name.startswith(b".")):
                        yield entry.name + b"/" * entry.is_dir()
