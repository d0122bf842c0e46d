"""Writes a crawl's pages, URLs or links out, a piece at a time."""

import io
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import polars as pl

from cobnut.extension_points import ConfigError, StoreError, load_json

from .storage import local
from .store.crawldb import STATUS_LABEL, CrawlDb
from .store.cursors import removed_since
from .store.layout import CrawlFolders
from .store.linkdb import LinkDb
from .store.pages import all_documents, is_lost, warn_of_lost
from .tools.tree import Tree, path_for
from .wording import many

log = logging.getLogger("cobnut")

Frames = Iterator[pl.DataFrame]
Output = str | os.PathLike[str] | BinaryIO

_ROWS_AT_ONCE = 50_000
_PAGE = dict.fromkeys(
    ("url", "title", "text", "content_type", "fetched_at", "truncated", "duplicate_of"), pl.String()
)
_JSON_COLUMNS = ("fields", "metadata")
_FORMULA = r"^([\t\r]|\s*[=+\-@])"


def page_frames(folders: CrawlFolders, *, warn: bool = True) -> Frames:
    with folders.crawldb.pinned():
        db = CrawlDb(folders.crawldb).require()
        if warn:
            warn_of_lost(db, folders.segments)
        yield from all_documents(db, folders.segments)


def _warn_of_absent(folders: CrawlFolders, *, needs_parse: bool) -> None:
    with folders.crawldb.pinned():
        db = CrawlDb(folders.crawldb)
        warn_of_lost(db, folders.segments)
        stored = db.scan_all().filter(pl.col("segment").is_not_null())
        count, any_parsed = stored.select(pl.len(), pl.col("parsed").any()).collect(engine="streaming").row(0)
    if needs_parse and count and not any_parsed:
        log.warning(
            "The crawl holds %s, but none is parsed. `cobnut crawl` parses what --no-parse left, "
            "and `cobnut why` explains a page that could not be parsed.",
            many(count, "fetched page"),
        )


def url_frames(folders: CrawlFolders) -> Frames:
    with folders.crawldb.pinned():
        db = CrawlDb(folders.crawldb).require()
        for partition in range(db.partitions):
            yield from _slices(db.scan(partition).collect().sort("url"))


def link_frames(folders: CrawlFolders) -> Frames:
    with folders.linkdb.pinned():
        links = LinkDb(folders.linkdb)
        if not links.exists and CrawlDb(folders.crawldb).applied:
            raise StoreError(f"there is no link database at {folders.linkdb}; cobnut invertlinks makes it")
        for partition in range(links.partitions):
            yield from _slices(links.scan(partition).select("source", "target", "anchor").collect())


def _slices(frame: pl.DataFrame) -> Frames:
    return frame.iter_slices(_ROWS_AT_ONCE) if frame.height else iter([frame])


def _time(column: str) -> pl.Expr:
    moment = pl.from_epoch(pl.when(pl.col(column) > 0).then(column), "ms")
    return moment.dt.strftime("%Y-%m-%dT%H:%M:%S%.3f+00:00").alias(column)


def _pages(folders: CrawlFolders) -> Frames:
    renamed = {"url": "document", "content_type": "document_type", "fetched_at": _time("document_time")}
    frames = (
        frame.with_columns(**renamed).select(*_PAGE, "fields") for frame in page_frames(folders, warn=False)
    )
    return chain(frames, [pl.DataFrame(schema=_PAGE | {"fields": pl.String()})])


def _urls(folders: CrawlFolders) -> Frames:
    for frame in url_frames(folders):
        yield frame.select(
            "url",
            STATUS_LABEL,
            "score",
            pl.col("signature").bin.encode("hex"),
            "depth",
            _time("fetched_at"),
            _time("modified_at"),
            _time("due"),
            "interval",
            "retries",
            "code",
            "reason",
            "content_type",
            "duplicate_of",
            "found_on",
            "metadata",
        )


_TABLES: dict[str, Callable[[CrawlFolders], Frames]] = {"pages": _pages, "urls": _urls, "links": link_frames}


def export(folders: CrawlFolders, output: Output, what: str, format: str) -> int:
    formats = (*_WRITERS, "markdown", "warc")
    if what not in _TABLES:
        raise ConfigError(f"cannot export {what!r}; choose from {', '.join(_TABLES)}")
    if format not in formats:
        raise ConfigError(f"no format {format!r}; choose from {', '.join(formats)}")
    if format not in _WRITERS and what != "pages":
        raise ConfigError(f"{format} is for pages; {what} can be written as {', '.join(_WRITERS)}")
    if isinstance(output, io.TextIOBase):
        raise ConfigError("export writes bytes: give it a path, a file opened with 'wb', or io.BytesIO()")
    output = local(output) if isinstance(output, str | os.PathLike) else output
    CrawlDb(folders.crawldb).require()
    if what == "pages":
        _warn_of_absent(folders, needs_parse=format != "warc")
    count = 0

    def counted() -> Frames:
        nonlocal count
        count = 0
        for frame in _TABLES[what](folders):
            count += frame.height
            yield frame

    if format == "warc":
        from .tools.warc import export_crawl

        return export_crawl(folders, output)
    if format == "markdown":
        if not isinstance(output, str | os.PathLike):
            raise ConfigError("markdown needs a folder to write to (-o FOLDER)")
        return _write_markdown(counted, Path(output), folders)
    with opened(output) as file:
        _WRITERS[format](counted, file)
    return count


