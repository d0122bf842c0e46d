"""Keeps a crawl off the machine's own network."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from cobnut.extension_points import FetchError

_EMBEDDING_IPV4 = (ip_network("64:ff9b::/96"), ip_network("::/96"))


@lru_cache(maxsize=4096)
def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if any(ip in network for network in _EMBEDDING_IPV4):
            ip = IPv4Address(ip.packed[-4:])
        else:
            ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not getattr(ip, "is_site_local", False)


def require_public(address: str) -> None:
    if not is_public(address):
        detail = f"{address} is not a seed's host (fetcher.private.addresses.allow)"
        raise FetchError("private address", detail, retry=False)


def allow_any(address: str) -> None:
    """The check for a seed's own site."""
