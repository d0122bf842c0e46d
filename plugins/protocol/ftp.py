"""protocol-ftp."""

import asyncio
import calendar
import ftplib
import re
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import unquote_to_bytes, urlsplit

import attrs

from cobnut.extension_points import (
    Configuration,
    FetchError,
    Protocol,
    Request,
    Response,
    Setting,
    TooLong,
    origin_of,
)

from .body import Body
from .credentials import logins
from .folders import LISTING_TYPE, is_unchanged, listing, path_in, spelt, validators
from .network import addresses_of, failure, permitted, timeout_of

_MAX_REPLY_LINES = 2000
_ENDS_A_COMMAND = re.compile(rb"[\r\n\0]")
_BYTES = "latin-1"
"""Names have no declared encoding. This one passes their bytes through ftplib as they are."""


class _Session(ftplib.FTP):
    """One login, for one request. It blocks, and `interrupt` ends it from another thread."""

    def __init__(self, request: Request, limit: float, timeout: float | None) -> None:
        super().__init__(timeout=timeout, encoding=_BYTES)
        self._request, self._limit = request, limit
        self._data: socket.socket | None = None
        self._lines_left = _MAX_REPLY_LINES

    def interrupt(self) -> None:
        self._lines_left = 0
        for connection in filter(None, (self.sock, self._data)):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def getline(self) -> str:
        if self._lines_left <= 0:
            raise ftplib.error_proto("replies without end")
        self._lines_left -= 1
        return super().getline()

    def makepasv(self) -> tuple[str, int]:
        # The data connection goes to the address that passed the check, whichever one the server names.
        return self.host, super().makepasv()[1]

    def answer(self, user: bytes, password: bytes) -> Response:
        path = path_in(self._request.url)
        if _ENDS_A_COMMAND.search(path + user + password):
            raise FetchError("bad URL", "a line break or a null in an FTP name", retry=False)
        with closing(self):
            try:
                self._connect()
                response = self._log_in(user, password) or self._get(path)
            except ftplib.error_temp:
                response = Response(503)
            except ftplib.error_perm as error:
                response = Response(404 if str(error).startswith("55") else 403)
            except (ftplib.Error, ValueError) as error:
                raise FetchError("bad response", ascii(str(error)[:100]), retry=False) from error
            except (OSError, EOFError) as error:
                raise failure(error) from error
        return attrs.evolve(response, address=self.host)

    def _connect(self) -> None:
        url = urlsplit(self._request.url)
        *others, last = permitted(addresses_of(url.hostname or ""), self._request)
        for address in others:
            with suppress(OSError):
                self.connect(address, url.port or 21)
                return
            self.close()
        self.connect(last, url.port or 21)

    def _log_in(self, user: bytes, password: bytes) -> Response | None:
        try:
            self.login(user.decode(_BYTES), password.decode(_BYTES))
        except (ftplib.error_perm, ftplib.error_reply):  # the reply is not passed on: it may quote the login
            return Response(401)
        self.voidcmd("TYPE I")
        return None

    def _get(self, path: bytes) -> Response:
        name = path[1:].decode(_BYTES)  # RFC 1738 3.2.2: a path starts at the login's own folder
        if path.endswith(b"/"):
            if name:
                self.cwd(name[:-1] or "/")
            return self._list(path)
        current = self._validators(name)
        if current and is_unchanged(self._request, current):
            return Response(304, headers=list(current.items()))
        try:
            body, truncated = self._transfer(f"RETR {name}")
        except ftplib.error_perm:
            self.cwd(name)
            return Response(301, headers=[("Location", f"./{spelt(path.rpartition(b'/')[2])}/")])
        return Response(200, body, list(current.items()), truncated)

    def _validators(self, name: str) -> dict[str, str]:
        """RFC 3659 3 and 4, which not every server has."""
        try:
            stamp = self.sendcmd(f"MDTM {name}")[4:18]
            modified = calendar.timegm(time.strptime(stamp, "%Y%m%d%H%M%S"))
            return validators(modified, f"{stamp}-{self.size(name)}")
        except (ftplib.error_perm, ValueError):
            return {}

    def _list(self, path: bytes) -> Response:
        try:
            text, truncated = self._transfer("MLSD")
            has_facts = True
        except ftplib.error_perm:
            # LIST has no fixed form. NLST does not mark folders, so they are found by a redirect.
            text, truncated = self._transfer("NLST")
            has_facts = False
        lines = (text.rpartition(b"\n")[0] if truncated else text).splitlines()
        names = set(_names_with_facts(lines) if has_facts else lines) - {b"", b".", b"..", b"./", b"../"}
        return Response(200, listing(path, names), [LISTING_TYPE], truncated)

    def _transfer(self, command: str) -> tuple[bytes, str | None]:
        truncated = None
        with self.transfercmd(command) as self._data, Body(self._limit) as body:
            try:
                while self._lines_left and (piece := self._data.recv(256 * 1024)):
                    body.write(piece)
                self._data.close()
                self.voidresp()
            except TooLong:
                truncated = "length"
            except ftplib.all_errors:
                truncated = "disconnect"
            return body.read(), truncated


def _names_with_facts(lines: list[bytes]) -> Iterator[bytes]:
    """RFC 3659 7.2."""
    for line in lines:
        facts, _, name = line.partition(b" ")
        facts = b";" + facts.lower()
        if b";type=cdir;" not in facts and b";type=pdir;" not in facts:
            yield name + b"/" * (b";type=dir;" in facts)


class FtpProtocol(Protocol):
    """Fetches files over FTP in passive mode, and lists folders as HTML."""

    schemes = ("ftp",)
    settings = (
        Setting("ftp.auth", "", str, "Logins, a line each: `ftp://host user:password`.", secret=True),
        Setting("ftp.username", "anonymous", str, "The user name for every server that ftp.auth leaves out."),
        Setting("ftp.password", "anonymous@example.com", str, "The password of ftp.username.", secret=True),
        Setting("ftp.timeout", 30_000, int, "Milliseconds to wait for a connection or for more data.", 0),
        Setting("ftp.content.limit", -1, int, "Bytes to keep of a file, if fewer than http.content.limit."),
    )

    def __init__(self, conf: Configuration) -> None:
        super().__init__(conf)
        self._logins = dict(logins(conf, "ftp.auth", self.schemes))
        self._threads = ThreadPoolExecutor(conf.get_int("fetcher.threads.fetch"), "ftp")

    async def fetch(self, request: Request) -> Response:
        """Async, because the fetcher's deadline cannot stop a thread that a server keeps busy."""
        limit = min(request.max_bytes, self.conf.get_limit("ftp.content.limit"))
        session = _Session(request, limit, timeout_of(self.conf, "ftp.timeout"))
        try:
            return await asyncio.wrap_future(self._threads.submit(session.answer, *self._login(request.url)))
        finally:
            session.interrupt()

    async def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _login(self, url: str) -> tuple[bytes, bytes]:
        if (parts := urlsplit(url)).username:
            return unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
        usual = f"{self.conf['ftp.username']}:{self.conf['ftp.password']}"
        user, _, password = self._logins.get(origin_of(url), usual).encode().partition(b":")
        return user, password
