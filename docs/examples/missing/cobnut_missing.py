"""Records the URLs that answer 404, and adds `cobnut missing DIR` to list them."""

import logging
from pathlib import Path

from cobnut.extension_points import Command, Edge, Movement, Vertex, hookimpl


def find_missing(task):  # runs in a worker
    urls = task.read("results").filter(code=404)["url"].to_list()
    task.counters.add("missing", "urls", len(urls))
    return urls


@hookimpl
def cobnut_extend_round(dag, folder):
    def keep(parts):  # runs in the driver
        with Path(folder, "missing.txt").open("a", encoding="utf-8") as file:
            file.writelines(f"{url}\n" for part in parts for url in part.result or ())

    dag.add(
        Vertex("missing", find_missing, skip_idle=True, on_finish=keep),
        Edge("parse", "missing", Movement.BROADCAST, channel="results"),
    )
    if "updatedb" in dag.vertices:  # so that the round does not count as done without this vertex
        dag.add(Edge("missing", "updatedb", Movement.BROADCAST, channel="done"))


@hookimpl
def cobnut_round_finished(report):
    if count := report.counters.value("missing"):
        logging.getLogger("cobnut").info("round %d: %d missing", report.number, count)


def show(options):
    for url in sorted(set(Path(options.folder, "missing.txt").read_text(encoding="utf-8").splitlines())):
        print(url)


@hookimpl
def cobnut_commands():
    return [Command("missing", "List the URLs that answered 404.", show, lambda p: p.add_argument("folder"))]
