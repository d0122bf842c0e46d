"""Finds the traps in a crawl database, and the waiting URLs that belong to them.

Pages of one site with the same shape are a *family*. A family is judged by its *offspring*, the pages first
found on its members, so look-alike lists are never cut while they lead to pages with words of their own.
"""

from datetime import date

import polars as pl

from cobnut.extension_points import Configuration

from .marks import TOKEN

MAX_DEPTH = 10_000
_COPIES = 3
_FACET_URLS = 1000
_MAZE_PAGES = 1000

_REASONS = {
    "identical": "trap: the same page under endless URLs (crawl.traps.identical.*)",
    "calendar": "trap: endless calendar (crawl.traps.calendar.*)",
    "numbered": "trap: pages that differ only in numbers (crawl.traps.numbered.*)",
    "session": "trap: the same page under new session ids or random names (crawl.traps)",
    "facets": "trap: endless combinations of parameters (crawl.traps)",
    "maze": "trap: a maze of random links (crawl.traps)",
    "depth": f"trap: over {MAX_DEPTH:,} links from a seed (crawl.traps)",
}
_FINDINGS = {
    "rule": pl.String(),
    "shape": pl.UInt64(),
    "key": pl.String(),
    "ration": pl.UInt32(),  # how many URLs may still be tried in a round
    "trap": pl.String(),
}
_URL = pl.col("url")
_TARGET = _URL.str.replace(r"^[^/]*//[^/]*", "")
_STEM = _URL.str.extract(r"^([^/]*//[^/]*)") + _TARGET.str.replace_all(rf"[0-9A-Za-z]*(?:{TOKEN})", "*")
"""A URL without its random values."""
_PATH = _URL.str.replace(r"\?.*", "")
_HAS_FACETS = _URL.str.count_matches("&", literal=True) >= 2
_IS_PAGE = pl.col("shape").is_not_null()
_IS_DATED = pl.col("shape") % 2 == 1
_IS_WAITING = pl.col("found_in").is_not_null()
_REPEATS = pl.col("wordings") * 4 <= pl.col("pages")
_SIZE = {"pages": pl.len(), "wordings": pl.col("wording").n_unique(), "levels": pl.col("depth").n_unique()}


def large_families(rows: pl.LazyFrame, conf: Configuration) -> pl.DataFrame:
    """All findings. One pass shows where to look, and for an honest site that is mostly nowhere."""
    rows = rows.select("url", "origin", "depth", "shape", "wording", "found_on", "found_in")
    sites = rows.group_by("origin").agg(
        pages=_IS_PAGE.sum(), waiting=_IS_WAITING.sum(), facets=_HAS_FACETS.sum(), depth=pl.col("depth").max()
    )
    sizes = rows.filter(_IS_PAGE).group_by("shape").agg(**_SIZE).filter(pl.col("pages") > 1)
    site_sizes, families = pl.collect_all([sites.filter(pl.col("waiting") > 0), sizes])
    findings = []
    if families.height:
        findings += [*_spent_families(rows, families, conf), *_sessions(rows, families)]
    suspects = {
        _facets: pl.col("facets") >= _FACET_URLS,
        _maze: (pl.col("pages") >= _MAZE_PAGES) & (pl.col("waiting") * 2 > pl.col("pages")),
    }
    for look, is_suspect in suspects.items():
        if len(origins := site_sizes.filter(is_suspect)["origin"]):
            findings.append(look(rows.filter(pl.col("origin").is_in(origins.implode()))))
    levels = conf.get_int("crawl.traps.calendar.levels")
    if (site_sizes["depth"] >= min(levels, MAX_DEPTH)).any():
        findings.append(_far_out(rows.filter(_IS_WAITING), levels))
    return pl.concat([pl.DataFrame(schema=_FINDINGS), *pl.collect_all(findings)], how="diagonal_relaxed")


