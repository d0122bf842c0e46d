"""Stacks the configuration's layers into one `Configuration`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import cobnut.conf
from cobnut.core import __version__
from cobnut.extension_points import ConfigError, Configuration, Setting, Value, as_text

from .hadoop import Property, read_properties

PACKAGED = Path(cobnut.conf.__file__).parent
OVERRIDES = "-D or settings"

ConfFolders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

_TYPES = {"str": str, "int": int, "float": float, "bool": bool, "list": list}
# A nutch-default.xml was not written by its user, so it cannot relax these, nor make us pass for Nutch.
_NOT_FROM_NUTCH_DEFAULTS = {
    "http.tls.certificates.check",
    "fetcher.private.addresses.allow",
    "file.outside.seeds.allow",
    "http.agent.version",
}
_SCOPES = ("default", "inject", "outlink", "fetcher", "crawldb", "linkdb", "indexer")
_NEARLY_SITE = re.compile(r"nutch[-_ ]?site(\.xml)+(\.txt)?", re.IGNORECASE)


@cache
def core_settings() -> dict[str, Setting]:
    """The properties that the packaged nutch-default.xml declares."""
    settings = {}
    for found in read_properties(PACKAGED / "nutch-default.xml"):
        kind = found.get("type", "str")
        settings[found["name"]] = Setting(
            found["name"],
            __version__ if found["name"] == "http.agent.version" else found["value"],
            _TYPES.get(kind) or tuple(kind.split("|")),
            " ".join(found["description"].split()),
            float(found["min"]) if "min" in found else None,
        )
    for scope in _SCOPES:
        for word, effect in (("scope", "The only normalizers"), ("order", "The normalizers that come first")):
            name = f"urlnormalizer.{word}.{scope}"
            settings[name] = Setting(name, "", str, f"{effect} in the scope {scope}.")
    return settings


class Layers:
    """The conf folders' files and the overrides, read once."""

    def __init__(self, conf: ConfFolders = None, overrides: Mapping[str, object] | None = None) -> None:
        self.folders = _conf_folders(conf)
        self.overrides = {name.strip(): as_text(value) for name, value in (overrides or {}).items()}
        for word, *rest in filter(None, map(str.split, self.overrides)):
            if rest:  # which may be a password, up to its first =
                raise ConfigError(f"{OVERRIDES}: expected = after the name {word}")
        self.site = self._read("nutch-site.xml")
        if not self.site:
            for path in (path for folder in self.folders for path in folder.iterdir()):
                if _NEARLY_SITE.fullmatch(path.name) and not path.with_name("nutch-site.xml").is_file():
                    raise ConfigError(f"{path} would not be read; it must be a file named nutch-site.xml")
        defaults = self._read("nutch-default.xml")
        self.nutch = [p for p in defaults if p["name"] not in _NOT_FROM_NUTCH_DEFAULTS]
        self.overruled = [p["name"] for p in defaults if p["name"] in _NOT_FROM_NUTCH_DEFAULTS]
        if defaults:
            self.nutch[:0] = read_properties(PACKAGED / "nutch-compat.xml")
        self.blocked: list[str] = []
        """Messages about values that are ignored, because of a `final` one or a later one."""

    def build(self, plugin_settings: Iterable[Setting] = ()) -> Configuration:
        settings = dict(core_settings())
        values = {s.name: Value(as_text(s.default), "default") for s in settings.values()}

        def put(name: str, raw: str, origin: str) -> None:
            below = values[name].raw if name in values else ""
            values[name] = Value(raw.strip().replace(f"${{{name}}}", below), origin)

        for setting in plugin_settings:
            settings.setdefault(setting.name, setting)
            put(setting.name, as_text(setting.default), "default")
        final: dict[str, Path] = {}
        self.blocked = []
        for found in (*self.nutch, *self.site):
            name = found["name"]
            if name in final:
                self.blocked.append(f"{found.file}: {name} is ignored, because {final[name]} made it final")
                continue
            if found["value"]:  # as in Hadoop, it takes a space to blank a value
                earlier = values.get(name)
                put(name, found["value"], str(found.file))
                if earlier and earlier.origin == str(found.file) and f"${{{name}}}" not in found["value"]:
                    self.blocked.append(f"{found.file}: {name} is set twice, and only the last value counts")
            if found.get("final", "").strip().lower() == "true":
                final[name] = found.file
        for name, raw in self.overrides.items():
            put(name, raw, OVERRIDES)
        return Configuration(values, [*self.folders, PACKAGED], settings)

    def chosen(self) -> dict[str, str]:
        """The properties that the user set, with where."""
        return {p["name"]: str(p.file) for p in self.site} | dict.fromkeys(self.overrides, OVERRIDES)

    def _read(self, filename: str) -> list[Property]:
        path = next(filter(Path.is_file, (folder / filename for folder in self.folders)), None)
        # A copy of our own defaults is not Nutch's.
        if path is None or path.read_bytes() == (PACKAGED / "nutch-default.xml").read_bytes():
            return []
        return list(read_properties(path))


def _conf_folders(conf: ConfFolders) -> list[Path]:
    if conf is None:
        conf = os.environ.get("NUTCH_CONF_DIR", "")
    names = os.fspath(conf).split(os.pathsep) if isinstance(conf, str | os.PathLike) else conf
    folders = [Path(name).expanduser().absolute() for name in names if name]
    for folder in folders:
        if not folder.is_dir():
            problem = "is a file; name the folder that holds it" if folder.exists() else "does not exist"
            raise ConfigError(f"the conf folder {folder} {problem}")
    return folders
