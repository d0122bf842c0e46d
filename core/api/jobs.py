"""Running your own DAGs over a crawl's data."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from cobnut.extension_points import DAG, ConfigError, Edge, Movement, Part, Vertex

from .base import CrawlerBase

if TYPE_CHECKING:
    import polars as pl

    from cobnut.core.dag import Run
    from cobnut.core.steps.sources import Transform


class Jobs(CrawlerBase):
    def source(self, what: str, map: Transform | None = None, *, name: str | None = None) -> Vertex:
        """A vertex that reads pages, urls or links, and writes them, through `map`, to its own channel."""
        from cobnut.core.steps.sources import Source

        return Vertex(name or what, Source(what, name or what, map))

    def run(self, dag: DAG) -> Run:
        """Run a DAG on the crawl's engine. It sees the crawl as it was at the start, even during a crawl."""
        from cobnut.core.steps.sources import with_sources

        scratch = self.folders.root / "scratch"
        with self.folders.crawldb.pinned(), self.folders.linkdb.pinned():
            ready = with_sources(dag, self.folders)
            if not scratch.is_pinned():  # what is there was left by a job that was killed
                scratch.delete_all()
            scratch.put("jobs", b"", durable=False)
            with scratch.pinned():
                return self.context.run(ready, scratch)

    def map_reduce(
        self,
        what: str,
        map: Transform,
        reduce: Transform,
        *,
        key: str | Callable[[pl.DataFrame, int], pl.Series],
        combine: Transform | None = None,
    ) -> pl.DataFrame:
        """`map` gets frames of pages, urls or links. `reduce` gets all mapped rows of some of the keys."""
        import polars as pl

        from cobnut.core.steps.sources import reduce_task

        dag = DAG("map_reduce").add(
            self.source(what, map, name="map"),
            Vertex("reduce", partial(reduce_task, "map", reduce), skip_idle=True),
            Edge("map", "reduce", Movement.SCATTER_GATHER, key, combiner=combine),
        )
        frames = [part.result for part in self.run(dag).parts["reduce"]]
        return pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame()

    def rerun(self, task: str, *, own_settings: bool = False) -> list[Part]:
        """Run the task that last used up its attempts, in this thread. What it raises comes through.

        It has the configuration and plugins that it had then, or with `own_settings` those of this crawler.
        """
        from cobnut.core.dag.rerun import load, run_alone

        kept = {file.name: file for file in self.context.failures.glob("*")}
        if task not in kept:
            hint = f"the last to fail was {', '.join(kept)}" if kept else "none has failed on this machine"
            raise ConfigError(f"no task {task} of {self.folders.root} is kept; {hint}")
        assignment, runtime = load(kept[task])
        runtime = self.context.runtime if own_settings else runtime
        # A fetch or an index must not run beside a crawl's.
        with self.context.writing(self.folders.crawldb):
            try:
                return run_alone(assignment, runtime)
            finally:
                runtime.close()
