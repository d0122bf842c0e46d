"""HTTP/2 against nginx."""

import asyncio
import shutil
import subprocess
import time

import pytest
from servers import free_port

from support import need

CONF = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  log_format brief '$server_protocol $connection $request_uri $http_cookie $bytes_sent';
  access_log access.log brief;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl http2; ssl_certificate server.pem; ssl_certificate_key server.pem;
    root .; gzip on; gzip_min_length 1; add_header Set-Cookie ok=1;
    # It is logged as it begins, by a rule that changes nothing.
    location /slow {{
      error_log error.log notice; rewrite_log on; rewrite ^none /; limit_rate 100; alias big.bin;
    }}
  }}
}}
"""


@pytest.fixture
def nginx(tmp_path, authority):
    need(shutil.which("nginx"), "nginx")
    port = free_port()
    authority.certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "nginx.conf").write_text(CONF.format(port=port))
    (tmp_path / "index.html").write_text("page")
    with (tmp_path / "big.bin").open("wb") as file:
        file.truncate(200_000_000)
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        while not (tmp_path / "nginx.pid").exists():
            assert process.poll() is None
            time.sleep(0.01)
        yield f"https://127.0.0.1:{port}"
        process.kill()


@pytest.fixture
def get(protocol, authority):
    return protocol(settings={"http.useHttp2": True, "http.tls.ca.file": authority.file})


def log(get, folder, count):
    """nginx's log, once it has finished this many requests."""
    get.until(lambda: (folder / "access.log").read_text().count("\n") >= count)
    return [line.split() for line in (folder / "access.log").read_text().splitlines()]


def test_requests_share_one_connection(get, nginx, tmp_path):
    async def several():
        return await asyncio.gather(*(get.fetch(f"{nginx}/?q=%E9|{n}") for n in range(5)))

    first = get(f"{nginx}/")
    assert (first.body, first.address, dict(first.headers)["content-encoding"]) == (
        b"page",
        "127.0.0.1",
        "gzip",
    )
    assert [response.body for response in get.run(several())] == [b"page"] * 5
    lines = log(get, tmp_path, 6)
    assert {tuple(line[:2]) for line in lines} == {("HTTP/2.0", lines[0][1])}
    assert sorted(line[2:4] for line in lines[1:]) == [[f"/?q=%E9|{n}", "ok=1"] for n in range(5)]


def test_the_server_stops_sending_at_the_limit(get, nginx, tmp_path):
    for count in 1, 3, 5:
        response = get(f"{nginx}/big.bin", max_bytes=100_000)
        assert (len(response.body), response.truncated) == (100_000, "length")
        assert int(log(get, tmp_path, count)[-1][4]) < 50_000_000
        assert get(f"{nginx}/").body == b"page"


def test_cancelling_ends_the_request(get, nginx, tmp_path):
    get.cancel_when(lambda: "/slow" in (tmp_path / "error.log").read_text(), f"{nginx}/slow")
    assert log(get, tmp_path, 1)[0][2] == "/slow"
    assert get(f"{nginx}/").body == b"page"


def test_a_server_without_http2_is_read_as_leniently_as_ever(get, serve, authority):
    odd = "HTTP/1.1 200\r\n“X”: y\r\nConnection: close\r\nContent-Length: 4\r\n\r\npage".encode()
    site = serve({"/": lambda seen: [odd]}, tls=authority.context)
    assert [get(site.url()).body for _ in range(2)] == [b"page"] * 2
    assert site.paths == ["/"] * 2
