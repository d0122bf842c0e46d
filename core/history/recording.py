"""Writes a run's file, anew each second while it lasts, so that another process can follow it."""

import logging
import os
import re
import socket
import threading
import time
from functools import cached_property
from typing import Any

import attrs
import orjson

from cobnut.core.dag import Attempt, Run
from cobnut.core.steps.context import Context
from cobnut.extension_points import DAG, Counters, IndexWriter, Parser

from .reading import FORMAT, Record

log = logging.getLogger("cobnut")

_FIRST_BEAT, _BEAT = 0.25, 1.0
_MOST_SAMPLES = 120
_ONLY_READ = ("preview", "read", "readseg", "dump")
"""The DAGs of the commands that promise to change nothing."""
_OF_ATTEMPT = [field.name for field in attrs.fields(Attempt) if field.name != "pending"]
_SECRET_NAME = re.compile(r"password|secret|token|credential", re.IGNORECASE)
_USERINFO = re.compile(r"(?<=://)[^/\s]*@")


def edges_of(dag: DAG) -> list[dict[str, Any]]:
    return [
        {"source": edge.source, "target": edge.target, "channel": edge.channel}
        | {"movement": edge.movement.value, "pipelined": edge.pipelined}
        for edge in dag.edges
    ]


class Recorder:
    """Listens to the executor. A thread does the writing, since a task or a commit can hold up the driver."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._command = os.urandom(4).hex()
        self._beating: tuple[threading.Thread, threading.Event] | None = None
        self._samples: list[tuple[float, int, int]] = []
        self._has_crawl = self._has_warned = False

    def __call__(self, run: Run) -> None:
        if run.dag.name.partition(" ")[0] in _ONLY_READ:
            return
        if run.ended is None:
            if not self._beating:
                ended = threading.Event()
                self._beating = threading.Thread(target=self._beat, args=(run, ended), daemon=True), ended
                self._beating[0].start()
            return
        if self._beating:
            (thread, ended), self._beating = self._beating, None
            ended.set()
            thread.join()
        self._write(run)
        self._samples = []

    def _beat(self, run: Run, ended: threading.Event) -> None:
        pause = _FIRST_BEAT
        while not ended.wait(pause):
            self._write(run)
            pause = _BEAT

    def _write(self, run: Run) -> None:
        folders = self._context.folders
        try:
            # Without a crawl database, a step command's root is just some folder beside its arguments.
            self._has_crawl = self._has_crawl or bool((folders.crawldb / "manifest").files())
            # The first inject makes the database only after its DAG has ended.
            if self._has_crawl or (run.ended and run.counters.value("injector", "urls_injected")):
                record = self._record(run)
                folders.history.put(f"{record['id']}.json", orjson.dumps(record), durable=False)
        except Exception as error:
            if not self._has_warned:
                log.warning("This run goes on, but is missing from the history: %s", error)
            self._has_warned = True

    def _record(self, run: Run) -> Record:
        now, counters, attempts = run.ended or time.time(), Counters().merge(run.counters), list(run.attempts)
        if len(self._samples) >= _MOST_SAMPLES:
            del self._samples[::2]
        self._samples.append((now, counters.value("fetcher", "pages"), counters.value("errors")))
        counted = {name: Counters.total(p.counters for p in run.parts.get(name, ())) for name in run.tasks}
        for attempt in attempts:
            if attempt.ended is None:
                counted[attempt.vertex].merge(attempt.pending)
        fetch = run.dag.vertices.get("fetch")
        return {
            "format": FORMAT,
            "id": f"{int(run.started * 1e6)}-{self._command}",
            "name": run.dag.name,
            "segment": fetch and fetch.outputs.get("fetch", "").rpartition("/")[2],
            "process": [socket.gethostname(), os.getpid()],
            "started": run.started,
            "updated": now,
            "state": "running" if run.ended is None else "failed" if run.error else "done",
            "error": self._without_secrets(run.error),
            "settings": self._settings,
            "counters": counters,
            "samples": self._samples,
            "vertices": [
                {"name": name, "tasks": tasks, "done": name in run.finished, "counters": counted[name]}
                for name, tasks in run.tasks.items()
            ],
            "edges": [
                edge | {"records": run.edge_rows.get(number, 0), "bytes": run.edge_bytes.get(number, 0)}
                for number, edge in enumerate(edges_of(run.dag))
            ],
            "attempts": [
                {name: getattr(a, name) for name in _OF_ATTEMPT} | {"error": self._without_secrets(a.error)}
                for a in attempts
            ],
        }

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """What a reader needs to judge the run, and cannot take from its own configuration."""
        from cobnut.core.fetching.policy import base_delay

        conf, extensions = self._context.conf, self._context.runtime.registry.extensions
        return {
            "engine": conf["dag.engine"],
            "workers": self._context.executor.engine.slots,
            "delay": base_delay(conf),
            "per_queue": conf.get_int("fetcher.threads.per.queue"),
            "in_flight": conf.get_int("fetcher.threads.fetch"),
            "writers": [e.source.id for e in extensions if issubclass(e.kind, IndexWriter)],
            "own_parsers": [
                e.source.id for e in extensions if issubclass(e.kind, Parser) and e.source.package == "cobnut"
            ],
        }

    def _without_secrets(self, text: str | None) -> str | None:
        """An error may quote a password, a token, or a URL that holds one."""
        if not text:
            return None
        conf = self._context.conf
        secret = {name for name, setting in conf.settings.items() if setting.secret}
        values = {conf[name] for name in conf.values if name in secret or _SECRET_NAME.search(name)}
        for value in sorted(values - {""}, key=len, reverse=True):
            text = text.replace(value, "***")
        return _USERINFO.sub("***@", text).encode(errors="replace").decode()
