"""One plugin, configured as a crawl would configure it."""

from collections.abc import Mapping
from typing import Any

from cobnut.core.config.layers import ConfFolders, Layers
from cobnut.core.discovery import PluginSource, installed_plugins
from cobnut.core.registry import Registry
from cobnut.extension_points import Extension, PluginError


def make_plugin(
    plugin: object,
    settings: Mapping[str, object] | None = None,
    conf: ConfFolders = (),
    point: type[Extension] = Extension,
) -> Any:
    """A checked instance of a plugin, given by id or class. `point` picks one of a module's extensions."""
    installed = installed_plugins()
    if isinstance(plugin, str):
        sources = [source for source in installed if source.id == plugin]
        if not sources:
            raise PluginError(f"no plugin {plugin} is installed")
    else:
        sources = [PluginSource(getattr(plugin, "__name__", type(plugin).__name__), plugin)]
    registry = Registry(sources)
    configuration = Layers(conf, settings).build(registry.settings)
    for setting in configuration.settings.values():
        configuration.check(setting)
    registry.verify(configuration, installed, strict_order=False)
    return next(entry.instance for entry in registry.extensions if issubclass(entry.kind, point))
