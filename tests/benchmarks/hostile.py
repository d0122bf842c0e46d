"""Crawls one good site among hostile ones, and reports what it got and the most memory that a process took.

    python tests/benchmarks/hostile.py [OPTION]...

The options go to `cobnut crawl`. The servers are on loopback.
"""

import itertools
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from cobnut.core import Crawler
from cobnut.core.testing import Reply, Site

OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
GOOD_PAGES = 60


def page(text, *links):
    return f"<title>{text}</title><p>{text}" + "".join(f'<a href="{link}">more</a>' for link in links)


def endless(start, piece, pause=0):
    return lambda seen: itertools.chain([start], (time.sleep(pause) or piece for _ in itertools.count()))


def bomb(megabytes):
    packer = zlib.compressobj(wbits=31)
    first, further = (packer.compress(b"0 " * 2**19) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return Reply(first + further * megabytes, headers={"Content-Encoding": "gzip"})


def number(seen):
    return int("0" + "".join(filter(str.isdigit, seen.path)))


def hostile_sites():
    return [
        {"/": endless(OK + b"\r\n", b"a", 1)},
        {"/": endless(OK + b"X: ", b"a", 1)},
        {"/": endless(OK, b"X: 1\r\n" * 1000)},
        {"/": endless(OK + b"\r\n", b"la la la " * 9000)},
        {"/": endless(OK + b"\r\n", b'<p><a href="/x">x</a>' * 3000)},
        {"/": endless(OK + b"\r\n", b"<div>" * 9000)},
        {
            "/": lambda seen: itertools.chain(
                [OK + b"\r\n"], (b'<a href="/%d.png">x</a>' % n for n in range(250_000))
            )
        },
        {"/robots.txt": endless(OK + b"\r\n", b"Disallow: /a*b\n" * 4000), "/": page("rules")},
        *[{"/": bomb(1024)}] * 3,
        {"/": lambda seen: iter([OK + b"Content-Length: 5000\r\n\r\nshort"])},
        {"/": Reply("", 429, {"Retry-After": "999999"})},
        {"/robots.txt": Reply("", 503)},
        {"/robots.txt": "User-agent: *\nCrawl-delay: 86400"},
        {"*": lambda seen: Reply("", 302, {"Location": f"/n?i={number(seen) + 1}"})},
        {"*": page("Not here", "css/x/")},
        {"*": lambda seen: page(f"Year {number(seen)}", f"/cal?year={number(seen) + 1}")},
        {"*": lambda seen: page("Oops", *(f"/{random.getrandbits(64):x}" for _ in range(5)))},
    ]


def peak_megabytes(pid):
    """The high-water mark of the process and of each of its descendants so far."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                yield int(line.split()[1]) * 1024 // 10**6
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from peak_megabytes(child)


def measure(folder, options):
    texts = (f"chapter {chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(GOOD_PAGES))
    good = {f"/{n or ''}": page(text, f"/{2 * n + 1}", f"/{2 * n + 2}") for n, text in enumerate(texts)}
    with ExitStack() as stack:
        sites = [
            stack.enter_context(Site(p, f"127.0.0.{n}")) for n, p in enumerate([good, *hostile_sites()], 1)
        ]
        (dead := stack.enter_context(socket.socket())).bind(("127.0.0.200", 0))
        seeds = [*(site.url() for site in sites), "http://{}:{}/".format(*dead.getsockname())]
        command = [
            sys.executable,
            "-m",
            "cobnut.core",
            "crawl",
            folder,
            *options,
            *(f"-s{url}" for url in seeds),
        ]
        started, peak = time.monotonic(), 0
        process = stack.enter_context(subprocess.Popen(list(map(os.fspath, command))))
        stack.callback(process.kill)
        while process.poll() is None:
            peak = max([peak, *peak_megabytes(process.pid)])
            time.sleep(0.1)
        seconds = time.monotonic() - started
    with Crawler(folder) as crawler:
        got = sum(page.url.startswith(sites[0].url()) for page in crawler.pages())
    return {
        "exit status": process.returncode,
        "hostile hosts": len(seeds) - 1,
        "good pages": got,
        "good site done after": round(sites[0].requests[-1].time - started),
        "seconds": round(seconds),
        "megabytes": peak,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(scratch, sys.argv[1:])
    print(result)
    sys.exit(result["exit status"] or result["good pages"] < GOOD_PAGES or result["megabytes"] >= 500)
