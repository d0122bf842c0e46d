"""Typed and checked `<param>`s for the built-in writers."""

import logging
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import ClassVar

from cobnut.extension_points import Configuration, IndexTarget, IndexWriter, Setting, Value, as_text

log = logging.getLogger("cobnut")


class Parameters(Configuration):
    """A writer's parameters, with a configuration's getters and error messages."""

    def verbatim(self, name: str) -> str:
        """Untrimmed, as a password or a separator must be."""
        return self.values[name].raw


class ConfiguredWriter(IndexWriter):
    """A writer that declares its parameters."""

    parameters: ClassVar[Sequence[Setting]] = ()

    def configure(self, parameters: Parameters) -> None:
        """Take in the parameters, raising `ConfigError` for a bad one, and touch nothing outside."""

    def check(self, parameters: Mapping[str, str], where: str) -> None:
        known = [setting.name for setting in self.parameters]
        for name, value in parameters.items():
            if name not in known and value.strip():
                hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1, 0.8))
                log.warning("%s: %s does not support the parameter %s%s", where, self.id, name, hint)
            elif "${" in value:
                log.warning("%s: the parameter %s refers to a ${...} that is not set", where, name)
        self.configure(self.read(parameters, where))

    def open(self, target: IndexTarget) -> None:
        self.configure(self.read(target.parameters, f"writer {target.name}"))

    def read(self, given: Mapping[str, str], where: str = "") -> Parameters:
        values = {s.name: Value(given.get(s.name) or as_text(s.default), where) for s in self.parameters}
        parameters = Parameters(values, settings={setting.name: setting for setting in self.parameters})
        for setting in self.parameters:
            parameters.check(setting)
        return parameters
