"""Writes segments as WARC 1.1, with a CDXJ index."""

import os
import re
import sqlite3
from base64 import b32encode
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha1
from http.client import responses
from pathlib import Path
from string import punctuation
from typing import Any, BinaryIO
from urllib.parse import quote, unquote_to_bytes
from uuid import uuid4

import attrs
import orjson
import polars as pl
from isal import igzip

from cobnut.core import __version__
from cobnut.core.export import Output, opened
from cobnut.core.storage import Folder
from cobnut.core.store.layout import CrawlFolders
from cobnut.core.store.pages import header_dict
from cobnut.core.store.segment import IS_RESULT, Segment, now_ms, segment_names
from cobnut.extension_points import Counters, host_of, load_json, path_of, site_of

from .dump import HAS_BODY, require_sound, stored_parts

Row = Mapping[str, Any]

_FRAMING = ("content-encoding", "transfer-encoding", "content-length")
_NOT_MODIFIED = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"
_IS_EXCHANGE = IS_RESULT & (pl.col("code") > 0) & pl.col("url").str.contains("^https?:")


@attrs.frozen
class Archiving:
    """What goes into an archive."""

    only_successful: bool = False
    parse_data: bool = False
    parse_text: bool = False


class Archive:
    """One WARC file. Unless its name ends in .warc, each record is a gzip member, so a reader can seek."""

    def __init__(self, file: BinaryIO, name: str, index: sqlite3.Connection, counters: Counters) -> None:
        self._file, self._name, self._index, self._counters = file, name, index, counters
        self._offset = 0
        self._info: str | None = None
        about = _lines([("software", f"cobnut/{__version__}"), ("format", "WARC File Format 1.1")])
        self._info = self._write("warcinfo", now_ms(), "application/warc-fields", about, {"Filename": name})

    def add_segment(self, folder: Folder, options: Archiving) -> None:
        for segment, part in stored_parts(folder):
            parses = defaultdict(list)
            if options.parse_data or options.parse_text:
                parsed = segment.scan("parse", [part]).filter(pl.col("failure").is_null())
                for parse in parsed.collect().iter_rows(named=True):
                    parses[parse["source"]].append(parse)
            wanted = HAS_BODY if options.only_successful else HAS_BODY | _IS_EXCHANGE
            for row in segment.scan("fetch", [part]).filter(wanted).collect().iter_rows(named=True):
                capture = self._add_capture(row)
                for parse in parses[row["url"]]:
                    self._add_parse(parse, capture, options)

    def _add_capture(self, row: Row) -> str:
        url, time, body = row["url"], row["fetched_at"], row["body"] or b""
        headers, start = header_dict(row["headers"]), self._offset
        fields = {"Target-URI": url, "IP-Address": row["address"], "Payload-Digest": _digest(body)}
        if cut := row["truncated"]:
            fields["Truncated"] = cut if cut in ("length", "time", "disconnect") else "unspecified"
        if not url.startswith(("http:", "https:")):
            kind, content_type, block = "resource", headers.get("content-type") or row["content_type"], body
        else:
            kind, content_type = "response", "application/http;msgtype=response"
            block = _response_head(row["code"], load_json(row["headers"]), len(body)) + body
            if row["code"] == 304:
                kind, fields = "revisit", fields | {"Profile": _NOT_MODIFIED, "Payload-Digest": None}
            elif row["body"] is None and headers.get("content-length") != "0":
                fields["Truncated"] = "unspecified"  # the body of an error or a redirect is not stored
        capture = self._write(kind, time, content_type, block, fields)
        entry = {
            "url": url,
            "mime": "warc/revisit" if kind == "revisit" else row["body"] and row["content_type"],
            "status": str(row["code"]),
            "digest": fields["Payload-Digest"],
            "length": str(self._offset - start),
            "offset": str(start),
            "filename": self._name,
        }
        stamp = f"{datetime.fromtimestamp(time // 1000, UTC):%Y%m%d%H%M%S}"
        facts = orjson.dumps({name: value for name, value in entry.items() if value}).decode()
        self._index.execute("insert into lines values (?)", [f"{surt(url)} {stamp} {facts}\n".encode()])
        self._counters.add("warc_exporter", "responses")
        if kind != "resource":
            sent = [pair for pair in load_json(row["request_headers"]) if pair[0].lower() != "host"]
            head = f"GET {path_of(url)} HTTP/1.1\r\n".encode() + _lines([("Host", site_of(url)), *sent])
            fields = {"Target-URI": url, "Concurrent-To": capture}
            self._write("request", time, "application/http;msgtype=request", head + b"\r\n", fields)
        return capture

    def _add_parse(self, parse: Row, capture: str, options: Archiving) -> None:
        time, fields = parse["fetched_at"], {"Target-URI": parse["url"], "Refers-To": capture}
        if options.parse_data:
            data = {"contentMeta": header_dict(parse["headers"]), "parseMeta": load_json(parse["metadata"])}
            data |= {"title": parse["title"], "fields": load_json(parse["fields"])}
            self._write("metadata", time, "application/json", orjson.dumps(data), fields)
        if options.parse_text:
            self._write("conversion", time, "text/plain; charset=utf-8", parse["text"].encode(), fields)

    def _write(self, kind: str, time: int, content_type: str, block: bytes, fields: Row) -> str:
        """Returns the record's id. The names in `fields` lack their prefix `WARC-`."""
        date = datetime.fromtimestamp(time / 1000, UTC).isoformat(timespec="milliseconds")
        named = {"Type": kind, "Record-ID": f"<urn:uuid:{uuid4()}>", "Date": date.replace("+00:00", "Z")}
        named |= {**fields, "Warcinfo-ID": self._info or "", "Block-Digest": _digest(block)}
        pairs = [(f"WARC-{name}", value) for name, value in named.items() if value]
        head = _lines([*pairs, ("Content-Type", content_type), ("Content-Length", str(len(block)))])
        record = b"".join((b"WARC/1.1\r\n", head, b"\r\n", block, b"\r\n\r\n"))
        if not self._name.lower().endswith(".warc"):
            record = igzip.compress(record, mtime=0)
        self._file.write(record)
        self._offset += len(record)
        self._counters.add("warc_exporter", "records_generated")
        return named["Record-ID"]


