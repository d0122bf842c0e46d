"""Headers, logins, cookies, certificates and the address check."""

import socket

import pytest

from cobnut.core.testing import Reply, make_plugin
from cobnut.extension_points import ConfigError, FetchError
from cobnut.plugins.protocol.http.cookies import CookieJar
from cobnut.plugins.protocol.http.headers import Headers


def sent(get, site, path="/"):
    get(site.url(path))
    return site.requests[-1].headers


def refuse(address):
    raise FetchError("private address", address, retry=False)


def test_accept_headers_can_be_changed_or_left_out(protocol, serve):
    headers = sent(protocol(settings={"http.accept": " ", "http.accept.language": "de"}), serve())
    assert dict(headers).keys() == {"Host", "User-Agent", "Accept-Language", "Accept-Encoding"}
    assert headers["Accept-Language"] == "de"


def test_secrets_reach_only_their_site_and_are_not_stored(protocol, serve):
    one, two, other = serve(), serve(), serve()
    same_host = serve(host="127.0.0.1")
    get = protocol(
        settings={
            "http.headers": f"From: me@example.org\r\n\n  {one.origin}/ x-api-key : s3cret \naccept: s3cret",
            "http.auth.basic": f"{one.origin.upper()}  Aladdin:open sesame",
            "http.auth.bearer": f"{two.origin}\ts3cret",
        }
    )
    assert sent(get, one)["Authorization"] == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="
    assert sent(get, one)["X-Api-Key"] == "s3cret"
    assert sent(get, one).get_all("Accept") == ["s3cret"]
    assert sent(get, two)["Authorization"] == "Bearer s3cret"
    for site in other, same_host:
        headers = sent(get, site)
        assert (headers["From"], headers["Authorization"], headers["X-Api-Key"]) == (
            "me@example.org",
            None,
            None,
        )
    assert dict(get(one.url()).request_headers).keys() == {"User-Agent", "Accept-Language", "Accept-Encoding"}


def test_a_login_goes_up_to_https_but_never_down():
    logins = "https://Secure.example:443 a:b\nhttp://plain.example a:b"
    headers = Headers(make_plugin("protocol-http", {"http.auth.basic": logins}).conf)
    assert all(
        map(headers.private, ["https://secure.example", "http://plain.example", "https://plain.example"])
    )
    assert not any(map(headers.private, ["http://secure.example", "https://www.secure.example"]))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("http.auth.basic", "example.org me:s3cret", "such as https://example.org"),
        ("http.auth.basic", "https://example.org/area me:s3cret", "with no path"),
        ("http.auth.basic", "https://example.org s3cret", "user:password"),
        ("http.auth.bearer", "s3cret", "http.auth.bearer:1: expected a site"),
        ("http.headers", "A: b\nX-Key s3cret", "http.headers:2: expected a header"),
        ("http.headers", "authorization: s3cret", "would go to every site"),
        ("http.headers", "Content-Length: 5", "cannot be set"),
        ("http.tls.ca.file", "missing.pem", "no file 'missing.pem'"),
        ("http.tls.ca.file", __file__, "no certificate"),
        ("http.agent.host.cookie.file", "missing.txt", "no file 'missing.txt'"),
        ("http.proxy.host", "http://me:s3cret@proxy:1", "a host alone"),
    ],
)
def test_a_bad_setting_is_explained_without_its_secret(name, value, message):
    with pytest.raises(ConfigError, match=message) as caught:
        make_plugin("protocol-http", {name: value})
    assert "s3cret" not in str(caught.value)


def test_a_cookie_goes_back_to_its_site_alone(protocol, serve):
    site, other = serve({"/": Reply("", 302, {"Set-Cookie": "ok=1", "Location": "/"})}), serve()
    get = protocol()
    assert [sent(get, s)["Cookie"] for s in (site, site, other)] == [None, "ok=1", None]
    get = protocol(settings={"http.enable.cookie.header": False})
    assert [sent(get, site)["Cookie"] for _ in range(2)] == [None, None]


@pytest.mark.parametrize(
    ("cookies", "url", "expected"),
    [
        (['a = "x y" ; HttpOnly'], "https://www.site.test/dir/b", 'a="x y"'),
        (["a=1"], "https://www.site.test/dir?x", "a=1"),
        (["a=1"], "https://www.site.test/dirt", ""),
        (["a=1; path=/", "b=2; Path=/dir/", "a=3; Path=/"], "https://www.site.test/dir/", "b=2; a=3"),
        (["a=1; Secure", "b=2"], "http://www.site.test/dir/", "b=2"),
        (["a=1; Domain=.Site.test", "b=2; Domain=other.test"], "https://www.site.test/dir/", "a=1"),
        (["a=1; Domain=site.test"], "https://shop.site.test/dir/", ""),
        (["a=1", "a=; Max-Age=0"], "https://www.site.test/dir/", ""),
        (["a=1", "a=; Expires=Thu, 01-Jan-1970 00:00:00 GMT"], "https://www.site.test/dir/", ""),
        (["a=1", "a=; Expires=Mon, 01 Jan 1900 00:00:00 GMT"], "https://www.site.test/dir/", ""),
        (["a=1; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:01 GMT"], "https://www.site.test/dir/", "a=1"),
        (["a=1; Expires=soon; Max-Age=x", "nothing", "=2"], "https://www.site.test/dir/", "a=1"),
    ],
)
def test_cookie_rules(cookies, url, expected):
    jar = CookieJar()
    for cookie in cookies:
        jar.store("https://www.site.test/dir/page?q=/x/y", cookie)
    assert jar.header(url, "") == expected


