"""Runs docs/recipes.md as it is written, with a site or folder of the test's in place of the example's."""

import csv
import json
import re
import runpy
import shlex
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from cobnut.core.testing import Reply
from support import COBNUT, ROOT, html, need

SECTIONS = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text(), re.S | re.M)
)


@pytest.fixture
def follow(tmp_path):
    """Writes a recipe's files, and gives a function for each of its commands, which returns the output."""

    def start(title, new, old="https://example.org/"):
        text = SECTIONS[title].replace(old, new)
        for name, body in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", text, re.S | re.M):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(body)
        for line in re.search(r"```sh\n(.*?)```", text, re.S)[1].splitlines():
            script = f'cobnut() {{ {shlex.join(COBNUT)} "$@" -D fetcher.server.delay=0; }}; {line}'
            done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
            yield done.stdout

    return start


def test_only_html_and_pdf(follow, serve, tmp_path):
    pdf = runpy.run_path(ROOT / "tests/plugins/parser/documents.py")["pdf"]
    pages = {
        "/v1.2/page.PHP?file=a.zip": html("Page"),
        "/paper.pdf": Reply(pdf("Hazelnuts"), headers={"Content-Type": "application/pdf"}),
        "/LICENSE": Reply("Plain text", headers={"Content-Type": "text/plain"}),
    }
    site = serve({"/": html("Home", "", *pages, "/notes.txt", "/data.CSV?v=1", "/logo.png"), **pages})
    list(follow("Crawl only HTML and PDF", site.url()))
    assert sorted(site.paths) == sorted(["/", *pages])
    rows = map(json.loads, (tmp_path / "pages.jsonl").read_text().splitlines())
    assert sorted(row["content_type"] for row in rows) == ["application/pdf", "text/html", "text/html"]


def test_a_folder_on_disk(follow, tmp_path):
    (folder := tmp_path / "notes" / "the garden").mkdir(parents=True)
    (file := folder / "café #1.txt").write_text("Hazelnuts ripen in autumn.")
    (tmp_path / "outside.txt").write_text("Hazelnuts are not to be found here.")
    *_, hits = follow(
        "Crawl and search a folder on disk", f"{folder.parent.as_uri()}/", "file:///home/me/notes/"
    )
    assert re.findall(r"^ +(file:\S+)", hits, re.M) == [file.as_uri()]


def test_parsing_later(follow, cobnut_site, tmp_path):
    from cobnut.core import Crawler

    steps = follow("Crawl without parsing, and parse later", cobnut_site.url())
    next(steps)
    with Crawler(tmp_path / "crawl") as crawler:
        assert list(crawler.pages()) == []
    assert sorted(cobnut_site.paths) == ["/about", "/blog/first"]
    *_, hits = steps
    assert cobnut_site.url("/about") in hits
    assert len(cobnut_site.paths) == 2


def test_markdown_files(follow, serve, tmp_path):
    menu = '<nav><a href="/pricing">Pricing</a> <a href="/docs/install.html">Menu</a></nav>'
    site = serve(
        {
            "/docs/": f"<title>Docs</title>{menu}<main><h1>Manual</h1><p>Start here.</p></main>",
            "/docs/install.html": f"<title>Install</title>{menu}<main><h2>Steps</h2><pre>make</pre></main>",
        }
    )
    list(follow("A documentation site as Markdown files", site.url()))
    files = {file.name: file.read_text() for file in (tmp_path / "markdown").glob("*/docs/*")}
    assert sorted(files) == ["index.md", "install.md"] and "/pricing" not in site.paths
    assert 'title: "Install"' in files["install.md"] and "## Steps\n\n```\nmake\n```" in files["install.md"]
    assert "Pricing" not in files["install.md"]


def test_product_fields(follow, serve, tmp_path):
    product = '<div class="product"><h1>Nuts, shelled</h1><b class="price">€4.50</b><img src="n.jpg"></div>'
    site = serve({"/": html("Shop", "", "/nuts"), "/nuts": product})
    list(follow("Product fields by CSS selector to CSV", site.url()))
    with (tmp_path / "products.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["url"]: (row["name"], row["price"], row["photo"]) for row in csv.DictReader(file)}
    assert rows == {
        site.url(): ("", "", ""),
        site.url("/nuts"): ("Nuts, shelled", "€4.50", site.url("/n.jpg")),
    }


def test_a_javascript_site(follow, serve):
    need(find_spec("playwright") and shutil.which("chromium"), "Playwright and Chromium")
    link = "Object.assign(document.createElement('a'), {href: '/ne' + 'xt', textContent: 'Next'})"
    site = serve(
        {
            "/": f"<body><script>document.body.append({link})</script>",
            "/next": "<body><script>document.body.append('hazel' + 'nuts')</script>",
        }
    )
    *_, hits = follow("A JavaScript site", site.url())
    assert site.url("/next") in hits


@pytest.mark.parametrize("page", ["recipes.md", "plugins.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / "docs" / page).read_text()):
        path = ROOT / "docs" / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
