"""One plugin, configured as a crawl would configure it."""

from collections.abc import Mapping
from typing import Any

from cobnut.core.config.checks import did_you_mean
from cobnut.core.config.layers import ConfFolders, Layers
from cobnut.core.discovery import given_plugin, installed_plugins
from cobnut.core.registry import Registry
from cobnut.extension_points import Extension, PluginError


def load_plugin(plugin: object, settings: Mapping[str, object] | None, conf: ConfFolders) -> Registry:
    """A registry of this plugin alone, after the checks that a crawl makes at start-up."""
    installed = installed_plugins()
    if not isinstance(plugin, str):
        sources = [given_plugin(plugin)]
    elif not (sources := [source for source in installed if source.id == plugin]):
        raise PluginError(f"no plugin {plugin} is installed{did_you_mean(plugin, (s.id for s in installed))}")
    registry = Registry(sources)
    registry.verify(Layers(conf, settings).build(registry.settings), installed, strict_order=False)
    return registry


def make_plugin(
    plugin: object,
    settings: Mapping[str, object] | None = None,
    conf: ConfFolders = (),
    point: type[Extension] = Extension,
) -> Any:
    """A checked instance of a plugin, given by id or class. `point` picks one of a module's extensions."""
    for entry in load_plugin(plugin, settings, conf).extensions:
        if issubclass(entry.kind, point):
            return entry.instance
    raise PluginError(f"{plugin} supplies no {point.__name__}")
