"""Names what limits a crawl, by sharing out its time among whatever it was waiting for."""

from collections import defaultdict
from statistics import median
from typing import Any

import attrs
import polars as pl

from .history import History, Record, span
from .storage import Folder
from .store.segment import Segment
from .wording import many

_STEPS = {"round", "generate", "fetch", "parse", "updatedb", "invertlinks", "dedup", "index"}
_MOST_RUNS = 200
_ROUNDS_SAMPLED = 12
_TOO_SHORT = 2.0
_LARGE_ROUND = 1000
_BUSY_FETCHER = 300
"""Requests a second. From here on, response times are mostly the wait in the fetcher's own event loop."""
_LABELS = {
    "delay": "the delay between requests",
    "servers": "waiting for servers",
    "fetcher": "making requests",
    "parsing": "parsing",
    "indexing": "preparing pages for the index",
    "skew": "one long task",
    "overhead": "databases and start-up",
}

Cause = tuple[str, str]
"""Its kind, and for a plugin or an index writer the id."""


@attrs.frozen
class Diagnosis:
    cause: str
    """delay, servers, fetcher, plugin, parsing, index, indexing, skew, overhead, or none."""
    subject: str | None
    """The host, plugin or vertex at fault."""
    setting: str | None
    sentence: str
    seconds: dict[str, float]
    """Where the time went, the most first."""

    def __str__(self) -> str:
        return self.sentence


def diagnose(history: History, segments: Folder) -> Diagnosis | None:
    """Judges the latest command that fetched anything, with the steps that followed it."""
    runs: list[Record] = []
    command = None
    for id in reversed(history.ids()[-_MOST_RUNS:]):
        if command and not id.endswith(command):
            break
        if (run := history.get(id)) and run["state"] != "running" and run["name"].split()[0] in _STEPS:
            runs.append(run)
            command = command or (id.partition("-")[2] if run["counters"].value("fetcher") else None)
    return _Ledger(runs, segments).diagnosis() if command else None


def traffic(folder: Folder, key: str) -> pl.DataFrame:
    """What a segment asked of each `queue` or `origin`. Times are in seconds."""
    with folder.pinned():
        # A request for robots.txt is on no fetch list, and so names no queue.
        queue = pl.coalesce("queue", pl.col("queue").max().over("origin"), "origin")
        requests = Segment(folder).scan("fetch").with_columns(queue).filter("requested").group_by(key)
        return requests.agg(
            requests=pl.len(),
            elapsed=pl.col("elapsed").cast(pl.Int64).sum() / 1000,
            seconds=(pl.col("fetched_at").max() - (pl.col("fetched_at") - pl.col("elapsed")).min()) / 1000,
            crawl_delay=pl.col("crawl_delay").max().fill_null(0),
            penalty=pl.col("penalty").mean().fill_null(0),
            rendered=(pl.col("protocol") == "protocol-browser").any(),
            rested=(pl.col("rest_until") > 0).any(),
        ).collect()


def _holding_up(run: Record) -> dict[int, float]:
    """The seconds for which the run waited on each attempt. While a worker is idle, it waits on fetch."""
    attempts, seconds = run["attempts"], defaultdict[int, float](float)
    moments = [(a["started"] + lag, n) for n, a in enumerate(attempts) for lag in (0, a["seconds"])]
    running, before = set[int](), run["started"]
    for moment, number in sorted(moments):
        fetching = {n for n in running if attempts[n]["vertex"] == "fetch"}
        computing = running - fetching
        holding = fetching if fetching and len(computing) < run["settings"]["workers"] else computing
        for n in holding:
            seconds[n] += (moment - before) / len(holding)
        running ^= {number}
        before = moment
    return seconds


