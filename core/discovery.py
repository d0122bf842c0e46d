"""Finds the installed plugins and decides which are enabled, importing none of them."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import cache

import attrs

from cobnut.extension_points import Configuration, PluginError, java_regex

from .config.checks import did_you_mean, packaged_table

log = logging.getLogger("cobnut")

CHOSEN_BY_PROPERTY = ("db.signature.class", "db.fetch.schedule.class")
BRINGS = {"protocol-browser": "protocol-http", "parse-tika": "parse-html"}
"""Nutch's counterparts of these also do the other's job, so its confs name them alone."""
_INNERMOST_GROUP = re.compile(r"\((?:\?:)?([^()]*)\)(?![?*+{])")


@attrs.frozen
class PluginSource:
    """Where a plugin comes from: an entry point's `module:name`, or the class, instance or module itself."""

    id: str
    target: object
    package: str = ""

    def __str__(self) -> str:
        return f"plugin {self.id}" + (f" (from {self.package})" if self.package else "")


@cache
def nutch_names() -> dict[str, str]:
    """Our plugin id for each of Nutch's plugin ids and Java class names; empty where we have none."""
    names = {}
    for nutch_id, ours, classes, *_ in packaged_table("nutch-plugins.tsv"):
        for name in (nutch_id, *classes.split()):
            names[name] = "" if ours == "-" else ours
    del names["-"]
    return names


def plugin_id(name: str) -> str:
    """The id of the plugin that a setting means by `name`."""
    return nutch_names().get(name.removeprefix("org.apache.nutch.")) or name


def installed_plugins() -> list[PluginSource]:
    from importlib_metadata import entry_points

    points = entry_points(group="cobnut.plugins")
    # Each reading of a distribution's name parses its metadata anew.
    packages = {dist: dist.name if dist else "" for dist in {point.dist for point in points}}
    sources = {PluginSource(point.name, point.value, packages[point.dist]) for point in points}
    return sorted(sources, key=lambda source: (source.id, source.package))


def given_plugin(plugin: object, earlier: Sequence[PluginSource] = ()) -> PluginSource:
    """A class, instance or module that the program passed in. Further instances of a class are numbered."""
    twins = sum(type(source.target) is type(plugin) for source in earlier)
    name = getattr(plugin, "__name__", type(plugin).__name__ + (f"-{twins + 1}" if twins else ""))
    return PluginSource(getattr(plugin, "id", None) or name, plugin)


def enabled_plugins(
    conf: Configuration, installed: Sequence[PluginSource], extras: Iterable[object]
) -> list[PluginSource]:
    """Those that `plugin.includes` names, in its order, then those that other settings and `extras` add."""
    ids = sorted({source.id for source in installed})
    excludes = java_regex(conf["plugin.excludes"], f"{conf.origin('plugin.excludes')}: plugin.excludes")
    wanted = [name for name in _included(conf, ids) if not excludes.fullmatch(name)]
    given: list[PluginSource] = []
    for extra in [extras] if isinstance(extras, str | type) else extras:
        if not isinstance(extra, str):
            given.append(given_plugin(extra, given))
        elif plugin_id(extra) in ids:
            wanted.append(plugin_id(extra))
        else:
            raise PluginError(f"no plugin {extra} is installed{did_you_mean(extra, ids)}")
    for setting in CHOSEN_BY_PROPERTY:
        if (name := plugin_id(conf[setting])) in ids:
            wanted.append(name)
        elif all(source.id != name for source in given):
            raise conf.error(setting, f"no plugin {name} is installed{did_you_mean(name, ids)}")
    # First, so that any plugin that the user chose for the same job replaces it.
    brought = [BRINGS[name] for name in wanted if name in BRINGS and BRINGS[name] not in wanted]
    wanted[:0] = [name for name in brought if not excludes.fullmatch(name)]
    sources = [source for name in dict.fromkeys(wanted) for source in installed if source.id == name] + given
    for source in sources:
        if len(twins := [other.package or "the program" for other in sources if other.id == source.id]) > 1:
            raise PluginError(f"two plugins have the id {source.id}, from {' and '.join(twins)}")
    return sources


def _included(conf: Configuration, ids: Sequence[str]) -> Iterable[str]:
    where = f"{conf.origin('plugin.includes')}: plugin.includes"
    # People wrap long values, and no id holds white space.
    pattern = "".join(conf["plugin.includes"].split())
    java_regex(pattern, where)
    unknown = []
    for alternative in filter(None, _alternatives(pattern)):
        matches = java_regex(alternative, where).fullmatch
        found = [name for name in ids if matches(name)]
        if not found and alternative in nutch_names():
            if (counterpart := nutch_names()[alternative]) not in ids:
                log.warning(
                    "%s: Nutch's %s has no counterpart in cobnut, and is left out", where, alternative
                )
                continue
            found = [counterpart]
        if not found:
            hint = "; separate ids with |" if "," in alternative else did_you_mean(alternative, ids)
            unknown.append(f"no installed plugin matches {alternative}{hint}")
        yield from found
    if unknown:
        raise PluginError(f"{where}: {'; and '.join(unknown)}")


def _alternatives(pattern: str) -> list[str]:
    """`a|b-(c|d)` as `a`, `b-c` and `b-d`, so that each can be checked against what is installed."""
    pieces, depth = [""], 0
    for character in pattern:
        depth += (character in "([") - (character in ")]")
        if character == "|" and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    if len(pieces) > 1:
        return [alternative for piece in pieces for alternative in _alternatives(piece)]
    group = _INNERMOST_GROUP.search(pattern)
    if group is None or group[1].startswith("?"):
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    expanded = [a for choice in group[1].split("|") for a in _alternatives(before + choice + after)]
    return list(dict.fromkeys(expanded))
