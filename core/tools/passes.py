"""What the tools that pass over a whole database share: opening, running, and writing what comes of it."""

import io
import logging
import os
import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import attrs
import polars as pl

from cobnut.core.dag import Executor
from cobnut.core.gate import NOT_A_URL, Gate, Verdicts
from cobnut.core.runtime import Runtime
from cobnut.core.steps.context import Context
from cobnut.core.storage import Folder
from cobnut.core.store.manifest import Store
from cobnut.core.store.segment import Segment
from cobnut.core.store.table import Table
from cobnut.extension_points import DAG, LockedError, Part, StoreError, Task, Vertex, current_counters

log = logging.getLogger("cobnut")

S = TypeVar("S", bound=Store)
Location = str | os.PathLike[str]

PART_FILE = "part-r-00000"
_FEW_ROWS = 300_000


@attrs.frozen
class Vetting:
    """Nutch's -normalize and -filter."""

    normalize: bool = False
    filter: bool = False

    def __call__(self, runtime: Runtime, urls: pl.Series, scope: str) -> pl.Series:
        """Each URL as it is spelt now, or null if it is refused. A plugin that fails refuses nothing."""
        if not (self.normalize or self.filter):
            return urls
        gate, distinct = runtime.service(Gate), urls.unique()
        verdicts = Verdicts(distinct.to_list())
        if self.normalize:
            gate.normalize(verdicts, scope)
        if self.filter:
            gate.filter(verdicts)
        refusals = {
            at: why for at, why in verdicts.refusals.items() if why.startswith(("filtered by", NOT_A_URL))
        }
        for reason, count in Counter(refusals.values()).items():
            current_counters().add("refused", reason, count)
        vetted = pl.Series(verdicts.urls, dtype=pl.String).scatter(list(refusals), None)
        return urls.replace_strict(distinct, vetted, return_dtype=pl.String)


@contextmanager
def reading(kind: type[S], *folders: Folder) -> Iterator[list[S]]:
    """Stores that must exist, and whose files stay while they are read."""
    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(folder.pinned())
        yield [kind(folder).require() for folder in folders]


@contextmanager
def fetched_segments(folders: Sequence[Folder]) -> Iterator[list[Segment]]:
    """Oldest first, and without those that are still to be fetched."""
    with reading(Segment, *{str(folder): folder for folder in folders}.values()) as segments:
        for segment in segments:
            if not segment.state["fetched"]:
                log.warning("%s is left out, because it has not been fetched to its end", segment.folder)
        if not (fetched := [segment for segment in segments if segment.state["fetched"]]):
            raise StoreError("there are no fetched segments to read")
        yield sorted(fetched, key=lambda segment: segment.name)


@contextmanager
def undone_on_failure(folder: Folder) -> Iterator[None]:
    """If the folder holds nothing now, a failure empties it again and removes the folders that were made."""
    was_empty, new, above = _is_empty(folder), [], folder
    while above.name and above.name not in above.parent.folders():
        new.append(above)
        above = above.parent
    try:
        yield
    except BaseException as error:
        if was_empty and not isinstance(error, LockedError):  # else it is another process's
            folder.delete(folder.files())
            for made in chain(map(folder.__truediv__, folder.folders()), filter(_is_empty, new)):
                made.delete_all()
        raise


def _is_empty(folder: Folder) -> bool:
    return not (folder.files() or folder.folders())


@contextmanager
def new_output(folder: Folder) -> Iterator[None]:
    if folder.name in folder.parent.files() or not _is_empty(folder):
        raise StoreError(f"{folder} exists already; remove it, or name another output")
    with undone_on_failure(folder):
        yield


def partitions_of(tables: Iterable[Table]) -> list[tuple[Table, int]]:
    """Splits for `scan`."""
    return [(table, number) for table in tables for number in range(table.partitions)]


def scan(task: Task) -> pl.LazyFrame:
    table: Table = task.split[0]
    return table.scan(task.split[1])


