"""The web graph, which is a link database, with LinkRank and the way back into the crawl database."""

from collections.abc import Sequence
from functools import lru_cache, partial

import attrs
import polars as pl

from cobnut.core.steps.context import Context
from cobnut.core.steps.invertlinks import Inversion, add_invertlinks
from cobnut.core.steps.tables import make_room
from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import HAS_PAGE, CrawlDb, origin_of
from cobnut.core.store.linkdb import LinkDb
from cobnut.core.store.manifest import require_own_place
from cobnut.core.store.segment import IS_RESULT, Outcome, Segment, Via
from cobnut.core.store.table import KeyedTable, Layout
from cobnut.extension_points import (
    DAG,
    Configuration,
    Counters,
    Edge,
    Movement,
    StoreError,
    Task,
    Vertex,
    domain_of,
    host_of,
)

from .passes import Vetting, fetched_segments, mapped, partitions_of, reading, scan, undone_on_failure

_LEFT = [Outcome.GONE.value, Outcome.REDIR_PERM.value, Outcome.REDIR_TEMP.value]
_LINKS_A_PAGE = 20
_ARCS = {"source": pl.String, "target": pl.UInt64, "home": pl.UInt32, "counts": pl.Boolean}
_NODES = {"url": pl.String}
_SHARES = {"id": pl.UInt64, "share": pl.Float64}


class Ranks(KeyedTable):
    """It lies in the folder `nodes` of its web graph."""

    kind = "table of ranks"
    key = "url"
    partition_rows = 1_000_000
    schema = pl.Schema({"url": pl.String(), "score": pl.Float32(), "deleted": pl.Boolean()})


@lru_cache(maxsize=200_000)
def _domain(origin: str) -> str:
    return domain_of(host_of(origin))


def _sites(urls: pl.Series, *, by_domain: bool = True) -> pl.Series:
    return mapped(pl.select(origin_of(pl.lit(urls))).to_series(), _domain if by_domain else host_of)


def _is_counted(conf: Configuration, links: pl.DataFrame, here: str, there: str) -> pl.Series:
    """Of the links between a page `here` and one page or domain `there`, the first."""
    if conf.get_bool("link.ignore.limit.domain"):
        others = _sites(links[there])
    elif conf.get_bool("link.ignore.limit.page"):
        others = links[there].str.replace(r"\?.*", "").str.to_lowercase()
    else:
        others = links[there]
    return links.select(pl.struct(here, others.alias(there)).is_first_distinct()).to_series()


def webgraph(context: Context, graph: Folder, folders: Sequence[Folder], vetting: Vetting) -> Counters:
    counters = Counters()
    LinkDb(graph)  # refuses a folder that is another kind of store
    require_own_place(graph)
    with fetched_segments(folders) as segments, undone_on_failure(graph), context.writing(graph):
        links = LinkDb(graph)
        for segment in filter(links.owes, segments):
            make_room(context, links, segment.state["size"] * _LINKS_A_PAGE)
            dag = DAG(f"webgraph {segment.name}")
            dag.add(Vertex("parse", partial(_send_links, segment.folder, vetting), splits=segment.parts))
            add_invertlinks(dag, Inversion(links, segment), context)
            counters.add("webgraph", "added_links", context.run(dag).counters.value("linkdb", "links_added"))
        links.sweep()
    return counters


def _send_links(folder: Folder, vetting: Vetting, task: Task) -> None:
    conf: Configuration = task.shared.conf
    segment, part = Segment(folder), [task.split]
    links = segment.scan("links", part).filter(pl.col("via") == Via.LINK.value).collect()
    ends = (vetting(task.shared, links[end], "default") for end in ("target", "source"))
    links = links.select(*ends, pl.col("anchor").fill_null("")).filter(pl.col("target") != pl.col("source"))
    by_domain = conf.get_bool("link.ignore.internal.domain")
    if by_domain or conf.get_bool("link.ignore.internal.host"):
        here, there = (_sites(links[end], by_domain=by_domain) for end in ("source", "target"))
        links = links.filter(here != there)
    task.write("inlinks", links.filter(_is_counted(conf, links, "source", "target")))
    # A page that has gone and come back still has links here, so every page voids its earlier ones.
    replaced = segment.scan("parse", part).filter(~pl.col("plugin_fault")).select(url="source")
    if conf.get_bool("link.delete.gone"):
        left = segment.scan("fetch", part).filter(IS_RESULT, pl.col("outcome").is_in(_LEFT))
        replaced = pl.concat([replaced, left.select("url")])
    urls = vetting(task.shared, replaced.unique().collect()["url"], "default")
    task.write("refetched", urls.drop_nulls().to_frame("url").with_columns(stored=True))


