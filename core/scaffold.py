"""Writes a new plugin package: `cobnut plugins new`."""

import os
import re
import tomllib
import unicodedata
from importlib.resources import files
from pathlib import Path
from string import Template

import attrs

from cobnut.extension_points import ConfigError

from .discovery import installed_plugins, nutch_names

_TEMPLATES = files("cobnut.core") / "templates"
_LONGEST_NAME = 50


@attrs.frozen
class Scaffold:
    folder: str
    """Spelt so that pip takes it for a path."""
    id: str
    enabling: tuple[str, str]
    """The property and value that enable the plugin."""


def scaffold(name: str, point: str) -> Scaffold:
    """Write a package for an extension point into the folder `name`, which must be new or empty."""
    points = tomllib.loads(_read("points.toml"))
    spellings = {known.lower(): known for known in points}
    if not (point := spellings.get(re.sub(r"[\W_]", "", point.lower()), "")):
        raise ConfigError(f"--point must be one of {', '.join(points)}")
    folder, parts = Path(name).expanduser(), points[point]
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists already; choose another name, or remove it")

    words = _words(folder.resolve().name)
    package, role = "-".join(["cobnut", *words]), parts["role"]
    variant = words[1:] if words[0] == role and words[1:] else words
    taken = {*nutch_names(), *(source.id for source in installed_plugins() if source.package != package)}
    while (plugin_id := "-".join([role, *variant])) in taken:
        variant = ["my", *variant]
    chooser = parts.get("chosen_by")
    enabling = (chooser, plugin_id) if chooser else ("plugin.includes", f"${{plugin.includes}}|{plugin_id}")
    names = {
        "point": point,
        "package": package,
        "module": package.replace("-", "_"),
        "id": plugin_id,
        "prefix": plugin_id.replace("-", "."),
        "class": "My" * variant[0][0].isdigit() + "".join(map(str.capitalize, variant)) + point,
        "property": enabling[0],
        "value": enabling[1],
    }
    texts = {
        "pyproject.toml": _read("pyproject.toml"),
        "README.md": _read("README.md"),
        f"{names['module']}.py": parts["module"],
        f"test_{names['module']}.py": parts["test"],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for filename, text in texts.items():
        with (folder / filename).open("x", encoding="utf-8") as file:
            file.write(Template(text).substitute(names))
    return Scaffold(str(folder) if folder.is_absolute() else f"./{folder}", plugin_id, enabling)


def _read(name: str) -> str:
    return (_TEMPLATES / f"{name}.template").read_text(encoding="utf-8")


def _words(name: str) -> list[str]:
    """`cobnut-NoPdf` as no and pdf, in ASCII, which the names of packages must be."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain[:_LONGEST_NAME]).lower()
    return [word for word in re.findall(r"[a-z0-9]+", spaced) if word != "cobnut"] or ["custom"]