class _Ledger:
    def __init__(self, runs: list[Record], segments: Folder) -> None:
        self._runs = runs
        self._total = sum(run["seconds"] for run in runs)
        self._seconds = defaultdict[Cause, float](float)
        self._charges = defaultdict[str, list[tuple[float, dict[str, Any]]]](list)
        """By kind of cause, what it cost each run, and the facts of the matter."""
        fetches = sorted(((self._add_run(run), run) for run in runs), key=lambda entry: -entry[0])
        sampled = [(seconds, run) for seconds, run in fetches[:_ROUNDS_SAMPLED] if seconds]
        for seconds, run in sampled:
            weight = sum(seconds for seconds, _ in fetches) / sum(seconds for seconds, _ in sampled)
            self._add_fetch(run, traffic(segments / run["segment"], "queue"), seconds, weight)
        self._seconds["overhead", ""] = max(self._total - sum(self._seconds.values()), 0)

    def _charge(self, kind: str, seconds: float, facts: dict[str, Any]) -> None:
        self._seconds[kind, ""] += seconds
        self._charges[kind].append((seconds, facts))

    def _worst(self, kind: str) -> dict[str, Any]:
        """The facts of the costliest round, of the costliest queue if queues are at fault."""
        charges, queues = self._charges[kind] or [(0, {})], defaultdict[str, float](float)
        for seconds, facts in charges:
            queues[facts.get("queue", "")] += seconds
        facts = max(charges, key=lambda charge: (queues[charge[1].get("queue", "")], charge[0]))[1]
        return facts | {"is_alone": max(queues.values()) > 0.8 * sum(queues.values())}

    def _add_run(self, run: Record) -> float:
        """Charge all but fetching, and return what that took."""
        settings, held, fetching = run["settings"], _holding_up(run), 0.0
        for vertex in run["vertices"]:
            own = {n: a["seconds"] for n, a in enumerate(run["attempts"]) if a["vertex"] == vertex["name"]}
            left = seconds = sum(held[n] for n in own)
            if vertex["name"] == "fetch":
                fetching = seconds
            if vertex["name"] == "fetch" or not seconds:
                continue
            for plugin, spent in vertex["counters"].get("plugin_us", {}).items():
                if plugin not in settings["own_parsers"]:
                    share = min(seconds * spent / 1e6 / vertex["seconds"], left)
                    self._seconds["index" if plugin in settings["writers"] else "plugin", plugin] += share
                    left -= share
            *others, longest = sorted(own, key=own.__getitem__)
            usual = median(own[n] for n in others) if others and settings["workers"] > 1 else own[longest]
            if own[longest] > max(5 * usual, _TOO_SHORT):
                skewed = left * held[longest] / seconds
                self._charge("skew", skewed, {"of": vertex["name"], "longest": own[longest], "usual": usual})
                left -= skewed
            if vertex["name"] == "parse":  # far beyond its plugins' time, it is workers that are starting
                left = min(left, 20 * sum(vertex["counters"].get("plugin_us", {}).values()) / 1e6)
            if kind := {"parse": "parsing", "index": "indexing"}.get(vertex["name"]):
                self._charge(kind, left, settings)
        return fetching

    def _add_fetch(self, run: Record, queues: pl.DataFrame, seconds: float, weight: float) -> None:
        """A fetch lasts as long as its slowest queue, which either keeps its delay or awaits an answer."""
        if queues.is_empty():
            return
        settings, fetch = run["settings"], next(v for v in run["vertices"] if v["name"] == "fetch")
        queues = queues.with_columns(delay=pl.max_horizontal("crawl_delay", "penalty", settings["delay"]))
        slowest = queues.sort(pl.col("seconds") + pl.col("delay"), "queue").row(-1, named=True)
        length = slowest["seconds"] + slowest["delay"]
        idle = max(length - slowest["elapsed"] / settings["per_queue"], 0)
        delayed = idle if slowest["rested"] else min(idle, slowest["requests"] * slowest["delay"])
        # Twice, because a host that slows down is given up to as long again to recover.
        awaited = min(length - delayed, 2 * slowest["elapsed"])
        rate = queues["requests"].sum() / fetch["seconds"]
        is_full = queues["elapsed"].sum() > 0.8 * settings["in_flight"] * fetch["seconds"]
        facts = settings | slowest | {"base": settings["delay"]}
        facts |= {"rate": rate, "is_full": is_full}
        scale = weight * seconds / max(length, seconds)
        self._charge("delay", delayed * scale, facts)
        if rate > _BUSY_FETCHER and queues.height > 1:
            self._charge("fetcher", weight * seconds - delayed * scale, facts)
        else:
            self._charge("servers", awaited * scale, facts)

    def diagnosis(self) -> Diagnosis:
        ranked = sorted(self._seconds.items(), key=lambda entry: -entry[1])
        shares = {plugin or _LABELS[kind]: seconds for (kind, plugin), seconds in ranked if seconds >= 0.001}
        (kind, plugin), seconds = ranked[0]
        if self._total < _TOO_SHORT * (5 if kind == "overhead" else 1):
            sentence = f"Nothing has held this crawl up so far: its finished rounds took {span(self._total)}."
            return Diagnosis("none", None, None, sentence, shares)
        subject, limit, evidence, remedy, setting = self._explain(kind, plugin)
        share = f"{seconds / self._total:.0%} of {span(self._total)}"
        sentence = f"This crawl is limited by {limit} ({share}): {evidence}; {remedy.format(setting)}."
        return Diagnosis(kind, subject, setting, sentence, shares)

    def _explain(self, kind: str, plugin: str) -> tuple[str | None, str, str, str, str]:
        """The subject, the limit in words, the evidence, and the remedy with the setting that it names."""

        def total(group: str, name: str) -> int:
            return sum(run["counters"].value(group, name) for run in self._runs)

        facts = self._worst(kind)
        spent, items = f"it took {span(total('plugin_us', plugin) / 1e6)}", total("plugin_items", plugin)
        later = "set {} to false (--no-index) and run `cobnut index` once at the end"
        if kind == "indexing":
            return (
                None,
                _LABELS[kind],
                f"it made {many(total('indexer', 'indexed'), 'document')}",
                later,
                "crawl.index",
            )
        if kind == "index":
            evidence, remedy = f"{spent} for {many(items, 'call')}", f"speed up where it writes, or {later}"
            return plugin, f"the index writer {plugin}", evidence, remedy, "crawl.index"
        if kind == "plugin":
            evidence = f"{spent} for {many(items, 'item')}"
            remedy = "make it faster, add cores (dag.workers) or take it out of {}"
            return plugin, f"the plugin {plugin}", evidence, remedy, "plugin.includes"
        if kind in ("delay", "servers"):
            return facts["queue"], *(_of_delay(facts) if kind == "delay" else _of_servers(facts))
        if kind == "fetcher":
            evidence = f"each fetch task made {facts['rate']:,.0f} requests a second"
            return None, "the fetcher's own speed", evidence, "with cores to spare, raise {}", "fetcher.tasks"
        if kind == "skew":
            evidence = f"one task took {span(facts['longest'])} and most took {span(facts['usual'])}"
            remedy = "look for a huge page or host, and lower {}"
            setting = "http.content.limit" if facts["of"] == "parse" else "generate.max.count"
            return facts["of"], f"skew in {facts['of']}", evidence, remedy, setting
        if kind == "parsing":
            parser = max(facts["own_parsers"], key=lambda id: total("plugin_us", id), default=None)
            evidence = f"{many(total('parser', 'success'), 'page')} shared {many(facts['workers'], 'worker')}"
            evidence += f", and {parser} took {span(total('plugin_us', parser) / 1e6)}" if parser else ""
            return parser, "parsing", evidence, "with more cores, raise {}", "dag.workers"
        rounds = sum(bool(run["selected"]) for run in self._runs)
        pages = round(total("fetcher", "pages") / max(rounds, 1))
        evidence = f"it made {many(rounds, 'round')} of about {many(pages, 'page')}"
        if pages > _LARGE_ROUND:
            return None, "updating its databases", evidence, "with more cores, raise {}", "dag.workers"
        remedy = (
            "a round fetches only the URLs known at its start, up to {}, so more seeds make for fewer rounds"
        )
        return None, "the work between fetches", evidence, remedy, "crawl.top.n"


