"""The request headers that the settings ask for."""

import re
from base64 import b64encode
from collections import defaultdict

from cobnut.extension_points import Configuration, RuleFile, host_of, resolve, site_of

from ..credentials import lines_of, logins, split_origin

_SCHEMES = ("https", "http")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([^\x00-\x08\x0a-\x1f\x7f]*)", re.ASCII)
_STARTS_WITH_SITE = re.compile(r"\w+://")
_ACCEPTS = {
    "Accept": "http.accept",
    "Accept-Language": "http.accept.language",
    "Accept-Charset": "http.accept.charset",
}
_FRAMING = ("Connection", "Content-Length", "Transfer-Encoding", "Upgrade")
_FOR_ONE_SITE = ("Authorization", "Cookie", "Host", "Proxy-Authorization")
_COOKIE_FILE = "http.agent.host.cookie.file"


def basic(login: str) -> str:
    return f"Basic {b64encode(login.encode()).decode()}"


class Headers:
    """Names are kept in title case, so that a later header replaces an earlier one however it is typed."""

    def __init__(self, conf: Configuration) -> None:
        self.public = {name: " ".join(conf[key].split()) for name, key in _ACCEPTS.items() if conf[key]}
        """Those that may be stored with a page."""
        self._private: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By origin or, for the cookie file, by host; the empty key stands for all."""
        self.for_all = self._private[""]
        """Those that every site gets, so that they give away no site's login."""
        rules = lines_of(conf, "http.headers")
        for number, line in rules.lines():
            has_site = _STARTS_WITH_SITE.match(line)
            origin, header = split_origin(rules, number, line, _SCHEMES) if has_site else ("", line)
            self._add(rules, number, origin, header)
        rules = lines_of(conf, "http.auth.bearer")
        for number, line in rules.lines():
            origin, token = split_origin(rules, number, line, _SCHEMES)
            self._add(rules, number, origin, f"Authorization: Bearer {token.removeprefix('Bearer ')}")
        for origin, login in logins(conf, "http.auth.basic", _SCHEMES):
            self._private[origin]["Authorization"] = basic(login)
        is_named = conf[_COOKIE_FILE] not in ("", "cookies.txt")
        cookies = conf.rules(_COOKIE_FILE) if is_named else conf.find_file("cookies.txt")
        if cookies and conf.get_bool("http.enable.cookie.header"):
            self._add_cookies(cookies)

    def private(self, origin: str) -> dict[str, str]:
        """Those that may hold secrets. What is meant for http goes to https too, but never the reverse."""
        site, headers = site_of(origin), {}
        for key in ("", host_of(origin), site, f"http://{site}", origin):
            headers.update(self._private.get(key, {}))
        return headers

    def _add(self, rules: RuleFile, number: int, key: str, line: str) -> None:
        if not (header := _HEADER.fullmatch(line)):
            raise rules.error(number, "expected a header such as `From: me@example.org`")
        name = header[1].title()
        if name in _FRAMING:
            raise rules.error(number, f"{name} cannot be set")
        if name in _FOR_ONE_SITE and not key:
            raise rules.error(number, f"{name} would go to every site; start the line with the one it is for")
        self._private[key][name] = header[2]

    def _add_cookies(self, rules: RuleFile) -> None:
        # In a browser's own format, which is refused, these lines only look like comments.
        for number, line in RuleFile(rules.name, rules.text.replace("#HttpOnly_", "")).lines():
            try:
                host, cookie = line.split(None, 1)
                cookie = re.sub(r"(?i)^cookie:\s*", "", cookie)  # as a browser's tools copy it
                site = site_of(resolve("http://host/", f"//{host}"))
            except ValueError:
                host = cookie = site = ""
            if "/" in host or "=" not in cookie or "\t" in cookie:
                raise rules.error(number, "expected a host, a tab, and cookies such as `a=1; b=2`")
            earlier = self._private[site].get("Cookie")
            self._add(rules, number, site, f"Cookie: {earlier}; {cookie}" if earlier else f"Cookie: {cookie}")
