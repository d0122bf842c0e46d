"""Reads the text that Nutch's `readdb -dump` writes as JSON or CSV."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import orjson
import polars as pl

from cobnut.extension_points import ConfigError, Status, dump_json

from .datums import CSV_HEADER

Remark = tuple[int, str]
"""A line's number, and what is wrong with it."""

RECORD_START = re.compile(r'\s*(?:\{|"?[a-zA-Z][\w+.-]*:/)')
RECORDS = {
    "line": pl.UInt32,
    "url": pl.String,
    "status": pl.UInt8,
    "due": pl.Int64,
    "modified_at": pl.Int64,
    "retries": pl.Int32,
    "interval": pl.Int64,
    "score": pl.Float32,
    "signature": pl.Binary,
    "generated_at": pl.Int64,
    "elapsed": pl.Int32,
    "code": pl.Int32,
    "level": pl.Int32,
    "reason": pl.String,
    "content_type": pl.String,
    "metadata": pl.String,
}

_KEYS = (
    *("url", "statusCode", "statusName", "fetchTime", "modifiedTime", "retriesSinceFetch"),
    *("retryIntervalSeconds", "retryIntervalDays", "score", "signature", "metadata"),
)
_CODES = {status.value for status in Status}
_HEADER = re.compile(r'\s*"?url"?\s*[,;\t]', re.IGNORECASE)
# Nutch puts quotes around the URL and the metadata, and does not escape those within them.
_AS_WRITTEN = re.compile(
    r'"(.*?)"([,;])(\d+)\2"(\w+)"' + r'\2([^,;"]*)' * 6 + r'\2"(\w+)"\2"(.*)"', re.DOTALL
)
_URL = re.compile(r"[a-zA-Z][\w+.-]*:/[^\x00-\x1f\ufffd]+")
_PAGE_END = re.compile(r"\.(?:[sx]?html?|php|aspx?|jsp|pdf|txt|xml|json|docx?|xlsx?|pptx?)(?![?/;.#&])")
_JAVA_DATE = re.compile(r"\w{3} (\w{3} \d\d \d\d):(\d\d):(\d\d) (\S+) (\d{4})")
# Not CST, IST or AST, each of which names several zones.
_HOURS_EAST = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "MDT",
        -5: "EST CDT",
        -4: "EDT",
        -3: "BRT ART",
        0: "UTC GMT WET",
        1: "CET WEST BST",
        2: "CEST EET SAST",
        3: "EEST MSK TRT",
        7: "ICT WIB",
        8: "HKT SGT AWST",
        9: "JST KST",
        10: "AEST",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
_UNSURE = "this version of Nutch left stale bytes after the URL, and its end cannot be told; dump it as json"


class UnknownZone(Exception):
    pass


def zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ConfigError(f"-timezone: expected a name such as Asia/Kolkata, not {name!r}") from None


@lru_cache(maxsize=100_000)
def _hour(text: str, abbreviation: str, year: str, zone: tzinfo | None) -> int:
    if offset := re.fullmatch(r"(?:GMT|UTC)?([+-]\d\d):?(\d\d)?", abbreviation):
        zone = datetime.strptime(offset[1] + (offset[2] or "00"), "%z").tzinfo
    elif abbreviation in ("UTC", "GMT") or (not zone and abbreviation in _HOURS_EAST):
        zone = timezone(timedelta(hours=_HOURS_EAST[abbreviation]))
    elif not zone:
        raise UnknownZone(abbreviation)
    return int(datetime.strptime(f"{year} {text}", "%Y %b %d %H").replace(tzinfo=zone).timestamp())


@lru_cache(maxsize=10_000)
def _time(value: object, zone: tzinfo | None) -> int:
    """In milliseconds."""
    text = str(value).strip()
    if found := _JAVA_DATE.fullmatch(text):
        hour, minute, second, abbreviation, year = found.groups()
        if year <= "1970":  # never, in the local time of any zone
            return 0
        return (_hour(hour, abbreviation, year, zone) + 60 * int(minute) + int(second)) * 1000
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as Mon Feb 01 17:58:29 UTC 2027") from None
    if not (moment.tzinfo or zone):
        raise UnknownZone(f"of {text}")
    return max(int(moment.replace(tzinfo=moment.tzinfo or zone or UTC).timestamp() * 1000), 0)


@lru_cache(maxsize=10_000)
def _whole(value: Any, most: int = 2**31) -> int:
    if not 0 <= (number := float(value)) <= most:
        raise ValueError(f"{value} is out of range")
    return min(int(number), most - 1)  # as a float, the largest int is rounded up


def _row(record: dict[str, Any], zone: tzinfo | None) -> tuple[Any, ...]:
    if not _URL.fullmatch(url := record["url"].strip()):
        raise ValueError(f"{url[:200]!r} is not a URL")
    if (status := int(record["statusCode"])) not in _CODES:
        raise ValueError(f"{status} is not a status of a crawl database")
    signature, score = record["signature"], float(record["score"])
    return (
        *(url, status, _time(record["fetchTime"], zone), _time(record["modifiedTime"], zone)),
        *(_whole(record["retriesSinceFetch"]), _whole(record["retryIntervalSeconds"])),
        score if math.isfinite(score) else 0.0,
        None if signature in (None, "", "null") else bytes.fromhex(signature),
        *(_of_metadata(metadata) if (metadata := record.get("metadata")) else _NO_METADATA),
    )


