"""The embedded index's fields and its idea of a word, shared by the writer and the searcher."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cobnut.extension_points import LockedError, StoreError

if TYPE_CHECKING:
    import tantivy

WEIGHTS = {"title": 2.0, "anchor": 1.0, "url": 0.5, "content": 1.0, "other": 0.5}
"""The fields in which a word is looked for, and what a match in each is worth."""

GAP = "\x1f"
"""Put between the characters of scripts that are written without spaces, and taken out for display."""

# Thai and Lao, Myanmar, Khmer, kana, Han, Hangul. Text, so that it is compiled only when needed.
_UNSPACED = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]+"
)
# What tantivy's filters leave unlike: İ, ё, Greek, Hebrew and Arabic vowels, narrow kana, the soft hyphen.
_VARYING = "[İЁё\u0370-\u03ff\u1f00-\u1fff\u0591-\u05c7\u0640\u064b-\u0652\uff66-\uff9f\xad]+"
_MARKS = "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0652\xad]"
_ASCII = bytes(range(128))


def _holds(pattern: str, text: str) -> bool:
    """Most text is ASCII but for a few marks, and dropping bytes is ten times as fast as a pattern."""
    return not text.isascii() and bool(re.search(pattern, text.encode().translate(None, _ASCII).decode()))


def plain(text: str) -> str:
    """The spelling in which the varying ones meet."""
    return re.sub(
        _VARYING, lambda run: re.sub(_MARKS, "", unicodedata.normalize("NFKD", run[0].casefold())), text
    )


def respelled(text: str) -> list[str]:
    """The plain spelling of each word that has another. The text keeps its own, for snippets."""
    words = filter(re.compile(_VARYING).search, dict.fromkeys(text.split())) if _holds(_VARYING, text) else ()
    return [spaced(other) for word in words if (other := plain(word)).lower() != word.lower()]


def spaced(text: str) -> str:
    """Text for the analyzer. Each CJK character becomes a word, so that a CJK word is found as a phrase."""
    text = unicodedata.normalize("NFC", text)
    if not _holds(_UNSPACED, text):
        return text
    pieces = re.split(f"({_UNSPACED})", text)
    pieces[1::2] = map(GAP.join, pieces[1::2])
    return GAP.join(pieces)


@cache
def analyzer() -> tantivy.TextAnalyzer:
    from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (Filter.remove_long(130), Filter.lowercase(), Filter.ascii_fold()):
        builder = builder.filter(step)
    return builder.build()


@cache
def schema() -> tantivy.Schema:
    from tantivy import SchemaBuilder

    builder = SchemaBuilder()
    builder.add_text_field("id", stored=True, fast=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("label", tokenizer_name="raw", index_option="basic")
    builder.add_float_field("boost", stored=True, fast=True)
    for name in WEIGHTS:
        builder.add_text_field(name, stored=name in ("title", "content"), tokenizer_name="words")
    builder.add_json_field("fields", tokenizer_name="words")
    return builder.build()


def location(folder: str) -> Path:
    return Path(folder, "local")


def open_index(path: Path) -> tantivy.Index:
    """The index in an existing folder, made if there is none."""
    from tantivy import Index

    index = Index(schema(), str(path))
    index.config_reader("manual")  # the default leaves a thread polling meta.json
    index.register_tokenizer("words", analyzer())
    return index


@contextmanager
def translating_errors(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # tantivy raises ValueError for everything
        if "LockBusy" in str(error):
            raise LockedError(f"{path}: another process is writing to this search index") from error
        raise StoreError(f"{path}: cannot {action} the search index: {error}") from error
