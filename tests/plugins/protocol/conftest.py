import asyncio
import shlex
import socketserver
import ssl
import threading
import time
from contextlib import ExitStack, suppress

import pytest
import trustme
import uvloop

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Request
from support import ROOT, cobnut


class Driver:
    """Calls a protocol as the fetcher does, from a test that is not async."""

    def __init__(self, plugin, runner):
        self.plugin, self.loop = plugin, runner.get_loop()
        self.run = self.loop.run_until_complete

    def fetch(self, url, headers=None, **options):
        return self.plugin.fetch(Request(url, {"User-Agent": "mybot", **(headers or {})}, **options))

    def __call__(self, url, headers=None, deadline=120, **options):
        answer = self.fetch(url, headers, **options)
        return self.run(asyncio.wait_for(answer, deadline)) if asyncio.iscoroutine(answer) else answer

    def idle(self, seconds=0.1):
        self.run(asyncio.sleep(seconds))

    def until(self, condition):
        """Let the loop run until the condition holds, and then see what has arrived."""
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            self.idle(0.01)
        self.idle(0.01)

    def cancel_when(self, condition, url, **options):
        """Give a request up, as the fetcher does at its deadline."""
        task = self.loop.create_task(self.fetch(url, **options))
        self.until(lambda: task.done() or condition())
        assert task.cancel(), task.result()
        with pytest.raises(asyncio.CancelledError):
            self.run(task)


@pytest.fixture
def protocol():
    """Makes a function that fetches a URL with the plugin. Nothing may be left for the loop to report."""
    reported = []
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner, ExitStack() as stack:
        runner.get_loop().set_exception_handler(lambda loop, context: reported.append(context))

        def make(plugin="protocol-http", settings=None, conf=()):
            driver = Driver(make_plugin(plugin, settings, conf), runner)
            stack.callback(lambda: driver.run(driver.plugin.close()))
            return driver

        yield make
    # Playwright abandons a task of its own when a request arrives just as its tab closes.
    assert not [report for report in reported if "BrowserContext._on_route" not in repr(report.get("task"))]


@pytest.fixture
def get(protocol):
    return protocol()


class RawServer(socketserver.ThreadingTCPServer):
    """Hands each connection to a function."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, talk):
        super().__init__(("127.0.0.1", 0), None)
        self.talk, self.connections, self.heads, self.hung_up = talk, 0, [], threading.Event()
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/"

    def finish_request(self, connection, address):
        self.connections += 1
        with suppress(OSError):
            self.talk(self, connection)

    def shutdown_request(self, connection):
        super().shutdown_request(connection)
        self.hung_up.set()

    def read_head(self, connection):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (byte := connection.recv(1)):
                raise ConnectionError
            head += byte
        self.heads.append(head.decode())
        return head.decode()


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def start(talk):
            server = stack.enter_context(RawServer(talk))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def raw(listen):
    """Answers each request with the next of these byte strings, or iterables of them. None hangs up."""

    def start(*answers):
        waiting = iter(answers)

        def talk(server, connection):
            while server.read_head(connection):
                answer = next(waiting, None)
                for piece in [answer] if isinstance(answer, bytes | None) else answer:
                    if piece is None:
                        return
                    connection.sendall(piece)

        return listen(talk)

    return start


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A certificate authority, with its `file`, and a server's `certificate` and `context`."""
    ca = trustme.CA()
    ca.file = str(tmp_path_factory.mktemp("ca") / "ca.pem")
    ca.cert_pem.write_to_path(ca.file)
    ca.certificate = ca.issue_cert("127.0.0.1", "localhost")
    ca.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.certificate.configure_cert(ca.context)
    return ca


@pytest.fixture
def documented(tmp_path):
    """Runs the command of docs/protocols.md that holds `old`, with `new` in its place."""

    def run(old, new, *further):
        lines = (ROOT / "docs/protocols.md").read_text().splitlines()
        [command] = [line for line in lines if line.startswith("cobnut ") and old in line]
        for change in (old, new), *further:
            command = command.replace(*change)
        return cobnut(*shlex.split(command)[1:], "-D", "fetcher.server.delay=0", cwd=tmp_path).stdout

    return run
