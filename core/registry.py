"""Loads enabled plugins through pluggy, checks them, and hands out their extensions in order."""

import inspect
import logging
from collections.abc import Iterable, Iterator, Sequence
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import attrs
import pluggy

from cobnut import extension_points as points
from cobnut.extension_points import CobnutError, Configuration, Extension, PluginError, Setting, hookimpl

from .config.checks import did_you_mean
from .discovery import PluginSource, nutch_names, plugin_id

log = logging.getLogger("cobnut")

E = TypeVar("E", bound=Extension)


@attrs.frozen
class Point:
    """An extension point's rules: one of `methods` must be written, and the property `order` orders it."""

    methods: tuple[str, ...]
    order: str | None = None


POINTS: dict[type[Extension], Point] = {
    points.Normalizer: Point(("normalize", "normalize_many"), "urlnormalizer.order"),
    points.URLFilter: Point(("filter", "filter_many"), "urlfilter.order"),
    points.ExemptionFilter: Point(("exempts",)),
    points.Protocol: Point(("fetch",)),
    points.Parser: Point(("parse",)),
    points.ParseFilter: Point(("filter",), "htmlparsefilter.order"),
    points.Signature: Point(("calculate",)),
    points.ScoringFilter: Point((), "scoring.filter.order"),
    points.FetchSchedule: Point(("fetched",)),
    points.IndexingFilter: Point(("filter",), "indexingfilter.order"),
    points.IndexWriter: Point(("write",)),
    points.Exchange: Point(("matches",)),
    points.Searcher: Point(("search",)),
}


@attrs.define
class Registered:
    """One extension of one plugin."""

    source: PluginSource
    kind: type[Extension]
    instance: Extension | None

    @property
    def points(self) -> list[type[Extension]]:
        return [point for point in POINTS if issubclass(self.kind, point)]

    def is_named(self, name: str) -> bool:
        own = (self.kind.__name__, f"{self.kind.__module__}.{self.kind.__qualname__}")
        return name in own or plugin_id(name) == self.source.id


class _SingleExtension:
    """Lets an entry point that names a class register like one that names a module."""

    def __init__(self, extension: type[Extension] | Extension) -> None:
        self._extension = extension

    @hookimpl
    def cobnut_extensions(self) -> list[type[Extension] | Extension]:
        return [self._extension]


