"""indexer-csv and indexer-jsonl: the current state of the crawl in one file."""

from __future__ import annotations

import csv
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, TextIO
from urllib.parse import quote

import orjson

from cobnut.extension_points import Document, IndexTarget, Setting, StoreError

from .configured import ConfiguredWriter, Parameters
from .values import to_json, to_record, to_text

_OUTPATH = Setting("outpath", "", str, "The file to write, or a folder for it.")
_FORMULA = re.compile(r"(?![+-][\d.,]+\Z)([\t\r]|\s*[=+@-])")
_TABLES = """
    CREATE TABLE IF NOT EXISTS records (id TEXT PRIMARY KEY, record TEXT);
    CREATE TABLE IF NOT EXISTS written (stamp TEXT);
"""


class FileWriter(ConfiguredWriter):
    """Keeps the records in SQLite, and the file as a copy of them.

    New pages are appended to the file. It is replaced when a page changes or goes, and when it is not as the
    last commit left it, which is how a killed run is mended.
    """

    suffixes: ClassVar[tuple[str, ...]]
    encoding = "utf-8"
    _database: sqlite3.Connection | None = None

    def render(self, records: Iterable[str], file: TextIO, from_start: bool) -> None:
        """Write these JSON objects in the file's format."""
        raise NotImplementedError

    def destination(self, parameters: Mapping[str, str]) -> str:
        return repr([value.raw for value in self.read(parameters).values.values()])

    def open(self, target: IndexTarget) -> None:
        super().open(target)
        own = Path(target.folder, quote(target.name, safe=""))
        self._path = Path(target.parameters.get("outpath", "").strip() or own).expanduser().absolute()
        if self._path == own.absolute() or self._path.suffix.lower() not in self.suffixes:
            self._path /= f"nutch{self.suffixes[0]}"
        self._layout = self.destination(target.parameters)
        self._refused: dict[str, str] = {}
        with self._translating_errors():
            for folder in (own, self._path.parent):
                folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(own / ".records.sqlite")
            self._database.executescript(_TABLES)
            self._mark()

    def write(self, document: Document) -> None:
        try:
            record = to_json(to_record(document)).decode()
        except TypeError as error:
            self._refused[document.id] = str(error)
            return
        if (old := self._run("SELECT record FROM records WHERE id = ?", document.id).fetchone()) is None:
            self._run("INSERT INTO records VALUES (?, ?)", document.id, record)
        elif old[0] != record:
            self._run("UPDATE records SET record = ? WHERE id = ?", record, document.id)
            self._only_added = False

    def delete(self, url: str) -> None:
        if self._run("DELETE FROM records WHERE id = ?", url).rowcount:
            self._only_added = False

    def commit(self) -> dict[str, str]:
        with self._translating_errors():
            if (
                self._only_added
                and self._run("SELECT 1 FROM written WHERE stamp = ?", self._stamp()).fetchone()
            ):
                self._copy(self._path, self._last_row)
            else:
                draft = self._path.with_name(f".{self._path.name}.part")
                try:
                    self._copy(draft, None)
                    draft.replace(self._path)
                finally:
                    draft.unlink(missing_ok=True)
            self._run("DELETE FROM written")
            self._run("INSERT INTO written VALUES (?)", self._stamp())
            self._run("COMMIT")
            self._mark()
        return self._refused

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _mark(self) -> None:
        self._last_row = self._run("SELECT coalesce(max(rowid), 0) FROM records").fetchone()[0]
        self._only_added = True

    def _stamp(self) -> str:
        status = self._path.stat() if self._path.exists() else None
        return repr((self._layout, status and (status.st_size, status.st_mtime_ns)))

    def _copy(self, path: Path, after: int | None) -> None:
        """Append the rows after this one, or else write them all."""
        rows = self._run("SELECT record FROM records WHERE rowid > ? ORDER BY rowid", after or 0)
        mode: Literal["w", "a"] = "w" if after is None else "a"
        with path.open(mode, encoding=self.encoding, errors="replace", newline="") as file:
            self.render((record for (record,) in rows), file, mode == "w")
            file.flush()
            os.fsync(file.fileno())

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        assert self._database
        with self._translating_errors():
            return self._database.execute(statement, values)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"{self._path}: {self.id} cannot write: {error}") from error


class JsonLinesIndexWriter(FileWriter):
    """One JSON object a line, with all of a document's fields."""

    suffixes = (".jsonl", ".ndjson", ".json")
    parameters = (_OUTPATH,)

    def render(self, records: Iterable[str], file: TextIO, from_start: bool) -> None:
        for record in records:
            # Some readers end a line at these too.
            for mark in ("\x85", "\u2028", "\u2029"):
                record = record.replace(mark, f"\\u{ord(mark):04x}")
            file.write(record + "\n")


class CsvIndexWriter(FileWriter):
    """Keeps a CSV file of the crawl.

    One row a document. Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """

    suffixes = (".csv", ".tsv")
    parameters = (
        _OUTPATH,
        Setting("fields", "id,title,content", list, "The columns."),
        Setting("header", True, bool, "Start with a row of column names."),
        Setting("charset", "UTF-8", str, "The encoding; Excel needs `utf-8-sig`."),
        Setting("separator", ",", str, r"The character between columns; `\t` is a tab."),
        Setting("valuesep", "|", str, "What stands between the values of one field."),
        Setting("quotechar", '"', str, "The character that quotes a cell."),
        Setting("escapechar", "", str, "The character before a quote in a cell; blank doubles the quote."),
        Setting("maxfieldlength", -1, int, "Characters of a cell to keep; -1 is all."),
        Setting("maxfieldvalues", -1, int, "Values of a field to keep; -1 is all."),
    )

    def configure(self, parameters: Parameters) -> None:
        if not (fields := parameters.get_list("fields")):
            raise parameters.error("fields", "expected the names of fields, separated by commas")
        self._fields = fields
        self._header = parameters.get_bool("header")
        self._value_separator = parameters.verbatim("valuesep")
        self._length, self._count = (
            limit if (limit := parameters.get_int(name, -1)) >= 0 else None
            for name in ("maxfieldlength", "maxfieldvalues")
        )
        try:
            "".encode(parameters["charset"])
            self.encoding = parameters["charset"]
        except LookupError as error:
            raise parameters.error("charset", str(error)) from None
        names = ("separator", "quotechar", "escapechar")
        separator, mark, escape = marks = [parameters.verbatim(name).replace(r"\t", "\t") for name in names]
        for name, text in zip(names, marks, strict=True):
            if len(text) > 1 or text in ("\r", "\n") or (name != "separator" and text == separator):
                raise parameters.error(name, f"expected one character with no other use, not {text!r}")
        doubled = escape in ("", mark)
        self._dialect: dict[str, Any] = {"delimiter": separator, "quotechar": mark, "doublequote": doubled}
        self._dialect["escapechar"] = None if doubled else escape

    def render(self, records: Iterable[str], file: TextIO, from_start: bool) -> None:
        writer = csv.writer(file, **self._dialect)
        if from_start and self._header:
            writer.writerow(self._fields)
        for record in map(orjson.loads, records):
            writer.writerow(self._cell(record.get(name, [])) for name in self._fields)

    def _cell(self, value: object) -> str:
        values = value if isinstance(value, list) else [value]
        text = self._value_separator.join(to_text(v) for v in values[: self._count] if v is not None)
        text = text[: self._length]
        return f"'{text}" if _FORMULA.match(text) else text