def trap_reasons(waiting: pl.DataFrame, findings: pl.DataFrame, conf: Configuration) -> pl.DataFrame:
    """The `url` and `trap` (a reason) of those `waiting` rows that are to be set aside."""
    rules = {rule: found for (rule,), found in findings.partition_by("rule", as_dict=True).items()}
    waiting = waiting.select("url", "found_in")
    trapped = [pl.DataFrame(schema={"url": pl.String, "trap": pl.String})]
    if "stem" in rules:
        copies = _found_only_in(waiting, rules["copied"]).with_columns(key=_STEM)
        trapped.append(copies.drop("trap").join(rules["stem"], on="key"))
    for rule, key in {"url": _URL, "path": pl.when(_HAS_FACETS).then(_PATH)}.items():
        if rule in rules:
            trapped.append(waiting.with_columns(key=key).join(rules[rule], on="key"))
    if "family" in rules:
        # A ration goes first to URLs that differ in more than a random value.
        some = _found_only_in(waiting, rules["family"]).sort("url")
        some = some.with_columns(turn=pl.int_range(pl.len()).over(_STEM)).sort("turn", maintain_order=True)
        trapped.append(some.filter(pl.int_range(pl.len()).over("shape") >= pl.col("ration")))
    return pl.concat([frame.select("url", "trap") for frame in trapped]).unique("url", keep="first")


def _found_only_in(waiting: pl.DataFrame, families: pl.DataFrame) -> pl.DataFrame:
    """The URLs to which nothing but these families links, each with the strictest of them."""
    waiting = waiting.filter(pl.col("found_in").list.first().is_in(families["shape"].implode()))
    links = waiting.select("url", shape="found_in").explode("shape")
    others = links.join(families, on="shape", how="anti")
    links = links.join(others, on="url", how="anti").join(families, on="shape")
    return links.sort("ration", "trap", "shape").unique("url", keep="first")


def _finding(rows: pl.LazyFrame, rule: str, reason: str, column: str, **others: pl.Expr) -> pl.LazyFrame:
    usual = {"rule": pl.lit(rule), "trap": pl.lit(_REASONS[reason]), "ration": pl.lit(0, pl.UInt32)}
    return rows.with_columns(**usual | others).select(column, *usual)


def _spent_families(rows: pl.LazyFrame, families: pl.DataFrame, conf: Configuration) -> list[pl.LazyFrame]:
    findings = []
    kinds = {"identical": _REPEATS & ~_IS_DATED, "calendar": _REPEATS & _IS_DATED, "numbered": ~_REPEATS}
    for kind, is_of_kind in kinds.items():
        levels, pages = (conf.get_int(f"crawl.traps.{kind}.{unit}") for unit in ("levels", "pages"))
        is_large = (pl.col("levels") >= levels) | (pl.col("pages") >= pages)
        suspects = families.filter(is_of_kind, is_large if kind == "numbered" else pl.col("pages") >= 10)
        if suspects.is_empty():
            continue
        members = rows.filter(pl.col("shape").is_in(suspects["shape"].implode()))
        members = members.select(found_on="url", parent="shape")
        redirects = rows.filter(~_IS_PAGE, ~_IS_WAITING).join(members, on="found_on")
        parents = pl.concat([members, redirects.select(found_on="url", parent="parent")])
        offspring = rows.filter(_IS_PAGE).join(parents, on="found_on")
        if kind == "numbered":
            offspring = offspring.with_columns(wording="shape")
        sizes = offspring.group_by("parent").agg(**_SIZE).rename({"parent": "shape"})
        judged = suspects.lazy().select("shape").join(sizes, on="shape", how="left").fill_null(0)
        ration = pl.when(is_large).then(0).otherwise(pages).cast(pl.UInt32)
        findings.append(_finding(judged.filter(_REPEATS), "family", kind, "shape", ration=ration))
    return findings


