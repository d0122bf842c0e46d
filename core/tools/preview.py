"""What the configured filters and normalizers would do to a crawl that was made under others."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import attrs
import polars as pl

from cobnut.core.gate import Gate
from cobnut.core.scope import Judge, Scope
from cobnut.core.steps.context import Context
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.segment import Segment, segment_names
from cobnut.extension_points import DAG, Edge, Movement, Task, Vertex

from .reparse import scope_now

ACTIONS = ("drop", "merge", "rename", "admit")

_ROWS = dict.fromkeys(("action", "rule", "url", "becomes"), pl.String)
# The other reasons, such as nofollow, depend on the page and not on the URL.
_RECONSIDERED = r"^(filtered by|no protocol|out of scope|(in|ex)ternal link)"


@attrs.frozen
class Change:
    """What one rule would do, which is one of `ACTIONS`, and to how many URLs."""

    action: str
    rule: str
    count: int
    examples: list[str]


def preview(context: Context, examples: int) -> list[Change]:
    folders = context.folders
    with folders.crawldb.pinned(), ExitStack() as stack:
        # Not even the history is to change.
        stack.callback(context.listeners.extend, list(context.listeners))
        context.listeners.clear()
        db = CrawlDb(folders.crawldb).require()
        stored = [folders.segments / name for name in segment_names(folders.segments)]
        scope = Scope(context.conf, *scope_now(context.conf, db))
        dag = DAG("preview").add(
            Vertex("stored", partial(_stored, db), db.partitions),
            Vertex("refused", partial(_refused, scope), splits=stored),
            Vertex("compare", partial(_compare, db, examples), db.partitions),
            Edge("stored", "compare", Movement.SCATTER_GATHER, "becomes", "changes"),
            Edge("refused", "compare", Movement.SCATTER_GATHER, "becomes", "changes"),
        )
        partials = pl.concat([part.result for part in context.run(dag).parts["compare"]])
    totals = partials.group_by("action", "rule").agg(
        pl.col("count").sum(), pl.col("examples").explode().drop_nulls().sort().head(examples)
    )
    changes = [Change(**row) for row in totals.iter_rows(named=True)]
    return sorted(changes, key=lambda change: (ACTIONS.index(change.action), -change.count, change.rule))


def _write(task: Task, rows: Iterable[tuple[str, str, str, str]]) -> None:
    task.write("changes", pl.DataFrame(list(rows), _ROWS, orient="row"))
    task.guard(None)


def _stored(db: CrawlDb, task: Task) -> None:
    gate: Gate = task.shared.service(Gate)
    # The filters are about pages, and have no say over sitemaps.
    for some in db.scan(task.index).filter(~pl.col("sitemap")).select("url").collect().iter_slices(20_000):
        urls = some["url"].to_list()
        verdicts, rows = gate.admit(urls, "crawldb"), []
        for position, url in enumerate(urls):
            becomes, refusal = verdicts[position]
            if refusal:
                rows.append(("drop", gate.explained(becomes, refusal), url, url))
            elif becomes != url:
                rows.append(("rename", _rewriter(gate, url), url, becomes))
        _write(task, rows)


def _rewriter(gate: Gate, url: str) -> str:
    for plugin in gate.normalizers("crawldb"):
        if plugin.normalize(url, "crawldb") != url:
            return f"{plugin.id} ({rule})" if (rule := plugin.explain(url, "crawldb")) else plugin.id
    return "a URL filter"


def _refused(scope: Scope, task: Task) -> None:
    gate: Gate = task.shared.service(Gate)
    judge = Judge(task.shared, scope, "outlink", normalize=True, filter=True)
    with task.split.pinned():
        segment = Segment(task.split)
        links = segment.scan("links").select("source", "target", "refused")
        redirects = segment.scan("fetch").select(source="url", target="location", refused="refused")
        found = pl.concat([links, redirects]).filter(pl.col("refused").str.contains(_RECONSIDERED))
        refused = found.unique(["target", "refused"]).collect(engine="streaming")
    for some in refused.iter_slices(20_000):
        judge.learn(some["target"])
        rows = []
        for source, target, reason in some.iter_rows():
            becomes, refusal = judge.verdicts[target]
            if not (refusal or judge.source_refusal(source, becomes)):
                rows.append(("admit", f"no longer {gate.explained(becomes, reason)}", becomes, becomes))
        _write(task, rows)


def _compare(db: CrawlDb, examples: int, task: Task) -> pl.DataFrame:
    rows, action = task.read("changes", _ROWS).sort(pl.all()), pl.col("action")
    known = db.lookup(rows.filter(action != "drop")["becomes"].unique(), task.index)["url"]
    is_taken = pl.col("becomes").is_in(known.implode()) | ~pl.struct("action", "becomes").is_first_distinct()
    rows = rows.filter(~((action == "admit") & is_taken)).with_columns(
        action=pl.when((action == "rename") & is_taken).then(pl.lit("merge")).otherwise(action),
        example=pl.when(action == "rename").then(pl.format("{} -> {}", "url", "becomes")).otherwise("url"),
    )
    return rows.group_by("action", "rule").agg(
        count=pl.len(), examples=pl.col("example").sort().head(examples)
    )