def _of_metadata(metadata: dict[str, Any]) -> tuple[Any, ...]:
    """What has a column of its own, and then the rest."""
    take = metadata.pop
    for key in metadata.keys() & {"fixedInterval", "_maxdepth_", "_orphan_"}:
        metadata[key] = _whole(metadata[key], 2**63)
    return (
        *(_whole(take("_ngt_", 0), 2**63), _whole(take("_rs_", 0))),
        *(_whole(take("nutch.protocol.code", 0)), _whole(take("_depth_", 0))),
        *(str(take("_pst_", "")) or None, str(take("Content-Type", "")) or None, dump_json(metadata)),
    )


_NO_METADATA = _of_metadata({})


def _from_csv(line: str) -> dict[str, Any]:
    if found := _AS_WRITTEN.fullmatch(line):
        url, _, *fields = found.groups()
        fields = [url.replace('""', '"'), *fields[:-1], fields[-1].replace('""', '"')]
    else:  # saved again by a spreadsheet
        if not (delimiter := re.search(r'([,;\t]) *"?\d+"? *\1 *"?db_', line, re.IGNORECASE)):
            raise ValueError("it is not a record of readdb -dump -format json or csv")
        fields = next(csv.reader([line], delimiter=delimiter[1], skipinitialspace=True, strict=True))
        if len(fields) < len(_KEYS) or any(fields[len(_KEYS) :]):
            raise ValueError(f"it has {len(fields)} fields, not {len(_KEYS)}")
        fields = [field.strip() for field in fields]
        if delimiter[1] != ",":
            fields[6:9] = [number.replace(",", ".") for number in fields[6:9]]
    record: dict[str, Any] = dict(zip(_KEYS, fields, strict=False))
    *pairs, rest = record["metadata"].split("|||")
    if rest:
        raise ValueError("its metadata is cut off")
    return record | {"metadata": dict(pair.partition(":")[::2] for pair in pairs)}


def _records(lines: Sequence[str], first: int) -> Iterator[tuple[int, str]]:
    """Metadata in CSV, such as an exception's message, may go on over several lines."""
    start, held = 0, list[str]()
    for number, line in enumerate(lines, first):
        is_open = held and held[0].startswith('"') and not held[-1].rstrip().endswith(('|||"', '""'))
        if is_open and not (RECORD_START.match(line) or _HEADER.match(line)):
            held.append(line)
            continue
        if held:
            yield start, "\n".join(held).strip()
        start, held = number, [line] if line.strip(",;\t \ufeff") else []
    if held:
        yield start, "\n".join(held).strip()


def _without_stale_bytes(fields: list[str], *, has_nuls: bool) -> list[str | None]:
    """Some versions of Nutch write a reused buffer: the URL, then what longer ones left there, then NULs.

    A URL ends no earlier than its last difference from the field before. None where that leaves it open.
    """
    sizes = [len(field.encode()) for field in fields]
    if not has_nuls and sizes != sorted(sizes):
        return list(fields)
    urls: list[str | None] = []
    texts = [field.rstrip("\0") for field in fields]
    for before, text in zip(["", *texts], texts, strict=False):
        # In bytes, as that is how the two were laid over each other.
        ours, theirs = text.encode(), before.encode()
        last = next((at for at in reversed(range(len(ours))) if ours[at : at + 1] != theirs[at : at + 1]), 0)
        end = len(ours[: last + 1].decode(errors="replace"))
        ends = (found.end() for found in _PAGE_END.finditer(text) if found.end() >= end)
        cut = end if end == len(text) or (has_nuls and text[:end].endswith("/")) else next(ends, None)
        urls.append(text[:cut] if cut else None)
    is_affected = has_nuls or any(url and url != text for url, text in zip(urls, texts, strict=True))
    return urls if is_affected else list(fields)


def read(
    name: str, lines: Sequence[str], first: int, zone: tzinfo | None, *, has_nuls: bool
) -> tuple[pl.DataFrame, list[Remark]]:
    """The records, with their line numbers, and the lines that are not records."""
    bad: list[Remark] = []

    def decoded() -> Iterator[tuple[int, dict[str, Any]]]:
        """JSON comes at once, so that its dictionaries never pile up. CSV waits to be mended."""
        tabular = {}
        for number, line in _records(lines, first):
            try:
                if line.startswith("{"):
                    yield number, orjson.loads(line)
                elif not _HEADER.match(line):
                    tabular[number] = _from_csv(line)
                elif re.findall(r"\w+", line.lower()) != re.findall(r"\w+", CSV_HEADER.lower()):
                    raise ConfigError(f"{name}:{number}: expected Nutch's columns: {CSV_HEADER.strip()}")
            except orjson.JSONDecodeError:
                bad.append((number, "it is not one whole JSON object"))
            except (ValueError, csv.Error) as error:
                bad.append((number, str(error)))
        urls = _without_stale_bytes([record["url"] for record in tabular.values()], has_nuls=has_nuls)
        for (number, record), url in zip(tabular.items(), urls, strict=True):
            record["url"] = url or _UNSURE
            yield number, record

    rows = []
    for number, record in decoded():
        try:
            if record["url"] is _UNSURE:
                raise ValueError(_UNSURE)
            rows.append((number, *_row(record, zone)))
        except KeyError as error:
            bad.append((number, f"it has no {error}"))
        except (ValueError, TypeError, AttributeError) as error:
            bad.append((number, str(error)))
        except UnknownZone as error:
            raise ConfigError(
                f"{name}:{number}: the time zone {error} is ambiguous or unknown; "
                "name that of Nutch's machine, as in -timezone Asia/Kolkata"
            ) from None
    return pl.DataFrame(list(zip(*sorted(rows), strict=True)), RECORDS, orient="col"), sorted(bad)
