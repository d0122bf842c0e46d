"""Turns what a user typed into a tantivy query."""

import re
from contextlib import suppress
from mimetypes import guess_type

from tantivy import Filter, Occur, Query, Searcher, TextAnalyzerBuilder, Tokenizer

from cobnut.extension_points import ConfigError, path_of, resolve, site_of

from .schema import WEIGHTS, analyzer, plain, schema, spaced

MAX_WORDS = 1000
_CLAUSE = re.compile(r'(-(?!-))?(?:([A-Za-z][\w.-]{0,99}):(?=[^\s:]))?(?:"([^"]*)"?|([^\s"]+))')
_CURLY_QUOTES = str.maketrans("“”„", '"""')
_LABELS = ("site", "type", "lang")
_IN_ORDER = ("title", "anchor", "content")
_STEMMER = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.stemmer("english")).build()
_OTHER_FORM = 0.4

Parts = list[tuple[str, Query]]


class Search:
    """A parsed query. Every word, phrase and filter is required, unless a minus sign forbids it."""

    def __init__(self, text: str, searcher: Searcher) -> None:
        text = text.encode(errors="replace").decode().translate(_CURLY_QUOTES)
        if max(len(_words(text)), len(_CLAUSE.findall(text))) > MAX_WORDS:
            raise ConfigError(f"a query may have at most {MAX_WORDS} words")
        self._searcher = searcher
        self.parts: Parts = []
        """What adds to a hit's score, each with a description."""
        clauses, words = [], []
        for minus, name, phrase, word in _CLAUSE.findall(text):
            name, value = name.lower(), phrase or word
            if name in _LABELS:
                query = Query.const_score_query(_label(name, value.strip()), 0.0)
            elif parts := self._matches(name, value, exact=bool(phrase)):
                query = Query.boolean_query([(Occur.Should, part) for _, part in parts])
                if not minus:
                    self.parts += parts
                    words += _words(value)
            else:
                continue
            clauses.append((Occur.MustNot if minus else Occur.Must, query))
        if not any(occur == Occur.Must for occur, _ in clauses):
            raise ConfigError(
                f"nothing to search for in {text[:80]!r}: give a word, or a filter like type:pdf"
            )
        bonuses = [] if words else [("passes the filters", Query.const_score_query(Query.all_query(), 1.0))]
        if len(words) > 1:
            bonuses = [(f"the words in order in {field}", _phrase(field, words)) for field in _IN_ORDER]
        self.parts += bonuses
        self.typed = _phrase("content", words) if words else Query.empty_query()
        self.query = Query.boolean_query(clauses + [(Occur.Should, bonus) for _, bonus in bonuses])

    def _matches(self, name: str, value: str, exact: bool) -> Parts:
        """The ways in which `value` or `name:value` can match."""
        fields = [name] if name in WEIGHTS else list(WEIGHTS)
        # Only the documents know whether any other `name:` is a field or just text, as in `http://`.
        text = f"{name}:{value}" if name and name not in WEIGHTS else value
        if not (words := _words(text)):
            return []
        forms = self._other_forms(words[0]) if len(words) == 1 and not exact else []
        spellings = [words] if (plainly := _words(plain(text))) in (words, []) else [words, plainly]
        parts = []
        for field in fields:
            choices = [Query.boost_query(_phrase(field, [form]), _OTHER_FORM) for form in forms]
            choices += [_phrase(field, spelling) for spelling in spellings]
            parts.append((f'"{text}" in {field}', Query.disjunction_max_query(choices)))
        if text != value and (words := _words(value)):
            parts.append((f'"{value}" in {name}', _phrase("fields." + name.replace(".", r"\."), words)))
        return parts

    def _other_forms(self, word: str) -> list[str]:
        """Indexed words with the same English stem. Stemming as pages are indexed costs 70% more CPU time."""
        (stem,) = _STEMMER.analyze(word)
        if len(stem) < 3 or not stem.isalpha():
            return []
        start = stem[:-1] if len(stem) > 3 and stem[-1] in "eil" else stem  # as "copi" stands for "copy"
        terms = {term for field in _IN_ORDER for term, _ in self._searcher.terms_with_prefix(field, start)}
        return sorted(term for term in terms - {word} if _STEMMER.analyze(term) == [stem])


def _words(text: str) -> list[str]:
    return analyzer().analyze(spaced(text))


def _phrase(field: str, words: list[str]) -> Query:
    if len(words) == 1:
        query = Query.term_query(schema(), field, words[0], "freq")
    else:
        query = Query.phrase_query(schema(), field, list(words))
    return Query.boost_query(query, WEIGHTS.get(field, 1.0))


def _label(name: str, value: str) -> Query:
    values = [value.lower()]
    if name == "type":
        values.append(guess_type(f"file.{value}")[0] or values[0])
    elif name == "site":
        with suppress(ValueError):  # what is no host matches nothing
            url = resolve("http://host/", value if "://" in value else f"//{value.lstrip('*.')}")
            values = [(site_of(url) + path_of(url)).rstrip("/").lower()]
    return Query.term_set_query(schema(), "label", [f"{name}:{value}" for value in values])