def test_a_flood_of_cookies_keeps_the_newest_within_what_servers_accept():
    jar = CookieJar()
    for number in range(1000):
        jar.store("http://site.test/", f"c{number}={'x' * 1000}")
    header = jar.header("http://site.test/", "")
    assert "c999=" in header
    assert len(header) <= 8000


def test_the_cookie_file(protocol, serve, tmp_path):
    site, other = serve({"/": Reply(headers={"Set-Cookie": "b=new"})}), serve()
    (tmp_path / "cookies.txt").write_text("\ufeff# mine\r\n127.0.0.1\ta=1; b=2 \r\n\r\n127.0.0.1 Cookie: c=3")
    get = protocol(conf=tmp_path)
    assert [sent(get, s)["Cookie"] for s in (site, site, other)] == ["a=1; b=2; c=3", "b=new; a=1; c=3", None]


@pytest.mark.parametrize("mark", ["", "#HttpOnly_"])
def test_a_browsers_cookie_file_is_refused(tmp_path, mark):
    (tmp_path / "cookies.txt").write_text(f"{mark}.example.org\tTRUE\t/\tFALSE\t0\tname\tvalue=\n")
    with pytest.raises(ConfigError, match=r"cookies\.txt:1: expected a host, a tab"):
        make_plugin("protocol-http", conf=tmp_path)


@pytest.fixture(params=[False, True], ids=["http1", "http2"])
def secure(request, protocol):
    return lambda settings=None: protocol(settings={"http.useHttp2": request.param, **(settings or {})})


def test_certificates_are_checked(secure, serve, authority, monkeypatch):
    site, misnamed = (serve({"/": "page"}, tls=authority.context) for _ in range(2))
    trusting = secure({"http.tls.ca.file": authority.file})
    for get, url in (secure(), site.url()), (trusting, misnamed.url()):
        with pytest.raises(FetchError, match="bad certificate") as caught:
            get(url)
        assert not caught.value.retry
    assert site.requests == misnamed.requests == []
    assert trusting(site.url()).body == b"page"
    assert secure({"http.tls.certificates.check": False})(misnamed.url()).body == b"page"
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    assert secure()(site.url()).body == b"page"


def test_a_body_may_end_with_a_tls_connection(secure, serve, authority):
    site = serve({"/": lambda seen: [b"HTTP/1.0 200 OK\r\n\r\npage"]}, tls=authority.context)
    response = secure({"http.tls.ca.file": authority.file})(site.url())
    assert (response.body, response.truncated) == (b"page", None)


def test_https_to_a_plain_port(secure, listen):
    server = listen(
        lambda server, connection: (connection.recv(9999), connection.sendall(b"HTTP/1.1 400 No\r\n"))
    )
    with pytest.raises(FetchError, match="TLS failure"):
        secure()(server.url.replace("http", "https"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refused_address_is_not_connected_to(secure, raw, scheme, host):
    server = raw()
    with pytest.raises(FetchError, match="private address") as caught:
        secure()(f"{scheme}://{host}:{server.port}/", check_address=refuse)
    assert not caught.value.retry
    assert server.connections == 0


def test_a_pooled_connection_is_checked_again(secure, serve, authority):
    get, site = secure({"http.tls.ca.file": authority.file}), serve(tls=authority.context)
    for _ in range(2):
        get(site.url("/allowed"))
        with pytest.raises(FetchError, match="private address"):
            get(site.url("/refused"), check_address=refuse)
    assert site.paths == ["/allowed"] * 2


def test_of_several_addresses_a_permitted_live_one_is_used(secure, serve, authority, monkeypatch):
    site, look_up = serve({"/": "page"}, tls=authority.context), socket.getaddrinfo

    def three(host, *arguments, **options):
        hosts = ["127.0.0.3", "127.0.0.2", "127.0.0.1"] if host == b"localhost" else [host]
        return [info for host in hosts for info in look_up(host, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", three)
    get, url = secure({"http.tls.ca.file": authority.file}), site.url().replace("127.0.0.1", "localhost")
    with socket.socket() as dead, socket.socket() as forbidden:
        for held in dead, forbidden:  # connections of earlier tests may linger on this port
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        dead.bind(("127.0.0.2", port := int(site.origin.rpartition(":")[2])))
        forbidden.bind(("127.0.0.3", port))
        forbidden.listen()
        response = get(url, check_address=lambda address: address == "127.0.0.3" and refuse(address))
    assert (response.body, response.address) == (b"page", "127.0.0.1")
    assert site.requests[0].headers["Host"] == f"localhost:{port}"
