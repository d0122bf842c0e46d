"""The sitemap step: rounds that fetch nothing but sitemaps."""

import polars as pl

from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.extension_points import Counters

from .context import Context
from .crawl import Crawl
from .inject import Injection, inject
from .seeds import Seeds, chunks

_BARE_HOST = r"^(https?://[^/?#]+)/?$"


def read_sitemaps(context: Context, sitemaps: Seeds) -> Counters:
    """A host stands for its /sitemap.xml. Asking for that reads its robots.txt, which names the others."""
    folders = context.folders
    if sitemaps:
        urls = pl.concat(
            [pl.Series("url", [], pl.String), *(chunk.read()["url"] for chunk in chunks(sitemaps))]
        )
    else:
        seeds = CrawlDb(folders.crawldb).require().scan_all().filter("seed").select("origin")
        origins = pl.concat([seeds, HostDb(folders.hostdb).scan_all().select("origin")]).unique()
        urls = origins.filter(pl.col("origin").str.contains(_BARE_HOST)).collect(engine="streaming")["origin"]
    options = Injection(sitemaps=True, as_seeds=bool(sitemaps))
    inject(context, urls.str.replace(_BARE_HOST, "$1/sitemap.xml").unique().sort().to_list(), options)
    return Counters.total(
        report.counters for report in Crawl(context, None, refresh=True, only_sitemaps=True).run()
    )
