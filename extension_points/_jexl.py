"""JEXL expressions, as Nutch's settings write them."""

from collections.abc import Mapping


class Expression:
    """A parsed expression. A syntax error raises a `ConfigError` that starts with `where`.

    It reads nothing but its variables: text, numbers, lists, mappings, a `Document` or the `Configuration`.
    """

    names: frozenset[str]
    """The variables that it reads. `a.b` counts as both `a` and `a.b`, since either may be one."""

    def __init__(self, text: str, where: str) -> None:
        from ._jexl_parser import Parser

        self._source = text, where
        parser = Parser(text, where)
        self._run = parser.script()
        self.names = frozenset(parser.names)

    def __reduce__(self) -> tuple[object, ...]:
        return Expression, self._source

    def evaluate(self, variables: Mapping[str, object]) -> object:
        """Its value, or None if it cannot be computed from these variables."""
        try:
            return self._run(variables)
        except (LookupError, TypeError, ValueError, ArithmeticError, TimeoutError):
            return None

    def test(self, variables: Mapping[str, object]) -> bool:
        """Whether its value is true."""
        return self.evaluate(variables) is True
