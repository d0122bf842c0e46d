"""Tells the user about settings that will not do what they may expect."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches

from cobnut.extension_points import Configuration, RuleFile

from .layers import PACKAGED, Layers

_LOSSY_NUTCH_DEFAULTS = {
    "db.max.outlinks.per.page": "links past the first {} of a page are dropped",
    "http.content.limit": "bodies are cut at {} bytes",
    "parser.skip.truncated": "cut bodies are not parsed",
    "http.redirect.max": "each redirect waits for the next round",
    "db.fetch.retry.max": "{} failures in a row remove a page",
    "linkdb.ignore.internal.links": "links within a host give no anchors",
    "indexer.max.title.length": "indexed titles are cut at {} characters",
    "crawl.scope": "the crawl may leave the seeds' hosts",
}


def packaged_table(filename: str) -> list[list[str]]:
    """The rows of one of the packaged tab-separated files."""
    file = RuleFile(filename, (PACKAGED / filename).read_text(encoding="utf-8"))
    return [line.split("\t") for _, line in file.lines()]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""


def unused_properties(
    layers: Layers, conf: Configuration, owners: Callable[[], Mapping[str, str]]
) -> Iterator[str]:
    """A warning for each property that the user set and nothing reads.

    `owners` gives the plugin id for each setting of a built-in, enabled or not.
    """
    yield from layers.blocked
    chosen = layers.chosen()
    for name in chosen:
        referenced = any(f"${{{name}}}" in value.raw for value in conf.values.values())
        if name in conf.settings or name in conf.asked or referenced:
            continue
        if name in owners():
            problem = f"has no effect, because {owners()[name]} is not in plugin.includes"
        elif name in {row[0] for row in packaged_table("nutch-properties.tsv")}:
            problem = "is a Nutch property that has no effect in cobnut"
        else:
            problem = "is not a known property" + did_you_mean(name, [*conf.settings, *owners()])
        yield f"{chosen[name]}: {name} {problem}"


def lossy_defaults(layers: Layers, conf: Configuration) -> list[str]:
    """The defaults that a Nutch conf folder brought back, and that lose pages or do harm."""
    chosen = layers.chosen()
    return [
        f"{effect.format(conf[name])} ({name})"
        for name, effect in _LOSSY_NUTCH_DEFAULTS.items()
        if name in conf.settings and name not in chosen and conf[name] != str(conf.settings[name].default)
    ]
