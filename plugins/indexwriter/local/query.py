"""Turns what a user typed into a tantivy query."""

import re
from contextlib import suppress
from mimetypes import guess_type

import attrs
from tantivy import FieldType, Occur, Query

from cobnut.extension_points import ConfigError, path_of, resolve, site_of

from .schema import WEIGHTS, analyzer, schema, spaced

MAX_WORDS = 1000
_CLAUSE = re.compile(r'(-(?!-))?(?:([A-Za-z][\w.-]{0,99}):(?=[^\s:]))?(?:"([^"]*)"?|([^\s"]+))')
_CURLY_QUOTES = str.maketrans("“”„", '"""')
_LABELS = ("site", "type", "lang")
_IN_ORDER = ("title", "anchor", "content")


@attrs.define
class Search:
    """A parsed query. Each of its `parts` adds to a hit's score, and has a description."""

    clauses: list[tuple[Occur, Query]] = attrs.Factory(list)
    parts: list[tuple[str, Query]] = attrs.Factory(list)
    words: list[str] = attrs.Factory(list)

    @property
    def query(self) -> Query:
        return Query.boolean_query(self.clauses)


def parse(text: str) -> Search:
    """Every word, phrase and filter is required, unless a minus sign forbids it."""
    text = text.encode(errors="replace").decode().translate(_CURLY_QUOTES)
    if max(len(_words(text)), len(text.split())) > MAX_WORDS:
        raise ConfigError(f"a query may have at most {MAX_WORDS} words")
    search = Search()
    for minus, name, phrase, word in _CLAUSE.findall(text):
        name, value = name.lower(), phrase or word
        if name in _LABELS:
            query = Query.const_score_query(_label(name, value.strip()), 0.0)
        elif parts := _matches(name, value):
            query = _any([part for _, part in parts])
            if not minus:
                search.parts += parts
                search.words += _words(value)
        else:
            continue
        search.clauses.append((Occur.MustNot if minus else Occur.Must, query))
    if not any(occur == Occur.Must for occur, _ in search.clauses):
        raise ConfigError(f"nothing to search for in {text!r}: give a word, or a filter such as type:pdf")
    bonuses = [] if search.words else [("passes the filters", Query.all_query())]
    if len(search.words) > 1:
        bonuses = [(f"the words in order in {field}", _weighted(field, search.words)) for field in _IN_ORDER]
    search.parts += bonuses
    search.clauses += [(Occur.Should, bonus) for _, bonus in bonuses]
    return search


def _words(text: str) -> list[str]:
    return analyzer().analyze(spaced(text))


def _matches(name: str, value: str) -> list[tuple[str, Query]]:
    """The ways in which `value` or `name:value` can match."""
    if name in WEIGHTS and (words := _words(value)):
        return [(f'"{value}" in {name}', _weighted(name, words))]
    # Only the documents know whether `name:` is one of their fields or just text, as in `http://`.
    text = f"{name}:{value}" if name else value
    if not (words := _words(text)):
        return []
    matches = [(f'"{text}" in {field}', _weighted(field, words)) for field in WEIGHTS]
    if name and (words := _words(value)):
        matches.append((f'"{value}" in {name}', _phrase("fields." + name.replace(".", r"\."), words)))
    return matches


def _phrase(field: str, words: list[str]) -> Query:
    if len(words) == 1:
        return Query.term_query(schema(), field, words[0], "freq")
    return Query.phrase_query(schema(), field, list(words))


def _weighted(field: str, words: list[str]) -> Query:
    return Query.boost_query(_phrase(field, words), WEIGHTS[field])


def _any(queries: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _label(name: str, value: str) -> Query:
    values = [value.lower()]
    if name == "type":
        values.append(guess_type(f"file.{value}")[0] or values[0])
    elif name == "site":
        with suppress(ValueError):  # what is no host matches nothing
            url = resolve("http://host/", value if "://" in value else f"//{value.lstrip('*.')}")
            if (path := path_of(url)) != "/":
                starts = (
                    [url] if "://" in value else [f"{s}://{site_of(url)}{path}" for s in ("http", "https")]
                )
                return _any([_starting_with(start) for start in starts])
            values = [site_of(url)]
    return Query.term_set_query(schema(), "label", [f"{name}:{value}" for value in values])


def _starting_with(url: str) -> Query:
    return Query.range_query(schema(), "id", FieldType.Text, url, url + "\U0010ffff", use_inverted_index=True)