def _response_head(code: int, headers: Iterable[Sequence[str]], length: int) -> bytes:
    """The stored body is decoded, so the headers that framed it are renamed, as Common Crawl does it."""
    pairs = [
        (f"X-Crawler-{name}" if name.lower() in _FRAMING else name, value)
        for name, value in headers
        if (name.lower(), value) != ("content-length", str(length))
    ]
    status = f"HTTP/1.1 {code} {responses.get(code, '')}\r\n"
    return status.encode() + _lines([*pairs, ("Content-Length", str(length))]) + b"\r\n"


def _lines(pairs: Iterable[Sequence[str]]) -> bytes:
    lines = (re.sub(r"[\r\n]+", " ", f"{name}: {value}") for name, value in pairs if not name.startswith(":"))
    return "".join(f"{line}\r\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return "sha1:" + b32encode(sha1(data, usedforsecurity=False).digest()).decode()


def surt(url: str) -> str:
    """The key under which replay tools look a URL up: `org,example)/a?x=1&y=2`."""
    host = host_of(url := url.lower())
    path, _, query = map(_canonical, path_of(url).partition("?"))
    labels = reversed(re.sub(r"^www\d*\.", "", host).split("."))
    path = re.sub("//+", "/", path).rstrip("/") or "/"
    query = "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=", 1)))
    return f"{','.join(labels)}{site_of(url).removeprefix(host)}){path}{query and '?'}{query}"


def _canonical(text: str) -> str:
    data = text.encode()
    while (plain := unquote_to_bytes(data)) != data:
        data = plain
    return quote(data, safe=re.sub("[#%]", "", punctuation)).lower()


def write_archives(
    archives: Iterable[tuple[Output, Sequence[Folder]]], cdxj: Path | None, options: Archiving
) -> Counters:
    """Each output with the segments that go into it, and one index of them all."""
    counters = Counters()
    with closing(sqlite3.connect("")) as index:  # sorts on disk, however many lines there are
        index.execute("create table lines (line blob)")
        for output, segments in archives:
            name = Path(output).name if isinstance(output, str | os.PathLike) else ""
            with opened(output) as file:
                archive = Archive(file, name, index, counters)
                for segment in segments:
                    archive.add_segment(segment, options)
        if cdxj:
            with opened(cdxj) as file:
                file.writelines(line for (line,) in index.execute("select line from lines order by line"))
    return counters


def export_segments(segments: Sequence[Folder], folder: Path, options: Archiving) -> Counters:
    require_sound(segments)
    archives = [(folder / f"{segment.name}.warc.gz", [segment]) for segment in segments]
    return write_archives(archives, folder / "index.cdxj", options)


def export_crawl(folders: CrawlFolders, output: Output) -> int:
    segments = [folders.segments / name for name in segment_names(folders.segments)]
    cdxj = None
    if isinstance(output, str | os.PathLike) and (Path(output).is_file() or not Path(output).exists()):
        cdxj = Path(re.sub(r"(?i)(\.warc)?(\.gz)?$", "", os.fspath(output), count=1) + ".cdxj")
    stored = [segment for segment in segments if Segment(segment).exists]
    return write_archives([(output, stored)], cdxj, Archiving()).value("warc_exporter", "responses")
