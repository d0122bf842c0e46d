import select
import socket
from urllib.parse import urlsplit

import pytest

from cobnut.core.testing import Reply, make_plugin
from cobnut.extension_points import ConfigError, FetchError
from cobnut.plugins.protocol.http.proxies import Proxies

LOGIN = "Proxy-Authorization: Basic bWU6czNjcmV0QA==\r\n"
ODD = b"HTTP/1.1 200\r\nContent-Length: 4\r\nContent-Length: 4\r\n\r\npage"


def relay(client, port, first=b""):
    with socket.create_connection(("127.0.0.1", port)) as origin:
        origin.sendall(first)
        while data := (ready := select.select([client, origin], [], [])[0][0]).recv(65536):
            (origin if ready is client else client).sendall(data)


def http_proxy(server, client):
    head = server.read_head(client)
    method, target, rest = head.split(" ", 2)
    if LOGIN not in head:
        client.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
    elif method == "CONNECT":
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        relay(client, int(target.rpartition(":")[2]))
    else:
        url = urlsplit(target)
        request = f"GET {url.path} {rest}".replace(LOGIN, "Connection: close\r\n")
        relay(client, url.port, request.encode())


def socks_proxy(server, client):
    def counted():
        return client.recv(client.recv(1)[0])

    client.recv(1), counted()
    client.sendall(b"\5\2")
    client.recv(1)
    if (counted(), counted()) != (b"me", b"s3cret@"):
        return client.sendall(b"\1\1")
    client.sendall(b"\1\0")
    server.heads.append(counted().decode() if client.recv(4)[3] == 3 else socket.inet_ntoa(client.recv(4)))
    port = int.from_bytes(client.recv(2))
    client.sendall(b"\5\0\0\1" + bytes(6))
    return relay(client, port)


@pytest.fixture(params=["HTTP", "SOCKS"])
def proxy(request, listen, authority):
    server = listen(http_proxy if request.param == "HTTP" else socks_proxy)
    server.scheme = "http" if request.param == "HTTP" else "socks5"
    server.settings = {
        "http.proxy.host": "127.0.0.1",
        "http.proxy.port": server.port,
        "http.proxy.type": request.param.lower(),
        "http.proxy.username": "me",
        "http.proxy.password": "s3cret@",
        "http.tls.ca.file": authority.file,
    }
    return server


@pytest.mark.parametrize("tls", [False, True])
def test_pages_come_through_the_proxy(protocol, proxy, serve, authority, tls):
    page = Reply("page", headers={"Connection": None if tls else "close"})
    site = serve({"/": page}, tls=authority.context if tls else None)
    get = protocol(settings=proxy.settings | {"http.auth.bearer": f"{site.origin} token"})
    assert [get(site.url()).body for _ in range(2)] == [b"page"] * 2
    assert proxy.connections == (1 if tls else 2)
    assert [seen.headers["Authorization"] for seen in site.requests] == ["Bearer token"] * 2
    assert not any(seen.headers["Proxy-Authorization"] for seen in site.requests)
    assert not tls or "token" not in proxy.heads[0]


def test_the_environment_names_a_proxy_that_looks_names_up(protocol, proxy, raw, monkeypatch):
    look_up = socket.getaddrinfo

    def only_numbers(host, *arguments, **options):
        if host == b"site.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_numbers)
    monkeypatch.setenv("ALL_PROXY", f"{proxy.scheme}://me:s3cret%40@127.0.0.1:{proxy.port}")
    assert protocol()(f"http://site.test:{raw(ODD).port}/").body == b"page"
    assert "site.test" in proxy.heads[0]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_address_check_is_about_the_site_and_not_the_proxy(protocol, proxy, raw, host):
    def refuse(address):
        raise FetchError("private address")

    with pytest.raises(FetchError, match="private address"):
        protocol(settings=proxy.settings)(f"http://{host}:{raw().port}/", check_address=refuse)
    assert proxy.connections == 0


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("fault", ["login", "port"])
def test_a_proxys_failure_is_blamed_on_it(protocol, proxy, raw, fault, scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        wrong = {
            "login": {"http.proxy.username": "you"},
            "port": {"http.proxy.port": unused.getsockname()[1]},
        }
        with pytest.raises(FetchError, match="proxy failure") as caught:
            protocol(settings=proxy.settings | wrong[fault])(f"{scheme}://127.0.0.1:{raw().port}/")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("origin", "port"),
    [
        ("http://example.org", 1),
        ("https://example.org", 2),
        ("http://inside.test", None),
        ("http://www.inside.test:81", None),
        ("http://notinside.test", 1),
        ("http://10.1.2.3", None),
        ("http://[::1]:81", None),
        ("http://app.test:8000", None),
        ("http://app.test", 1),
        ("http://www.listed.test", None),
    ],
)
def test_exceptions(monkeypatch, origin, port):
    monkeypatch.setenv("http_proxy", "proxy.test:1")
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:2/")
    monkeypatch.setenv("NO_PROXY", ".Inside.test, 10.0.0.0/8,::1,app.test:8000,")
    conf = make_plugin("protocol-http", {"http.proxy.exception.list": "*.Listed.test"}).conf
    assert getattr(Proxies(conf).for_origin(origin), "port", None) == port


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("https_proxy", "gopher://me:s3cret@proxy")
    with pytest.raises(ConfigError, match=r"^HTTPS_PROXY: expected a URL") as caught:
        make_plugin("protocol-http")
    assert "s3cret" not in str(caught.value)