def linkrank(context: Context, graph: Folder) -> Counters:
    """Each task keeps the pages of one partition, and sends the shares of their scores along their links."""
    folder = graph / "nodes"
    with reading(LinkDb, graph) as (links,), undone_on_failure(folder), context.writing(folder):
        dag = DAG("linkrank graph").add(
            Vertex("arcs", _send_arcs, splits=partitions_of([links])),
            Vertex("nodes", partial(_store_share_of_graph, folder), links.partitions),
            Edge("arcs", "nodes", Movement.SCATTER_GATHER, "source"),
            Edge("arcs", "nodes", channel="targets"),
        )
        run = context.run(dag)
        if not (nodes := run.counters.value("linkrank", "nodes")):
            raise StoreError(
                f"the web graph at {graph} has no links. To count those within a site, make it anew with "
                "-D link.ignore.internal.host=false -D link.ignore.internal.domain=false"
            )
        ranks, last = Ranks(folder), context.conf.get_int("link.analyze.num.iterations")
        dag = DAG("linkrank")
        for number in range(last + 1):
            step = _Iteration(ranks, nodes, number == 0, number == last)
            dag.add(Vertex(f"pass {number}", step, splits=run.results("nodes")))
            if number:
                route = (Movement.SCATTER_GATHER, lambda rows, _: rows["home"], "shares")
                dag.add(Edge(f"pass {number - 1}", f"pass {number}", *route))
        layouts = [part.result for part in context.run(dag).parts[f"pass {last}"]]
        ranks.publish(layouts, links.partitions)
        ranks.sweep()
    return run.counters


def _send_arcs(task: Task) -> None:
    links = scan(task).select("target", "source").unique().sort(pl.all()).collect()
    counts = _is_counted(task.shared.conf, links, "target", "source")
    task.write("targets", links.select(url=pl.col("target").unique()))
    # Hashes stand for URLs from here on; they need only agree within this run.
    arcs = links.select("source", pl.col("target").hash(), home=pl.lit(task.index, pl.UInt32), counts=counts)
    task.write("arcs", arcs)


def _store_share_of_graph(folder: Folder, task: Task) -> tuple[str, str]:
    """Files of this partition's pages and of the links from them, which go with the next sweep."""
    arcs = task.read("arcs", _ARCS).with_columns(degree=pl.len().over("source"))
    urls = pl.concat([task.read("targets", _NODES)["url"], arcs["source"].unique()]).unique().sort()
    task.counters.add("linkrank", "nodes", len(urls))
    task.counters.add("linkrank", "links", arcs.height)
    arcs = arcs.filter("counts").select("target", "home", "degree", id=pl.col("source").hash())
    nodes = pl.DataFrame({"url": urls, "id": urls.hash()})
    return folder.write_table("nodes", nodes, "lz4"), folder.write_table("arcs", arcs, "lz4")


@attrs.frozen
class _Iteration:
    ranks: Ranks
    nodes: int
    is_first: bool
    is_last: bool

    def __call__(self, task: Task) -> Layout | None:
        conf: Configuration = task.shared.conf
        nodes, arcs = map(self.ranks.folder.scan, task.split)
        damping = conf.get_float("link.analyze.damping.factor")
        received = task.read("shares", _SHARES).lazy().group_by("id").agg(pl.col("share").sum())
        score = 1 - damping + damping * (1 / self.nodes + pl.col("share").fill_null(0))
        if self.is_first:
            score = pl.lit(conf.get_float("link.analyze.initial.score"))
        nodes = nodes.join(received, on="id", how="left", maintain_order="left").with_columns(score=score)
        if self.is_last:
            rows = nodes.select("url", pl.col("score").cast(pl.Float32), deleted=False).collect()
            return {task.index: [self.ranks.store(rows)]}
        shares = arcs.join(nodes.select("id", "score"), on="id").group_by("home", id="target")
        task.write("shares", shares.agg(share=(pl.col("score") / pl.col("degree")).sum()).collect())
        return None


def scoreupdater(context: Context, graph: Folder) -> Counters:
    CrawlDb(context.folders.crawldb).require()
    if LinkDb(graph).require() and not Ranks(graph / "nodes").exists:
        raise StoreError(f"the web graph at {graph} has no scores yet; run cobnut linkrank")
    with reading(Ranks, graph / "nodes") as ranks, context.writing(context.folders.crawldb):
        db = CrawlDb(context.folders.crawldb)
        dag = DAG("scoreupdater").add(
            Vertex(
                "ranks", lambda task: task.write("ranks", scan(task).collect()), splits=partitions_of(ranks)
            ),
            Vertex("rescore", _rescore, splits=partitions_of([db])),
            Edge("ranks", "rescore", Movement.SCATTER_GATHER, "url"),
        )
        run = context.run(dag)
        if run.counters.value("scoreupdater", "rescored"):
            # Which of several duplicates is kept goes by score.
            db.publish((part.result for part in run.parts["rescore"]), dedup_rules=None)
        db.sweep()
    return run.counters


def _rescore(task: Task) -> Layout:
    db: CrawlDb = task.split[0]
    ranks = task.read("ranks", Ranks.schema).lazy().select("url", rank="score")
    clear = task.shared.conf.get_float("link.score.updater.clear.score")
    rows = scan(task).join(ranks, on="url", how="left").with_columns(pl.col("rank").fill_null(clear))
    rescored = pl.when(HAS_PAGE).then(db.generation + 1).otherwise("rescored")
    changed = (
        rows.filter(pl.col("rank") != pl.col("score")).with_columns(score="rank", rescored=rescored).collect()
    )
    task.counters.add("scoreupdater", "rescored", changed.height)
    return db.write(task.index, changed)
