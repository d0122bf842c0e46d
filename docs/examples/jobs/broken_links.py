"""Prints, for each host, its pages with broken links and those links: python broken_links.py DIR [ENGINE]"""

import sys

import polars as pl

from cobnut.core import Crawler
from cobnut.core.dag import DAG, Edge, Movement, Vertex


def gone(urls):
    return urls.filter(pl.col("status") == "db_gone").select(target="url")


def by_page(task):
    dead = task.read("gone", {"target": pl.String})  # every task has all of the small side
    broken = task.read("links", {"source": pl.String, "target": pl.String}).join(dead, on="target")
    pages = broken.group_by("source").agg(links=pl.col("target").n_unique())
    task.write("by_page", pages.select("links", host=pl.col("source").str.extract("//([^/]+)"), pages=1))


def total(rows):
    return rows.group_by("host").agg(pl.col("pages", "links").sum())


def by_host(task):
    return total(task.read("by_page"))


folder, engine = [*sys.argv[1:], "local"][:2]
with Crawler(folder, settings={"dag.engine": engine}) as crawler:
    dag = DAG("broken links").add(
        crawler.source("links"),
        crawler.source("urls", gone, name="gone"),
        Vertex("by_page", by_page),
        Vertex("by_host", by_host, skip_idle=True),
        Edge("gone", "by_page", Movement.BROADCAST),
        Edge("links", "by_page", Movement.SCATTER_GATHER, "source"),
        Edge("by_page", "by_host", Movement.SCATTER_GATHER, "host", combiner=total),
    )
    for hosts in crawler.run(dag).results("by_host"):
        for host, pages, links in hosts.sort("host").iter_rows():
            print(host, pages, links)
