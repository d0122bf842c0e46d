"""Keeps out what is hardly a public web address, such as text that was mistaken for a link."""

import re
from ipaddress import ip_address
from itertools import accumulate

from .verdict import ReasonedFilter, Verdict

_URL = re.compile(r"[a-zA-Z]+://([^/?#]*@)?(\[[^\]]*\]|[^:/?#]*)(?::([^/?#]*))?([^?#]*).*")
_PRINTABLE = re.compile(r"[!-~]*")
_NAME = re.compile(r"(?:[a-zA-Z0-9_](?:[\w-]{0,61}\w)?\.)+[a-zA-Z][a-zA-Z0-9-]{1,62}\.?")
_PATH = re.compile(r"(?:[\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2})*+")
_VALID = Verdict(True, "it is well formed")


def _is_address(host: str) -> bool:
    try:
        return bool(ip_address(host.strip("[]")))
    except ValueError:
        return False


def _climbs_above_root(path: str) -> bool:
    steps = (-1 if segment == ".." else segment != "." for segment in path.split("/")[1:])
    return "/.." in path and min(accumulate(steps)) < 0


def _fault(url: str) -> str | None:
    if not _PRINTABLE.fullmatch(url):
        return "it holds a space, a control character or a character outside ASCII"
    if not (parts := _URL.fullmatch(url)):
        return "it does not start with a scheme and //"
    userinfo, host, port, path = parts.groups()
    if userinfo:
        return "it holds a user name"
    if not _NAME.fullmatch(host) and not _is_address(host):
        return "its host is neither an IP address nor a name such as example.org"
    if port is not None and not (port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        return "its port is not a number up to 65535"
    if not _PATH.fullmatch(path):
        return "its path holds a character that must be escaped"
    return "its path climbs above the root" if _climbs_above_root(path) else None


class ValidatorURLFilter(ReasonedFilter):
    """Rejects URLs that are not well formed, or whose host has no dot."""

    def judge(self, url: str) -> Verdict:
        return Verdict(False, fault) if (fault := _fault(url)) else _VALID
