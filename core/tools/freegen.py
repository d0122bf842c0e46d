"""Makes a fetch list of given URLs, with no crawl database."""

import polars as pl

from cobnut.core.gate import Gate
from cobnut.core.scope import roots_of
from cobnut.core.steps.context import Context
from cobnut.core.steps.generate import new_segment, with_queues
from cobnut.core.steps.seeds import Seeds, chunks
from cobnut.core.steps.tables import score_each
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.store.hostdb import HostDb
from cobnut.core.store.segment import LIST, now_ms
from cobnut.extension_points import ConfigError

from .passes import Vetting, log, undone_on_failure

_MOST_LISTED = 100


def freegen(context: Context, seeds: Seeds, vetting: Vetting) -> str:
    conf, gate, now = context.conf, context.runtime.service(Gate), now_ms()
    urls: dict[str, None] = {}
    rejected = 0
    for chunk in chunks(seeds):
        lines = chunk.read().sort("line")
        verdicts = gate.admit(
            lines["url"].to_list(), "inject", normalize=vetting.normalize, filter=vetting.filter
        )
        for at, reason in sorted(verdicts.refusals.items())[: max(_MOST_LISTED - rejected, 0)]:
            log.warning("%s:%d: %s", chunk.name, lines["line"][at], reason)
        rejected += len(verdicts.refusals)
        urls |= dict.fromkeys(url for at, url in enumerate(verdicts.urls) if at not in verdicts.refusals)
    if not urls:
        raise ConfigError(f"no URL is left: {rejected} rejected" if rejected else "the input holds no URL")
    if rejected > _MOST_LISTED:
        log.warning("%d more lines were rejected", rejected - _MOST_LISTED)
    interval = conf.get_int("db.fetch.interval.default")
    rows = pl.DataFrame({"url": list(urls)}).with_columns(due=now, interval=interval, seed=True)
    rows = score_each(context.runtime, "injected_score", CrawlDb.new_rows(rows))
    mode = conf.get_choice("crawl.scope")
    segment = new_segment(context, CrawlDb(context.folders.crawldb))
    with undone_on_failure(segment.folder), context.folders.hostdb.pinned():
        tables = {
            # Any of these pages may be stored already, with links that the new version replaces.
            "list": with_queues(rows, conf).with_columns(stored=True).select(list(LIST)),
            "roots": roots_of(rows.lazy(), mode).collect(),
            "hosts": HostDb(context.folders.hostdb).lookup(rows["origin"].unique()),
        }
        files = {name: segment.folder.write_table(name, table) for name, table in tables.items()}
        segment.commit(generated_at=now, size=rows.height, scope=mode, roots_id=files["roots"], files=files)
    return str(segment.folder)
