"""Finds the variables that an expression has mistyped."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import polars as pl

from cobnut.core.store.table import Table
from cobnut.extension_points import Expression

log = logging.getLogger("cobnut")

Variables = Callable[[Mapping[str, Any]], Iterable[str]]


def warn_of_unknown(
    expression: Expression | None, where: str, table: Table, variables_of: Variables, *more: str
) -> None:
    """Of each variable that is not one of every row, nor one of `more`, nor in any row's metadata."""
    if expression is None:
        return
    known = {*more, *variables_of(defaultdict(int, status=1, metadata=None))}
    for name in expression.names - known:
        has_key = pl.col("metadata").str.contains(f'"{re.escape(name).replace("_", "[-_]")}":')
        if table.scan_all().select("metadata").filter(has_key).head(1).collect().height:
            known.add(name)
    for name in sorted({n.split(".")[0] for n in expression.names} - {n.split(".")[0] for n in known}):
        log.warning("%s: no entry has the variable %s", where, name)
