"""Writes the embedded index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote

from cobnut.extension_points import Document, IndexTarget, IndexWriter, host_of, path_of, site_of

from ..values import leaves, to_text
from .schema import location, open_index, schema, spaced, translating_errors

if TYPE_CHECKING:
    import tantivy

_MEMORY = 64_000_000
_OWN_FIELD = ("title", "content", "anchor")
_NOT_PROSE = frozenset(
    "id url host domain segment digest boost tstamp date lastModified contentLength contentType type lang "
    "inlinks outlinks binaryContent".split()  # noqa: SIM905
)


class LocalIndexWriter(IndexWriter):
    """Keeps the index that `cobnut search` reads."""

    _writer: tantivy.IndexWriter | None = None

    def open(self, target: IndexTarget) -> None:
        self._path = location(target.folder)
        with translating_errors("write", self._path):
            self._path.mkdir(parents=True, exist_ok=True)
            self._writer = open_index(self._path).writer(_MEMORY, num_threads=1)
            # A run that was killed leaves files under names that this one will choose again.
            self._writer.garbage_collect_files()

    def write(self, document: Document) -> None:
        from tantivy import Document as Entry

        assert self._writer
        texts = {
            name: [spaced(to_text(value)) for value in leaves(values)]
            for name, values in document.fields.items()
            if name not in _NOT_PROSE
        }
        own = {name: texts.pop(name, []) for name in _OWN_FIELD}
        entry = Entry.from_dict(
            {
                **own,
                "id": document.id,
                "url": spaced(unquote(path_of(document.id))),
                "label": list(_labels(document)),
                "boost": float(document.boost),
                "other": [text for values in texts.values() for text in values],
                "fields": {name.lower(): values for name, values in texts.items()},
            },
            schema(),
        )
        self.delete(document.id)
        with translating_errors("write", self._path):
            self._writer.add_document(entry)

    def delete(self, url: str) -> None:
        assert self._writer
        self._writer.delete_documents_by_term("id", url)

    def commit(self) -> None:
        assert self._writer
        with translating_errors("write", self._path):
            self._writer.commit()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(ValueError):  # a merge that fails loses nothing, and the next commit starts it anew
                writer.wait_merging_threads()


def _labels(document: Document) -> Iterator[str]:
    """What `site:`, `type:` and `lang:` match."""
    yield f"site:{site_of(document.id)}"
    names = host_of(document.id).split(".")
    yield from (f"site:{'.'.join(names[start:])}" for start in range(len(names)))
    for media_type in document.fields.get("contentType", ()):
        yield from (f"type:{name}" for name in (media_type, *str(media_type).split("/")))
    for language in document.fields.get("lang", ()):
        tag = str(language).lower()
        yield from (f"lang:{tag}", f"lang:{tag.partition('-')[0]}")