@contextmanager
def opened(output: Output) -> Iterator[BinaryIO]:
    """A file to write to. It appears, or replaces the one that exists, only when it is whole."""
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = local(output)
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    partial = next(filter(Path.exists, path.parents)) / f".cobnut-{os.urandom(6).hex()}"
    try:
        with partial.open("wb") as file:
            yield file
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)
    except OSError as error:
        if not error.strerror:  # Polars, reading the crawl
            raise
        raise StoreError(f"cannot write {output}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def _write_jsonl(frames: Callable[[], Frames], file: BinaryIO) -> None:
    """A page's fields stand beside its other keys; one whose name is taken gets the prefix `field_`."""
    for frame in frames():
        nested = next((name for name in _JSON_COLUMNS if name in frame.columns), None)
        if nested is None or frame[nested].null_count() == frame.height:
            file.write((frame.drop("fields", strict=False)).write_ndjson().encode())
            continue
        for row in frame.iter_rows(named=True):
            if nested == "fields":
                row |= _fields(row.pop("fields"))
            else:
                row[nested] = load_json(row[nested]) or None
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def _fields(text: str | None) -> dict[str, Any]:
    return {f"field_{name}" if name in _PAGE else name: value for name, value in load_json(text).items()}


def _flat(frames: Callable[[], Frames]) -> Frames:
    """With a text column for each field of any page, which takes a first pass to learn their names."""
    names: dict[str, None] = {}
    for frame in frames():
        if "fields" not in frame.columns:
            break
        names |= dict.fromkeys(name for text in frame["fields"].drop_nulls() for name in _fields(text))
    for frame in frames():
        rows = [_fields(text) for text in frame["fields"]] if names else []
        columns = [
            pl.Series(name, [_cell(row.get(name)) for row in rows], pl.String) for name in sorted(names)
        ]
        yield frame.drop("fields", strict=False).hstack(columns)


def _cell(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()


def _write_csv(frames: Callable[[], Frames], file: BinaryIO) -> None:
    # A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first.
    text = pl.col(pl.String)
    safe = (
        pl.when(text.str.contains(r"^[+-]?[0-9.,]+$")).then(text).otherwise(text.str.replace(_FORMULA, "'$1"))
    )
    for number, frame in enumerate(_flat(frames)):
        rows = frame.with_columns(safe).rename(lambda name: re.sub(_FORMULA, r"'\1", name))
        file.write(rows.write_csv(include_header=number == 0).encode())


def _write_parquet(frames: Callable[[], Frames], file: BinaryIO) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pieces = []
        for number, frame in enumerate(_flat(frames)):
            pieces.append(Path(scratch, str(number)))
            frame.write_parquet(pieces[-1], compression="lz4", statistics=False)
        pl.scan_parquet(pieces, glob=False).sink_parquet(file, row_group_size=10_000)


_WRITERS = {"jsonl": _write_jsonl, "csv": _write_csv, "parquet": _write_parquet}


def _write_markdown(frames: Callable[[], Frames], folder: Path, folders: CrawlFolders) -> int:
    def pages() -> Frames:
        return (frame.filter(pl.col("duplicate_of").is_null()) for frame in frames())

    def name(url: str) -> str:
        return re.sub(r"\.x?html?$", "", path_for(url.replace("#", "/", 1))) + ".md"

    with closing(Tree(folder, ((url, 0) for frame in pages() for url in frame["url"]), name)) as tree:
        for row in chain.from_iterable(frame.iter_rows(named=True) for frame in pages()):
            head = "".join(f"{key}: {orjson.dumps(row[key]).decode()}\n" for key in ("url", "title"))
            body = load_json(row["fields"]).get("markdown") or row["text"].replace("<", "&lt;")
            tree.write(row["url"], 0, f"---\n{head}---\n\n{body}\n".encode())
        earlier = {}
        for path, plain_name in tree.others("*.md"):
            with suppress(OSError, ValueError), path.open("rb") as file:
                found = re.match(rb'---\nurl: (".*")\n', file.read(65_536))
                if found and name(url := orjson.loads(found[1])) == plain_name:
                    earlier[path] = url.partition("#")[0]
    _remove_left(earlier, folders)
    return tree.written


def _remove_left(files: dict[Path, str], folders: CrawlFolders) -> None:
    """Of earlier exports' files. Those of another crawl stay, and those whose segment has been deleted."""
    with folders.crawldb.pinned():
        db = CrawlDb(folders.crawldb)
        rows = db.lookup(pl.Series(list(files.values()), dtype=pl.String))
        lost = rows.filter(is_lost(rows["segment"].drop_nulls().unique(), folders.segments))
        left = {*rows["url"], *removed_since(db, 0)["url"]} - {*lost["url"]}
    if stale := [path for path, url in files.items() if url in left]:
        for path in stale:
            path.unlink(missing_ok=True)
        log.info("Removed %s of pages that have left since an earlier export.", many(len(stale), "file"))
