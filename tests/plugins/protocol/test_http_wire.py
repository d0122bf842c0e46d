"""Framing and failures, against servers that write raw bytes."""

import itertools
import socket
import struct
import subprocess
import sys
import threading
import time

import pytest

from cobnut.extension_points import FetchError

OK = b"HTTP/1.1 200 OK\r\n"
PAGE = OK + b"Content-Length: 4\r\n\r\npage"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def slowly(pieces, pause=0.002):
    for piece in pieces:
        yield bytes([piece]) if isinstance(piece, int) else piece
        time.sleep(pause)


def failure(get, url, **options):
    with pytest.raises(FetchError) as caught:
        get(url, **options)
    return caught.value.reason, caught.value.retry


def test_the_libraries_are_imported_only_for_a_request():
    code = "import sys, cobnut.core.testing as t; t.make_plugin('protocol-http'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "httpx"} & set(loaded)


def test_one_connection_serves_many_requests(get, raw):
    server = raw(
        PAGE,
        b"HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\nContent-Encoding: gzip\r\n\r\n",
        CHUNKED + b"2;x=y\r\npa\r\n2\r\nge\r\n0\r\nTrailer: 1\r\n\r\n",
        b"HTTP/1.1 204 No Content\r\n\r\n",
        b"HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.0 404 No\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nno",
        PAGE,
    )
    responses = [get(server.url) for _ in range(7)]
    assert [r.status for r in responses] == [200, 304, 200, 204, 302, 404, 200]
    assert [r.body for r in responses] == [b"page", b"", b"page", b"", b"", b"no", b"page"]
    assert {(r.truncated, r.address) for r in responses} == {(None, "127.0.0.1")}
    assert server.connections == 1


@pytest.mark.parametrize("target", ["/x%2Fy?q=%E9", "/%7e/a|b[1]?a=%zz&b={c}+%2b", "//a/../b?", "/a;b=%41"])
def test_the_url_is_sent_as_given(get, raw, target):
    server = raw(PAGE)
    get(server.url[:-1] + target + "#fragment", {"If-None-Match": 'W/"v1"'})
    lines = server.heads[0].split("\r\n")
    assert lines[:2] == [f"GET {target} HTTP/1.1", f"Host: 127.0.0.1:{server.port}"]
    assert {'If-None-Match: W/"v1"', "User-Agent: mybot"} <= set(lines)


def test_a_url_cannot_add_to_the_request(get, raw):
    server = raw(PAGE)
    get(server.url + "é a\r\nX: 1")
    assert server.heads[0].startswith("GET /%C3%A9%20a%0D%0AX:%201 HTTP/1.1\r\n")


def test_http_1_0_on_request(protocol, raw):
    server = raw(PAGE)
    assert protocol(settings={"http.useHttp11": False})(server.url).body == b"page"
    assert server.heads[0].startswith("GET / HTTP/1.0\r\n")


ODD = {
    "no reason": b"HTTP/1.1 200\r\nContent-Length: 4\r\n\r\npage",
    "length twice": OK + b"Content-Length: 4\r\ncontent-length: 4\r\n\r\npage",
    "length list": OK + b"Content-Length: 4, 04\r\n\r\npage",
    "curly quotes": OK + "“X-Frame”: no\r\n".encode() + PAGE[len(OK) :],
    "spaces": OK + b"My Header: 1\r\nno colon\r\n: x\r\nContent-Length : 4 \r\n\r\npage",
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: 4\n\npage",
    "blank lines first": b"\r\n\r\n" + PAGE,
    "interim": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + PAGE,
    "length and chunks": OK + b"Content-Length: 2\r\n" + CHUNKED[len(OK) :] + b"4\r\npage\r\n0\r\n\r\n",
    "chunks twice": OK + b"Transfer-Encoding: Chunked\r\n" + CHUNKED[len(OK) :] + b"4\r\npage\r\n0\r\n\r\n",
    "padded chunk size": CHUNKED + b"4  \r\npage\r\n0\r\n\r\n",
}


@pytest.mark.parametrize("pace", [lambda answer: answer, slowly], ids=["at once", "byte by byte"])
@pytest.mark.parametrize("name", ODD)
def test_odd_responses_are_read(get, raw, name, pace):
    response = get(raw(pace(ODD[name])).url)
    assert (response.status, response.body, response.truncated) == (200, b"page", None)


def test_long_and_many_headers(get, raw):
    head = OK + b"Content-Security-Policy: " + b"x" * 20_000 + b"\r\n" + b"Link: <a>\r\n" * 500
    response = get(raw(head + PAGE[len(OK) :]).url)
    assert response.body == b"page"
    assert len(response.headers) == 502


def test_header_values_are_clean_text(get, raw):
    fields = b"Location: /caf\xe9?a=%20\r\nA: \xe9\r\nB: \xc3\xa9\r\nC: one\r\n\ttwo\r\nD: a\0b\rc\r\nE:\r\n"
    headers = dict(get(raw(OK + fields + PAGE[len(OK) :]).url).headers)
    assert headers.pop("C").split() == ["one", "two"]
    assert headers == {
        "Location": "/caf%E9?a=%20",
        "A": "é",
        "B": "é",
        "D": "a b c",
        "E": "",
        "Content-Length": "4",
    }


