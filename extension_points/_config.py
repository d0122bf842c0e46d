"""Typed access to the configuration."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar, overload

import attrs

from ._errors import ConfigError
from ._files import RuleFile, decode_text

T = TypeVar("T")

_REFERENCE = re.compile(r"\$\{([^${}\s]+)\}")
_ENVIRONMENT = re.compile(r"env\.(\w+)(?:(:?-)(.*))?")
_MAX_EXPANSIONS = 20


@attrs.frozen
class Setting:
    """A property that cobnut or a plugin reads.

    `type` is `str`, `int`, `float`, `bool`, `list` (comma-separated), or a tuple of the allowed words.
    The value of a `secret` setting is never shown.
    """

    name: str
    default: object = ""
    type: "Callable[..., object] | tuple[str, ...]" = str
    description: str = ""
    minimum: float | None = None
    secret: bool = False


@attrs.frozen
class Value:
    """A property's text before expansion, and the file or option that gave it."""

    raw: str
    origin: str


def as_text(value: object) -> str:
    """A Python value as it would be written in nutch-site.xml."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return "" if value is None else str(value)


def _to_bool(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def _to_float(text: str) -> float:
    # Nutch's own files write Java literals such as 0.85f.
    if not math.isfinite(number := float(text.removesuffix("f"))):
        raise ValueError(text)
    return number


class Configuration:
    """The effective properties, and the rule files that they name.

    A blank value counts as absent. The typed getters raise `ConfigError`, naming the property and its
    file, for a value of the wrong type, and for an absent one unless they are given a default.
    """

    def __init__(
        self,
        values: Mapping[str, object] | None = None,
        folders: Sequence[Path] = (),
        settings: Mapping[str, Setting] | None = None,
    ) -> None:
        self.values = {
            name: value if isinstance(value, Value) else Value(as_text(value), "settings")
            for name, value in (values or {}).items()
        }
        self.folders = tuple(folders)
        self.settings = dict(settings or {})
        self.asked: set[str] = set()
        # Files travel with the configuration, so workers see the rules that the driver checked.
        self._files: dict[str, RuleFile | None] = {}

    @overload
    def get(self, name: str) -> str | None: ...
    @overload
    def get(self, name: str, default: T) -> str | T: ...
    def get(self, name: str, default: object = None) -> object:
        self.asked.add(name)
        value = self.values.get(name)
        return (value and self._expand(name, value.raw).strip()) or default

    def __getitem__(self, name: str) -> str:
        """The value as text; empty if absent."""
        return self.get(name, "")

    def get_int(self, name: str, default: int | None = None) -> int:
        return self._typed(name, int, "a whole number", default)

    def get_float(self, name: str, default: float | None = None) -> float:
        return self._typed(name, _to_float, "a number", default)

    def get_bool(self, name: str, default: bool | None = None) -> bool:
        return self._typed(name, _to_bool, "true or false", default)

    def get_limit(self, name: str) -> float:
        """A number for which a negative value means no limit, returned as infinity."""
        return number if (number := self.get_float(name)) >= 0 else math.inf

    def get_list(self, name: str) -> list[str]:
        """The trimmed items of a comma-separated value."""
        return [item.strip() for item in self[name].split(",") if item.strip()]

    def get_choice(self, name: str, choices: Sequence[str] | None = None) -> str:
        """One of `choices` (by default those of the declared setting), matched in any letter case."""
        declared = self.settings[name].type if choices is None else tuple(choices)
        assert isinstance(declared, tuple), f"{name} is not declared with choices"
        words = [word.lower() for word in declared]
        expected = f"one of {', '.join(declared)}"
        return self._typed(name, lambda text: declared[words.index(text.lower())], expected, None)

    def check(self, setting: Setting) -> None:
        """Raise `ConfigError` unless the value suits its declaration."""
        name = setting.name
        if self.get(name) is None:
            return
        if isinstance(setting.type, tuple):
            self.get_choice(name, setting.type)
        elif setting.type is bool:
            self.get_bool(name)
        elif setting.type in (int, float):
            number = self.get_int(name) if setting.type is int else self.get_float(name)
            if setting.minimum is not None and number < setting.minimum:
                raise self.error(name, f"expected at least {setting.minimum:g}, not {self[name]}")

    def origin(self, name: str) -> str:
        """The file or option that the value came from."""
        return self.values[name].origin if name in self.values else "configuration"

    def error(self, name: str, message: str) -> ConfigError:
        return ConfigError(f"{self.origin(name)}: {name}: {message}")

    def find_file(self, filename: str) -> RuleFile | None:
        """A file from the first conf folder that has it; the packaged folder comes last."""
        if filename not in self._files:
            paths = [folder / filename for folder in self.folders] or [Path(filename)]
            path = next(filter(Path.is_file, paths), None)
            try:
                self._files[filename] = RuleFile(str(path), decode_text(path.read_bytes())) if path else None
            except OSError as error:
                raise ConfigError(f"{path}: {error.strerror}") from error
        return self._files[filename]

    @property
    def files_asked(self) -> set[str]:
        """The names that `find_file` has been given."""
        return set(self._files)

    def rules(self, file_property: str, inline_property: str | None = None) -> RuleFile:
        """The rules held in `inline_property` if it is set, else in the file that `file_property` names."""
        if inline_property and (text := self.get(inline_property)):
            return RuleFile(f"{self.origin(inline_property)}: {inline_property}", text)
        if (found := self.find_file(self[file_property])) is None:
            own = ", ".join(map(str, self.folders[:-1]))
            where = f" in {own}" if own else "; put it in a conf folder, and name that with --conf"
            raise self.error(file_property, f"no file {self[file_property]!r}{where}")
        return found

    def _typed(self, name: str, convert: Callable[[str], T], expected: str, default: T | None) -> T:
        text = self[name]
        if not text and default is not None:
            return default
        try:
            return convert(text)
        except ValueError:
            raise self.error(name, f"expected {expected}, not {text!r}") from None

    def _expand(self, name: str, text: str) -> str:
        for _ in range(_MAX_EXPANSIONS):
            expanded = _REFERENCE.sub(self._resolve, text) if "${" in text else text
            if expanded == text:
                return text
            if len(text := expanded) > 10_000_000:
                break
        raise self.error(name, "its ${...} references go round in a circle")

    def _resolve(self, reference: re.Match[str]) -> str:
        """Hadoop's rules: an unknown reference stays as it was typed."""
        if variable := _ENVIRONMENT.fullmatch(reference[1]):
            name, operator, fallback = variable.groups()
            value = os.environ.get(name)
            if operator and (value is None or (operator == ":-" and not value)):
                return fallback
            return reference[0] if value is None else value
        self.asked.add(reference[1])
        return self.values[reference[1]].raw if reference[1] in self.values else reference[0]
