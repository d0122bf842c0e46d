"""Ray beside the local engine, and the costs that docs/cluster.md projects from.

Run it as root. Name `crawl`, `urls` or `driver` to run only that part.
"""

import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # where `cluster` is the tests' package

import polars as pl
from cluster import Cluster, in_testweb
from measure import COBNUT, _family, measure, row
from scale import write_seeds

from cobnut.core import Crawler
from cobnut.core.dag import DAG, Edge, Executor, Movement, Vertex

WEB = ("--sites", "postgres,python,sqlite,git,apache", "--mirrors", "4")


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def cpu_seconds(pid, until):
    """What a process and its descendants use until the event is set. They are not ours to wait for."""

    def look():
        for member in _family(pid):
            with suppress(OSError):
                fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
                ticks[member] = int(fields[11]) + int(fields[12])
        return sum(ticks.values())

    ticks = {}
    before = look()
    while not until.wait(0.25):
        look()
    return (look() - before) / os.sysconf("SC_CLK_TCK")


def crawl(work, seeds, head):
    costs = {}
    for engine in ("local", "ray"):
        command = ["crawl", "-s", seeds, work / engine, "--delay", 0, "--per-host", 8, "--engine", engine]
        with ThreadPoolExecutor() as threads:
            on_the_node = threads.submit(cpu_seconds, head.pid, ended := threading.Event())
            try:
                costs[engine] = measure(*COBNUT, *command)
            finally:
                ended.set()
        costs[engine].cpu += on_the_node.result() * (engine == "ray")
    with Crawler(work / "local") as local, Crawler(work / "ray") as ray:
        urls = {datum.url: datum.status for datum in local.urls()}
        assert urls == {datum.url: datum.status for datum in ray.urls()}
        pages = sum(1 for _ in local.pages())
    for kind in ("wall", "cpu"):
        ours, theirs = (getattr(costs[engine], kind) for engine in ("ray", "local"))
        facts = f"{ours:.1f} s against {theirs:.1f} s, {pages:,} pages"
        row(f"Ray's {kind} time over the local engine's", "1.5", f"{ours / theirs:.2f} ({facts})")
    row("CPU for a page, indexed", "", f"{costs['local'].cpu / pages * 1000:.1f} ms")
    row("crawldb, for a URL of that crawl", "", f"{size(work / 'local/crawldb') / len(urls):,.0f} bytes")
    for store in ("segments", "linkdb", "index"):
        row(f"{store}, for a page", "", f"{size(work / 'local' / store) / pages:,.0f} bytes")


def urls(work, count=2_000_000):
    db, seeds = work / "urls/crawldb", write_seeds(work / "many.txt", count)
    costs = {"inject": measure(*COBNUT, "inject", db, seeds)}
    row("crawldb, for a URL that is not fetched", "", f"{size(db) / count:,.0f} bytes")
    costs["generate"] = measure(*COBNUT, "generate", db, work / "urls/segments", "-topN", 50_000)
    for step, cost in costs.items():
        row(f"CPU of {step}, for a URL", "", f"{cost.cpu / count * 1e6:.1f} µs")


def driver(work):
    def scatter(task):
        task.write("map", pl.select(key=pl.int_range(10_000).hash(task.index)))

    dags = {
        "a task that does nothing": DAG("idle").add(Vertex("map", lambda task: None, 2000)),
        "a task of a shuffle of 500 parts into 64": DAG("shuffle").add(
            Vertex("map", scatter, 500),
            Vertex("reduce", lambda task: task.read("map").height, 64),
            Edge("map", "reduce", Movement.SCATTER_GATHER, "key"),
        ),
    }
    for engine in ("local", "ray"):
        with Executor(engine) as executor:
            executor.run(DAG("start").add(Vertex("start", lambda task: None)), str(work))
            for name, dag in dags.items():
                before = time.process_time()
                tasks = len(executor.run(dag, str(work)).attempts)
                cost = (time.process_time() - before) / tasks * 1000
                row(f"Driver's CPU on {engine}, for {name}", "", f"{cost:.2f} ms")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["crawl", "urls", "driver"]
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        in_testweb(*WEB) as (seeds, _),
        Cluster(Path(folder), cpus=len(os.sched_getaffinity(0))) as cluster,
    ):
        os.environ.update(cluster.variables)
        if "crawl" in parts:
            crawl(Path(folder), seeds, cluster.nodes["head"])
        if "urls" in parts:
            urls(Path(folder))
        if "driver" in parts:
            driver(Path(folder))