class Registry:
    """The plugins that one process has loaded."""

    def __init__(self, sources: Iterable[PluginSource]) -> None:
        self.manager = pluggy.PluginManager("cobnut")
        self.manager.add_hookspecs(points.Hooks)
        self.extensions: list[Registered] = []
        self.settings: list[Setting] = []
        for source in sources:
            try:
                self._register(source)
            except Exception as error:
                raise PluginError(f"{_describe(source)} cannot be loaded: {_cause(error)}") from error

    def chain(self, point: type[E], conf: Configuration) -> list[E]:
        """The enabled extensions of a point, in the order in which they run."""
        return [cast(E, _instantiate(entry, conf)) for entry in self.ordered(point, conf)]

    def ordered(self, point: type[Extension], conf: Configuration) -> list[Registered]:
        entries = [entry for entry in self.extensions if issubclass(entry.kind, point)]
        names = _order(point, conf)
        listed = [entry for name in names for entry in entries if entry.is_named(name)]
        listed = list({id(entry): entry for entry in listed}.values())
        # As in Nutch, an order is the whole chain, except for normalizers. What the program added runs too.
        rest = [e for e in entries if not names or point is points.Normalizer or not e.source.package]
        return listed + [entry for entry in rest if entry not in listed]

    def verify(self, conf: Configuration, installed: Sequence[PluginSource], *, strict_order: bool) -> None:
        """Raise for anything that would go wrong later; this makes an instance of every extension."""
        for entry in self.extensions:
            if problem := next(_problems(entry), None):
                raise PluginError(f"{_describe(entry.source)}: {entry.kind.__name__} {problem}")
            _instantiate(entry, conf)
        ids = [source.id for source in installed]
        for point, rules in POINTS.items():
            for name in _order(point, conf):
                known = plugin_id(name) in ids or name.removeprefix("org.apache.nutch.") in nutch_names()
                if not known and not any(entry.is_named(name) for entry in self.extensions):
                    raise conf.error(str(rules.order), f"no plugin is named {name}{did_you_mean(name, ids)}")
            running = self.ordered(point, conf)
            for entry in self.extensions:
                if point in entry.points and entry not in running:
                    error = conf.error(str(rules.order), f"it leaves out {entry.source.id}, which is enabled")
                    if strict_order:
                        raise error
                    log.warning("%s, so that plugin does not run", error)

    def _register(self, source: PluginSource) -> None:
        plugin: Any = resolve_name(source.target) if isinstance(source.target, str) else source.target
        if isinstance(plugin, Extension) or (isinstance(plugin, type) and issubclass(plugin, Extension)):
            plugin = _SingleExtension(plugin)
        elif isinstance(plugin, type):
            plugin = plugin()
        self.manager.register(plugin, source.id)
        self.manager.check_pending()
        if not self.manager.get_hookcallers(plugin):
            raise TypeError("it neither subclasses an extension point nor implements a hook")
        others = self.manager.get_plugins() - {plugin}
        for settings in self.manager.subset_hook_caller("cobnut_settings", others)():
            self.settings += settings
        for extensions in self.manager.subset_hook_caller("cobnut_extensions", others)():
            for extension in extensions:
                is_class = isinstance(extension, type)
                entry = Registered(
                    source, extension if is_class else type(extension), None if is_class else extension
                )
                if not entry.points:
                    raise TypeError(f"{entry.kind.__name__} subclasses no extension point")
                self.extensions.append(entry)
                self.settings += entry.kind.settings


def _order(point: type[Extension], conf: Configuration) -> list[str]:
    setting = POINTS[point].order
    return conf[setting].replace(",", " ").split() if setting else []


def _instantiate(entry: Registered, conf: Configuration) -> Extension:
    instance = entry.instance or entry.kind.__new__(entry.kind)
    # Set behind the class's back, since it may be frozen and its __init__ need not call ours.
    object.__setattr__(instance, "conf", conf)
    object.__setattr__(instance, "id", entry.source.id)
    if entry.instance is None:
        try:
            start: Any = instance.__init__  # type: ignore[misc]
            start(conf) if inspect.signature(start).parameters else start()
        except CobnutError:
            raise
        except Exception as error:
            raise PluginError(f"{_describe(entry.source)} cannot start: {_cause(error)}") from error
        entry.instance = instance
    return instance


def _problems(entry: Registered) -> Iterator[str]:
    kind = entry.kind
    if kind.api_version != points.API_VERSION:
        yield f"is written for plugin API {kind.api_version}, and this cobnut has {points.API_VERSION}"
    for point in entry.points:
        required = POINTS[point].methods
        if required and all(getattr(kind, name) is getattr(point, name) for name in required):
            yield f"must define {point.__name__}.{required[0]}()"
        for name, expected in inspect.getmembers(point, inspect.isfunction):
            method = inspect.getattr_static(kind, name)
            if name.startswith("_") or method is expected or not inspect.isfunction(method):
                continue
            parameters = list(inspect.signature(expected).parameters)
            try:
                inspect.signature(method).bind(*parameters)
            except TypeError:
                yield f"has the wrong signature for {name}: expected {name}({', '.join(parameters)})"
            if inspect.iscoroutinefunction(method) and point is not points.Protocol:
                yield f"must define {name} with def, not async def"
    for point, attribute in ((points.Protocol, "schemes"), (points.Parser, "content_types")):
        if point in entry.points and isinstance(getattr(kind, attribute) or "", str):
            yield f"must set {attribute} to a list of names"


def _describe(source: PluginSource) -> str:
    return f"plugin {source.id}" + (f" (from {source.package})" if source.package else "")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CobnutError) else f"{type(error).__name__}: {error}"
