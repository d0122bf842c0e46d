"""Hadoop's configuration XML."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from cobnut.extension_points import ConfigError, RuleFile, decode_text

_XINCLUDE = "{http://www.w3.org/2001/XInclude}"


class Property(dict[str, str]):
    """The text of a `<property>`'s children by tag, and the file that holds it."""

    file: Path


def read_properties(path: Path, including: tuple[Path, ...] = ()) -> Iterator[Property]:
    """The file's properties in order, with included files spliced in."""
    if path.resolve() in including:
        raise ConfigError(f"{including[-1]}: it includes {path}, which is already being read")
    try:
        file = RuleFile(str(path), decode_text(path.read_bytes()))
    except OSError as error:
        included = f", included by {including[-1]}" if including else ""
        raise ConfigError(f"{path}: {error.strerror}{included}") from None
    if file.text.strip():
        yield from _children(file.xml("configuration"), path, (*including, path.resolve()))


def _children(parent: Element, path: Path, including: tuple[Path, ...]) -> Iterator[Property]:
    for element in parent:
        if element.tag == f"{_XINCLUDE}include":
            target = path.parent / element.get("href", "").removeprefix("file://")
            fallback = element.find(f"{_XINCLUDE}fallback")
            if fallback is not None and not target.is_file():
                yield from _children(fallback, path, including)
            else:
                yield from read_properties(target, including)
        elif element.tag == "configuration":
            yield from _children(element, path, including)
        elif element.tag.lower() == "property":
            yield _property(element, path)
        else:
            raise ConfigError(f"{path}:{_line_of(element, path)}: expected <property>, not <{element.tag}>")


def _line_of(stray: Element, path: Path) -> int:
    """ElementTree keeps no positions, so this finds the first such tag outside comments and properties."""
    text, tag = decode_text(path.read_bytes()), re.escape(stray.tag.rpartition("}")[2])
    tags = re.finditer(rf"(?s)<!--.*?-->|<property\b[^<]*(?<!/)>.*?</property>|(<(?:\w+:)?{tag}[\s/>])", text)
    return text.count("\n", 0, next((found.start() for found in tags if found[1]), 0)) + 1


def _property(element: Element, path: Path) -> Property:
    found = Property(element.attrib)
    found.file = path
    for child in element:
        tag = child.tag.lower()
        if tag in ("name", "value") and tag in found:
            raise ConfigError(f"{path}: {found.get('name', '').strip()}: one <property> has two <{tag}>s")
        found[tag] = "".join(child.itertext())
    found["name"] = found.get("name", "").strip()
    if not found["name"]:
        raise ConfigError(f"{path}: a <property> has no <name>")
    if "value" not in found:
        raise ConfigError(f"{path}: {found['name']}: expected a <value>")
    return found
