"""Checks at start-up what the steps would otherwise meet only once they are under way."""

import logging
from collections.abc import Sequence

from cobnut.extension_points import ConfigError, FetchSchedule, Parser, Signature

from .config.checks import did_you_mean
from .discovery import nutch_names, plugin_id
from .outlets import outlets
from .runtime import Runtime

log = logging.getLogger("cobnut")


def preflight(runtime: Runtime, installed: Sequence[str], *, from_nutch: bool) -> None:
    """Raise `ConfigError` unless every property and file that chooses a plugin can have it."""
    for point, setting in ((Signature, "db.signature.class"), (FetchSchedule, "db.fetch.schedule.class")):
        chosen = runtime.chosen(point, setting)
        for other in runtime.chain(point):
            if other.id not in (chosen.id, plugin_id(runtime.conf[setting])):
                log.warning("%s is enabled, but has no effect until %s names it", other.id, setting)
    _check_parse_plugins(runtime, installed, from_nutch)
    runtime.service(outlets)


def _check_parse_plugins(runtime: Runtime, installed: Sequence[str], from_nutch: bool) -> None:
    conf, setting = runtime.conf, "parse.plugin.file"
    if conf[setting] == conf.settings[setting].default and not conf.find_file(conf[setting]):
        return
    file = conf.rules(setting)
    parsers = {parser.id for parser in runtime.chain(Parser)}
    enabled = {source.id for source in runtime.sources}
    for kind in file.xml("parse-plugins"):
        if kind.tag == "aliases":
            continue
        if kind.tag != "mimeType" or not kind.get("name", "").strip():
            raise ConfigError(f'{file.name}: expected <mimeType name="...">, not <{kind.tag}>')
        where = f"{file.name}: mimeType {kind.get('name')}"
        for element in kind:
            if element.tag != "plugin" or not (name := plugin_id(element.get("id", "").strip())):
                raise ConfigError(f'{where}: expected <plugin id="..."/>, not <{element.tag}>')
            if name not in {*enabled, *installed, *nutch_names()}:
                raise ConfigError(f"{where}: no plugin is named {name}{did_you_mean(name, installed)}")
            if name in enabled - parsers:
                raise ConfigError(f"{where}: {name} is not a Parser")
            # Nutch's stock file lists every parser there is.
            if name not in enabled and not from_nutch:
                log.warning("%s: %s is left out, because plugin.includes does not enable it", where, name)
