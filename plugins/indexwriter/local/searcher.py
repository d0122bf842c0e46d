"""Answers queries from the embedded index."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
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

        from .query import parse

        wanted = parse(query).query
        with translating_errors("read", location(folder)):
            searcher = _searcher(folder)
            count = min(offset + limit, searcher.num_docs)
            if count <= offset:
                return []
            snippets = SnippetGenerator.create(searcher, wanted, schema(), "content")
            snippets.set_max_num_chars(_SNIPPET_LENGTH)
            ranked = _ranked(searcher, wanted, count)[offset:]
            return [_hit(searcher.doc(address), score, snippets) for score, address in ranked]

    def explain(self, folder: str, query: str, url: str) -> Sequence[tuple[str, float]]:
        """The parts that add up to the text score, and last the factor by which that is multiplied."""
        from tantivy import Query

        from .query import parse

        search = parse(query)
        page = Query.const_score_query(Query.term_query(schema(), "id", url, "basic"), 0.0)
        with translating_errors("read", location(folder)):
            searcher = _searcher(folder)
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
    if not (location(folder) / "meta.json").is_file():
        raise StoreError(f"{folder}: there is no search index; crawl without --no-index to build one")
    return open_index(location(folder)).searcher()


def _ranked(
    searcher: tantivy.Searcher, query: tantivy.Query, count: int
) -> list[tuple[float, tantivy.DocAddress]]:
    """The best `count` hits. Tantivy breaks ties by the order of writing, which depends on timing."""
    for reach in (count + _FEW_TIES, searcher.num_docs):
        hits = searcher.search(query, reach, count=False, weight_by_field="boost").hits
        if len(hits) < reach or hits[-1][0] < hits[count - 1][0]:
            break
    hits = [hit for hit in hits if hit[0] >= hits[min(count, len(hits)) - 1][0]]
    hits.sort(key=lambda hit: (-hit[0], searcher.doc(hit[1])["id"][0]))
    return hits[:count]


def _hit(entry: tantivy.Document, score: float, snippets: tantivy.SnippetGenerator) -> Hit:
    snippet = snippets.snippet_from_doc(entry)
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
