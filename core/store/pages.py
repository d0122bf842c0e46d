"""Reads the latest version of pages from the segments that the crawl database points to."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.wording import many
from cobnut.extension_points import Inlink, Outlink, Page, datum_from, datum_schema, load_json

from .crawldb import HAS_PAGE, CrawlDb
from .segment import IS_RESULT, Segment, Via, segment_names

log = logging.getLogger("cobnut")

POINTER_COLUMNS = [*datum_schema(), "segment", "part", "duplicate_of"]
_DOCUMENT = {
    "source": "url",
    "url": "document",
    "title": "title",
    "text": "text",
    "content_type": "document_type",
    "fetched_at": "document_time",
    "headers": "headers",
    "fields": "fields",
    "metadata": "parse_metadata",
    "truncated": "truncated",
}
_POINTERS_AT_ONCE = 200_000


def header_dict(headers: str | None) -> dict[str, str]:
    """Stored header pairs by lower-case name."""
    found: dict[str, str] = {}
    for name, value in load_json(headers):
        name = name.lower()
        found[name] = f"{found[name]}\n{value}" if name in found else value
    return found


def _moves(segments: Mapping[str, Folder]) -> pl.DataFrame:
    """For each part that mergesegs has read, the segments and parts that hold its pages now."""
    rows = [
        (old, name, new, segment.state["generated_at"])
        for name, segment in zip(segments, map(Segment, segments.values()), strict=True)
        for old, parts in segment.state["moved"].items()
        for new in parts or [None]
    ]
    schema = {"part": pl.String, "home": pl.String, "holder": pl.String, "time": pl.Int64}
    moves = pl.DataFrame(rows, schema, orient="row")
    return moves.filter(pl.col("time") == pl.col("time").max().over("part")).drop("time")


def _by_name(segments: Mapping[str, Folder] | Folder) -> Mapping[str, Folder]:
    return {n: segments / n for n in segment_names(segments)} if isinstance(segments, Folder) else segments


def is_stored_in(segments: Mapping[str, Folder] | Folder) -> pl.Expr:
    """True for the crawl database rows whose page is in these segments."""
    homes = _by_name(segments)
    return pl.col("segment").is_in(list(homes)) | pl.col("part").is_in(_moves(homes)["part"].implode())


def _gone(names: Iterable[str], segments: Folder) -> list[str]:
    return [name for name in names if not Segment.is_at(segments / name)]


def is_lost(names: Iterable[str], segments: Folder) -> pl.Expr:
    """True for the rows whose page was in one of the named segments, which has been deleted, not merged."""
    if not (gone := _gone(names, segments)):
        return pl.lit(False)
    moved = _moves(_by_name(segments))["part"].implode()
    return (pl.col("segment").is_in(gone) & ~pl.col("part").is_in(moved)).fill_null(False)


def warn_of_lost(db: CrawlDb, segments: Folder) -> None:
    if not (gone := _gone(db.applied, segments)):
        return
    lost = db.scan_all().filter(is_lost(gone, segments), HAS_PAGE).select(pl.len())
    if count := lost.collect(engine="streaming").item():
        log.warning(
            "Leaving out %s whose segment is no longer in %s. What an index holds stays there, "
            "and `cobnut crawl --refresh` brings such pages back.",
            many(count, "page"),
            segments,
        )


def relocated(pointers: pl.DataFrame, segments: Mapping[str, Folder] | Folder) -> pl.DataFrame:
    """Pointers to segments that were merged lead to the merged one, once for each part that may hold them."""
    names = pointers["segment"].drop_nulls().unique()
    if not (gone := _gone(names, segments) if isinstance(segments, Folder) else set(names) - set(segments)):
        return pointers
    is_away = pointers["segment"].is_in(list(gone)).fill_null(False)
    away = pointers.filter(is_away).join(
        _moves(_by_name(segments)), on="part", how="left", maintain_order="left"
    )
    away = away.filter(pl.col("home").is_null() | pl.col("holder").is_not_null())
    away = away.with_columns(segment=pl.coalesce("home", "segment"), part=pl.coalesce("holder", "part"))
    return pl.concat([pointers.filter(~is_away), away.select(pointers.columns)])


def documents(
    pointers: pl.DataFrame,
    segments: Mapping[str, Folder] | Folder,
    *,
    outlinks: bool = False,
    bodies: bool = False,
) -> Iterator[pl.DataFrame]:
    """Crawl database rows joined with their parsed documents, one stored part at a time, unless lost."""
    for (name,), rows in sorted(relocated(pointers, segments).partition_by("segment", as_dict=True).items()):
        segment = Segment(segments / name if isinstance(segments, Folder) else segments[name])
        if not segment.exists:
            continue
        with segment.folder.pinned():
            segment.refresh()
            holders = {part: segment.part(part).name for part in rows["part"].unique()}
            rows = rows.with_columns(pl.col("part").replace_strict(holders))
            for (part,), wanted in sorted(rows.partition_by("part", as_dict=True).items()):
                parsed = segment.scan("parse", [segment.part(part)]).filter(
                    pl.col("source").is_in(wanted["url"].implode()),
                    pl.col("failure").is_null(),
                    ~pl.col("noindex"),
                )
                found = parsed.select(**{new: old for old, new in _DOCUMENT.items()}).collect()
                found = found.filter(pl.struct("url", "document").is_last_distinct())
                if bodies:
                    records = segment.scan("fetch", [segment.part(part)]).filter(IS_RESULT).drop_nulls("body")
                    served = records.select("body", document="url").unique("document", keep="last").collect()
                    found = found.join(served, on="document", how="left", maintain_order="left")
                if outlinks:
                    links = segment.scan("links", [segment.part(part)]).filter(
                        pl.col("via") == Via.LINK.value
                    )
                    lists = links.group_by(url="source").agg(targets="target", texts="anchor").collect()
                    found = found.join(lists, on="url", how="left", maintain_order="left")
                yield found.join(wanted, on="url", maintain_order="left")


def all_documents(db: CrawlDb, segments: Folder) -> Iterator[pl.DataFrame]:
    """`documents` for the whole crawl, holding the pointers of only a few segments at a time."""
    live = db.scan_all().filter(HAS_PAGE)
    sizes = live.group_by("segment").len().collect(engine="streaming").sort("segment")
    for batch in sizes.with_columns(batch=pl.col("len").cum_sum() // _POINTERS_AT_ONCE).partition_by("batch"):
        pointers = live.filter(pl.col("segment").is_in(batch["segment"].implode())).select(POINTER_COLUMNS)
        yield from documents(pointers.collect(engine="streaming"), segments)


def page_from(row: Mapping[str, Any]) -> Page:
    """A `Page` from a row of `documents`, which may also have the list columns sources and anchors."""
    return Page(
        url=row["document"],
        title=row["title"],
        text=row["text"],
        content_type=row["document_type"],
        fetched_at=datetime.fromtimestamp(row["document_time"] / 1000, UTC),
        fields=load_json(row["fields"]),
        truncated=row["truncated"],
        duplicate_of=row["duplicate_of"],
        segment=row["segment"],
        datum=datum_from(row),
        headers=header_dict(row["headers"]),
        metadata=load_json(row["parse_metadata"]),
        inlinks=list(map(Inlink, row.get("sources") or (), row.get("anchors") or ())),
        outlinks=list(map(Outlink, row.get("targets") or (), row.get("texts") or ())),
    )