def _sessions(rows: pl.LazyFrame, families: pl.DataFrame) -> list[pl.LazyFrame]:
    """URLs that differ in a random value and have always been the same page."""
    copied = families.filter(pl.col("wordings") * 2 <= pl.col("pages"))
    if copied.is_empty():
        return []
    # A calendar may name its days by Unix time, and has its own budget.
    rows = rows.filter(~(_IS_DATED & _TARGET.str.contains(r"[=/][12]\d{9}(?:000)?\b")))
    copies = rows.filter(pl.col("shape").is_in(copied["shape"].implode()), _TARGET.str.contains(TOKEN))
    pages = rows.filter(_IS_PAGE).join(copies.select("origin").unique(), on="origin")
    stems = pages.group_by(key=_STEM).agg(**_SIZE).filter(pl.col("pages") >= _COPIES, wordings=1)
    return [_finding(stems, "stem", "session", "key"), _finding(copied.lazy(), "copied", "session", "shape")]


def _facets(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Paths whose many queries are made of a few parameters, in changing numbers or orders."""
    query = _URL.str.extract(r"\?(.*)")
    paths = (
        rows.filter(_HAS_FACETS)
        .select(key=_PATH, names=query.str.replace_all("=[^&]*", ""), pairs=query.str.split("&"))
        .group_by("key")
        .agg(pl.col("names").n_unique(), pl.col("pairs").explode().n_unique(), urls=pl.len())
    )
    endless = paths.filter(
        pl.col("urls") >= _FACET_URLS, pl.col("names") >= 3, pl.col("pairs") * 10 <= pl.col("urls")
    )
    return _finding(endless, "path", "facets", "key")


def _maze(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Sites where nearly every page, whatever it says, brings new URLs that no other page knows.

    An honest site has dead ends or shared links, or else it numbers its pages.
    """
    waiting = rows.filter(_IS_WAITING)
    lone = waiting.group_by("origin").agg(lone=(pl.col("found_in").list.len() == 1).mean())
    children = rows.group_by("found_on").len().rename({"found_on": "url"})
    pages = rows.filter(_IS_PAGE).join(lone.filter(pl.col("lone") > 0.99), on="origin")
    pages = pages.join(children, on="url", how="left").with_columns(breeds=pl.col("len").fill_null(0) > 1)
    breeders = pages.filter("breeds", pl.col("breeds").mean().over("origin") > 0.9).select("origin", "shape")
    breeders = breeders.unique().collect().lazy()
    # This is the dearest test, so it comes last.
    unnumbered = _URL.str.replace_all(r"(\D)\d{1,6}\b", "$1").n_unique() / pl.len()
    sites = waiting.join(breeders, on="origin", how="semi").group_by("origin").agg(unnumbered=unnumbered)
    mazes = breeders.join(sites.filter(pl.col("unnumbered") > 0.5), on="origin")
    return _finding(mazes.unique("shape"), "family", "maze", "shape")


def _far_out(waiting: pl.LazyFrame, levels: int) -> pl.LazyFrame:
    """Dates that lie years ahead or centuries back, at the end of a long chain; and chains without end."""
    month = _TARGET.str.extract(r"[/=](\d{4})[-/](?:0\d|1[012])(?:[-/][0-3]\d)?/?(?:$|[&?])").cast(
        pl.Int32, strict=False
    )
    year = _TARGET.str.extract(r"(?i)(?:year[=/]|calendar/)(\d{4})\b").cast(pl.Int32, strict=False)
    is_far = (pl.coalesce(month, year) > date.today().year + 10) | (month < 1800)
    is_deep = pl.col("depth") > MAX_DEPTH
    far = waiting.filter(pl.col("depth") >= levels, is_far | is_deep).with_columns(key="url")
    reason = pl.when(is_deep).then(pl.lit(_REASONS["depth"])).otherwise(pl.lit(_REASONS["calendar"]))
    return _finding(far, "url", "calendar", "key", trap=reason)
