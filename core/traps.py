"""Recognising endless parts of a site.

Pages of one site that read alike but for numbers, dates and their own URL have the same *shape*, and form a
family. A family may bring new URLs into the crawl until it has used up its budget, which is small if its
pages are all the same or are a calendar, and large if they differ in numbers as a catalogue's may. A URL that
only spent families link to is set aside. Pages with words of their own are each a family of one, so no length
of honest site is ever cut.
"""

import re
from collections import Counter
from urllib.parse import unquote
from zlib import adler32, crc32

import polars as pl

from cobnut.extension_points import Configuration, path_of, site_of

MAX_FAMILIES = 8
"""How many of the families that link to a URL are remembered."""

_DATED = (
    r"(?i)calendar|(?:^|[^a-z])(?:cal|year|month|week|day|date|yr)(?:[^a-z]|$)"
    r"|[/=](?:19|2[0-9])[0-9][0-9][-/][01]?[0-9](?:[^0-9]|$)"
)
_IS_DATED = re.compile(_DATED).search
_DATE_WORDS = re.compile(
    r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\b",
    re.IGNORECASE,
)
_ID = re.compile(r"(?=[\w-]*\d)[\w-]{12,}", re.ASCII)
_NUMERALS = b"0123456789 \n\t-+.,:/"
_LONGEST_CYCLE = 4
_KINDS = ("identical", "calendar", "numbered")


def path_trap(url: str, max_repeats: int) -> str | None:
    """The reason, if the URL is what a relative link grows into when every path is answered."""
    path, _, query = path_of(url).partition("?")
    if query.count("&") > max_repeats and max(Counter(query.split("&")).values()) > max_repeats:
        return "trap: repeating parameter (crawl.traps.repeats.max)"
    segments = path.split("/")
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


def fingerprints(url: str, title: str, text: str) -> tuple[int, int]:
    """The page's shape, and a hash of its exact wording apart from any echo of its URL."""
    text = f"{title}\n{text}"
    target = path_of(url)
    for echo in dict.fromkeys([target, unquote(target), target.partition("?")[0], *_ID.findall(target)]):
        if len(echo) > 1:
            text = text.replace(echo, "")
    exact = text.encode(errors="replace")
    outline = _DATE_WORDS.sub("", text).encode(errors="replace") if _IS_DATED(target) else exact
    outline = outline.translate(None, _NUMERALS) + site_of(url).encode()
    return crc32(outline) << 32 | adler32(outline), crc32(exact)


def large_families(pages: pl.LazyFrame, conf: Configuration) -> pl.DataFrame:
    """The families in the crawl database that may have used up a budget."""
    smallest = min(
        conf.get_int(f"crawl.traps.{kind}.{unit}") for kind in _KINDS for unit in ("levels", "pages")
    )
    families = pages.filter(pl.col("shape").is_not_null()).group_by("shape")
    sizes = families.agg(
        pages=pl.len(), levels=pl.col("depth").n_unique(), wordings=pl.col("wording").n_unique()
    )
    return sizes.filter(pl.col("pages") >= smallest, pl.col("levels") > 1).collect()


def trap_reasons(waiting: pl.DataFrame, families: pl.DataFrame, conf: Configuration) -> pl.DataFrame:
    """The `url` and `trap` (a reason) of those `waiting` rows that are to be set aside."""
    links = waiting.select("url", shape="found_in").explode("shape")

    def spent(kind: str) -> pl.Expr:
        setting = f"crawl.traps.{kind}"
        levels, pages = conf.get_int(f"{setting}.levels"), conf.get_int(f"{setting}.pages")
        return ((pl.col("levels") >= levels) | (pl.col("pages") >= pages)).fill_null(False)

    dated = pl.col("url").str.replace(r"^[^/]*//[^/]*", "").str.contains(_DATED)
    reason = (
        pl.when(spent("identical") & (pl.col("wordings") * 4 <= pl.col("pages")))
        .then(pl.lit("trap: the same page under endless URLs (crawl.traps.identical.*)"))
        .when(spent("calendar") & dated)
        .then(pl.lit("trap: endless calendar (crawl.traps.calendar.*)"))
        .when(spent("numbered"))
        .then(pl.lit("trap: pages that differ only in numbers (crawl.traps.numbered.*)"))
    )
    judged = links.join(families, on="shape", how="left").select("url", trap=reason)
    if judged["trap"].null_count() == judged.height:
        return judged.clear()
    honest = judged.filter(pl.col("trap").is_null())
    return judged.join(honest, on="url", how="anti").sort("trap").unique("url", keep="first")