def _of_delay(facts: dict[str, Any]) -> tuple[str, str, str, str]:
    host = facts["queue"]
    whom, which = (host, "it") if facts["is_alone"] else ("each host", host)
    evidence = f"one round sent {many(facts['requests'], 'request')} to {which}, {span(facts['delay'])} apart"
    if facts["rested"] or facts["delay"] > facts["base"] + 0.001:
        is_robots = facts["crawl_delay"] >= facts["delay"] and not facts["rested"]
        how = "in its robots.txt" if is_robots else "by answering that it is overloaded"
        remedy = "that is obeyed, but a lower {} keeps other hosts from waiting for it"
        return f"the delay that {host} asks for {how}", evidence, remedy, "generate.max.count"
    setting = "fetcher.server.delay" if facts["per_queue"] == 1 else "fetcher.server.min.delay"
    return (
        f"the delay between requests to {whom}",
        evidence,
        "if it can bear more, lower {} (--delay)",
        setting,
    )


def _of_servers(facts: dict[str, Any]) -> tuple[str, str, str, str]:
    host, mean = facts["queue"], facts["elapsed"] / facts["requests"]
    if facts["rendered"]:
        evidence = f"a request to {host} took {span(mean)}, with its scripts"
        return "rendering in the browser", evidence, "render fewer pages, with {}", "browser.pattern"
    limit = "waiting for answers" if mean < 0.1 else "a slow server" if facts["is_alone"] else "slow servers"
    evidence = f"{host} took {span(mean)} to answer, asked {facts['per_queue']} at a time"
    if facts["is_full"]:
        return limit, evidence, "every connection was in use, so raise {}", "fetcher.threads.fetch"
    return limit, evidence, "if it can bear more, raise {} (--per-host)", "fetcher.threads.per.queue"