def collect(context: Context, dag: DAG, last: Vertex, take: Callable[[int, Any], object], rows: int) -> None:
    """Runs a DAG that only reads, handing `take` each result of its last vertex and keeping none.

    Up to a few `rows` it runs in this process, since starting workers would take longer than the work.
    """

    def hand_over(part: Part) -> None:
        take(part.task, part.result.pop())

    dag.add(attrs.evolve(last, processor=partial(_boxed, last.processor), on_commit=hand_over))
    if rows > _FEW_ROWS:
        is_spread = context.executor.engine.is_remote
        context.run(dag, context.folders.root / "scratch" if is_spread else None)
    else:
        Executor("inline", shared=context.runtime, attempts=1).run(dag)


def _boxed(processor: Callable[[Task], object], task: Task) -> list[object]:
    return [processor(task)]


def summarize(
    context: Context,
    name: str,
    tables: Sequence[Table],
    summary: Callable[[pl.LazyFrame], pl.LazyFrame],
    combine: Callable[[pl.DataFrame], pl.DataFrame],
) -> pl.DataFrame:
    """The summaries of all partitions, combined as they come."""
    total: list[pl.DataFrame] = []

    def fold(_: int, piece: pl.DataFrame) -> None:
        total.append(piece)
        if sum(map(len, total)) > max(4 * len(total[0]), _FEW_ROWS):
            total[:] = [combine(pl.concat(total, how="vertical_relaxed"))]

    vertex = Vertex(name, lambda task: summary(scan(task)).collect(), splits=partitions_of(tables))
    # Summing a few columns costs a tenth of what other passes do.
    collect(context, DAG(f"read {name}"), vertex, fold, sum(table.stored_rows for table in tables) // 10)
    return combine(pl.concat(total, how="vertical_relaxed"))


def as_bytes(texts: pl.Series) -> bytes:
    joined = io.BytesIO()  # `str.join` would copy it all three times
    texts.to_frame().write_csv(joined, include_header=False, line_terminator="", quote_style="never")
    return joined.getvalue()


def write_text(output: Location, name: str, pieces: Iterable[bytes]) -> None:
    """Scripts read the one file that Nutch writes, so the driver writes one however many tasks there are."""
    from cobnut.core.export import opened

    with new_output(folder := Folder(output)), tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch if folder.is_remote else output, name)
        with opened(path) as file:
            file.writelines(pieces)
        if folder.is_remote:
            folder.upload(name, path)


def in_order(context: Context, dag: DAG, last: Vertex, rows: int) -> Iterator[Any]:
    """The results of the last vertex, by task. They wait on disk, as they may come in any order."""
    with tempfile.TemporaryFile() as spool:
        starts: dict[int, int] = {}

        def keep(task: int, result: object) -> None:
            starts[task] = spool.tell()
            pickle.dump(result, spool)

        collect(context, dag, last, keep, rows)
        for task in sorted(starts):
            spool.seek(starts[task])
            yield pickle.load(spool)


def dump_table(
    context: Context,
    table: Table,
    text: Callable[[pl.LazyFrame], pl.Series],
    output: Location,
    head: str = "",
) -> None:
    """Writes the text that is made of each partition's rows."""
    vertex = Vertex("dump", lambda task: as_bytes(text(scan(task))), splits=partitions_of([table]))
    pieces = in_order(context, DAG(f"dump {table.kind}"), vertex, table.stored_rows)
    write_text(output, PART_FILE, chain([head.encode()], pieces))


def mapped(values: pl.Series, function: Callable[[Any], str | None]) -> pl.Series:
    """Calls the function once for each distinct value."""
    distinct = values.drop_nulls().unique()
    results = pl.Series(list(map(function, distinct.to_list())), dtype=pl.String)
    return values.replace_strict(distinct, results, default=None, return_dtype=pl.String)
