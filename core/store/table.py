"""Hash-partitioned tables, each partition a base file followed by ever smaller deltas."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, TypedDict

import polars as pl

from cobnut.core.dag.shuffle import partition_of, split_by
from cobnut.core.storage import Compression, Folder

from .manifest import Store
from .segment import Segment

PLACE = "place"
"""The column that gives a row's position among all the stored rows of its partition."""
FEW_VALUES = 2000
"""The most to put in a scan's `is_in`, which hashes them anew for each row group that it cannot skip."""
_REPLACES = "replaces"
_ALWAYS_MERGED_ROWS = 1024
_OVERFILL = 1.5
"""How far partitions may grow before they are split, so that a table just made is not rewritten."""


class File(TypedDict):
    name: str
    rows: int
    generation: int
    """No row in it is of a later one."""


Layout = Mapping[int, Sequence[File]]
"""The new files of the partitions that a task rewrote."""


def among(rows: pl.LazyFrame, column: str, values: pl.Series) -> pl.LazyFrame:
    """The stored rows that have one of these values, in their order."""
    if len(values) <= FEW_VALUES:
        return rows.filter(pl.col(column).is_in(values.implode()))
    return rows.join(values.to_frame(column).lazy(), on=column, how="semi", maintain_order="left")


class Table(Store):
    """Tasks call `write`, which only adds files; the driver makes them live with `publish`."""

    key: ClassVar[str]
    schema: ClassVar[Mapping[str, Any]]
    _own_columns: ClassVar[Mapping[str, Any]] = {}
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

    @classmethod
    @cache
    def empty(cls) -> pl.DataFrame:
        return pl.DataFrame(schema=cls.schema)

    def scan(self, partition: int) -> pl.LazyFrame:
        """The live rows of a partition."""
        raise NotImplementedError

    def merge(self, rows: pl.DataFrame, *, is_base: bool) -> pl.DataFrame:
        """Rows of consecutive files, oldest first, as the rows of one file that replaces them."""
        raise NotImplementedError

    def scan_all(self) -> pl.LazyFrame:
        return pl.concat([self.scan(partition) for partition in range(self.partitions)])

    def files(self, partition: int, since: int = 0) -> list[File]:
        """A partition's files, oldest first; with `since`, only those written after that generation."""
        return [file for file in self.state["partitions"][partition] if file["generation"] > since]

    def raw(self, partition: int) -> pl.LazyFrame:
        """All stored rows of a partition, oldest first."""
        return self._read(self.files(partition))

    def raw_since(self, generation: int) -> pl.LazyFrame:
        """The stored rows of all the files that were written after this generation."""
        return self._read([file for n in range(self.partitions) for file in self.files(n, generation)])

    def _read(self, files: Sequence[File]) -> pl.LazyFrame:
        if len(files) == 1 and files[0]["rows"] <= _ALWAYS_MERGED_ROWS:
            return self._small_file(str(self.folder), files[0]["name"]).lazy()
        schema = self._stored_schema()
        return self.folder.scan([f["name"] for f in files], schema) if files else pl.LazyFrame(schema=schema)

    @classmethod
    @lru_cache(8)
    def _small_file(cls, folder: str, name: str) -> pl.DataFrame:
        """Every step of a small crawl's round reads the same few rows. A file never changes."""
        return Folder(folder).scan(name, cls._stored_schema()).collect()

    @classmethod
    @cache
    def _stored_schema(cls) -> pl.Schema:
        return pl.Schema({**cls.schema, **cls._own_columns})

    def by_partition(self, rows: pl.DataFrame, key: str | None = None) -> dict[int, pl.DataFrame]:
        if self.partitions == 1:
            return {0: rows} if rows.height else {}
        return split_by(rows, partition_of(rows[key or self.key], self.partitions))

    def write(self, partition: int, rows: pl.DataFrame) -> Layout:
        """Add a delta. Deltas of similar size are merged, so a partition has few files and few rewrites."""
        if rows.is_empty():
            return {}
        files, absorbed, size = self.files(partition), list[File](), rows.height
        while files and files[-1]["rows"] <= max(2 * size, _ALWAYS_MERGED_ROWS):
            size += files[-1]["rows"]
            absorbed.insert(0, files.pop())
        rows = self._as_stored(rows, files)
        if absorbed:
            rows = pl.concat([self._read(absorbed).collect(), rows])
        # LZ4 is read in two thirds of the time. That is wasted on a new delta, which is soon merged away.
        compression: Compression = "zstd" if files and not absorbed else "lz4"
        return {partition: [*files, self.store(self.merge(rows, is_base=not files), compression)]}

    def write_all(self, rows: pl.DataFrame) -> Layout:
        """`write` for rows of any partitions."""
        return {number: self.write(number, some)[number] for number, some in self.by_partition(rows).items()}

    def _as_stored(self, rows: pl.DataFrame, older: Sequence[File]) -> pl.DataFrame:
        rows = rows[list(self.schema)]
        return rows if rows.dtypes == list(self.schema.values()) else rows.cast(pl.Schema(self.schema))

    def store(self, rows: pl.DataFrame, compression: Compression = "lz4") -> File:
        # An empty column takes about as long to read as a full one, and so is left out.
        kept = [column for column in rows if column.null_count() < rows.height or column.name == self.key]
        name = self.folder.write_table("rows", pl.DataFrame(kept), compression)
        return {"name": name, "rows": rows.height, "generation": self.generation + 1}

    def split(self, partition: int, partitions: int) -> Layout:
        """Rewrite one partition as its share of a larger number of them."""
        if not self.files(partition):
            return {}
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
    """One row for each key: the latest one written. A row whose `deleted` is true removes its key.

    A delta's row holds the place of the row that it replaces, so a scan need not read the keys, which are
    most of the bytes. Places last, since only the newest files are ever merged.
    """

    _own_columns: ClassVar[Mapping[str, Any]] = {_REPLACES: pl.UInt32}

    def scan(self, partition: int, since: int = 0) -> pl.LazyFrame:
        """With `since`, files that are no newer than that generation are left out."""
        files = self.files(partition, since)
        older = self.files(partition)[: -len(files) or None]
        rows = self._placed(files, sum(file["rows"] for file in older))
        if len(files) > 1:
            replaced = self._read(files[1:]).select(pl.col(_REPLACES).alias(PLACE)).drop_nulls()
            rows = rows.join(replaced, on=PLACE, how="anti", maintain_order="left")
        if older or len(files) > 1:
            rows = rows.filter(~pl.col("deleted"))
        return rows.drop(PLACE)

    def scan_all(self, since: int = 0) -> pl.LazyFrame:
        scans = [self.scan(number, since) for number in range(self.partitions) if self.files(number, since)]
        return pl.concat(scans) if scans else self.empty().lazy()

    def columns(self, partition: int, *names: str, **computed: pl.Expr) -> pl.DataFrame:
        """These columns of all live rows, and `PLACE`. With nothing to skip, a mask beats `scan`'s join."""
        rows = self.raw(partition).select(_REPLACES, "deleted", *names, **computed).collect()
        is_live = (~rows["deleted"]).scatter(rows[_REPLACES].drop_nulls(), False)
        return rows[[*names, *computed]].with_row_index(PLACE).filter(is_live)

    def at(self, partition: int, places: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
        """Some columns of the rows at these places, in their order."""
        rows = among(self._placed(self.files(partition)), PLACE, places)
        found = rows.select(PLACE, *columns).collect()
        return found[found[PLACE].search_sorted(places), columns]

    def lookup(self, keys: pl.Series, partition: int | None = None, *, places: bool = False) -> pl.DataFrame:
        """The rows with these keys. Pass `partition` if they are all known to be in it.

        Rows that are written with the column `PLACE` (null for a new key) spare `write` a lookup of its own.
        """
        frame = keys.to_frame(self.key)
        wanted = (self.by_partition(frame) if partition is None else {partition: frame}) or {0: frame}
        found = pl.concat(self._find(self.files(n), some[self.key]).collect() for n, some in wanted.items())
        found = found.filter(pl.col(self.key).is_last_distinct() & ~pl.col("deleted"))
        return found if places else found.drop(PLACE)

    def get(self, key: str) -> dict[str, Any] | None:
        return next(self.lookup(pl.Series([key])).iter_rows(named=True), None)

    def merge(self, rows: pl.DataFrame, *, is_base: bool) -> pl.DataFrame:
        # Sorted files compress well, and let a lookup skip row groups.
        if not rows[self.key].is_sorted():
            rows = rows[rows.select(pl.arg_sort_by(self.key, maintain_order=True)).to_series()]
        is_first = rows[self.key].ne_missing(rows[self.key].shift())
        if not is_first.all():
            replaces = rows[_REPLACES].filter(is_first)
            rows = rows.filter(is_first.shift(-1, fill_value=True)).with_columns(replaces)
        return rows.filter(~rows["deleted"]) if is_base and rows["deleted"].any() else rows

    def _as_stored(self, rows: pl.DataFrame, older: Sequence[File]) -> pl.DataFrame:
        if older and PLACE not in rows:
            found = self._find(older, rows[self.key]).group_by(self.key).agg(pl.col(PLACE).max())
            rows = rows.join(found.collect(), on=self.key, how="left", maintain_order="left")
        replaces = rows[PLACE] if older else pl.lit(None, pl.UInt32)
        return super()._as_stored(rows, older).with_columns(replaces.alias(_REPLACES))

    def _find(self, files: Sequence[File], keys: pl.Series) -> pl.LazyFrame:
        return among(self._placed(files), self.key, keys if files else keys.clear())

    def _placed(self, files: Sequence[File], first: int = 0) -> pl.LazyFrame:
        return self._read(files).with_row_index(PLACE, first).drop(_REPLACES)
