"""The configuration and plugins as one process sees them."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeVar, cast

from cobnut.extension_points import Configuration, Extension, PluginError, Protocol

from .config.checks import lossy_defaults, unset_variables, unused_properties
from .config.layers import ConfFolders, Layers
from .discovery import BRINGS, PluginSource, enabled_plugins, installed_plugins, plugin_id
from .registry import Registry

log = logging.getLogger("cobnut")

E = TypeVar("E", bound=Extension)
T = TypeVar("T")


class Runtime:
    """Tasks find this as `task.shared`. A worker's copy keeps its plugins and caches from round to round."""

    def __init__(self, conf: Configuration, sources: Sequence[PluginSource]) -> None:
        self.conf = conf
        self.sources = sources
        self.lossy_defaults: list[str] = []
        self._services: dict[object, Any] = {}

    @classmethod
    def load(
        cls,
        conf: ConfFolders = None,
        settings: Mapping[str, object] | None = None,
        plugins: Iterable[object] = (),
    ) -> "Runtime":
        """Read the configuration and load its plugins, raising for whatever is wrong with either."""
        from .preflight import preflight

        layers = Layers(conf, settings)
        installed = installed_plugins()
        sources = enabled_plugins(layers.build(), installed, plugins)
        registry = Registry(sources)
        runtime = cls(layers.build(registry.settings), sources)
        runtime.registry = registry
        registry.verify(runtime.conf, installed, strict_order=not layers.nutch)
        preflight(runtime, [source.id for source in installed], from_nutch=bool(layers.nutch))
        for warning in unused_properties(layers, runtime.conf, cache(lambda: _built_in_settings(installed))):
            log.warning("%s", warning)
        runtime.lossy_defaults = lossy_defaults(layers, runtime.conf)
        return runtime

    def __reduce__(self) -> tuple[Any, ...]:
        # Listeners stay in the driver, so they may hold open files, locks and the like.
        needed = {entry.source.id for entry in self.registry.extensions}
        return Runtime, (self.conf, [source for source in self.sources if source.id in needed])

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.sources)

    def chain(self, point: type[E], *overriding: str) -> list[E]:
        """A point's extensions in order; given method names, only those that override one of them."""
        key = (point, overriding)
        if key not in self._services:
            chain = self.registry.chain(point, self.conf)
            self._services[key] = [e for e in chain if not overriding or e.overrides(point, *overriding)]
        return cast(list[E], self._services[key])

    def chosen(self, point: type[E], setting: str) -> E:
        """The one extension that a `*.class` property names. One that the program passed in comes first."""
        given = {source.id for source in self.sources if not source.package}
        named = {plugin_id(self.conf[setting])}
        for wanted in (given & named, given, named):
            for extension in self.chain(point):
                if extension.id in wanted:
                    return extension
        raise self.conf.error(setting, f"{self.conf[setting]} is not a {point.__name__}")

    def require_protocol(self, seeds: Sequence[str] = ()) -> None:
        """For the steps that fetch, where a missing protocol or login would count against every URL."""
        for setting, error in unset_variables(self.conf):
            if setting.secret:
                raise error
        enabled = {scheme for p in self.chain(Protocol) if p.id not in BRINGS for scheme in p.schemes}
        wanted = {seed.partition(":")[0] for seed in seeds}
        if not enabled or (wanted and not wanted & enabled):
            scheme = min(wanted, default="http").replace("https", "http")
            hint = f"; add protocol-{scheme}" if scheme in ("http", "ftp", "file") else ""
            raise self.conf.error("plugin.includes", f"no protocol plugin for {scheme}: is enabled{hint}")

    def service(self, factory: Callable[["Runtime"], T]) -> T:
        """This process's one instance of something that is built from the runtime."""
        if factory not in self._services:
            self._services[factory] = factory(self)
        return cast(T, self._services[factory])

    def warm_up(self, pool: str) -> None:
        """Import, while the driver is still busy, what a worker of this pool is about to need."""
        if pool == "fetch":
            self.service(import_module("cobnut.core.steps.fetch").Fetcher)
        else:
            import_module("cobnut.core.steps.round")
            self.registry  # noqa: B018

    def close(self) -> None:
        while self._services:
            service = self._services.popitem()[1]
            if hasattr(service, "close"):
                service.close()


def _built_in_settings(installed: Iterable[PluginSource]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for source in installed:
        if source.package == "cobnut":
            with suppress(PluginError):  # its extra is not installed
                owners |= {setting.name: source.id for setting in Registry([source]).settings}
    return owners
