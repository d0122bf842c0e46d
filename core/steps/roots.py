"""The scope's roots: worked out from the seeds, kept in the crawl database, and copied into each segment."""

from functools import partial

import polars as pl

from cobnut.core.runtime import Runtime
from cobnut.core.scope import Judge, Scope, roots_of
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.segment import Segment
from cobnut.extension_points import DAG, Task, Vertex

from .context import Context


def update_roots(context: Context, db: CrawlDb) -> None:
    mode = context.conf.get_choice("crawl.scope")
    if (db.state["roots"] or {}).get("mode") != mode:
        dag = DAG("roots").add(Vertex("roots", partial(_write, db, mode)))
        db.commit(roots={"file": context.run(dag).results("roots")[0], "mode": mode})


def crawl_roots(db: CrawlDb, mode: str) -> pl.DataFrame:
    """One pass, whose memory follows the number of roots."""
    is_start = (pl.col("depth") == 0) & ~pl.col("deleted")
    if mode != "path":
        # Replaced rows name no other sites, and leaving them in saves reading any URL.
        stored = db.raw_since(0).filter(is_start)
        sites = stored.select("origin", "seed").unique().collect(engine="streaming")
        if not sites["origin"].str.starts_with("file:").any():
            return roots_of(sites.lazy().with_columns(url="origin", status=0), mode).unique().collect()
    return roots_of(db.scan_all().filter(is_start), mode).unique().collect(engine="streaming")


def _write(db: CrawlDb, mode: str, task: Task) -> str:
    return db.folder.write_table("roots", crawl_roots(db, mode))


class Scopes:
    """A process's scope and judges. They are kept, with their verdicts, until the roots change."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._name: str | None = None
        self._judges: dict[tuple[str, bool, bool], Judge] = {}
        self._scope: Scope

    def of_crawl(self, db: CrawlDb) -> Scope:
        roots = db.state["roots"]
        return self._load(roots["file"], db.folder, roots["file"], roots["mode"])

    def judge(self, segment: Segment, origin: str, *, normalize: bool = True, filter: bool = True) -> Judge:
        state = segment.state
        scope = self._load(state["roots_id"], segment.folder, state["files"].get("roots"), state["scope"])
        key = (origin, normalize, filter)
        if key not in self._judges:
            self._judges[key] = Judge(self._runtime, scope, origin, normalize=normalize, filter=filter)
        return self._judges[key]

    def _load(self, name: str, folder: Folder, file: str | None, mode: str) -> Scope:
        if name != self._name:
            roots = folder.scan(file).collect() if file else None
            self._scope, self._name, self._judges = Scope(self._runtime.conf, mode, roots), name, {}
        return self._scope
