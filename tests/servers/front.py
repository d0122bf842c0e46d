"""A proxy to stand in front of a server, with TLS, a password, and answers of a test's choosing."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@contextmanager
def front(upstream=None, intercept=lambda request: None, tls=None):
    """Yields the proxy's URL. `intercept` may return a status and a body, to be sent instead."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (answer := intercept(self)):
                headers = {name: self.headers.get(name) for name in ("Content-Type", "Authorization")}
                headers = {name: value for name, value in headers.items() if value}
                response = client.request(
                    self.command, upstream + self.path, content=self.body, headers=headers
                )
                answer = response.status_code, response.content
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

        do_GET = do_PUT = do_HEAD = do_POST

        def log_message(self, *arguments):
            pass

    with (
        httpx.Client(timeout=60, trust_env=False) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
