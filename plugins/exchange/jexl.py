"""exchange-jexl: routes documents by an expression."""

from collections.abc import Mapping
from functools import cache

from cobnut.extension_points import ConfigError, Document, Exchange, Expression

_parsed = cache(Expression)


class JexlExchange(Exchange):
    """Matches when the parameter `expr` is true of `doc`, as in `doc.getFieldValue('host') == 'a.org'`."""

    def check(self, parameters: Mapping[str, str], where: str) -> None:
        if list(parameters) != ["expr"]:
            raise ConfigError(
                f"{where}: expected the one parameter expr, not {', '.join(parameters) or 'none'}"
            )
        if unknown := sorted(
            {name.partition(".")[0] for name in _parsed(parameters["expr"], where).names} - {"doc"}
        ):
            raise ConfigError(f"{where}: the only variable is doc; write doc.getFieldValue('{unknown[0]}')")

    def matches(self, document: Document, parameters: Mapping[str, str]) -> bool:
        return _parsed(parameters["expr"], self.id).test({"doc": document})
