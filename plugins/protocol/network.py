"""What the protocols share: name lookups, times, and the names of failures."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from functools import cache

from cobnut.extension_points import Configuration, FetchError, Request

_FAILURES: tuple[tuple[type[BaseException], str, bool], ...] = (
    (ssl.SSLCertVerificationError, "bad certificate", False),
    (TimeoutError, "timed out", True),
    (socket.gaierror, "unknown host", True),
    (ConnectionRefusedError, "connection refused", True),
    (ssl.SSLEOFError, "connection lost", True),
    (ssl.SSLError, "TLS failure", False),
)


def timeout_of(conf: Configuration, name: str) -> float | None:
    """Seconds, from a property in milliseconds for which zero means no limit."""
    return conf.get_int(name) / 1000 or None


def http_time(text: str) -> float | None:
    """The moment that a header's date stands for, if it is one."""
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def addresses_of(host: str) -> list[str]:
    """Blocks until the host's IP addresses are known."""
    found = socket.getaddrinfo(host.strip("[]").encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(info[4][0]) for info in found))


@cache
def lookup_threads() -> ThreadPoolExecutor:
    """The event loop's own lookups run two at a time, so two dead name servers would stall a crawl."""
    return ThreadPoolExecutor(64, "lookup")


async def look_up(host: str) -> list[str]:
    return await asyncio.get_running_loop().run_in_executor(lookup_threads(), addresses_of, host)


def permitted(addresses: list[str], request: Request) -> list[str]:
    """Those that pass the request's address check. If none does, its refusal is raised."""
    passed, refusals = [], []
    for address in addresses:
        try:
            if request.check_address:
                request.check_address(address)
            passed.append(address)
        except FetchError as refusal:
            refusals.append(refusal)
    if refusals and not passed:
        raise refusals[0]
    return passed


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error:
            yield error
            error = error.__cause__ or error.__context__


def failure(error: Exception, otherwise: str = "connection lost") -> FetchError:
    """A library's error as one that names what went wrong underneath."""
    causes = list(_causes(error))
    for kind, reason, retry in _FAILURES:
        if matching := [cause for cause in causes if isinstance(cause, kind)]:
            return FetchError(reason, "" if kind is TimeoutError else str(matching[-1]), retry=retry)
    return FetchError(otherwise, " ".join(str(error).split())[:200])
