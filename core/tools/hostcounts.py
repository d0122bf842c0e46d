"""What `updatehostdb` knows of each host, under Nutch's names."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.table import KeyedTable
from cobnut.extension_points import Status, StoreError, load_json

STATUSES = {
    "unfetched": Status.UNFETCHED,
    "fetched": Status.FETCHED,
    "gone": Status.GONE,
    "redirTemp": Status.REDIR_TEMP,
    "redirPerm": Status.REDIR_PERM,
    "notModified": Status.NOTMODIFIED,
}
_NUMBERS = (*STATUSES, "dnsFailures", "connectionFailures")


class HostCounts(KeyedTable):
    """It lies within the host database's folder, whose own table is rewritten by every round."""

    kind = "table of host counts"
    key = "host"
    partition_rows = 100_000
    schema = pl.Schema(
        {
            "host": pl.String(),
            **dict.fromkeys(_NUMBERS, pl.Int64()),
            "score": pl.Float32(),
            "lastCheck": pl.Int64(),
            "homepage": pl.String(),
            "metadata": pl.String(),
            "deleted": pl.Boolean(),
        }
    )

    @staticmethod
    def within(hostdb: Folder) -> Folder:
        return hostdb / "counts"

    def require(self) -> "HostCounts":
        if not self.exists:
            raise StoreError(f"there are no host counts at {self.folder.parent}; run cobnut updatehostdb")
        return self


def variables_of(row: Mapping[str, Any]) -> dict[str, object]:
    """A row as a JEXL expression sees it."""
    return {
        **load_json(row["metadata"]),
        **{name: row[name] for name in (*_NUMBERS, "score")},
        "ok": row["fetched"] + row["notModified"],
        "redirs": row["redirTemp"] + row["redirPerm"],
        "numRecords": sum(row[name] for name in STATUSES),
    }


def host_variables(hostdb: Folder, hosts: Iterable[str]) -> dict[str, dict[str, object]]:
    """The variables of those of these hosts (names, without a port) that `updatehostdb` has counted."""
    with (folder := HostCounts.within(hostdb)).pinned():
        rows = HostCounts(folder).lookup(pl.Series(list(hosts), dtype=pl.String))
    return {row["host"]: variables_of(row) for row in rows.iter_rows(named=True)}
