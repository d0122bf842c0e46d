"""The pieces of a parsed expression: functions of the variables, which raise if they have no value."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._jexl_values import Binary, member, truth

Variables = Mapping[str, object]
Node = Callable[[Variables], Any]


class _Return(Exception):
    """Carries the value of a `return` statement out of its blocks."""


def constant(value: object) -> Node:
    return lambda _: value


def variable(readings: Sequence[tuple[str, Sequence[str]]]) -> Node:
    """`a.b` is the variable of that name, or else the member `b` of `a`. Readings are (name, members)."""
    if len(readings) == 1:
        only = readings[0][0]
        return lambda variables: variables[only]

    def read(variables: Variables) -> object:
        for name, keys in readings:
            if name in variables:
                value = variables[name]
                for key in keys:
                    value = member(value, key)
                return value
        raise KeyError(readings[0][0])

    return read


def or_null(node: Node) -> Node:
    """For the places where JEXL takes an undefined variable as null."""

    def read(variables: Variables) -> object:
        try:
            return node(variables)
        except LookupError:
            return None

    return read


def call(function: Callable[..., object], *arguments: Node) -> Node:
    return lambda variables: function(*[argument(variables) for argument in arguments])


def operations(first: Node, steps: Sequence[tuple[Binary, Node]]) -> Node:
    """Operators of one precedence, from left to right. A loop, so that a long sum is not deep nesting."""

    def run(variables: Variables) -> object:
        value = first(variables)
        for apply, operand in steps:
            value = apply(value, operand(variables))
        return value

    return run


def logical(operands: Sequence[Node], decisive: bool) -> Node:
    """`||` if `decisive` is true, else `&&`."""

    def run(variables: Variables) -> bool:
        for operand in operands:
            if truth(operand(variables)) is decisive:
                return decisive
        return not decisive

    return run


def choice(branches: Sequence[tuple[Node, Node]], otherwise: Node) -> Node:
    def run(variables: Variables) -> object:
        for condition, branch in branches:
            if truth(condition(variables)):
                return branch(variables)
        return otherwise(variables)

    return run


def fallback(first: Node, will_do: Callable[[object], bool], second: Node) -> Node:
    """`?:` and `??`."""
    return lambda variables: value if will_do(value := first(variables)) else second(variables)


def block(statements: Sequence[Node]) -> Node:
    if len(statements) == 1:
        return statements[0]
    return call(lambda *values: values[-1] if values else None, *statements)


def assignment(name: str, node: Node) -> Node:
    def run(variables: Any) -> object:
        value = variables.maps[0][name] = node(variables)
        return value

    return run


def returning(node: Node) -> Node:
    def run(variables: Variables) -> None:
        raise _Return(node(variables))

    return run


def script(body: Node) -> Node:
    """Gives `var` a place of its own, and `return` somewhere to land."""

    def run(variables: Any) -> object:
        try:
            return body(ChainMap({}, variables))
        except _Return as returned:
            return returned.args[0]

    return run
