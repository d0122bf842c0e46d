"""Brings a crawl database over from Nutch, by way of its dump."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from pathlib import Path

import attrs
import polars as pl
from w3lib.encoding import read_bom

from cobnut.core.steps.context import Context
from cobnut.core.steps.tables import make_room
from cobnut.core.storage import Folder, local, unique_name
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.manifest import require_own_place
from cobnut.core.store.segment import now_ms
from cobnut.core.store.table import Layout
from cobnut.extension_points import DAG, ConfigError, Counters, Edge, Movement, Part, Status, Task, Vertex

from . import nutchdump
from .mergedb import ARRIVALS, publish_settled, settle
from .passes import Location, Vetting, log, undone_on_failure

_CHUNK_CHARACTERS = 16 * 1024 * 1024
_LONGEST_LINE = 1024 * 1024
_LONGEST_RECORD = 1000  # lines
_MOST_LISTED = 100
_MAKE_A_DUMP = "make one with: nutch readdb CRAWLDB -dump OUT -format json"
_LEFT = [Status[name].value for name in ("GONE", "REDIR_TEMP", "REDIR_PERM", "DUPLICATE", "ORPHAN")]
_ROOTS = {"url": pl.String, "origin": pl.String, "is_visited": pl.Boolean}


@attrs.frozen
class _Chunk:
    """Some lines of a dump, copied to where any worker can read them."""

    name: str
    file: str
    first_line: int
    lines: int
    repeated: int
    """How many lines at its start are from the chunk before, to show what stale bytes may follow."""
    has_nuls: bool


@attrs.frozen
class _Import:
    """The processors."""

    db: CrawlDb
    scratch: Folder
    vetting: Vetting
    zone: tzinfo | None
    now: int = attrs.Factory(now_ms)

    def read(self, task: Task) -> list[str]:
        chunk: _Chunk = task.split
        lines = self.scratch.get(chunk.file).decode().split("\n")
        rows, bad = nutchdump.read(chunk.name, lines, chunk.first_line, self.zone, has_nuls=chunk.has_nuls)
        start = chunk.first_line + chunk.repeated
        rows, bad = rows.filter(pl.col("line") >= start), [remark for remark in bad if remark[0] >= start]
        task.counters.add("import", "bad_lines", len(bad))
        rows = rows.with_columns(self.vetting(task.shared, rows["url"], "inject")).drop_nulls("url")
        task.counters.add("import", "records", rows.height)
        level, was_fetched = pl.col("level"), pl.col("status") != Status.UNFETCHED.value
        last_fetch = (pl.col("due") - pl.col("interval") * 1000).clip(1, self.now)
        rows = rows.with_columns(
            fetched_at=pl.when(was_fetched).then(last_fetch).otherwise(0),
            depth=pl.when(level > 0).then(level - 1).otherwise(1),
            seed=level == 1,
        )
        # An index that Nutch filled may still hold the pages that have left.
        changed = pl.when(pl.col("status").is_in(_LEFT)).then(self.db.generation + 1).otherwise(0)
        whole = CrawlDb.new_rows(rows.with_columns(changed=changed))
        task.write("rows", whole.with_columns(is_stranger=True))
        # Only scoring-depth records which URLs were seeds. Without it, each site gets a root.
        sites = whole.filter(rows["level"] == 0).select("url", "origin", is_visited=was_fetched)
        task.write("sites", _shortest(sites))
        task.write("visited", whole.filter(was_fetched).select("url").head(1))
        return [f"{chunk.name}:{line}: {text}" for line, text in bad[:_MOST_LISTED]]

    def choose_roots(self, task: Task) -> None:
        # Only a seed's host may have a private address, and a link that Nutch never followed earns no
        # such trust. If nothing at all has been fetched, every URL was a seed.
        is_seed = pl.col("is_visited") | task.read("visited").is_empty()
        task.write("roots", _shortest(task.read("sites", _ROOTS)).select("url", seed=is_seed))

    def merge(self, task: Task) -> tuple[Layout, int]:
        roots = task.read("roots", {"url": pl.String, "seed": pl.Boolean}).with_columns(depth=0)
        rows = task.read("rows", ARRIVALS).update(roots, on="url")
        return settle(self.db, task.index, rows, self.db.empty())


def _shortest(sites: pl.DataFrame) -> pl.DataFrame:
    url = pl.col("url")
    first = (
        sites.sort(url.str.len_bytes(), url).group_by("origin").agg(url.first(), pl.col("is_visited").any())
    )
    return first.select(list(_ROOTS))


def _files(location: Location) -> list[Path]:
    if not (path := local(location)).exists():
        raise ConfigError(f"there is no file or folder {path}")
    files = sorted(file for file in path.glob("[!._]*") if file.is_file()) if path.is_dir() else [path]
    if not files:
        raise ConfigError(f"there is no dump in {path}; {_MAKE_A_DUMP}")
    return files


def _chunks(path: Path, scratch: Folder) -> Iterator[_Chunk]:
    if path.suffix in (".deflate", ".bz2", ".snappy", ".lz4", ".zst"):
        raise ConfigError(f"{path} is compressed, and not by gzip; unpack it, as `hadoop fs -text` does")
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        encoding, mark = read_bom(file.peek(4))
        file.read(len(mark or b""))
        text = io.TextIOWrapper(file, encoding or "utf-8", errors="replace")
        first_line, last, has_nuls = 1, "", False
        following = text.readline(_LONGEST_LINE)
        if following.startswith("SEQ") or "\tVersion: " in following:
            raise ConfigError(f"{path} is not a dump in JSON or CSV; {_MAKE_A_DUMP}")
        while following:
            block = following + text.read(_CHUNK_CHARACTERS) + text.readline(_LONGEST_LINE)
            # A chunk ends with a whole record, which in CSV may have several lines.
            rest = [following := text.readline(_LONGEST_LINE)]
            while following and not nutchdump.RECORD_START.match(following) and len(rest) < _LONGEST_RECORD:
                rest.append(following := text.readline(_LONGEST_LINE))
            block += "".join(rest[:-1])
            has_nuls = has_nuls or "\0" in block
            scratch.put(name := unique_name("dump", ".txt"), (last + block).encode(), durable=False)
            lines, repeated = block.count("\n"), last.count("\n")
            yield _Chunk(str(path), name, first_line - repeated, lines + 1, repeated, has_nuls)
            first_line += lines
            last = block[start:] if (start := f"\n{block}".rfind('\n"')) >= 0 else ""


def import_dump(
    context: Context, dumps: Sequence[Location], vetting: Vetting, zone: str | None, *, skip_bad: bool
) -> Counters:
    paths = [path for dump in dumps for path in _files(dump)]
    local_zone, folder = nutchdump.zone_named(zone) if zone else None, context.folders.crawldb
    CrawlDb(folder)  # refuses a folder that is another kind of store

    def check(parts: Sequence[Part]) -> None:
        counters = Counters.total(part.counters for part in parts)
        remarks, bad = (
            [remark for part in parts for remark in part.result],
            counters.value("import", "bad_lines"),
        )
        if bad and not skip_bad:
            raise ConfigError(
                f"{remarks[0]}. Nothing was imported (bad lines: {bad:,}; -skipBad leaves them out)"
            )
        for remark in remarks[:_MOST_LISTED]:
            log.warning("%s", remark)
        context.watch.check(counters, nothing_stored=False)
        if not counters.value("import", "records"):
            raise ConfigError(f"no record is left to import from {', '.join(map(str, dumps))}")

    require_own_place(folder)
    with undone_on_failure(folder), context.writing(folder):
        db, scratch, chunks = CrawlDb(folder), folder / "scratch", list[_Chunk]()
        for path in paths:
            try:
                chunks += _chunks(path, scratch)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ConfigError(f"{path} is damaged: {error}") from None
        make_room(context, db, sum(chunk.lines for chunk in chunks))
        work = _Import(db, scratch, vetting, local_zone)
        dag = DAG("import").add(
            Vertex("read", work.read, splits=chunks, on_finish=check),
            Vertex("roots", work.choose_roots, db.partitions),
            Vertex("merge", work.merge, db.partitions, skip_idle=True),
            Edge("read", "roots", Movement.SCATTER_GATHER, "origin", "sites"),
            Edge("read", "roots", Movement.BROADCAST, channel="visited"),
            Edge("read", "merge", Movement.SCATTER_GATHER, "url", "rows"),
            Edge("roots", "merge", Movement.SCATTER_GATHER, "url"),
        )
        run = context.run(dag)
        publish_settled(db, run.results("merge"), roots=None, changed=db.generation + 1)
    return run.counters
