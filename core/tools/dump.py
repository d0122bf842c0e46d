"""Unpacks segments into the files that were served."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from hashlib import md5, sha256
from pathlib import Path
from posixpath import splitext
from typing import Any

import orjson
import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.segment import IS_RESULT, Outcome, Segment, StoredPart
from cobnut.extension_points import ConfigError, Counters, host_of

from .passes import log
from .tree import Tree, path_for, safe_name

HAS_BODY = IS_RESULT & (pl.col("outcome") == Outcome.SUCCESS.value)


def stored_parts(folder: Folder) -> Iterator[tuple[Segment, StoredPart]]:
    with folder.pinned():
        segment = Segment(folder).require()
        for part in segment.parts:
            yield segment, part


def require_sound(folders: Sequence[Folder]) -> None:
    """Open every file of responses, so that damage shows before anything is written."""
    for folder in folders:
        for segment, part in stored_parts(folder):
            segment.scan("fetch", [part]).select(pl.len()).collect()


def _stem_and_extension(url: str) -> tuple[str, str]:
    stem, extension = splitext(path_for(url.partition("?")[0]).rpartition("/")[2])
    return stem[:32], extension[:6] or ".html"


def _flat(url: str) -> str:
    return f"{md5(url.encode(), usedforsecurity=False).hexdigest()}_{''.join(_stem_and_extension(url))}"


def _reversed(url: str) -> str:
    labels = [safe_name(label) for label in reversed(host_of(url).split(".")) if label]
    return "/".join([*labels, sha256(url.encode()).hexdigest().upper() + _stem_and_extension(url)[1]])


_LAYOUTS = {"tree": path_for, "flat": _flat, "reversed": _reversed}


def dump(segments: Sequence[Folder], output: Path | None, types: Collection[str], layout: str) -> Counters:
    if layout not in _LAYOUTS:
        raise ConfigError(f"no layout {layout!r}; choose from {', '.join(_LAYOUTS)}")
    wanted = [kind.strip().lower() for kind in types]
    counters = Counters()

    def records(folder: Folder, *columns: str) -> Iterator[tuple[Any, ...]]:
        for segment, part in stored_parts(folder):
            rows = segment.scan("fetch", [part]).filter(HAS_BODY)
            rows = rows.filter(pl.col("content_type").is_in(wanted)) if wanted else rows
            yield from rows.select(columns).collect().iter_rows()

    def versions() -> Iterator[tuple[str, int]]:
        for folder in segments:
            for url, time, kind in records(folder, "url", "fetched_at", "content_type"):
                counters.add("stored", kind)
                yield url, time

    with closing(Tree(output or Path(), versions(), _LAYOUTS[layout])) as tree:
        for folder in segments if output else ():
            urls = {}
            for url, time, body, truncated in records(folder, "url", "fetched_at", "body", "truncated"):
                if name := tree.write(url, time, body or b""):
                    urls[name] = url
                    counters.add("truncated", truncated, bool(truncated))
            if urls:
                tree.put(f"{folder.name}_filenameToUrl.json", orjson.dumps(urls, option=orjson.OPT_INDENT_2))
    for kind in sorted(set(wanted) - set(counters.get("stored", ()))):
        log.warning("No body has the type %s; -mimeStats lists the types, such as application/pdf", kind)
    counters.add("dump", "files", tree.written)
    return counters
