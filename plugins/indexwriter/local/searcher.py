"""Answers queries from the embedded index."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from cobnut.extension_points import Hit, Searcher, StoreError

from .schema import GAP, location, open_index, schema, translating_errors

if TYPE_CHECKING:
    import tantivy

_SNIPPET_LENGTH = 220
_FEW_TIES = 100


class LocalSearcher(Searcher):
    """BM25 over title, text, anchors and URL, multiplied by the link score. Equal hits are in URL order."""

    def search(self, folder: str, query: str, limit: int, offset: int) -> Sequence[Hit]:
        from tantivy import SnippetGenerator

        from .query import Search

        with translating_errors("read", location(folder)):
            searcher = _searcher(folder)
            search = Search(query, searcher)
            count = min(offset + limit, searcher.num_docs)
            if count <= offset:
                return []
            # Tantivy shows the rarest words, which would often be other forms of those that were typed.
            snippets = [
                SnippetGenerator.create(searcher, q, schema(), "content")
                for q in (search.typed, search.query)
            ]
            for generator in snippets:
                generator.set_max_num_chars(_SNIPPET_LENGTH)
            ranked = _ranked(searcher, search.query, count)[offset:]
            return [_hit(searcher.doc(address), score, snippets) for score, address in ranked]

    def explain(self, folder: str, query: str, url: str) -> Sequence[tuple[str, float]]:
        """The parts that add up to the text score, and last the factor by which that is multiplied."""
        from tantivy import Query

        from .query import Search

        page = Query.const_score_query(Query.term_query(schema(), "id", url, "basic"), 0.0)
        with translating_errors("read", location(folder)):
            searcher = _searcher(folder)
            search = Search(query, searcher)
            if not (found := searcher.search(page.and_must_match(search.query), 1).hits):
                return []
            parts = [
                (description, score)
                for description, part in search.parts
                for score, _ in searcher.search(page.and_must_match(part), 1).hits
            ]
            boost = searcher.doc(found[0][1])["boost"][0]
        return [*parts, ("multiplied by the link score", math.log2(2 + max(boost, 0)))]


def _searcher(folder: str) -> tantivy.Searcher:
    path = location(folder).absolute()
    if not (path / "meta.json").is_file():
        raise StoreError(f"{folder}: there is no search index; crawl without --no-index to build one")
    if os.access(path, os.W_OK):
        return open_index(path).searcher()
    # Tantivy's readers take a lock in the folder, so one who may only read needs a folder of links.
    with TemporaryDirectory() as links:
        for file in path.glob("[!.]*"):
            Path(links, file.name).symlink_to(file)
        return open_index(Path(links)).searcher()


def _ranked(
    searcher: tantivy.Searcher, query: tantivy.Query, count: int
) -> list[tuple[float, tantivy.DocAddress]]:
    """The best `count` hits. Tantivy breaks ties by the order of writing, which depends on timing."""
    from tantivy import Order

    hits = searcher.search(query, count + _FEW_TIES, count=False, weight_by_field="boost").hits
    floor = hits[:count][-1][0] if hits else 0
    best = [hit for hit in hits if hit[0] >= floor]
    if len(best) == count + _FEW_TIES:
        # Too many tie for last place to read each one's URL, so walk the matches in URL order.
        best = [hit for hit in best if hit[0] > floor]
        hits = searcher.search(query, searcher.num_docs, count=False, weight_by_field="boost").hits
        tied = {(address.segment_ord, address.doc) for score, address in hits if score == floor}
        for reach in (count + _FEW_TIES, 20 * (count + _FEW_TIES), len(hits)):
            by_url = searcher.search(query, reach, count=False, order_by_field="id", order=Order.Asc).hits
            first = [(floor, address) for _, address in by_url if (address.segment_ord, address.doc) in tied]
            if len(best) + len(first) >= count:
                break
        best += first[:count]
    return sorted(best, key=lambda hit: (-hit[0], searcher.doc(hit[1])["id"][0]))[:count]


def _hit(entry: tantivy.Document, score: float, generators: Sequence[tantivy.SnippetGenerator]) -> Hit:
    for generator in generators:
        if (snippet := generator.snippet_from_doc(entry)).highlighted():
            break
    fragment = (snippet.fragment() or (entry.get_first("content") or "")[:_SNIPPET_LENGTH]).encode()
    highlights: list[tuple[int, int]] = []
    for span in snippet.highlighted():
        start, end = (len(_shown(fragment[:edge].decode())) for edge in (span.start, span.end))
        if highlights and highlights[-1][1] >= start:
            start = highlights.pop()[0]
        highlights.append((start, end))
    title = _shown(entry.get_first("title") or "")
    return Hit(entry["id"][0], title, _shown(fragment.decode()).rstrip(), score, highlights)


def _shown(text: str) -> str:
    """On one line, and with no control character for a terminal to obey."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text.replace(GAP, "")).lstrip()
