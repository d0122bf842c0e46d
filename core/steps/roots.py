"""The scope's roots: worked out from the seeds, kept in the crawl database, and copied into each segment."""

from functools import partial

import polars as pl

from cobnut.core.runtime import Runtime
from cobnut.core.scope import Judge, Scope, roots_of
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.segment import Segment
from cobnut.extension_points import DAG, Edge, Movement, Task, Vertex

from .context import Context


def update_roots(context: Context, db: CrawlDb) -> None:
    mode = context.conf.get_choice("crawl.scope")
    if (db.state["roots"] or {}).get("mode") != mode:
        dag = DAG("roots").add(
            Vertex("starts", partial(_starts, db, mode), db.partitions),
            Vertex("roots", partial(_gather, db.folder)),
            Edge("starts", "roots", Movement.BROADCAST),
        )
        db.commit(roots={"file": context.run(dag).results("roots")[0], "mode": mode})


def _starts(db: CrawlDb, mode: str, task: Task) -> None:
    task.write("starts", roots_of(db.scan(task.index).filter(pl.col("depth") == 0), mode).collect())


def _gather(folder: Folder, task: Task) -> str:
    roots = pl.DataFrame(schema={"site": pl.String, "prefix": pl.String, "seed": pl.Boolean})
    for frame in task.frames("starts"):
        roots = pl.concat([roots, frame])
        if roots.n_chunks() > 8:
            roots = roots.unique().rechunk()
    return folder.write_table("roots", roots.unique().sort(pl.all()))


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
