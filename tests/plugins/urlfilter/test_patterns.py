"""The shortcuts around a pattern's own search must never change an answer."""

import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cobnut.extension_points import ConfigError, java_regex
from cobnut.plugins.urlfilter import patterns
from cobnut.plugins.urlfilter.patterns import Pattern, PatternList

PIECES = r"""a b A abab /a/b \. . .* .*? .+ ^ $ | * + ? *+ {2} {1,2}? \b \d \w \W \s \< \/ \- \_
é Éé/ß [ab] [^a] [a-] [\w-] [a&&[^b]] []a] (a|bbbb) (?:abab|/a/b) (ab)? (a)\1
(?=a) (?!a) (?<!a) (?<=b.*) (?!a(?!b)) \Qa.b\E \p{Upper} # ~ ( )"""
TEXTS = st.builds(
    lambda flag, pieces: flag + "".join(pieces),
    st.sampled_from(["", "", "(?i)"]),
    st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=5),
)
PADDINGS = [0, patterns._FEW_PATTERNS, patterns._MOST_PATTERNS_FOR_POLARS]
_random = random.Random(1)
URLS = [
    "".join(
        _random.choices(
            ["a", "b", "A", "abab", "bbbb", "/a/b", "Éé/ß", *"./-_<]1 éÉ#~"], k=_random.randrange(7)
        )
    )
    for _ in range(patterns._LARGE_BATCH)
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from(PADDINGS))
def test_every_route_agrees_with_a_plain_search(texts, others):
    try:
        compiled = [java_regex(text, "") for text in texts]
    except ConfigError:
        assume(False)
    padding = [Pattern("never", "")] * others
    found = PatternList([*(Pattern(text, "") for text in texts), *padding])
    expected = [
        next((n for n, p in enumerate(compiled) if p.search(url)), len(found.patterns)) for url in URLS
    ]
    assert found.first_matches(URLS) == expected
    assert [found.first_match(url) for url in URLS] == expected


@pytest.mark.parametrize(
    "shape", [r"^https?://(\w+\.)*site{0}\.org/", r"(site{0}\.org|other{0}\.net)", "/Straße{0}/"]
)
def test_a_url_meets_few_of_many_patterns(shape, monkeypatch):
    many = PatternList([Pattern(shape.format(number), "") for number in range(2000)])
    searches, finds = [], Pattern.finds
    monkeypatch.setattr(Pattern, "finds", lambda self, url: searches.append(url) or finds(self, url))
    assert many.first_matches(["https://www.site1234.org/Straße1234/", "http://a.org/"]) == [1234, 2000]
    assert len(searches) < 20


def test_many_patterns_without_a_key():
    short = PatternList([Pattern(f"/{number}$", "") for number in range(50)] * 3)
    assert short.first_matches(["http://a.org/7", "http://a.org/é"] * 500) == [7, 150] * 500


def test_a_backtracking_pattern_is_stopped_and_named(monkeypatch):
    monkeypatch.setattr(patterns, "REGEX_TIMEOUT", 0.05)
    pattern = Pattern(r"/(a|aa)+\1$", "rules.txt:3")
    for _ in range(2):
        with pytest.raises(TimeoutError, match=r"rules\.txt:3: the pattern took over"):
            pattern.finds("http://x/" + "a" * 80 + "!")
    assert pattern.finds("http://x/aa")
