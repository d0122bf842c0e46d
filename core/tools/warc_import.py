"""Makes a segment of the latest capture of each URL in some WARC files."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
import polars as pl

from cobnut.core.fetching.mime import media_type
from cobnut.core.fetching.outbox import PART_BYTES
from cobnut.core.fetching.records import Exchange, count
from cobnut.core.gate import Gate, Verdicts
from cobnut.core.runtime import Runtime
from cobnut.core.steps.context import Context
from cobnut.core.steps.generate import new_segment
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.manifest import require_own_place
from cobnut.core.store.segment import FETCH, Outcome, Segment, StoredPart, frame_of, now_ms
from cobnut.extension_points import (
    DAG,
    Counters,
    Edge,
    Movement,
    Response,
    Status,
    StoreError,
    Task,
    Vertex,
    host_of,
    origin_of,
    path_of,
    resolve,
)

from .warc_reading import Record, decoded, records

log = logging.getLogger("cobnut")

_HEAD_BYTES = 1 << 20
_AT_ONCE = 2000
_CAPTURES = {"url": pl.String, "time": pl.Int64, "has_body": pl.Boolean, "file": pl.Int32, "number": pl.Int64}
_WITHOUT_PAGE = [Status.GONE.value, Status.REDIR_PERM.value, Status.REDIR_TEMP.value]
# One link from a seed, so that importing a site does not bring it into the crawl's scope.
_BLANK = {"status": 1, "depth": 1, "sitemap": False, "stored": True} | dict.fromkeys(
    ("due", "retries", "modified_at", "hops", "rest_until", "off_until", "penalty", "crawl_delay"), 0
)


def _exchange(response: Response) -> Exchange:
    return Exchange(response, None, 0, {name.lower(): value for name, value in response.headers})


@attrs.frozen
class Importing:
    """The processors. Each file is read twice, so that nothing is written until all have proved sound."""

    db: CrawlDb
    segment: Folder
    filter: bool
    salvage: bool

    def survey(self, task: Task) -> None:
        def damaged(message: str) -> None:
            if not self.salvage:
                raise StoreError(f"{message}. Nothing was imported; --salvage takes what can be read")
            log.warning("%s", message)
            task.counters.add("skipped", "damaged")

        found = (self._capture(task, record) for record in records(task.split, _HEAD_BYTES, damaged))
        captures = filter(None, found)
        while batch := list(islice(captures, _AT_ONCE)):
            verdicts = self._vetted(task, [capture[0] for capture in batch])
            for reason in verdicts.refusals.values():
                task.counters.add("skipped", reason)
            rows = [
                (verdicts.urls[at], *row[1:]) for at, row in enumerate(batch) if at not in verdicts.refusals
            ]
            task.write("captures", pl.DataFrame(rows, _CAPTURES, orient="row"))

    def choose(self, task: Task) -> int:
        captures = task.read("captures", _CAPTURES)
        latest = captures.sort("time", "has_body", "file", "number").unique("url", keep="last")
        task.counters.add("skipped", "an earlier capture", captures.height - latest.height)
        known = self.db.lookup(latest["url"]).select("url", "fetched_at", "segment", "status")
        latest = latest.join(known, on="url", how="left")
        # A database that came from Nutch knows of fetches whose content only the archive has.
        is_settled = pl.col("segment").is_not_null() | pl.col("status").is_in(_WITHOUT_PAGE)
        new = latest.filter(~(is_settled & (pl.col("fetched_at") >= pl.col("time"))).fill_null(False))
        task.counters.add("skipped", "no newer than the crawl's own", latest.height - new.height)
        time, is_known = pl.max_horizontal("time", "fetched_at"), pl.col("status").is_not_null()
        task.write("latest", new.select("file", "number", "url", time=time, is_known=is_known))
        return latest.height

    def store(self, task: Task) -> list[StoredPart]:
        wanted = {
            row["number"]: row for frame in task.frames("latest") for row in frame.iter_rows(named=True)
        }
        limit = task.shared.conf.get_limit("http.content.limit")
        parts, rows, size = [], [], 0
        for record in records(task.split, 2 * limit + _HEAD_BYTES, lambda message: None) if wanted else ():
            task.guard(None)
            if (capture := wanted.pop(record.number, None)) and (response := record.head()):
                rows.append(self._row(task, capture, decoded(response, limit)))
                size += rows[-1]["size"]
                if size >= PART_BYTES or len(rows) >= _AT_ONCE or not wanted:
                    count(rows, task.counters)
                    file = self.segment.write_table("fetch", frame_of(rows, FETCH))
                    parts.append(StoredPart(file, file, size))
                    rows, size = [], 0
        if wanted:
            raise StoreError(f"{task.split} changed while it was being read")
        return parts

    def _capture(self, task: Task, record: Record) -> tuple[str, int, bool, int, int] | None:
        task.guard(None)
        if not (response := record.head()):
            task.counters.add("skipped", "revisit", record.fields["type"] == "revisit")
            task.counters.add("skipped", "not HTTP", record.fields["type"] == "response")
        elif (outcome := _exchange(response).outcome) in (Outcome.RETRY, Outcome.NOTMODIFIED):
            task.counters.add("skipped", f"HTTP {response.status}")
        elif path_of(record.url) == "/robots.txt":
            task.counters.add("skipped", "robots.txt")
        else:
            return record.url, record.time, outcome is Outcome.SUCCESS, task.index, record.number
        return None

    def _vetted(self, task: Task, urls: Sequence[str]) -> Verdicts:
        gate: Gate = task.shared.service(Gate)
        verdicts = gate.normalize(Verdicts(urls), "inject")
        return gate.filter(verdicts) if self.filter else verdicts

    def _row(self, task: Task, capture: dict[str, Any], response: Response) -> dict[str, Any]:
        runtime: Runtime = task.shared
        conf, url, exchange = runtime.conf, capture["url"], _exchange(response)
        row = exchange.record() | _BLANK
        row.update(url=url, origin=origin_of(url), queue=host_of(url), fetched_at=capture["time"])
        row.update(
            score=0.0
            if capture["is_known"]
            else conf.get_float("db.score.injected"),  # none is handed on twice
            interval=conf.get_int("db.fetch.interval.default"),
        )
        if exchange.outcome is Outcome.SUCCESS:
            body, headers, sniff = response.body, exchange.headers, conf.get_bool("mime.type.magic")
            row.update(body=body, size=len(body), truncated=response.truncated)
            row["content_type"] = media_type(url, headers.get("content-type"), body, sniff=sniff)
        elif exchange.outcome is not Outcome.GONE:
            target = exchange.headers["location"]
            with suppress(ValueError):
                target = resolve(url, target)
            row["location"], row["refused"] = self._vetted(task, [target])[0]
        return row


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = sorted(file for file in path.rglob("[!.]*") if file.name.lower().endswith((".warc", ".warc.gz")))
    if not files:
        raise StoreError(f"{path} {'holds no .warc or .warc.gz file' if path.exists() else 'does not exist'}")
    return files


def import_warc(
    context: Context, given: Sequence[Path], *, filter: bool, salvage: bool
) -> tuple[Segment, Counters]:
    # A shell's * also finds the index, or Hadoop's mark, beside the files.
    named = [path for path in given if path.suffix not in (".cdxj", ".cdx") and path.name != "_SUCCESS"]
    files = [file for path in named or given for file in _files(path)]
    require_own_place(crawldb := context.folders.crawldb)
    segment = new_segment(context, db := CrawlDb(crawldb))
    importing, paths = Importing(db, segment.folder, filter, salvage), [file.absolute() for file in files]
    tasks = 1 + sum(file.stat().st_size for file in files) // 2**30
    with crawldb.pinned(), ExitStack() as locks:

        def begin(parts: Sequence[Any]) -> None:
            if not any(part.result for part in parts):
                raise StoreError(f"there is nothing to import in {', '.join(map(str, files[:3]))}")
            locks.enter_context(context.writing(crawldb))

        dag = DAG("warc-import").add(
            Vertex("survey", importing.survey, splits=paths),
            Vertex("choose", importing.choose, tasks, on_finish=begin),
            Vertex("store", importing.store, splits=paths),
            Edge("survey", "choose", Movement.SCATTER_GATHER, "url", "captures"),
            Edge("choose", "store", Movement.SCATTER_GATHER, lambda rows, _: rows["file"], "latest"),
        )
        run = context.run(dag)
        counters = Counters.total(part.counters for part in run.parts["store"])
        if not counters.value("fetcher"):
            return segment, run.counters
        segment.commit(
            parts={part.name: attrs.asdict(part) for some in run.parts["store"] for part in some.result},
            counters={"fetch": counters},
            size=counters.value("fetcher", "done"),
            generated_at=now_ms(),
            starts=1,
            fetched=True,
        )
        segment.sweep()
    run.counters.pop("fetcher")
    run.counters.add("warc_importer", "responses", segment.state["size"])
    return segment, run.counters
