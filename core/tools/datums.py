"""Crawl database rows as Nutch prints them. Times are in UTC."""

from collections.abc import Callable
from decimal import Decimal

import orjson
import polars as pl

from cobnut.core.store.crawldb import STATUS_LABEL
from cobnut.extension_points import load_json

from .passes import mapped

CSV_HEADER = (
    "Url,Status code,Status name,Fetch Time,Modified Time,Retries since fetch,"
    "Retry interval seconds,Retry interval days,Score,Signature,Metadata\n"
)
_PROTOCOL_STATUSES = {
    **dict.fromkeys(range(200, 300), "success(1)"),
    **dict.fromkeys((400, 410, 414), "gone(11)"),
    **dict.fromkeys((300, 301, 308), "moved(12)"),
    **dict.fromkeys((302, 303, 307), "temp_moved(13)"),
    404: "notfound(14)",
    401: "access_denied(17)",
    304: "notmodified(21)",
}
_CODE, _REASON = pl.col("code"), pl.col("reason")
_DAYS = pl.col("interval") // 86_400
_SIGNATURE = pl.col("signature").bin.encode("hex").fill_null("null")


def _protocol_status() -> pl.Expr:
    failure = pl.when(_REASON.str.contains("robots")).then(pl.lit("robots_denied(18)"))
    name = _CODE.replace_strict(_PROTOCOL_STATUSES, default=failure.otherwise(pl.lit("exception(16)")))
    modified = pl.col("last_modified").str.to_datetime("%a, %d %b %Y %H:%M:%S GMT", strict=False)
    detail = pl.when(~_CODE.is_between(200, 299)).then(": " + _REASON.str.strip_prefix("redirects to "))
    ours = pl.format(
        "{}, lastModified={}{}", name, modified.dt.epoch("ms").fill_null(0), detail.fill_null("")
    )
    is_imported = _REASON.str.contains(r"^\w+\(\d+\)")
    return pl.when(is_imported).then(_REASON).when((_CODE > 0) | _REASON.is_not_null()).then(ours)


STANDARD_METADATA = {
    "_ngt_": pl.when(pl.col("generated_at") > 0).then("generated_at"),
    "_pst_": _protocol_status(),
    "_rs_": pl.when((_CODE > 0) | (pl.col("elapsed") > 0)).then("elapsed"),
    "Content-Type": pl.col("content_type"),
    "nutch.protocol.code": pl.when(_CODE > 0).then(_CODE.cast(pl.String)),
}
"""What Nutch keeps as metadata, and cobnut in columns."""


def java_number(number: object) -> str:
    """A number, or the digits of one, as Java writes a float."""
    value = Decimal(str(number))
    if not value.is_finite():
        return str(value)
    if not value or Decimal("0.001") <= abs(value) < 10**7:
        return str(float(value))
    first, _, rest = f"{value.normalize():E}".partition("E")
    return f"{first if '.' in first else first + '.0'}E{int(rest)}"


def java_floats(values: pl.Expr) -> pl.Expr:
    text = values.cast(pl.Float32).cast(pl.String)
    is_plain = values.abs().is_between(0.001, 9_999_999) | (values == 0)
    others = pl.when(~is_plain).then(text).map_batches(lambda some: mapped(some, java_number), pl.String)
    return pl.coalesce(others, text)


def one_line(text: pl.Expr) -> pl.Expr:
    """Crawled text must not pass for another field or record."""
    return text.str.replace_all(r"[\x00-\x1f\x7f-\x9f]", " ")


def _date(column: str) -> pl.Expr:
    seconds = (pl.col(column) // 1000).clip(0, 253_402_300_799)
    return pl.from_epoch(seconds, "s").dt.strftime("%a %b %d %H:%M:%S UTC %Y")


def _json(value: pl.Expr) -> pl.Expr:
    return pl.struct(v=value).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")


def _entries(rows: pl.DataFrame, entry: Callable[[pl.Expr, pl.Expr], pl.Expr], *, as_json: bool) -> pl.Expr:
    """Each row's metadata, as the entries that are made of its keys and values."""

    def spelt(value: object) -> str:
        return value if isinstance(value, str) and not as_json else orjson.dumps(value).decode()

    texts = rows["metadata"].drop_nulls().unique()
    pairs = [(text, spelt(key), spelt(value)) for text in texts for key, value in load_json(text).items()]
    own = pl.DataFrame(pairs, dict.fromkeys(("text", "key", "value"), pl.String), orient="row")
    own = own.group_by("text").agg(entry=entry(pl.col("key"), pl.col("value")).str.join())
    standard = (
        pl.when(value.is_not_null()).then(
            entry(pl.lit(spelt(key)), _json(value) if as_json else value.cast(pl.String))
        )
        for key, value in STANDARD_METADATA.items()
    )
    theirs = pl.col("metadata").replace_strict(
        own["text"], own["entry"], default=None, return_dtype=pl.String
    )
    return pl.concat_str(*standard, theirs, ignore_nulls=True)


def _formatted(rows: pl.DataFrame, template: str, *values: pl.Expr | str) -> pl.Series:
    first, *pieces = template.split("{}")
    parts = [part for value, piece in zip(values, pieces, strict=True) for part in (value, pl.lit(piece))]
    return rows.lazy().select(pl.concat_str(pl.lit(first), *parts)).collect().to_series()


def as_text(rows: pl.DataFrame, label: pl.Expr = STATUS_LABEL) -> pl.Series:
    return _formatted(
        rows,
        "Version: 7\nStatus: {} ({})\nFetch time: {}\nModified time: {}\nRetries since fetch: {}\n"
        "Retry interval: {} seconds ({} days)\nScore: {}\nSignature: {}\nMetadata: \n {}",
        *("status", label, _date("due"), _date("modified_at"), "retries", "interval", _DAYS),
        *(java_floats(pl.col("score")), _SIGNATURE),
        _entries(rows, lambda key, value: "\t" + one_line(key + "=" + value) + "\n", as_json=False),
    )


def as_normal(rows: pl.DataFrame) -> pl.Series:
    return rows["url"] + "\t" + as_text(rows) + "\n"


def as_csv(rows: pl.DataFrame) -> pl.Series:
    entries = _entries(rows, lambda key, value: one_line(key + ":" + value) + "|||", as_json=False)
    return _formatted(
        rows,
        '"{}",{},"{}",{},{},{},{},{},{},"{}","{}"\n',
        pl.col("url").str.replace_all('"', '""'),
        *("status", STATUS_LABEL, _date("due"), _date("modified_at"), "retries"),
        *map(java_floats, (pl.col("interval"), _DAYS, pl.col("score"))),
        _SIGNATURE,
        entries.str.replace_all('"', '""').str.replace(r"^\s*[=+\-@]", "'$0"),  # a spreadsheet's formula
    )


def as_json(rows: pl.DataFrame) -> pl.Series:
    score = java_floats(pl.col("score"))
    return _formatted(
        rows,
        '{"url": {}, "statusCode": {}, "statusName": "{}", "fetchTime": "{}", "modifiedTime": "{}", '
        '"retriesSinceFetch": {}, "retryIntervalSeconds": {}, "retryIntervalDays": {}, "score": {}, '
        '"signature": "{}", "metadata": {{}}}\n',
        *(_json(pl.col("url")), "status", STATUS_LABEL, _date("due"), _date("modified_at")),
        *("retries", "interval", _DAYS, score.str.replace(".*(?:NaN|Infinity)", '"$0"'), _SIGNATURE),
        _entries(rows, lambda key, value: key + ": " + value + ", ", as_json=True).str.strip_suffix(", "),
    )
