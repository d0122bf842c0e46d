"""Focused crawling: links from pages that resemble a sample text are followed first."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from cobnut.extension_points import Configuration, Content, CrawlDatum, Outlink, Parse, Setting, as_text

from .link import ScoreOrder, with_link_scores
from .metadata import pass_to_links

if TYPE_CHECKING:
    import polars as pl
    import tantivy

_SAMPLE, _STOPWORDS, _NGRAMS = (
    "cosine.goldstandard.file",
    "scoring.similarity.stopword.file",
    "scoring.similarity.ngrams",
)
_OF_SOURCE = "_similarity_"
_LONGEST_NGRAM = 10
_META_TAGS = ("description", "keywords")


class SimilarityScoringFilter(ScoreOrder):
    """Scores each link by the cosine between the word counts of its page and of a sample text."""

    settings = (
        Setting(_SAMPLE, "goldstandard.txt", str, "A text file on the topic that the crawl is after."),
        Setting(
            _STOPWORDS, "stopwords.txt", str, "A file of words to leave out, besides common English ones."
        ),
        Setting(_NGRAMS, "1,1", list, "The shortest and the longest run of words to compare."),
        Setting("scoring.similarity.model", "cosine", ("cosine",), "The measure of similarity."),
    )

    def __init__(self, conf: Configuration) -> None:
        sizes = [int(size) if size.isdecimal() else 0 for size in conf.get_list(_NGRAMS)]
        if len(sizes) not in (1, 2) or not 0 < sizes[0] <= sizes[-1] <= _LONGEST_NGRAM:
            raise conf.error(
                _NGRAMS, f"expected two sizes up to {_LONGEST_NGRAM} such as 1,2, not {conf[_NGRAMS]}"
            )
        self._sizes = range(sizes[0], sizes[-1] + 1)
        self._analyzer = _analyzer(
            [word.lower() for _, text in conf.rules(_STOPWORDS).lines() for word in text.split()]
        )
        self._sample = self._unit_vector(conf.rules(_SAMPLE).text)
        if not self._sample:
            raise conf.error(_SAMPLE, f"{conf[_SAMPLE]} has no words to compare pages with")

    def _unit_vector(self, text: str) -> dict[tuple[str, ...], float]:
        words = self._analyzer.analyze(text)
        counts: Counter[tuple[str, ...]] = Counter()
        for size in self._sizes:
            counts.update(zip(*(words[start:] for start in range(size)), strict=False))
        length = math.hypot(*counts.values())
        return {term: count / length for term, count in counts.items()}

    def after_parse(self, datum: CrawlDatum, content: Content, parse: Parse) -> None:
        page = self._unit_vector(
            " ".join([parse.text, *(as_text(parse.metadata.get(tag)) for tag in _META_TAGS)])
        )
        parse.metadata["similarity"] = math.fsum(
            page[term] * self._sample[term] for term in page.keys() & self._sample.keys()
        )

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        for link in links:
            link.score = parse.metadata["similarity"]
        # The scores of links to one URL may arrive added up, and the best of them is what counts.
        pass_to_links({_OF_SOURCE: parse.metadata["similarity"]}, links)

    def update_scores(self, datums: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
        import polars as pl

        similarity = pl.col("metadata").str.json_path_match(f"$.{_OF_SOURCE}").cast(pl.Float64, strict=False)
        best = similarity.fill_null(pl.col("score")).max()
        return with_link_scores(datums, links, best, pl.max_horizontal("score", "linked"))


def _analyzer(stopwords: list[str]) -> tantivy.TextAnalyzer:
    from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
    builder = builder.filter(Filter.stopword("english")).filter(Filter.custom_stopword(stopwords))
    return builder.filter(Filter.stemmer("english")).build()
