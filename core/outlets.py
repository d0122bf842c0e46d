"""The indexes that a crawl fills, as index-writers.xml and exchanges.xml describe them."""

from __future__ import annotations

import copy
import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import attrs

from cobnut.extension_points import (
    ConfigError,
    Configuration,
    Document,
    Exchange,
    Extension,
    IndexTarget,
    IndexWriter,
    RuleFile,
    Value,
)

from .config.checks import did_you_mean
from .discovery import installed_plugins, nutch_names, plugin_id
from .registry import blaming
from .runtime import Runtime

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

log = logging.getLogger("cobnut")

E = TypeVar("E", bound=Extension)

_LEFT_OUT = "%s is left out, because plugin.includes does not enable %s"
_STEPS = ("copy", "rename", "remove")
_CHILDREN = {
    "writers": ("writer",),
    "writer": ("parameters", "mapping"),
    "parameters": ("param",),
    "mapping": _STEPS,
    **dict.fromkeys(_STEPS, ("field",)),
    "exchanges": ("exchange",),
    "exchange": ("writers", "params"),
    "params": ("param",),
}


@attrs.frozen
class Route:
    """One `<exchange>`. The default one has no plugin."""

    plugin: Exchange | None
    writers: Sequence[str]
    parameters: Mapping[str, str]


@attrs.define
class Outlet:
    """One index, with the plugin that writes it and the routing and field mapping on the way there."""

    name: str
    plugin: IndexWriter
    parameters: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    mapping: Sequence[tuple[str, str, Sequence[str]]] = ()
    """Each step, its source field and its destinations."""
    routes: Sequence[Route] = ()

    @property
    def identity(self) -> str:
        """Changes when the index must be filled anew: with its place, its field mapping or its routing."""
        return self.identity_with({})

    def identity_with(self, parameters: Mapping[str, str]) -> str:
        """The identity when `open` is given these parameters."""
        destination = self.plugin.destination({**self.parameters, **parameters})
        routes = [(self.name in route.writers, sorted(route.parameters.items())) for route in self.routes]
        facts = repr((self.plugin.id, destination, self.mapping, routes))
        return hashlib.sha256(facts.encode()).hexdigest()[:16]

    def open(self, folder: str, parameters: Mapping[str, str]) -> None:
        self.plugin.open(IndexTarget(self.name, folder, {**self.parameters, **parameters}))

    def write(self, document: Document) -> bool:
        """False if the document is routed elsewhere, in which case any earlier version is deleted."""
        if not self._takes(document):
            self.delete(document.id)
            return False
        self.plugin.write(self._mapped(document) if self.mapping else document)
        return True

    def delete(self, url: str) -> None:
        self.plugin.delete(url)

    def commit(self) -> Mapping[str, str]:
        """The reason for each document that the index refused."""
        return self.plugin.commit() or {}

    def close(self) -> None:
        self.plugin.close()

    def _takes(self, document: Document) -> bool:
        matching = [r for r in self.routes if r.plugin and r.plugin.matches(document, r.parameters)]
        chosen = matching or [route for route in self.routes if not route.plugin]
        return not self.routes or any(self.name in route.writers for route in chosen)

    def _mapped(self, document: Document) -> Document:
        fields = dict(document.fields)
        for step, source, destinations in self.mapping:
            if values := fields.get(source) if step == "copy" else fields.pop(source, None):
                for name in destinations:
                    fields[name] = [*fields.get(name, ()), *values] if step == "copy" else values
        return attrs.evolve(document, fields=fields)


def outlets(runtime: Runtime) -> list[Outlet]:
    """One for each `<writer>` whose plugin is enabled, and for each enabled plugin that has no `<writer>`."""
    plugins = runtime.chain(IndexWriter)
    found: list[Outlet] = []
    declared: list[str] = []
    for element, where in _entries(runtime.conf, "indexer.indexwriters.file", "index-writers.xml", "writers"):
        declared.append(name := _attribute(element, "id", where))
        if plugin := _plugin(runtime, IndexWriter, element, where):
            parameters = _parameters(runtime.conf, element, where)
            with blaming(f"{where} cannot be checked"):
                plugin.check(parameters, where)
            found.append(Outlet(name, copy.copy(plugin), parameters, _mapping(element, where)))
    mentioned = {type(outlet.plugin) for outlet in found}
    implied = [Outlet(plugin.id, plugin) for plugin in plugins if type(plugin) not in mentioned]
    for outlet in implied:
        with blaming(f"writer {outlet.name} cannot be checked"):
            outlet.plugin.check({}, f"writer {outlet.name}, which index-writers.xml does not describe")
    routes = _routes(runtime, declared + [outlet.name for outlet in implied])
    for outlet in found + implied:
        # Routing between servers should not empty `cobnut search`, which no file mentions.
        if outlet.name in declared or any(outlet.name in route.writers for route in routes):
            outlet.routes = routes
    return found + implied


