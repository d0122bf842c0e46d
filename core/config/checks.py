"""Tells the user about settings that will not do what they may expect."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache

from cobnut.extension_points import ConfigError, Configuration, RuleFile, Setting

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
_UNSET = re.compile(r"^(?![ \t]*#).*?\$\{env\.(\w+)\}", re.MULTILINE)
_HADOOP = ("mapreduce.", "mapred.", "hadoop.", "fs.", "io.", "yarn.")


@cache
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
    """A warning for each property that the user set and nothing reads, or that lacks a variable.

    `owners` gives the plugin id for each setting of a built-in, enabled or not.
    """
    yield from layers.blocked
    yield from (str(error) for _, error in unset_variables(conf))
    unread = {name: origin for name, origin in layers.chosen().items() if not is_read(name, conf)}
    if hadoop := [name for name in unread if name.startswith(_HADOOP)]:
        more = f" and {len(hadoop) - 1} more" if hadoop[1:] else ""
        yield f"Hadoop is not used, so its properties have no effect ({hadoop[0]}{more})"
    for name, origin in unread.items():
        if name not in hadoop:
            yield f"{origin}: {name} {why_unread(name, conf, owners())[1]}"


def unset_variables(conf: Configuration) -> Iterator[tuple[Setting, ConfigError]]:
    """The settings in which a `${env.X}` stayed as it was typed."""
    for name, setting in conf.settings.items():
        if unset := _UNSET.search(conf[name]):
            yield setting, conf.error(name, f"the environment variable {unset[1]} is not set")


def is_read(name: str, conf: Configuration) -> bool:
    if name in conf.settings or name in conf.asked:
        return True
    return any(f"${{{name}}}" in value.raw for value in conf.values.values())


def why_unread(name: str, conf: Configuration, owners: Mapping[str, str]) -> tuple[str, str]:
    """`maps` or `no effect`, and the words that follow the property's name."""
    if name in owners:
        return "no effect", f"has no effect, because {owners[name]} is not in plugin.includes"
    for known, group, *note in packaged_table("nutch-properties.tsv"):
        if known == name and note:
            return group, f"is a Nutch property that cobnut does not read. {note[0]}"
    if name.startswith(_HADOOP):
        return "no effect", "Hadoop is not used."
    return "no effect", "is not a known property" + did_you_mean(name, [*conf.settings, *owners])


def lossy_defaults(layers: Layers, conf: Configuration) -> list[str]:
    """The defaults that a Nutch conf folder brought back, and that lose pages or do harm."""
    chosen = layers.chosen()
    return [
        f"{effect.format(conf[name])} ({name})"
        for name, effect in _LOSSY_NUTCH_DEFAULTS.items()
        if name in conf.settings and name not in chosen and conf[name] != str(conf.settings[name].default)
    ]
