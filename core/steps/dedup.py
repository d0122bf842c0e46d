"""Dedup: marks pages that share a signature, or that name a canonical page with nearly their text."""

from collections import Counter
from collections.abc import Sequence

import attrs
import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import FETCHED_STATUSES, HAS_PAGE, CrawlDb, host_of
from cobnut.core.store.pages import POINTER_COLUMNS, documents, is_stored_in
from cobnut.core.store.table import FEW_VALUES, Layout
from cobnut.extension_points import (
    DAG,
    ConfigError,
    Configuration,
    Counters,
    Edge,
    Movement,
    Part,
    Status,
    Task,
    Vertex,
    domain_of,
)

from .context import Context
from .tables import partitions_of, tasks_for

_CRITERIA = {
    "score": -pl.col("score"),
    "fetchTime": -pl.col("due"),
    "httpsOverHttp": ~pl.col("url").str.starts_with("https:"),
    "urlLength": pl.col("url").str.replace_all("%[0-9A-F]{2}", "%").str.len_bytes(),
}
_CAN_REPEAT = (
    pl.col("signature").is_not_null() & pl.col("status").is_in(FETCHED_STATUSES) & ~pl.col("noindex")
)


@attrs.frozen
class Dedup:
    """The processors of dedup's vertices. Each opens the database as updatedb has just left it."""

    crawldb: Folder
    segments: Folder
    group: str
    order: Sequence[str]
    tasks: int
    """How many are enough for the changes of one round."""

    @classmethod
    def of(cls, context: Context, group: str | None = None, order: Sequence[str] | None = None) -> "Dedup":
        conf: Configuration = context.conf
        order = order or conf.get_list("dedup.order")
        if unknown := [name for name in order if name not in _CRITERIA]:
            raise ConfigError(f"dedup.order: expected some of {', '.join(_CRITERIA)}, not {unknown[0]}")
        if (group := group or conf.get_choice("dedup.group")) not in ("none", "host", "domain"):
            raise ConfigError(f"dedup.group: expected none, host or domain, not {group}")
        folders = context.folders
        return cls(folders.crawldb, folders.segments, group, order, tasks_for(context))

    @property
    def rules(self) -> str:
        return " ".join([self.group, *self.order])

    def changes(self, task: Task) -> None:
        db = CrawlDb(self.crawldb)
        if db.state["dedup_rules"] != self.rules:  # one row that stands for all
            task.write("changes", pl.DataFrame({"url": [None], "signature": [None]}))
        elif db.state["changed"] > (since := db.state["deduplicated"]):
            rows = db.raw_since(since)
            task.write("changes", rows.filter(pl.col("changed") > since).select("url", "signature").collect())

    def gather(self, task: Task) -> None:
        """Sends the rows that a change may concern."""
        db, changes = CrawlDb(self.crawldb), task.read("changes")
        in_group, by_canonical = pl.lit(True), pl.lit(False)
        if not changes["url"].has_nulls():
            urls = changes["url"].implode()
            in_group = pl.col("signature").is_in(changes["signature"].implode()) | pl.col(
                "duplicate_of"
            ).is_in(urls)
            by_canonical = pl.col("canonical").is_in(urls)
        columns = [*POINTER_COLUMNS, "canonical", "parsed"]
        scans = [db.scan(number).filter(_CAN_REPEAT).select(columns) for number in partitions_of(task, db)]
        if changes.height <= FEW_VALUES:
            rows = pl.concat(scans).filter(in_group | by_canonical).collect()
        else:
            rows = pl.concat(scan.collect().rechunk().filter(in_group | by_canonical) for scan in scans)
        rows = rows.with_columns(in_group=in_group.fill_null(False))
        alike = self._alike_canonicals(db, rows.filter("parsed", pl.col("canonical").is_not_null()))
        rows = rows.with_columns(original=pl.when(pl.col("url").is_in(alike)).then("canonical"))
        kept = ("url", "signature", "score", "due", "canonical", "parsed", "duplicate_of", "original")
        task.write("pages", rows.filter(pl.col("in_group") | pl.col("original").is_not_null()).select(kept))

    def choose(self, task: Task) -> None:
        rows, group = task.read("pages"), pl.lit(None)
        if self.group != "none":
            group = host_of(pl.col("url"))
            if self.group == "domain":
                hosts = rows.select(group).to_series().unique()
                group = group.replace_strict({host: domain_of(host) for host in hosts})
        preference = [
            ~pl.col("parsed"),
            pl.col("canonical").is_not_null(),
            *(_CRITERIA[n] for n in self.order),
        ]
        keeper = pl.col("url").first().over("signature", "group")
        original = pl.coalesce("original", pl.when(keeper != pl.col("url")).then(keeper))
        rows = rows.with_columns(group=group).sort(*preference, "url").with_columns(original=original)
        flipped = rows.filter(pl.col("original").ne_missing(pl.col("duplicate_of")))
        task.write("verdicts", flipped.select("url", "original"))

    def mark(self, task: Task) -> Layout:
        db, verdicts = CrawlDb(self.crawldb), task.read("verdicts")
        rows = db.lookup(verdicts["url"], task.index).join(verdicts, on="url")
        task.counters.add("dedup", "documents_marked_duplicate", rows["duplicate_of"].null_count())
        task.counters.add("dedup", "documents_restored", rows["original"].null_count())
        status = (
            pl.when(pl.col("original").is_null()).then(Status.FETCHED.value).otherwise(Status.DUPLICATE.value)
        )
        return db.write(
            task.index, rows.with_columns(status=status, duplicate_of="original", changed=db.generation + 1)
        )

    def _alike_canonicals(self, db: CrawlDb, rows: pl.DataFrame) -> list[str]:
        """The URLs whose canonical page is stored, names no other in turn, and has nearly their text."""
        alike = []
        stored = is_stored_in(self.segments) if rows.height else pl.lit(False)
        for some in rows.filter(stored).sort("segment", "part").iter_slices(2000):
            targets = db.lookup(some["canonical"].unique()).filter(
                HAS_PAGE, stored, pl.col("canonical").is_null()
            )
            pairs = some.filter(pl.col("canonical").is_in(targets["url"].implode()))
            pointers = pl.concat([pairs.select(POINTER_COLUMNS), targets.select(POINTER_COLUMNS)])
            pages = {
                url: page
                for frame in documents(pointers, self.segments)
                for url, *page in frame.select("document", "title", "text").iter_rows()
            }
            for url, target in pairs.select("url", "canonical").iter_rows():
                (title, text), (their_title, their_text) = (pages.get(u, ("", "")) for u in (url, target))
                # Templates point every page at the home page, and a menu can outweigh a short page's words.
                is_below = (
                    target.endswith("/") and url.startswith(target) and not url.startswith(f"{target}?")
                )
                if nearly_same(text, their_text) and (title == their_title or not is_below):
                    alike.append(url)
        return alike


