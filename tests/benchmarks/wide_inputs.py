"""Inputs for wide.py, each made to a size. Nothing in cobnut is tuned to them."""

import json
import random
from functools import cache
from urllib.parse import quote

from parsers import make

from cobnut.extension_points import Protocol, Response

SCRIPTS = ["abcdefghiklmnoprstu", "абвгдеиклмнопрст", "éèàüößçñaeinrst", "東京大学図書館情報検索技術"]
WORDS = ["".join(random.Random(n).choices(SCRIPTS[n % 4], k=3 + n % 7)) for n in range(20_000)]


def words(count, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def repeated(template, count, separator=""):
    """The template for each `{n}`, with a `{word}` of its own."""
    return separator.join(template.format(n=n, word=WORDS[n % len(WORDS)]) for n in range(count))


def url(number):
    """About 200 characters. Every other one is on one giant host."""
    host = "giant.example.org" if number % 2 else f"www.site{number // 100}.co.uk"
    return f"http://{host}/{quote(words(6, number).replace(' ', '/', 2))}/{number}"


@cache
def urls(count):
    return [f"{url(n)}?page={n % 7}&lang=ru" for n in range(count)]


class LongUrlWeb(Protocol):
    """Each page has 300 words, and links to 20 new pages and the first."""

    schemes = ("http",)

    async def fetch(self, request):
        if not (name := request.url.rpartition("/")[2]).isdigit():
            return Response(404)
        targets = [0, *range(int(name) * 20 + 1, int(name) * 20 + 21)]
        links = "".join(f'<a href="{url(n)}">{words(2, n)}</a> ' for n in targets)
        page = f"<title>{words(5, name)}</title><p>{words(300, name)}</p>{links}"
        return Response(200, page.encode(), [("Content-Type", "text/html; charset=utf-8")])


# For each plugin: the setting that names its file, one rule, and what stands before and after the rules.
RULES = {
    "urlfilter-regex": ("urlfilter.regex.file", r"-^https?://(www\.)?site{n}\.com/(a|b)/.*\.php", "", "+."),
    "urlfilter-regex, by path": ("urlfilter.regex.file", r"-/{n}/[a-z]+/\d+$", "", "+."),
    "urlfilter-automaton": ("urlfilter.automaton.file", r"-http://.*\.site{n}\.com/.*", "", "+.*"),
    "urlfilter-ignoreexempt": ("db.ignore.external.exemptions.file", r"+//cdn{n}\.net/.*\.png$", "", ""),
    "urlfilter-domain": ("urlfilter.domain.file", "site{n}.co.uk", "", ""),
    "urlfilter-domaindenylist": ("urlfilter.domaindenylist.file", "*.{word}{n}.org", "", ""),
    "urlfilter-prefix": ("urlfilter.prefix.file", "http://giant.example.org/{word}", "", ""),
    "urlfilter-suffix": ("urlfilter.suffix.file", "/{word}.x{n}", "+I", ""),
    "urlfilter-fast": ("urlfilter.fast.file", "Domain site{n}.co.uk\nDenyPath ^/private{n}/", "", ""),
    "urlfilter-fast, one host": ("urlfilter.fast.file", "DenyPath /{word}/x?", "Domain example.org", ""),
    "urlnormalizer-regex": (
        "urlnormalizer.regex.file",
        r"<regex><pattern>([?&amp;])track{n}=\w+</pattern><substitution>$1</substitution></regex>",
        *("<regex-normalize>", "</regex-normalize>"),
    ),
    "urlnormalizer-host": ("urlnormalizer.hosts.file", "*.site{n}.co.uk site{n}.co.uk", "", ""),
    "urlnormalizer-protocol": ("urlnormalizer.protocols.file", "www.site{n}.co.uk https", "", ""),
    "urlnormalizer-slash": ("urlnormalizer.slashes.file", "www.site{n}.co.uk +", "", ""),
    "schedule-adaptive": ("db.fetch.schedule.adaptive.host.file", "www.site{n}.co.uk 100 9000", "", ""),
}

_SECTION = (
    "<section class='part s{n}'><h2>{word}</h2><p>TEXT <b>{word}</b> <a href='/{word}/{n}'>{word}</a></p>"
    "<ul class=related><li><code>{word}</code><li>{word}</ul></section>"
).replace("TEXT", words(66))
_JSON_LD = "<script type=application/ld+json>{}</script>"

# Each gives about 10 MB, or else 100,000 of its parts, for a size of 10,000.
PAGES = {
    "prose": lambda size: f"<h1>All</h1>{repeated(_SECTION, size)}",
    "links": lambda size: repeated("<a href='/{word}/{n}?q={n}'>{word} {n}</a> ", size * 10),
    "one table": lambda size: "<table>" + repeated("<tr><td>{n}" + "<td>{word}" * 4, size * 2),
    "metadata": lambda size: (
        repeated("<meta property='og:{n}' name=keywords content='{word} {n}'>", size * 5)
        + _JSON_LD.format(json.dumps([{"name": words(3, n)} for n in range(size * 5)]))
    ),
    "nested menus": lambda size: (
        ("<div class=menu><a href=/a>Menu</a>" * 100 + "</div>" * 100) * (size // 20)
    ),
}

DOCUMENTS = {
    "parse-text": ("text/plain", lambda size: repeated(words(80) + " http://a.org/{n}\n", size).encode()),
    "parse-text, XML": ("text/xml", lambda size: repeated("<a n='{n}'>{word} &amp;</a>", size * 20).encode()),
    "feed": (
        "application/atom+xml",
        lambda size: make["atom"](
            *(f"<link href='/{n}'/><summary type='html'>{words(50, n)}</summary>" for n in range(size // 2))
        ),
    ),
    "parse-zip": ("application/zip", lambda n: make["zipped"]({f"{i}.txt": words(80, i) for i in range(n)})),
    "parse-pdf": ("application/pdf", lambda size: make["pdf"](*["Twelve words on a line"] * (size // 10))),
    "parse-office": ("", lambda size: make["docx"](*(words(80, n) for n in range(size)))),
}


def sitemap_site(size, origin):
    entry = f"<url><loc>{origin}/{{word}}/{{n}}</loc><lastmod>2020-01-02</lastmod></url>"
    urlset = (
        f"<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{repeated(entry, size * 5)}</urlset>"
    )
    return {"*": "<p>Home", "/robots.txt": f"Sitemap: {origin}/map.xml", "/map.xml": urlset}


def robots_site(size, origin):
    rules = repeated("Disallow: /*/{n}/*.php$\nDisallow: /{word}/\n", size // 2)
    links = repeated("<a href='/a/{word}/{n}'>{word}</a>", size // 10)
    return {"/": links, "*": "<p>Page", "/robots.txt": f"User-agent: *\n{rules}"}
