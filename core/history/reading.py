"""Reads the runs of a crawl, which may be under way in another process."""

import os
import re
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson

from cobnut.core.storage import Folder
from cobnut.extension_points import Counters

Record = dict[str, Any]
"""One run, as docs/ui.md describes it."""

FORMAT = 1
_SILENT_SECONDS = 15
_IS_ID = re.compile(r"\d+-[0-9a-f]+").fullmatch
_DETAILS = ("vertices", "edges", "attempts")


def span(seconds: float) -> str:
    """A length of time, for people."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


class History:
    """Keep one, and it reads a run that has ended only once."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._summaries: dict[str, Record | None] = {}

    def ids(self) -> list[str]:
        """Oldest first. The runs of one command share what follows the dash."""
        return [id for name in self._folder.files() if _IS_ID(id := name.removesuffix(".json"))]

    def get(self, id: str) -> Record | None:
        """A whole run, or None if there is none or a power cut has left its file unreadable."""
        try:
            run: Record = orjson.loads(self._folder.get(f"{id}.json")) if _IS_ID(id) else {}
            if run["format"] != FORMAT:
                return None
            if run["state"] == "running" and _is_dead(run):
                run["state"] = "killed"
            return _with_totals(run)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def runs(self) -> list[Record]:
        """Every run without its vertices, edges and attempts, each with its `number` and a `title`."""
        ids, known = self.ids(), self._summaries
        unread = [id for id in ids if not (run := known.get(id)) or run["state"] in ("running", "killed")]
        with ThreadPoolExecutor(8) as threads:  # for a folder that is far away
            known.update(zip(unread, threads.map(self._summary, unread), strict=True))
        runs, rounds = [], dict[str, int]()
        for number, run in enumerate(filter(None, map(known.get, ids)), 1):
            title = run["name"]
            if run["segment"] and run["state"] == "done" and not run["selected"]:
                title = "nothing due"
            elif run["segment"]:
                title = f"{title.split()[0]} {rounds.setdefault(run['segment'], len(rounds) + 1)}"
            runs.append(run | {"number": number, "title": title})
        return runs

    def _summary(self, id: str) -> Record | None:
        run = self.get(id)
        return run and {name: value for name, value in run.items() if name not in _DETAILS}


def _is_dead(run: Record) -> bool:
    host, process = run["process"]
    if host == socket.gethostname():
        try:
            os.kill(process, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return bool(time.time() - run["updated"] > _SILENT_SECONDS)


def _with_totals(run: Record) -> Record:
    counters = run["counters"] = Counters(run["counters"])
    busy, done, started = dict[str, float](), Counter[str](), Counter[str]()
    for attempt in run["attempts"]:
        vertex = attempt["vertex"]
        attempt["seconds"] = max((attempt["ended"] or run["updated"]) - attempt["started"], 0)
        busy[vertex] = busy.get(vertex, 0) + attempt["seconds"]
        done[vertex] += bool(attempt["ended"] and not attempt["error"] and not attempt.get("superseded"))
        started[vertex] += 1
    for vertex in run["vertices"]:
        name = vertex["name"]
        vertex.update(seconds=busy.get(name, 0), attempts=started[name], tasks_done=done[name])
    return run | {
        "seconds": max(run["updated"] - run["started"], 0),
        "selected": counters.value("generator", "urls_selected"),
        "pages": counters.value("fetcher", "pages"),
        "errors": counters.value("errors"),
        "failures": sum(attempt["error"] not in (None, "aborted") for attempt in run["attempts"]),
    }


def plugin_costs(counters: Counters) -> list[dict[str, Any]]:
    """What each plugin was given and did, the costliest first. A protocol's time is not counted."""
    costs = [
        {"plugin": plugin, "seconds": counters.value("plugin_us", plugin) / 1e6}
        | {kind: counters.value(f"plugin_{kind}", plugin) for kind in ("items", "drops", "failures")}
        for plugin in sorted(counters.get("plugin_items", {}))
    ]
    return sorted(costs, key=lambda cost: -counters.value("plugin_us", str(cost["plugin"])))