def nearly_same(one: str, other: str) -> bool:
    """Whether all but a twentieth of the words, or all but two, are the same."""
    ours, theirs = Counter(one.split()), Counter(other.split())
    differing, size = max((ours - theirs).total(), (theirs - ours).total()), max(ours.total(), theirs.total())
    return size > 0 and differing <= max(size / 20, min(2, size / 10))


def add_dedup(dag: DAG, db: CrawlDb, dedup: Dedup) -> None:
    def commit(parts: Sequence[Part]) -> None:
        if parts or db.state["changed"] > db.state["deduplicated"] or db.state["dedup_rules"] != dedup.rules:
            generation = db.generation + 1
            changed = generation if parts else db.state["changed"]
            db.publish(
                (p.result for p in parts), changed=changed, deduplicated=generation, dedup_rules=dedup.rules
            )

    is_routine = db.state["dedup_rules"] == dedup.rules and db.state["changed"] <= db.state["deduplicated"]
    tasks = min(dedup.tasks, db.partitions) if is_routine else db.partitions
    dag.add(
        Vertex("changes", dedup.changes),
        Vertex("gather", dedup.gather, tasks, skip_idle=True),
        Vertex("choose", dedup.choose, tasks, skip_idle=True, task_bytes=4 << 20),
        Vertex("dedup", dedup.mark, db.partitions, skip_idle=True, on_finish=commit),
        Edge("changes", "gather", Movement.BROADCAST),
        Edge("gather", "choose", Movement.SCATTER_GATHER, "signature", "pages"),
        Edge("choose", "dedup", Movement.SCATTER_GATHER, "url", "verdicts"),
    )
    if "updatedb" in dag.vertices:
        dag.add(Edge("updatedb", "changes", Movement.BROADCAST, channel="done"))


def dedup(context: Context, options: Dedup) -> Counters:
    CrawlDb(options.crawldb).require()
    with context.writing(options.crawldb):
        db, dag = CrawlDb(options.crawldb), DAG("dedup")
        # With nothing new, the DAG would read no file and see no damage.
        db.raw_since(0).select("deleted").sum().collect(engine="streaming")
        add_dedup(dag, db, options)
        counters = context.run(dag).counters
        db.sweep()
    return counters
