"""Loads enabled plugins through pluggy, checks them, and hands out their extensions in order."""

import inspect
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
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


HOOKS = [name for name in vars(points.Hooks) if name.startswith("cobnut_")]


@contextmanager
def blaming(culprit: str, passing: type[Exception] | tuple[()] = CobnutError) -> Iterator[None]:
    """Turn what a plugin's code raises in the driver into a message that names the plugin."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, CobnutError) else f"{type(error).__name__}: {error}"
        raise PluginError(f"{culprit}: {cause}") from error


@attrs.define(eq=False)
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
        self.__doc__ = extension.__doc__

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
            with blaming(f"{source} cannot be loaded", passing=()):
                self._register(source)

    def chain(self, point: type[E], conf: Configuration) -> list[E]:
        """The enabled extensions of a point, in the order in which they run."""
        return [cast(E, _instantiate(entry, conf)) for entry in self.ordered(point, conf)]

    def ordered(self, point: type[Extension], conf: Configuration) -> list[Registered]:
        entries = [entry for entry in self.extensions if issubclass(entry.kind, point)]
        names = _order(point, conf)
        listed = [entry for name in names for entry in entries if entry.is_named(name)]
        # As in Nutch, an order is the whole chain, except for normalizers. What the program added runs too.
        rest = [e for e in entries if not names or point is points.Normalizer or not e.source.package]
        return list(dict.fromkeys(listed + rest))

    def verify(self, conf: Configuration, installed: Sequence[PluginSource], *, strict_order: bool) -> None:
        """Raise for anything that would go wrong later; this makes an instance of every extension."""
        for setting in conf.settings.values():
            conf.check(setting)
        for entry in self.extensions:
            if problem := next(_problems(entry), None):
                raise PluginError(f"{entry.source}: {entry.kind.__name__} {problem}")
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
        if problem := _version_problem(plugin) or next(self._hook_problems(plugin), None):
            raise PluginError(f"it {problem}")
        self.manager.register(plugin, source.id)
        if not (callers := self.manager.get_hookcallers(plugin)):
            raise PluginError("it neither subclasses an extension point nor implements a hook")
        others = self.manager.get_plugins() - {plugin}
        declared = [s for some in self.manager.subset_hook_caller("cobnut_settings", others)() for s in some]
        for extensions in self.manager.subset_hook_caller("cobnut_extensions", others)():
            for extension in extensions:
                is_class = isinstance(extension, type)
                entry = Registered(
                    source, extension if is_class else type(extension), None if is_class else extension
                )
                if not entry.points:
                    raise PluginError(f"{entry.kind.__name__} subclasses no extension point")
                self.extensions.append(entry)
                own = entry.kind.settings
                declared += own if isinstance(own, Iterable) else [own]
        if not all(isinstance(setting, Setting) for setting in declared):
            raise PluginError("its settings must be a list of Setting")
        self.settings += declared
        for caller in callers:
            for hook in caller.get_hookimpls():
                if hook.plugin is plugin:
                    hook.function = blaming(f"{source} failed in {caller.name}")(hook.function)  # type: ignore[misc]

    def _hook_problems(self, plugin: object) -> Iterator[str]:
        """Beyond the arguments, which pluggy checks. It would pass over these mistakes in silence."""
        for name in dir(plugin):
            options = self.manager.parse_hookimpl_opts(plugin, name)
            if options is None:
                if name in HOOKS:
                    yield f"must mark {name} with @hookimpl"
            elif (options.get("specname") or name) not in HOOKS and not options.get("optionalhook"):
                yield f"implements {name}, which is not a hook{did_you_mean(name, HOOKS)}"
            elif inspect.iscoroutinefunction(getattr(plugin, name)):
                yield f"must define {name} with def, not async def"


def _order(point: type[Extension], conf: Configuration) -> list[str]:
    setting = POINTS[point].order
    return conf[setting].replace(",", " ").split() if setting else []


def _instantiate(entry: Registered, conf: Configuration) -> Extension:
    with blaming(f"{entry.source} cannot start"):
        instance = entry.kind.__new__(entry.kind) if entry.instance is None else entry.instance
        # Set behind the class's back, since it may be frozen and its __init__ need not call ours.
        object.__setattr__(instance, "conf", conf)
        object.__setattr__(instance, "id", entry.source.id)
        if entry.instance is None:
            start: Any = instance.__init__  # type: ignore[misc]
            first = next(iter(inspect.signature(start).parameters.values()), None)
            # An optional argument with another name, as in a dataclass, is the plugin's own.
            takes_conf = first and (first.default is first.empty or first.name.startswith("conf"))
            start(conf) if takes_conf else start()
            entry.instance = instance
    return instance


def _version_problem(plugin: object) -> str | None:
    if (version := getattr(plugin, "api_version", points.API_VERSION)) == points.API_VERSION:
        return None
    return f"is written for plugin API {version!r}, and this cobnut has {points.API_VERSION}"


def _problems(entry: Registered) -> Iterator[str]:
    kind = entry.kind
    if problem := _version_problem(kind):
        yield problem
    for name in HOOKS:
        if hasattr(kind, name):
            yield f"is an extension, so its {name} would never be called; move that to a module of hooks"
    for point in entry.points:
        methods = {name: m for name, m in vars(point).items() if inspect.isfunction(m)}
        inherited = [name for name, method in methods.items() if getattr(kind, name) is method]
        for name, member in vars(kind).items():
            if inspect.isfunction(member) and name not in methods and not name.startswith("_"):
                for near in get_close_matches(name, inherited, 1, 0.85):
                    log.warning("%s: cobnut never calls %s; did you mean %s?", entry.source, name, near)
        if (required := POINTS[point].methods) and set(required) <= set(inherited):
            yield f"must define {point.__name__}.{required[0]}()"
        for name, expected in methods.items():
            method = inspect.getattr_static(kind, name)
            if method is expected or not inspect.isfunction(method):
                continue
            parameters = list(inspect.signature(expected).parameters)
            try:
                inspect.signature(method).bind(*parameters)
            except TypeError:
                yield f"has the wrong signature for {name}: expected {name}({', '.join(parameters)})"
            may_wait = point is points.Protocol and name in ("fetch", "close")
            if inspect.iscoroutinefunction(method) and not may_wait:
                yield f"must define {name} with def, not async def"
    for point, attribute in ((points.Protocol, "schemes"), (points.Parser, "content_types")):
        if point in entry.points and isinstance(getattr(kind, attribute) or "", str):
            yield f"must set {attribute} to a list of names"
