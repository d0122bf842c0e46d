"""Which proxy, if any, a site is reached through."""

import os
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

import attrs

from cobnut.extension_points import ConfigError, Configuration, host_of, site_of

_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}


@attrs.frozen
class Proxy:
    scheme: str
    host: str
    port: int
    username: str = ""
    password: str = attrs.field(default="", repr=False)

    @property
    def url(self) -> str:
        """Without the login, so it may be shown."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _from_environment(name: str) -> Proxy | None:
    if not (text := _variable(name)):
        return None
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.hostname and url.scheme in _PORTS:
            login = unquote(url.username or ""), unquote(url.password or "")
            return Proxy(url.scheme, url.hostname, url.port or _PORTS[url.scheme], *login)
    except ValueError:
        pass
    raise ConfigError(f"{name.upper()}: expected a URL such as http://proxy:3128 or socks5://proxy:1080")


def _from_settings(conf: Configuration) -> Proxy | None:
    if not (host := conf["http.proxy.host"]):
        return None
    if "/" in host or "@" in host or host.count(":") == 1:
        raise conf.error("http.proxy.host", "expected a host alone; the port goes in http.proxy.port")
    scheme = "socks5" if conf.get_choice("http.proxy.type") == "SOCKS" else "http"
    login = conf["http.proxy.username"], conf["http.proxy.password"]
    return Proxy(scheme, host.strip("[]"), conf.get_int("http.proxy.port", 8080), *login)


def _covers(entry: str, host: str, site: str) -> bool:
    """Whether an entry of NO_PROXY names this host, a domain above it, or a network that it is in."""
    try:
        return ip_address(host.strip("[]")) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{site}".endswith(suffix)


class Proxies:
    def __init__(self, conf: Configuration) -> None:
        chosen = _from_settings(conf)
        self._by_scheme = {
            scheme: chosen or _from_environment(f"{scheme}_proxy") or _from_environment("all_proxy")
            for scheme in ("http", "https")
        }
        self._exceptions = [pattern.lower() for pattern in conf.get_list("http.proxy.exception.list")]
        self._no_proxy = [] if chosen else _variable("no_proxy").lower().replace(",", " ").split()

    def for_origin(self, origin: str) -> Proxy | None:
        proxy, host = self._by_scheme[origin.partition(":")[0]], host_of(origin)
        if (
            proxy is None
            or any(fnmatchcase(host, pattern) for pattern in self._exceptions)
            or any(_covers(entry, host, site_of(origin)) for entry in self._no_proxy)
        ):
            return None
        return proxy
