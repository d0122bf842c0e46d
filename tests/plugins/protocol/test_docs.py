"""The examples of docs/protocols.md. The FTP one is in test_ftp.py, beside its server."""

import re
import shutil
from importlib.util import find_spec

from cobnut.core.testing import make_plugin
from cobnut.plugins.protocol.http.headers import Headers
from support import ROOT, need


def test_headers_logins_and_cookies(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(xml|text)\n(.*?)```", (ROOT / "docs/protocols.md").read_text(), re.S))
    (tmp_path / "nutch-site.xml").write_text(f"<configuration>{blocks['xml']}</configuration>")
    (tmp_path / "cookies.txt").write_text(blocks["text"])
    for name in "WIKI_PASSWORD", "API_TOKEN", "SHOP_KEY":
        monkeypatch.setenv(name, "x")
    headers = Headers(make_plugin("protocol-http", conf=tmp_path).conf)
    everywhere = {"From": "crawler@example.org"}
    assert [headers.private(f"https://{name}.example.org") for name in ("wiki", "api", "shop")] == [
        everywhere | {"Authorization": "Basic cmVhZGVyOng=", "Cookie": "session=4f1c; lang=en"},
        everywhere | {"Authorization": "Bearer x"},
        everywhere | {"X-Api-Key": "x"},
    ]


def test_a_folder_on_disk(documented, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "chores.txt").write_text("Vacuum the stairs")
    documented("file:///home/me/notes/", (tmp_path / "mine").as_uri() + "/")
    assert "chores.txt" in documented("search notes", "search notes")


def test_a_javascript_site(documented, serve):
    need(find_spec("playwright") and shutil.which("chromium"), "Playwright and Chromium")
    site = serve({"/": "<body><script>document.body.append('vac' + 'uum')</script>"})
    documented("https://app.example.org/", site.url(), ("app.example.org", "127.0.0.1"))
    assert site.url() in documented("search notes", "search app")
