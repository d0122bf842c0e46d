"""Reading seeds as people type and save them."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import unquote, urlsplit

import attrs
import polars as pl

from cobnut.extension_points import ConfigError, decode_text

Seeds = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_CHUNK_BYTES = 16 * 1024 * 1024
_CHUNK_LINES = 200_000
_DOTTED = r"[^\s/:?#.@]+(?:\.[^\s/:?#.@]+)+\.?(?::\d+)?"
_HOST = rf"^(?:{_DOTTED}|localhost|[\w-]+:\d+|\[[0-9a-fA-F:]+\](?::\d+)?)(?:[/?#\t]|$)"
_IS_NAMED_HOST = re.compile(rf"(?!\d+\.\d+$){_HOST}").match  # not a price or a score
_BULLET = r"^(?:[-*•]|\d+[.)]) +"
_FILE_NAME = re.compile(r"[^/]*\.(?:txt|csv|tsv|lst|list|seeds?|urls?)$", re.IGNORECASE)


@attrs.frozen
class Chunk:
    """Some lines of one source of seeds: held in `text`, or at `span` in the file `name`."""

    name: str
    first_line: int
    lines: int
    text: str | bytes | None = None
    span: tuple[int, int] = (0, 0)

    def __reduce__(self) -> tuple[object, ...]:
        # The file is read as its task is sent off, since a worker may be on a machine that lacks it.
        return Chunk, (self.name, self.first_line, self.lines, self._content())

    def _content(self) -> str | bytes:
        if self.text is not None:
            return self.text
        with Path(self.name).open("rb") as file:
            file.seek(self.span[0])
            return file.read(self.span[1] - self.span[0])

    def read(self) -> pl.DataFrame:
        """The columns line, url and extra (the tab-separated fields), without blank lines and comments."""
        if isinstance(text := self._content(), bytes):
            text = decode_text(text, "text/plain; charset=utf-8")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = pl.Series("url", [text]).str.split("\n").explode()
        rows = lines.to_frame().with_row_index("line", self.first_line)
        # Most lines are a bare URL, and need none of what follows.
        is_bare = lines.str.contains(r"^https?://[!#-~]+$")
        bare = rows.filter(is_bare).with_columns(extra=pl.lit(None, pl.String))
        url = pl.col("url")
        typed = (
            rows.filter(~is_bare)
            .with_columns(url.str.replace_all("[\ufeff\u200b]", "").str.strip_chars())
            .filter(url.str.contains("[^,;]"), ~url.str.starts_with("#"))
            .with_columns(url.str.replace(_BULLET, "").str.replace_all(r" +(nutch\.[\w.]+=)", "\t$1"))
            .with_columns(url.str.splitn("\t", 2).struct.rename_fields(["url", "extra"]))
            .unnest("url")
            .with_columns(url.str.replace(r"\s+#.*", "").str.replace(r"^[\"'<“]+(.*?)[\"'>”]+[,;\s]*$", "$1"))
            .with_columns(url.str.strip_chars().str.replace("^//", "http://"))
            .with_columns(url=pl.when(url.str.contains(_HOST)).then("http://" + url).otherwise(url))
        )
        return pl.concat([bare, typed.with_columns(url.map_batches(_real_files, pl.String))])


def chunks(seeds: Seeds) -> list[Chunk]:
    """Each of `seeds` is a URL, a seed file or a folder of them."""
    found: list[Chunk] = []
    typed: list[str] = []
    for seed in [seeds] if isinstance(seeds, str | os.PathLike) else seeds:
        if isinstance(seed, str) and ("://" in seed or seed.startswith("file:") or _is_host(seed)):
            typed.append(seed.strip())
        elif seed != "":
            for path in _files(Path(seed).expanduser()):
                try:
                    found += _file_chunks(path)
                except OSError as error:
                    raise ConfigError(f"{path}: {error.strerror}") from None
    return [*_text_chunks("seeds", typed), *found]


def _is_host(seed: str) -> bool:
    return bool(re.match(_HOST, seed.strip())) and not _FILE_NAME.match(seed) and not os.path.isfile(seed)  # noqa: PTH113


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise ConfigError(f"{path} is neither a URL nor a seed file or folder that exists")
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    if not files:
        raise ConfigError(f"there are no seed files in {path}")
    return files


def _file_chunks(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        block = file.read(_CHUNK_BYTES)
        # Only UTF-8 can be cut at a byte, and a pipe can be read only once.
        is_utf16, is_csv = block.startswith((b"\xff\xfe", b"\xfe\xff")), path.suffix.lower() == ".csv"
        if len(block) < _CHUNK_BYTES or is_utf16 or is_csv or not path.is_file():
            text = decode_text(block + file.read(), "text/plain; charset=utf-8")
            if "\0" in text[:4096]:
                raise ConfigError(f"{path} is not a text file of URLs; save it as UTF-8 text")
            rows = re.split(r"\r\n|[\r\n]", text)
            yield from _text_chunks(str(path), _url_cells(rows) if is_csv else rows)
            return
        start, line = 0, 1
        while block := block + file.readline():
            lines = block.count(b"\n")
            yield Chunk(str(path.absolute()), line, lines + 1, None, (start, start + len(block)))
            start, line, block = start + len(block), line + lines, file.read(_CHUNK_BYTES)


def _url_cells(rows: list[str]) -> list[str]:
    """Of each row of a spreadsheet, the first cell that is a URL; failing that, a host name."""
    sample = [row for row in rows[:100] if row.strip() and not row.startswith("#")]
    shares = {mark: sum(mark in row for row in sample) for mark in ";,"}
    delimiter = max(shares, key=lambda mark: shares[mark])
    if 2 * shares[delimiter] <= len(sample):  # one column, so a comma is part of its URL
        return rows

    def url_cell(row: str) -> str:
        if delimiter not in row or "\t" in row or row.startswith("#") or len(row) > csv.field_size_limit():
            return row
        cells = [cell.strip() for cell in next(csv.reader([row], delimiter=delimiter))]
        return next(chain((cell for cell in cells if "://" in cell), filter(_IS_NAMED_HOST, cells)), row)

    return list(map(url_cell, rows))


def _text_chunks(name: str, lines: list[str]) -> Iterator[Chunk]:
    for start in range(0, len(lines), _CHUNK_LINES):
        some = lines[start : start + _CHUNK_LINES]
        yield Chunk(name, start + 1, len(some), "\n".join(some))


def _real_files(urls: pl.Series) -> pl.Series:
    """A file: seed names its real path, since links that lead out of that are not followed."""
    positions = urls.str.contains("(?i)^file:(?:/|//localhost/)").arg_true()
    real = []
    for url in urls.gather(positions):
        typed = Path(re.sub(r"(?i)^file:(?://localhost)?/+", "/", url))
        path = typed if os.path.exists(typed) else Path(unquote(urlsplit(url).path))  # noqa: PTH110
        real.append(Path(os.path.realpath(path)).as_uri().rstrip("/") + ("/" if os.path.isdir(path) else ""))  # noqa: PTH112
    return urls.clone().scatter(positions, real) if real else urls
