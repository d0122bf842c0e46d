"""Writes a crawl's pages, URLs or links out, a piece at a time."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import orjson
import polars as pl

from cobnut.extension_points import ConfigError, StoreError, load_json, path_of, site_of

from .store.crawldb import STATUS_LABEL, CrawlDb
from .store.layout import CrawlFolders
from .store.linkdb import LinkDb
from .store.pages import all_documents

Frames = Iterator[pl.DataFrame]

_ROWS_AT_ONCE = 50_000
_PAGE = dict.fromkeys(
    ("url", "title", "text", "content_type", "fetched_at", "truncated", "duplicate_of"), pl.String()
)
_JSON_COLUMNS = ("fields", "metadata")
_FORMULA = r"^([\t\r]|\s*[=+\-@])"


def page_frames(folders: CrawlFolders) -> Frames:
    with folders.crawldb.pinned():
        yield from all_documents(CrawlDb(folders.crawldb).require(), folders.segments)


def url_frames(folders: CrawlFolders) -> Frames:
    with folders.crawldb.pinned():
        db = CrawlDb(folders.crawldb).require()
        for partition in range(db.partitions):
            yield from _slices(db.scan(partition).collect().sort("url"))


def link_frames(folders: CrawlFolders) -> Frames:
    with folders.linkdb.pinned():
        links = LinkDb(folders.linkdb).require()
        for partition in range(links.partitions):
            yield from _slices(links.scan(partition).select("source", "target", "anchor").collect())


def _slices(frame: pl.DataFrame) -> Frames:
    return frame.iter_slices(_ROWS_AT_ONCE) if frame.height else iter([frame])


def _time(column: str) -> pl.Expr:
    moment = pl.from_epoch(pl.when(pl.col(column) > 0).then(column), "ms")
    return moment.dt.strftime("%Y-%m-%dT%H:%M:%S%.3f+00:00").alias(column)


def _pages(folders: CrawlFolders) -> Frames:
    renamed = {"url": "document", "content_type": "document_type", "fetched_at": _time("document_time")}
    frames = (frame.with_columns(**renamed).select(*_PAGE, "fields") for frame in page_frames(folders))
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


def export(folders: CrawlFolders, output: str | os.PathLike[str] | BinaryIO, what: str, format: str) -> int:
    if what not in _TABLES:
        raise ConfigError(f"cannot export {what!r}; choose from {', '.join(_TABLES)}")
    if format not in (*_WRITERS, "markdown"):
        raise ConfigError(f"no format {format!r}; choose from {', '.join(_WRITERS)}, markdown")
    CrawlDb(folders.crawldb).require()
    count = 0

    def counted() -> Frames:
        nonlocal count
        count = 0
        for frame in _TABLES[what](folders):
            count += frame.height
            yield frame

    if format == "markdown":
        if what != "pages" or not isinstance(output, str | os.PathLike):
            raise ConfigError("markdown is for pages, and needs a folder to write to (-o FOLDER)")
        _write_markdown(counted(), Path(output))
    else:
        with opened(output) as file:
            _WRITERS[format](counted, file)
    return count


@contextmanager
def opened(output: str | os.PathLike[str] | BinaryIO) -> Iterator[BinaryIO]:
    """A file to write to. One that exists is replaced only when the new one is whole."""
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = Path(output)
    partial = path if path.exists() and not path.is_file() else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        if partial != path:
            partial.replace(path)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if partial != path and partial.exists():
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
        yield frame.drop("fields", strict=False).with_columns(columns)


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


def _write_markdown(frames: Frames, folder: Path) -> None:
    taken: set[str] = set()
    for frame in frames:
        for row in frame.filter(pl.col("duplicate_of").is_null()).iter_rows(named=True):
            name = re.sub(r"\.x?html?$", "", file_name(row["url"]))
            if name.lower() in taken:
                name += f"-{sha256(row['url'].encode()).hexdigest()[:10]}"
            taken.add(name.lower())
            head = "".join(f"{key}: {orjson.dumps(row[key]).decode()}\n" for key in ("url", "title"))
            body = load_json(row["fields"]).get("markdown") or row["text"].replace("<", "&lt;")
            with opened(folder / f"{name}.md") as file:
                file.write(f"---\n{head}---\n\n{body}\n".encode())


def file_name(url: str) -> str:
    """A relative path that follows the URL and cannot lead out of the folder it is joined to."""
    path, _, query = path_of(url).partition("?")
    *folders, last = path.split("/")
    names = [site_of(url), *folders, (last or "index") + (f"@{query}" if query else "")]
    safe = (re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", unquote(name)) for name in names if name)
    # A folder must not take the name of a file beside it.
    *kept, leaf = (name.encode()[:180].decode(errors="ignore") for name in safe)
    return "/".join([*(re.sub(r"\.md$", "_md", name) for name in kept[:16]), leaf])
