"""What `cobnut plugins` lists. It is the one place that imports plugins which are not enabled."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress

import attrs

from cobnut.extension_points import ConfigError, PluginError

from .config.layers import ConfFolders, Layers
from .discovery import PluginSource, enabled_plugins, installed_plugins
from .registry import POINTS, Registry


@attrs.define
class Listing:
    """One plugin at one extension point; at none, if it has only hooks or cannot be loaded."""

    id: str
    extension_point: str | None
    enabled: bool
    package: str
    position: int | None = None
    """Its place in the chain, from 1."""
    summary: str = ""
    hooks: list[str] = attrs.Factory(list)
    problem: str | None = None


def catalogue(conf: ConfFolders, settings: Mapping[str, object]) -> list[Listing]:
    """The enabled plugins, chain by chain and in order, and then the others."""
    layers, installed = Layers(conf, settings), installed_plugins()
    enabled = enabled_plugins(layers.build(), installed, ())
    logging.disable()  # what a plugin says as it starts is for a crawl that uses it
    try:
        rows = [row for source in installed for row in _listings(source, source in enabled, layers)]
    finally:
        logging.disable(logging.NOTSET)
    running = {(row.id, row.extension_point): row for row in rows if row.enabled}
    extending = {name for name, point in running if point}
    registry = Registry(source for source in enabled if source.id in extending)
    for point in POINTS:
        ids = dict.fromkeys(entry.source.id for entry in registry.ordered(point, layers.build()))
        for position, name in enumerate(ids, 1):
            running[name, point.__name__].position = position
    names = [*(point.__name__ for point in POINTS), None]
    return sorted(
        rows, key=lambda row: (not row.enabled, names.index(row.extension_point), row.position or 0)
    )


def _listings(source: PluginSource, enabled: bool, layers: Layers) -> Iterator[Listing]:
    row = Listing(source.id, None, enabled, source.package)
    points: dict[str | None, None] = {}
    try:
        registry = Registry([source])
        points = {point.__name__: None for entry in registry.extensions for point in entry.points}
        plugin = registry.manager.get_plugin(source.id)
        called = [caller.name for caller in registry.manager.get_hookcallers(plugin) or ()]
        row.hooks = [name for name in called if name not in ("cobnut_extensions", "cobnut_settings")]
        summary = " ".join((plugin.__doc__ or "").strip().partition("\n\n")[0].split())
        summary = summary.removeprefix(f"{source.id}: ")
        row.summary = summary[:1].upper() + summary[1:]
        with suppress(ConfigError):  # such as a rule file that only a crawl with this plugin needs
            registry.verify(layers.build(registry.settings), (), strict_order=False)
    except PluginError as error:
        row.problem = str(error).removeprefix(str(source)).lstrip(": ")
    return (attrs.evolve(row, extension_point=point) for point in points or [None])
