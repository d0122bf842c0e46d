"""Prints the ten most common words in a crawl: python word_count.py DIR [ENGINE]"""

import sys

import polars as pl

from cobnut.core import Crawler


def words(pages):
    found = pages.select(word=pl.col("text").str.to_lowercase().str.extract_all(r"\w+"))
    return found.explode("word").drop_nulls().with_columns(count=1)


def total(rows):
    return rows.group_by("word").agg(pl.col("count").sum())


folder, engine = [*sys.argv[1:], "local"][:2]
with Crawler(folder, settings={"dag.engine": engine}) as crawler:
    counts = crawler.map_reduce("pages", words, total, key="word", combine=total)
for word, count in counts.sort("count", "word", descending=[True, False]).head(10).iter_rows():
    print(word, count)