@pytest.mark.parametrize(
    "answer",
    [
        OK + b"Content-Length: 4\r\nContent-Length: 5\r\n\r\npage!",
        OK + b"Content-Length: -1\r\n\r\n",
        OK + b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n",
        b"HTTP/1.1 OK\r\n\r\n",
        itertools.chain([OK], itertools.repeat(b"X: y\r\n" * 100)),
        itertools.chain([OK], itertools.repeat(b"x" * 1000)),
        itertools.repeat(b"HTTP/1.1 100 Continue\r\n\r\n" * 100),
        itertools.repeat(b"\r\n" * 500),
    ],
    ids=["two", "negative", "huge", "status", "lines", "line", "interim", "blank"],
)
def test_a_bad_head_fails_that_url_only(get, raw, answer):
    server = raw(answer, PAGE)
    assert failure(get, server.url) == ("bad response", False)
    assert get(server.url).body == b"page"


def test_another_protocol_is_named(get, raw):
    with pytest.raises(FetchError, match="bad response: not HTTP"):
        get(raw(b"SSH-2.0-OpenSSH\r\n").url)


@pytest.mark.parametrize(
    ("answer", "truncated"),
    [
        (OK + b"Content-Length: 5000\r\n\r\npage", "disconnect"),
        (CHUNKED + b"4\r\npage\r\n", "disconnect"),
        (CHUNKED + b"9\r\npage", "disconnect"),
        (OK + b"\r\npage", None),
    ],
)
def test_a_body_that_ends_with_the_connection(get, raw, answer, truncated):
    response = get(raw([answer, None]).url)
    assert (response.body, response.truncated) == (b"page", truncated)


@pytest.mark.parametrize("pause", [0, 0.1])
def test_a_reset_is_not_the_end_of_a_body(get, listen, pause):
    def talk(server, connection):
        server.read_head(connection)
        connection.sendall(OK + b"\r\npage")
        time.sleep(pause)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    assert get(listen(talk).url).truncated == "disconnect"


@pytest.mark.parametrize("pause", [0, 0.05])
def test_broken_chunks_are_flagged(protocol, raw, pause):
    get = protocol(settings={"http.timeout": 0})  # silence would give the same flag
    pieces = [CHUNKED + b"4\r\npage\r\n", b"zz\r\n"]
    response = get(raw(slowly(pieces, pause) if pause else b"".join(pieces)).url)
    assert (response.body, response.truncated) == (b"page", "disconnect")


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "surplus", [b"x" * 1900, OK + b"Content-Length: 4\r\n\r\nevil"], ids=["text", "http"]
)
@pytest.mark.parametrize("first", [PAGE, CHUNKED + b"4\r\npage\r\n0\r\n\r\n"], ids=["length", "chunks"])
def test_a_surplus_is_never_the_next_answer(get, raw, first, surplus, late):
    answered = threading.Event()

    def afterwards():
        yield first
        answered.wait()
        yield surplus

    server = raw(afterwards() if late else first + surplus, PAGE)
    response = get(server.url)
    assert (response.body, response.truncated) == (b"page", None)
    answered.set()
    if late:
        get.until(server.hung_up.is_set)
    assert get(server.url).body == b"page"
    assert server.connections == 2


@pytest.mark.parametrize(("head", "piece"), [(OK + b"\r\n", b"x" * 4096), (CHUNKED, b"4\r\nxxxx\r\n" * 500)])
def test_an_endless_body_is_cut_and_hung_up_on(get, raw, head, piece):
    server = raw(itertools.chain([head], itertools.repeat(piece)))
    response = get(server.url, max_bytes=1_500_000)
    assert (response.body, response.truncated) == (b"x" * 1_500_000, "length")
    get.until(server.hung_up.is_set)


@pytest.mark.parametrize(("limit", "truncated"), [(4, None), (3, "length"), (0, "length")])
def test_a_body_of_just_the_limit_is_whole(get, raw, limit, truncated):
    response = get(raw(PAGE).url, max_bytes=limit)
    assert (response.body, response.truncated) == (b"page"[:limit], truncated)


@pytest.mark.parametrize("start", [OK, OK + b"\r\n"], ids=["head", "body"])
def test_cancelling_a_slow_drip_closes_the_connection(protocol, raw, start):
    """It drips for longer than `http.timeout`, which is only about silence."""
    get, sent = protocol(settings={"http.timeout": 3000}), []
    drops = (sent.append(1) or b"x" for _ in itertools.count())
    server = raw(slowly(itertools.chain([start], drops), 0.1), PAGE)
    get.cancel_when(lambda: len(sent) > 35, server.url)
    assert get(server.url).body == b"page"
    get.until(server.hung_up.is_set)


def test_silence_times_out(protocol, raw):
    get = protocol(settings={"http.timeout": 200})
    assert failure(get, raw(b"").url) == failure(get, raw(OK).url) == ("timed out", True)
    get = protocol(settings={"http.timeout": 3000})  # here the head must arrive in time
    assert get(raw(PAGE[:-2]).url).truncated == "disconnect"


def test_an_idle_connection_that_the_server_closed_is_not_used(get, raw):
    server = raw([PAGE, None], PAGE)
    get(server.url)
    get.until(server.hung_up.is_set)
    assert get(server.url).body == b"page"


@pytest.mark.parametrize("part", [b"", OK + b"Content-Le"])
def test_a_request_the_server_saw_is_left_to_the_fetcher_to_repeat(get, raw, part):
    server = raw(PAGE, [part, None], PAGE)
    get(server.url)
    assert failure(get, server.url) == ("connection lost", True)
    assert len(server.heads) == 2


def test_a_closed_port(get):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert failure(get, f"http://127.0.0.1:{unused.getsockname()[1]}/") == ("connection refused", True)


def test_an_unknown_host(get, monkeypatch):
    def not_found(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    assert failure(get, "http://site.test/") == ("unknown host", True)


def test_a_stored_validator_cannot_add_a_header(get, raw):
    server = raw(PAGE)
    assert failure(get, server.url, headers={"If-None-Match": '"a"\r\nX: 1'}) == ("bad request", False)
    assert server.heads == []
