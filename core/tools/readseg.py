"""Prints segments as Nutch does."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from itertools import count
from typing import Any

import attrs
import polars as pl

from cobnut.core.steps.context import Context
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import STATUS_LABEL, CrawlDb
from cobnut.core.store.pages import header_dict
from cobnut.core.store.segment import IS_RESULT, LIST, Outcome, Segment, StoredPart
from cobnut.extension_points import DAG, ConfigError, Edge, Movement, Task, Vertex, decode_text, load_json

from .datums import as_text, one_line
from .passes import Location, in_order, reading, write_text

SECTIONS = {
    "content": ("Content", "Content"),
    "generate": ("Crawl Generate", "CrawlDatum"),
    "fetch": ("Crawl Fetch", "CrawlDatum"),
    "parse": ("Crawl Parse", "CrawlDatum"),
    "parsedata": ("ParseData", "ParseData"),
    "parsetext": ("ParseText", "ParseText"),
}
"""With their headings in `-get` and in `-dump`."""

_TEXTS = pl.Schema({"url": pl.String(), "section": pl.Enum(list(SECTIONS)), "text": pl.String()})
_LABELS = {outcome.value: outcome.label for outcome in Outcome} | {65: "signature", 67: "linked"}
_BYTES_A_TASK = 32 * 1024 * 1024
_LINK_BYTES_A_PAGE = 10_000


@attrs.frozen
class SegmentSummary:
    """What is None has not happened yet."""

    name: str
    generated: int
    start: datetime | None
    end: datetime | None
    fetched: int | None
    parsed: int | None

    def line(self, skip: Collection[str] = ()) -> str:
        def shown(value: object, section: str) -> str:
            if value is None or section in skip:
                return "?"
            return f"{value:%Y-%m-%dT%H:%M:%S}" if isinstance(value, datetime) else str(value)

        fetch = "\t".join(shown(value, "fetch") for value in (self.start, self.end, self.fetched))
        return (
            f"{self.name}\t{shown(self.generated, 'generate')}\t\t{fetch}\t{shown(self.parsed, 'parsedata')}"
        )


def summary(folder: Folder) -> SegmentSummary:
    with reading(Segment, folder) as (segment,):
        time, state = pl.col("fetched_at"), segment.state
        fetches = segment.scan("fetch").filter(IS_RESULT).select(pl.len(), time.min(), end=time.max())
        fetched, *times = fetches.collect().row(0)
        parsed = segment.scan("parse").select(pl.col("failure").is_null().sum()).collect().item()
    start, end = (moment and datetime.fromtimestamp(moment / 1000, UTC) for moment in times)
    counts = (fetched if state["starts"] else None, parsed if parsed or state["parsed"] else None)
    return SegmentSummary(segment.name, state["size"], start, end, *counts)


@attrs.frozen
class Reader:
    """Turns records into rows of `_TEXTS`."""

    folder: Folder
    skip: Collection[str]
    recode: bool
    url: str | None = None

    def __attrs_post_init__(self) -> None:
        if unknown := set(self.skip) - set(SECTIONS):
            raise ConfigError(f"skip: expected some of {', '.join(SECTIONS)}, not {min(unknown)}")

    def __call__(self, task: Task) -> None:
        task.write("texts", self.texts(Segment(self.folder), [task.split] if task.split else None))

    def texts(self, segment: Segment, parts: list[StoredPart] | None) -> pl.DataFrame:
        """Those of some parts, or with None those of the fetch list."""
        makers = {"generate": self._listed}
        if parts is not None:
            makers = {name: getattr(self, f"_{name}") for name in SECTIONS if name != "generate"}
        frames = [
            make(segment, parts).select("url", section=pl.lit(name), text="text").cast(_TEXTS)
            for name, make in makers.items()
            if name not in self.skip
        ]
        return pl.concat([pl.DataFrame(schema=_TEXTS), *frames])

    def _only(self, rows: pl.LazyFrame, column: str = "url") -> pl.DataFrame:
        return (rows if self.url is None else rows.filter(pl.col(column) == self.url)).collect()

    def _listed(self, segment: Segment, _: Any) -> pl.DataFrame:
        rows = segment.read("list", LIST).lazy().drop("last_modified")
        return _datums(
            self._only(rows.with_columns(generated_at=segment.state["generated_at"])), STATUS_LABEL
        )

    def _fetch(self, segment: Segment, parts: list[StoredPart]) -> pl.DataFrame:
        rows = segment.scan("fetch", parts).filter(IS_RESULT).drop("body", "robots")
        news = {"status": "outcome", "due": "fetched_at", "reason": pl.coalesce("location", "reason")}
        return _datums(self._only(rows.with_columns(**news, generated_at=segment.state["generated_at"])))

    def _parse(self, segment: Segment, parts: list[StoredPart]) -> pl.DataFrame:
        signed = segment.scan("parse", parts).select("url", "signature", status=65, due="fetched_at")
        times = segment.scan("parse", parts).group_by("source").agg(due=pl.col("fetched_at").max())
        links = segment.scan("links", parts).filter(pl.col("refused").is_null()).join(times, on="source")
        linked = links.select("score", "metadata", "due", url="target", status=67)
        return _datums(self._only(pl.concat([signed.drop_nulls(), linked], how="diagonal")))

    def _parsedata(self, segment: Segment, parts: list[StoredPart]) -> pl.DataFrame:
        rows = self._only(segment.scan("parse", parts).drop("text").with_columns(one_line(pl.col("title"))))
        links = self._only(segment.scan("links", parts).filter(pl.col("refused").is_null()), "source")
        line = pl.format(
            "  outlink: toUrl: {} anchor: {}\n", "target", one_line(pl.col("anchor").fill_null(""))
        )
        rows = rows.join(links.group_by(url="source").agg(links=line), on="url", how="left")
        texts = [_parse_data(segment, row) for row in rows.iter_rows(named=True)]
        return rows.with_columns(text=pl.Series(texts, dtype=pl.String))

    def _parsetext(self, segment: Segment, parts: list[StoredPart]) -> pl.DataFrame:
        return self._only(segment.scan("parse", parts).select("url", "text").drop_nulls())

    def _content(self, segment: Segment, parts: list[StoredPart]) -> pl.DataFrame:
        rows = self._only(segment.scan("fetch", parts).filter(IS_RESULT, pl.col("body").is_not_null()))
        texts = []
        for row in rows.iter_rows(named=True):
            body, declared = row["body"], header_dict(row["headers"]).get("content-type")
            metadata = " ".join(f"{name}={value}" for name, value in _content_metadata(segment, row))
            texts.append(
                f"Version: -1\nurl: {row['url']}\nbase: {row['url']}\ncontentType: {row['content_type']}\n"
                f"metadata: {metadata}\nContent:\n"
                + (decode_text(body, declared) if self.recode else body.decode(errors="replace"))
            )
        return rows.select("url", text=pl.Series(texts, dtype=pl.String))


def _datums(rows: pl.DataFrame, label: pl.Expr | None = None) -> pl.DataFrame:
    label = pl.col("status").replace_strict(_LABELS, return_dtype=pl.String) if label is None else label
    whole = CrawlDb.new_rows(rows.with_columns(origin=pl.lit(""))).with_columns(pl.col("score").fill_null(0))
    return rows.select("url", text=as_text(whole, label))


def _content_metadata(segment: Segment, row: dict[str, Any]) -> list[tuple[str, object]]:
    ours = [("nutch.segment.name", segment.name), ("nutch.fetch.time", row["fetched_at"])]
    return [*load_json(row["headers"]), *ours]


def _parse_data(segment: Segment, row: dict[str, Any]) -> str:
    def listed(pairs: Any) -> str:
        return "".join(f"  {name} = {' '.join(str(value).split())}\n" for name, value in pairs)

    status = f"failed(2,200): {' '.join(row['failure'].split())}" if row["failure"] else "success(1,0)"
    digest = [("nutch.content.digest", row["signature"].hex())] if row["signature"] else []
    links = row["links"] or ()
    return (
        f"Version: 5\nStatus: {status}\nTitle: {row['title'] or ''}\nOutlinks: {len(links)}\n{''.join(links)}"
        f"Content Metadata:\n{listed([*_content_metadata(segment, row), *digest])}"
        f"Parse Metadata:\n{listed((load_json(row['metadata']) | load_json(row['fields'])).items())}"
    )


def get(reader: Reader) -> str:
    with reading(Segment, reader.folder) as (segment,):
        rows = pl.concat([reader.texts(segment, None), reader.texts(segment, segment.parts)])
    found = rows.sort("section", maintain_order=True).select("section", "text").iter_rows()
    return "".join(f"{SECTIONS[section][0]}::\n{text}\n" for section, text in found)


def dump(context: Context, reader: Reader, output: Location) -> None:
    def numbered(pieces: Iterator[list[str]]) -> Iterator[bytes]:
        numbers = count()
        for records in pieces:
            yield "".join(f"\nRecno:: {next(numbers)}\n{record}" for record in records).encode()

    with reading(Segment, reader.folder) as (segment,):
        size = sum(part.size for part in segment.parts) + segment.state["size"] * _LINK_BYTES_A_PAGE
        dag = DAG("readseg").add(
            Vertex("texts", reader, splits=[None, *segment.parts]),
            Edge("texts", "records", Movement.SCATTER_GATHER, "url"),
        )
        records = Vertex("records", _records, size // _BYTES_A_TASK + 1)
        write_text(output, "dump", numbered(in_order(context, dag, records, size // 100)))


def _records(task: Task) -> list[str]:
    heading = pl.col("section").cast(pl.String).replace({name: pair[1] for name, pair in SECTIONS.items()})
    text = pl.col("text").str.strip_suffix("\n") + "\n"
    rows = task.read("texts", _TEXTS).sort("url", "section", maintain_order=True)
    sections = rows.group_by("url", maintain_order=True).agg(text=pl.format("\n{}::\n{}", heading, text))
    return [f"URL:: {url}\n{''.join(texts)}" for url, texts in sections.iter_rows()]
