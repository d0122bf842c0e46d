"""Hash-partitioned tables, each partition a base file followed by ever smaller deltas."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypedDict

import polars as pl

from cobnut.core.dag.shuffle import partition_of, split_by

from .manifest import Store
from .segment import Segment

_ALWAYS_MERGED_ROWS = 1024
_OVERFILL = 1.5
"""How far partitions may grow before they are split, so that a table just made is not rewritten."""


class File(TypedDict):
    name: str
    rows: int


Layout = Mapping[int, Sequence[File]]
"""The new files of the partitions that a task rewrote."""


class Table(Store):
    """Tasks call `write`, which only adds files; the driver makes them live with `publish`."""

    key: ClassVar[str]
    schema: ClassVar[Mapping[str, Any]]
    partition_rows: ClassVar[int]
    """How many rows a new partition gets at most; this bounds a task's memory."""

    def blank(self) -> dict[str, Any]:
        return {"partitions": [[]], "applied": {}}

    def live_files(self) -> Iterable[str]:
        return [file["name"] for files in self.state["partitions"] for file in files]

    @property
    def partitions(self) -> int:
        return len(self.state["partitions"])

    @property
    def applied(self) -> dict[str, int]:
        """The segments whose records are in, each with the version of its parse (0: unparsed)."""
        applied: dict[str, int] = self.state["applied"]
        return applied

    def version_of(self, segment: Segment) -> int | None:
        """The segment's entry in `applied`. A merged segment is in if all that it was made of are."""
        versions = [self.applied.get(name, -1) for name in segment.state["sources"]]
        inherited = min(1, *versions) if versions and -1 not in versions else None
        return self.applied.get(segment.name, inherited)

    def owes(self, segment: Segment) -> bool:
        """Whether the segment, or its latest parse, has yet to be applied."""
        return bool(self.version_of(segment) != segment.state["parse_version"])

    @property
    def stored_rows(self) -> int:
        """Rows in all files, replaced ones included."""
        return sum(file["rows"] for files in self.state["partitions"] for file in files)

    def partitions_for(self, rows: int) -> int:
        """How many partitions there should be to hold this many rows. It never shrinks."""
        count = self.partitions
        if rows <= count * self.partition_rows * _OVERFILL:
            return count
        while count * self.partition_rows < rows:
            count *= 2
        return count

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)

    def scan(self, partition: int) -> pl.LazyFrame:
        """The live rows of a partition."""
        raise NotImplementedError

    def merge(self, rows: pl.DataFrame, *, is_base: bool) -> pl.DataFrame:
        """Rows of consecutive files, oldest first, as the rows of one file that replaces them."""
        raise NotImplementedError

    def scan_all(self) -> pl.LazyFrame:
        return pl.concat([self.scan(partition) for partition in range(self.partitions)])

    def raw(self, partition: int) -> pl.LazyFrame:
        """All stored rows of a partition, oldest first."""
        files = self.state["partitions"][partition]
        return self.folder.scan([file["name"] for file in files]) if files else self.empty().lazy()

    def by_partition(self, rows: pl.DataFrame, key: str | None = None) -> dict[int, pl.DataFrame]:
        return split_by(rows, partition_of(rows[key or self.key], self.partitions))

    def write(self, partition: int, rows: pl.DataFrame) -> Layout:
        """Add a delta. Deltas of similar size are merged, so a partition has few files and few rewrites."""
        if rows.is_empty():
            return {}
        files: list[File] = list(self.state["partitions"][partition])
        absorbed: list[str] = []
        size = rows.height
        while files and files[-1]["rows"] <= max(2 * size, _ALWAYS_MERGED_ROWS):
            size += files[-1]["rows"]
            absorbed.insert(0, files.pop()["name"])
        rows = rows.select(list(self.schema)).cast(pl.Schema(self.schema))
        if absorbed:
            rows = pl.concat([self.folder.scan(absorbed).collect(), rows])
        return {partition: [*files, self.store(self.merge(rows, is_base=not files))]}

    def store(self, rows: pl.DataFrame) -> File:
        return {"name": self.folder.write_table("rows", rows), "rows": rows.height}

    def split(self, partition: int, partitions: int) -> Layout:
        """Rewrite one partition as its share of a larger number of them."""
        rows = self.merge(self.raw(partition).collect(), is_base=True)
        pieces = split_by(rows, partition_of(rows[self.key], partitions))
        return {partition: []} | {number: [self.store(piece)] for number, piece in pieces.items()}

    def publish(self, layouts: Iterable[Layout], partitions: int = 0, **changes: Any) -> None:
        """Commit what tasks wrote."""
        files = list(self.state["partitions"])
        files += [[]] * (partitions - len(files))
        for layout in layouts:
            for partition, written in layout.items():
                files[partition] = list(written)
        self.commit(partitions=files, **changes)


class KeyedTable(Table):
    """One row for each key: the latest one written. A row whose `deleted` is true removes its key."""

    def scan(self, partition: int) -> pl.LazyFrame:
        names = [file["name"] for file in self.state["partitions"][partition]]
        if len(names) < 2:
            return self.raw(partition)
        deltas = self.folder.scan(names[1:])
        base = self.folder.scan(names[0]).join(
            deltas.select(self.key), on=self.key, how="anti", maintain_order="left"
        )
        return pl.concat([base, self._latest(deltas)])

    def lookup(self, keys: pl.Series, partition: int | None = None) -> pl.DataFrame:
        """The rows with these keys. Pass `partition` if they are all known to be in it."""
        wanted = (
            self.by_partition(keys.to_frame(self.key)) if partition is None else {partition: keys.to_frame()}
        )
        found = [
            self._latest(
                self.raw(number).filter(pl.col(self.key).is_in(frame.to_series().implode()))
            ).collect()
            for number, frame in wanted.items()
            if self.state["partitions"][number]
        ]
        return pl.concat(found) if found else self.empty()

    def get(self, key: str) -> dict[str, Any] | None:
        return next(self.lookup(pl.Series([key])).iter_rows(named=True), None)

    def merge(self, rows: pl.DataFrame, *, is_base: bool) -> pl.DataFrame:
        # Sorted files compress well, and let a lookup skip row groups.
        key = pl.col(self.key)
        if not rows[self.key].is_sorted():
            rows = rows[rows.select(pl.arg_sort_by(key, maintain_order=True)).to_series()]
        return rows.filter(key.ne_missing(key.shift(-1)), ~(pl.col("deleted") & is_base))

    def _latest(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(pl.col(self.key).is_last_distinct() & ~pl.col("deleted"))
