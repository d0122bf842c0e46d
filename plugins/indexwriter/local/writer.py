"""Writes the embedded index."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote

from cobnut.extension_points import Document, IndexTarget, IndexWriter, host_of, path_of, site_of

from ..values import leaves, to_text
from .schema import GAP, location, open_index, respelled, schema, spaced, translating_errors

if TYPE_CHECKING:
    import tantivy

_MEMORY = 64_000_000
_OWN_FIELD = ("title", "content", "anchor")
_NOT_PROSE = {
    *("id", "url", "host", "domain", "segment", "digest", "boost", "tstamp", "date", "lastModified"),
    *("contentLength", "contentType", "type", "lang", "inlinks", "outlinks", "binaryContent"),
}
_SITE_DEPTH = 12


class LocalIndexWriter(IndexWriter):
    """Keeps the index that `cobnut search` reads."""

    _writer: tantivy.IndexWriter | None = None

    def open(self, target: IndexTarget) -> None:
        self._path = location(target.folder)
        self._refused: dict[str, str] = {}
        with translating_errors("write", self._path):
            self._path.mkdir(parents=True, exist_ok=True)
            self._writer = open_index(self._path).writer(_MEMORY, num_threads=1)
            # A run that was killed leaves files under names that this one will choose again.
            self._writer.garbage_collect_files()

    def write(self, document: Document) -> None:
        assert self._writer
        try:
            entry = _entry(document)
        except (
            ValueError,
            TypeError,
            RecursionError,
        ) as error:  # such as half a surrogate pair from a filter
            self._refused[document.id] = str(error)
            return
        self.delete(document.id)
        with translating_errors("write", self._path):
            self._writer.add_document(entry)

    def delete(self, url: str) -> None:
        assert self._writer
        self._writer.delete_documents_by_term("id", url)

    def commit(self) -> dict[str, str]:
        assert self._writer
        with translating_errors("write", self._path):
            self._writer.commit()
        return self._refused

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(ValueError):  # a merge that fails loses nothing, and the next commit starts it anew
                writer.wait_merging_threads()


def _entry(document: Document) -> tantivy.Document:
    from tantivy import Document as Entry

    texts = {
        name: [spaced(to_text(value)) for value in leaves(values)]
        for name, values in document.fields.items()
        if name not in _NOT_PROSE
    }
    own = {name: texts.pop(name, []) for name in _OWN_FIELD}
    plainly = [
        word for values in own.values() for text in values for word in respelled(text.replace(GAP, ""))
    ]
    values = {
        **own,
        "id": document.id,
        "url": spaced(unquote(path_of(document.id))),
        "label": list(_labels(document)),
        "boost": float(document.boost) if math.isfinite(document.boost) else 0.0,
        "other": [text for values in texts.values() for text in values] + plainly,
        "fields": {name.lower(): values for name, values in texts.items()},
    }
    return Entry.from_dict(values, schema())


def _labels(document: Document) -> Iterator[str]:
    """What `site:`, `type:` and `lang:` match."""
    steps = (site_of(document.id) + path_of(document.id)).lower().partition("?")[0].split("/")[:_SITE_DEPTH]
    yield from (f"site:{'/'.join(steps[: end + 1])}" for end in range(len(steps)))
    names = host_of(document.id).split(".")
    yield from (f"site:{'.'.join(names[start:])}" for start in range(len(names)))
    for media_type in document.fields.get("contentType", ()):
        yield from (f"type:{name}" for name in (media_type, *str(media_type).split("/")))
    for language in document.fields.get("lang", ()):
        tag = str(language).lower()
        yield from (f"lang:{tag}", f"lang:{tag.partition('-')[0]}")
