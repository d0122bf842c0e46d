"""Answers that the tests' sites give, and ways to read their logs."""

import time
from itertools import pairwise

from cobnut.core.testing import Reply
from support import html

OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
ONE_AT_A_TIME = {"fetcher.threads.per.queue": 1}
NO_RETRIES = {"fetcher.retries": 0, "http.robots.503.defer.visits.retries": 0}


def word(number):
    """A word that only this number has."""
    return "w" + "".join("bcdfghklmn"[int(digit)] + "a" for digit in str(number))


def plain(body, kind="text/plain"):
    return Reply(body, headers={"Content-Type": kind})


def moved(location, status=302, **headers):
    return Reply("", status, {"Location": location, **headers})


def linking(*paths, **more):
    """A home page with these links, and a page for each."""
    pages = {path: html(path, word(number)) for number, path in enumerate(paths)}
    return {"/": html("home", "welcome", *paths), **pages, **more}


def fan(count):
    return linking(*(f"/{number}" for number in range(count)))


def chain(count):
    return {f"/{n or ''}": html(word(n), word(n), *[f"/{n + 1}"][: count - n - 1]) for n in range(count)}


def in_turn(*answers):
    """Gives each answer once, and the last ever after."""
    left = list(answers)
    return lambda seen: left.pop(0) if len(left) > 1 else left[0]


def raw(*chunks):
    return lambda seen: iter(chunks)


def slow(answer, seconds):
    return lambda seen: time.sleep(seconds) or answer


def drip(start, seconds=0.2):
    def bytes_without_end(seen):
        yield start
        while True:
            time.sleep(seconds)
            yield b"a"

    return bytes_without_end


def urlset(*entries):
    """Each entry is a URL, or a URL and its lastmod."""
    pairs = [(entry, "") if isinstance(entry, str) else entry for entry in entries]
    urls = "".join(f"<url><loc>{url}</loc><lastmod>{date}</lastmod></url>" for url, date in pairs)
    return f'<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{urls}</urlset>'


def gaps(*sites):
    times = sorted(seen.time for site in sites for seen in site.requests)
    return [later - earlier for earlier, later in pairwise(times)]


def when(site, path):
    return [seen.time for seen in site.requests if seen.path == path]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
