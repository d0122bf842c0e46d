"""What one URL or one page shows of being part of a trap."""

import re
from collections import Counter
from urllib.parse import unquote

from isal.isal_zlib import adler32, crc32

from cobnut.extension_points import Parse, path_of, site_of

MAX_PIECES = 40
"""Path segments, or query parameters, in one URL."""
TOKEN = r"[0-9A-Fa-f]{8}(?:-?[0-9A-Fa-f]{4,})*|[0-9A-Za-z]*[0-9][A-Za-z][0-9A-Za-z]{5,}|[0-9A-Za-z]{20,}"
"""What looks like a random value, or the end of one."""

_LONGEST_CYCLE = 4
_THIN = 1000
"""Up to this many characters of text, a page is worth a closer look whatever its URL."""
_ENDS = 50_000
"""Of a long text, this much of each end stands for the whole."""
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_IS_DATED = re.compile(
    r"calend|(?<![a-z])(?:cal|year|month|week|day|date|yr)(?![a-z])"
    r"|(?<!\d)(?:19|2\d)\d\d[-/][01]?\d(?!\d)"
    rf"|(?<![a-z])(?:{_MONTHS})[a-z]{{0,6}}[-/ ,]+(?:\d\d?[ ,]+)?\d{{4}}(?!\d)"
).search
_DATE_WORD = re.compile(rf"(?:{_MONTHS}|mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}}|st|nd|rd|th").fullmatch
_DATE_NUMBER = re.compile(r"[0-2]?\d|3[01]|(?:1[89]|2\d)\d\d(?:[01]\d(?:[0-3]\d)?)?").fullmatch
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?")
_HAS_TOKEN = re.compile(r"(?<![0-9A-Za-z])(?=[0-9A-Za-z]{8})[A-Za-z]*+[0-9]++[A-Za-z]").search
_IS_NUMBERED = re.compile(r"[a-z]*\d+").fullmatch
_IS_RANDOM = re.compile(r"(?=.{6})(?:.*\d[^\d].*|[a-f]+\d+)").fullmatch
_WORDS = re.compile(r"[^\W_]+").findall
_WORDS_AND_NUMBERS = re.compile(r"\d+|[^\W\d_]+").findall
_QUERY_OR_DATA = re.compile(r"[?#;,]").split
_NUMERALS = b"0123456789 \n\t-+.,:/"


def path_trap(url: str, max_repeats: int) -> str | None:
    """The reason, if the URL is what a relative link grows into when every path is answered."""
    path, _, query = path_of(url).partition("?")
    segments, parameters = path.split("/"), query.count("&")
    if parameters >= max_repeats and max(Counter(query.split("&")).values()) > max_repeats:
        return "trap: repeating parameter (crawl.traps.repeats.max)"
    if len(segments) > MAX_PIECES or parameters > MAX_PIECES:
        return f"trap: over {MAX_PIECES} path segments or parameters (crawl.traps)"
    if len(segments) - len(set(segments)) < max_repeats:
        return None
    for cycle in range(1, _LONGEST_CYCLE + 1):
        run = 0
        for earlier, segment in zip(segments, segments[cycle:], strict=False):
            # Folders named by the digits of an id or a hash, as in /0/0/0/0/7, repeat honestly.
            run = run + 1 if segment == earlier and not segment.isdigit() else 0
            if run >= cycle * max_repeats:
                return "trap: repeating path (crawl.traps.repeats.max)"
    return None


def fingerprints(url: str, parse: Parse) -> tuple[int, int]:
    """The page's shape and wording.

    The wording is a hash of what the page has to say: not of echoes of URLs, the time of day, or a
    calendar's dates. The shape leaves out numbers and pictures too, and is odd for a dated page.
    """
    body = str(parse.text)
    target, text = path_of(url), f"{parse.title}\n{body[:_ENDS]}{body[max(_ENDS, len(body) - _ENDS) :]}"
    for echo in dict.fromkeys([target, unquote(target), target.partition("?")[0]]):
        text = text.replace(echo, "") if len(echo) > 1 else text
    is_thin = len(text) <= _THIN
    is_dated = bool(_IS_DATED(f"{target} {text[:100] if is_thin else parse.title}".lower()))
    outline = text
    if is_thin or (len(text) <= 10 * _THIN and (is_dated or _HAS_TOKEN(target))):
        text, outline = _own_words(text, target, parse, is_dated=is_dated)
    wording = text.encode(errors="replace")
    shape = wording if outline is text else outline.encode(errors="replace")
    shape = shape.translate(None, _NUMERALS) + site_of(url).encode()
    pictures = " ".join(map(_picture_name, dict.fromkeys(parse.media)))
    said = crc32(pictures.encode(errors="replace"), crc32(wording))
    return (crc32(shape) << 32 | adler32(shape)) & ~1 | is_dated, said


def _picture_name(source: str) -> str:
    """Without what may be new in each answer: a counter's query, or a session id among its folders."""
    path = _QUERY_OR_DATA(source, 1)[0]
    folder, _, name = path.rpartition("/")
    return name if _HAS_TOKEN(folder) else path


def _own_words(text: str, target: str, parse: Parse, *, is_dated: bool) -> tuple[str, str]:
    """The words of the wording, and those of the shape."""
    links = (link.url.split("/", 3)[-1] for link in parse.outlinks[:200])
    split = _WORDS_AND_NUMBERS if is_dated else _WORDS
    echoes = set(split(unquote(" ".join([target, *links])).lower()))
    words = split(_CLOCK.sub("", text).lower())
    distinct = set(words)
    # The 17 of /item?id=17 is all that some honest pages have, but a calendar's is a date.
    noise = distinct & echoes
    if not (is_dated and _IS_DATED(target.lower())):
        noise = {word for word in noise if not _IS_NUMBERED(word) or _IS_RANDOM(word)}
    if is_dated:
        noise.update(filter(_DATE_WORD, distinct), filter(_DATE_NUMBER, distinct))
    words = [word for word in words if word not in noise]
    random = {word for word in distinct if not word.isalpha() and _IS_RANDOM(word)}
    return " ".join(words), " ".join(word for word in words if word not in random)
