"""Each parser's and parse filter's CPU time for one page.

    python tests/benchmarks/parsers.py FOLDER...

The HTML pages are every tenth .html file under the folders. The other documents are made of their text.
"""

import os
import runpy
import sys
import time
from html import escape
from pathlib import Path

from measure import _family

from cobnut.core.parsing.sitemap import read_sitemap
from cobnut.core.testing import make_plugin
from cobnut.extension_points import Content, PluginError

make = runpy.run_path(str(Path(__file__).parents[1] / "plugins/parser/documents.py"))
SETTINGS = {"parsefilter.css.rules": "heading = h1\ncode[] = pre\nnext = link[rel=next]::attr(href)"}
FILTERS = ["parse-metatags", "headings", "language-identifier"]
FILTERS += ["parsefilter-structured", "parsefilter-css", "parsefilter-main"]


def _of_children():
    """PDF and office documents are parsed in another process."""
    files = (
        file for pid in [*_family(os.getpid())][1:] for file in Path(f"/proc/{pid}").glob("task/*/schedstat")
    )
    return sum(os.times()[2:4]) + sum(int(file.read_text().split()[0]) for file in files) / 1e9


def cpu(work, *arguments):
    before, start = _of_children(), time.process_time()
    work(*arguments)
    return time.process_time() - start + _of_children() - before


def report(name, work, contents, prepare=lambda content: content):
    work(prepare(contents[0]))  # imports its library
    seconds = sum(cpu(work, prepare(content)) for content in contents)
    size = sum(len(content.body) for content in contents) / len(contents)
    print(f"{name:28}{seconds / len(contents) * 1e6:9,.0f} µs   {len(contents)} of {size / 1000:.0f} KB")


def main(folders):
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.html")) if file.is_file()]
    pages = [Content(f"http://site.test{file.resolve()}", file.read_bytes()) for file in files[::10]]
    html = make_plugin("parse-html")
    report("parse-html", html.parse, pages)
    report("ruling out a sitemap", lambda page: read_sitemap(page.body, max_bytes=1e9, expected=False), pages)
    report("parse.dom", lambda parse: parse.dom, pages, html.parse)

    def with_dom(page):
        parse = html.parse(page)
        assert parse.dom
        return page, parse

    texts = [html.parse(page).text for page in pages[::5]]
    bodies = {
        "parse-text": str.encode,
        "parse-pdf": lambda text: make["pdf"](*["Twelve words on a line, " * 3] * 10),
        "feed": lambda text: make["atom"](
            *[f"<link href='/a'/><summary>{escape(text[:300])}</summary>"] * 20
        ),
        "parse-zip": lambda text: make["zipped"]({f"{number}.txt": text for number in range(10)}),
        "parse-office": lambda text: make["docx"](*escape(text).split("\n")),
    }
    for name in [*FILTERS, *bodies]:
        try:
            plugin = make_plugin(name, SETTINGS)
        except PluginError as error:
            print(error)
            continue
        if name in FILTERS:
            report(name, lambda pair, plugin=plugin: plugin.filter(*pair), pages, with_dom)
        else:
            contents = [Content("http://site.test/file", bodies[name](text)) for text in texts]
            work = plugin.parse if name != "parse-zip" else lambda zip, plugin=plugin: list(plugin.parse(zip))
            report(name, work, contents)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