def _routes(runtime: Runtime, writers: Sequence[str]) -> list[Route]:
    routes = []
    for element, where in _entries(runtime.conf, "exchanges.exchanges.file", "exchanges.xml", "exchanges"):
        names = [name for writer in element.iter("writer") if (name := writer.get("id", "").strip())]
        for name in names:
            if name not in writers:
                raise ConfigError(f"{where}: there is no writer {name}{did_you_mean(name, writers)}")
        parameters = _parameters(runtime.conf, element, where)
        if (kind := _attribute(element, "class", where)).lower() == "default":
            routes.append(Route(None, names, {}))
        elif plugin := _plugin(runtime, Exchange, element, where):
            with blaming(f"{where} cannot be checked"):
                plugin.check(parameters, where)
            routes.append(Route(plugin, names, parameters))
        else:
            raise ConfigError(f"{where}: add {plugin_id(kind)} to plugin.includes, or remove this exchange")
    # As in Nutch, whose stock file has one, a default exchange alone routes nothing.
    return routes if any(route.plugin for route in routes) else []


def _entries(conf: Configuration, setting: str, usual: str, root: str) -> list[tuple[Element, str]]:
    """The children of a file's root, each with what to call it in errors. The usual file may be absent."""
    file = conf.find_file(usual) if conf.get(setting, usual) == usual else conf.rules(setting)
    if file is None or not file.text.strip():
        return []
    # Nutch's files put their elements in a namespace, which tells us nothing.
    tree = RuleFile(file.name, re.sub(r"""\bxmlns\s*=\s*("[^"]*"|'[^']*')""", "", file.text)).xml(root)
    for parent in tree.iter():
        for child in parent:
            if child.tag not in (allowed := _CHILDREN.get(parent.tag, ())):
                expected = " or ".join(f"<{tag}>" for tag in allowed) or "nothing"
                raise ConfigError(f"{file.name}: expected {expected} in <{parent.tag}>, not <{child.tag}>")
    names = [_attribute(element, "id", file.name) for element in tree]
    for name in names:
        if names.count(name) > 1:
            raise ConfigError(f"{file.name}: two {root} have the id {name}")
    return [
        (element, f"{file.name}: {element.tag} {name}") for element, name in zip(tree, names, strict=True)
    ]


def _attribute(element: Element, name: str, where: str) -> str:
    if not (value := element.get(name, "").strip()):
        raise ConfigError(f"{where}: a <{element.tag}> has no {name}")
    return value


def _plugin(runtime: Runtime, point: type[E], element: Element, where: str) -> E | None:
    """The plugin that an element's `class` names, or None if it is not enabled."""
    name = _attribute(element, "class", where)
    for plugin in runtime.chain(point):
        kind = type(plugin)
        if plugin.id == plugin_id(name) or name in (kind.__name__, f"{kind.__module__}.{kind.__name__}"):
            return plugin
    # Nutch's stock file lists every writer there is, by Java class.
    if name.startswith("org.apache.nutch.") and name.removeprefix("org.apache.nutch.") in nutch_names():
        log.debug(_LEFT_OUT, where, plugin_id(name) or name)
        return None
    ids = [source.id for source in installed_plugins()]
    if plugin_id(name) not in ids:
        raise ConfigError(f"{where}: no plugin is named {name}{did_you_mean(name, ids)}")
    if any(source.id == plugin_id(name) for source in runtime.sources):
        raise ConfigError(f"{where}: {name} is not an {point.__name__}")
    if point is IndexWriter:
        log.warning(_LEFT_OUT, where, name)
    return None


def _parameters(conf: Configuration, element: Element, where: str) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for param in element.iter("param"):
        name, value = _attribute(param, "name", where), param.get("value")
        if value is None or name in parameters:
            raise ConfigError(f'{where}: expected one <param name="{name}" value="..."/>')
        if "${" in value:
            label = f"parameter {name}"
            value = Configuration({**conf.values, label: Value(value, where)})[label]
        parameters[name] = value
    return parameters


def _mapping(writer: Element, where: str) -> list[tuple[str, str, Sequence[str]]]:
    mapping: list[tuple[str, str, Sequence[str]]] = []
    for step in _STEPS:
        for field in writer.iterfind(f"mapping/{step}/field"):
            source = _attribute(field, "source", where)
            names = [] if step == "remove" else re.findall(r"[^,\s]+", _attribute(field, "dest", where))
            # Nutch's stock file copies title to "title,search", and means one title.
            mapping.append((step, source, [name for name in names if step != "copy" or name != source]))
    return mapping
