import itertools
import re
import threading
import time
from html import unescape
from importlib.util import find_spec

import pytest

from cobnut.extension_points import FetchError, resolve
from support import need

NAMES = ["a b.txt", "#1.txt", "100%.txt", "café.txt", "semi; colon.txt"]


@pytest.fixture
def ftp(tmp_path):
    """A pyftpdlib server. Its `handler` class may be changed before a request."""
    need(find_spec("pyftpdlib"), "pyftpdlib")
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    root = tmp_path / "ftp"
    (root / "sub dir").mkdir(parents=True)
    (root / "sub dir" / "deep.txt").write_text("deep")
    for name in NAMES:
        (root / name).write_text(name)

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0

        def pre_process_command(self, line, *rest):
            server.commands.append(line)
            super().pre_process_command(line, *rest)

    Handler.proto_cmds = dict(FTPHandler.proto_cmds)
    Handler.authorizer.add_anonymous(str(root))
    Handler.authorizer.add_user("me", "s3:cret", str(root / "sub dir"))
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    server.root, server.commands, server.url = root, [], f"ftp://127.0.0.1:{server.address[1]}/"
    stop = threading.Event()

    def run():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=run)).start()
    yield server
    stop.set()
    thread.join()


@pytest.fixture
def get(protocol):
    return protocol("protocol-ftp")


@pytest.mark.parametrize("missing", [[], ["MLSD", "MDTM", "SIZE"]], ids=["modern", "old"])
def test_listings_lead_to_every_file(get, ftp, missing):
    for command in missing:
        del ftp.handler.proto_cmds[command]
    found, urls = [], [ftp.url]
    for url in urls:
        response = get(url)
        if response.status == 301:
            urls.append(resolve(url, dict(response.headers)["Location"]))
        elif url.endswith("/"):
            urls += [resolve(url, unescape(h)) for h in re.findall(r'href="([^"]*)"', response.body.decode())]
        else:
            found.append(response.body.decode())
        assert (response.truncated, response.address) == (None, "127.0.0.1")
    assert sorted(found) == sorted([*NAMES, "deep"])


def test_what_is_missing(get, ftp):
    assert [get(ftp.url + path).status for path in ("nothing", "nothing/")] == [404, 404]


def test_an_unchanged_file_is_not_sent_again(get, ftp):
    url = ftp.url + "a%20b.txt"
    condition = {"If-None-Match": dict(get(url).headers)["ETag"]}
    assert get(url, condition).status == 304
    (ftp.root / "a b.txt").write_text("changed!")
    assert get(url, condition).body == b"changed!"


def test_the_size_limit(get, ftp):
    (ftp.root / "big").write_bytes(b"\r\n" * 5_000_000)
    response = get(ftp.url + "big", max_bytes=1000)
    assert (response.body, response.truncated) == (b"\r\n" * 500, "length")


def test_logins(protocol, get, ftp):
    def with_login(line):
        return protocol("protocol-ftp", {"ftp.auth": line})(ftp.url + "deep.txt").status

    assert with_login("ftp://127.0.0.1:1 me:s3:cret") == 404
    assert "USER me" not in ftp.commands
    assert with_login(f"{ftp.url} me:s3:cret") == 200
    assert with_login(f"{ftp.url} me:wrong") == 401
    assert get(ftp.url.replace("//", "//me:s3%3Acret@") + "deep.txt").body == b"deep"
    usual = protocol("protocol-ftp", {"ftp.username": "me", "ftp.password": "s3:cret"})
    assert usual(ftp.url + "deep.txt").body == b"deep"


@pytest.mark.parametrize("url", ["ftp://{}/a%0D%0ANOOP", "ftp://{}/a%0ANOOP/", "ftp://me%0D%0ANOOP@{}/"])
def test_a_url_cannot_add_a_command(get, ftp, url):
    with pytest.raises(FetchError, match="bad URL"):
        get(url.format(ftp.url[6:-1]))
    assert ftp.commands == []


def test_a_refused_address_is_not_connected_to(get, raw):
    def refuse(address):
        raise FetchError("private address")

    server = raw()
    with pytest.raises(FetchError, match="private address"):
        get(f"ftp://localhost:{server.port}/", check_address=refuse)
    assert server.connections == 0


def test_data_comes_from_the_checked_address_whatever_the_server_names(get, ftp):
    ftp.handler.masquerade_address = "127.0.0.9"
    assert get(ftp.url + "a%20b.txt").body == b"a b.txt"


def greeter(lines, pause=0):
    def talk(server, connection):
        for line in lines:
            connection.sendall(line)
            time.sleep(pause)

    return talk


def test_a_busy_server_asks_for_patience(get, listen):
    server = listen(greeter([b"421 Too many users\r\n"]))
    assert get(f"ftp://127.0.0.1:{server.port}/").status == 503


def test_an_endless_reply(get, listen):
    server = listen(greeter(itertools.repeat(b"220-welcome\r\n")))
    with pytest.raises(FetchError, match="replies without end"):
        get(f"ftp://127.0.0.1:{server.port}/")


def test_cancelling_a_slow_drip_closes_the_connection(get, listen):
    server = listen(greeter(itertools.repeat(b"2"), 0.02))
    get.cancel_when(lambda: server.connections, f"ftp://127.0.0.1:{server.port}/")
    get.until(server.hung_up.is_set)


def test_a_transfer_that_the_server_calls_failed_is_flagged(get, ftp):
    respond = ftp.handler.respond
    ftp.handler.respond = lambda self, text, **options: respond(self, text.replace("226 ", "426 "), **options)
    response = get(ftp.url + "a%20b.txt")
    assert (response.body, response.truncated) == (b"a b.txt", "disconnect")


def test_a_crawl_obeys_robots_txt(crawl, ftp):
    (ftp.root / "robots.txt").write_text("User-agent: *\nDisallow: /semi\n")
    texts = {page.text for page in crawl(ftp.url, plugins=["protocol-ftp"]).pages()}
    assert {*NAMES[:-1], "deep"} <= texts
    assert not any("semi" in command for command in ftp.commands)


def test_the_example_in_the_docs(documented, ftp):
    documented("ftp://ftp.example.org/pub/", ftp.url)
    assert "deep.txt" in documented("search notes vacuum", "search mirror deep")


def test_a_refused_login_names_the_setting_for_ftp(crawl, ftp):
    crawler = crawl(ftp.url, plugins=["protocol-ftp"], settings={"ftp.auth": f"{ftp.url} me:wrong"})
    assert "see ftp.auth" in str(crawler.why(ftp.url))
