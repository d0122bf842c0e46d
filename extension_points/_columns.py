"""`CrawlDatum` records as columns, and back. Polars is imported late to keep start-up quick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import attrs
import orjson

from ._records import CrawlDatum, Status

if TYPE_CHECKING:
    import polars as pl

_FIELDS = [field.name for field in attrs.fields(CrawlDatum)]


@cache
def datum_schema() -> dict[str, pl.DataType]:
    import polars as pl

    return {
        "url": pl.String(),
        "status": pl.UInt8(),
        "score": pl.Float32(),
        "due": pl.Int64(),
        "interval": pl.Int64(),
        "retries": pl.Int32(),
        "fetched_at": pl.Int64(),
        "modified_at": pl.Int64(),
        "depth": pl.Int32(),
        "signature": pl.Binary(),
        "content_type": pl.String(),
        "metadata": pl.String(),
    }


def dump_json(data: object) -> str | None:
    """JSON text for a column, or None if there is nothing to keep."""
    return orjson.dumps(data, default=str, option=orjson.OPT_NON_STR_KEYS).decode() if data else None


def load_json(text: str | None) -> Any:
    return orjson.loads(text) if text else {}


def datum_from(row: Mapping[str, Any]) -> CrawlDatum:
    datum = CrawlDatum(*[row[name] for name in _FIELDS])
    datum.status, datum.metadata = Status(row["status"]), load_json(row["metadata"])
    return datum


def datum_to_row(datum: CrawlDatum) -> dict[str, Any]:
    row = {name: getattr(datum, name) for name in _FIELDS}
    row.update(status=int(datum.status), metadata=dump_json(datum.metadata))
    return row


def datums_from(frame: pl.DataFrame) -> list[CrawlDatum]:
    return [datum_from(row) for row in frame.select(_FIELDS).iter_rows(named=True)]


def datums_to_frame(datums: Sequence[CrawlDatum]) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame([datum_to_row(datum) for datum in datums], datum_schema())
