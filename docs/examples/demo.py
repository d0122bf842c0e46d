"""`make demo`: crawls the bundled site, or the URL given, and searches it."""

import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from cobnut.core import Crawler
from cobnut.core.testing import Site

PAGES = Path(__file__).with_name("demo-site")


def cobnut(*arguments):
    print(f"\n$ cobnut {shlex.join(arguments)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "cobnut.core", *arguments]).returncode:
        sys.exit(status)


folder = str(Path(tempfile.mkdtemp(prefix="cobnut-demo-"), "crawl"))
with ExitStack() as stack:
    if sys.argv[1:]:
        cobnut("crawl", "-s", sys.argv[1], folder, "--max-pages", "50", "--max-time", "1m")
        with Crawler(folder) as crawler:
            query = next((page.title for page in crawler.pages() if page.title), "the")
        cobnut("search", folder, "--", query)
    else:
        files = {f"/{file.relative_to(PAGES)}": file.read_bytes() for file in PAGES.rglob("*.*")}
        site = stack.enter_context(Site(files))
        cobnut("crawl", "-s", site.url("/index.html"), folder, "--delay", "0.1")
        cobnut("search", folder, "roasted hazelnuts")
        cobnut("why", folder, site.url("/private/notes.html"))
print(f"\nThe crawl is in {folder}. To look around: {Path(sys.executable).with_name('cobnut')} ui {folder}")
