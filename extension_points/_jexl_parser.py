"""Parses JEXL into functions of the variables. Nothing is ever handed to Python's compiler."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import _jexl_nodes as nodes
from ._errors import ConfigError
from ._jexl_nodes import Node
from ._jexl_values import METHODS, OPERATORS, PRECEDENCE, PREFIXES, member, number, truth
from ._regex import java_regex

MAX_LENGTH = 1_000_000
MAX_NESTING = 100

_TOKEN = re.compile(
    r"""(?P<space>\s+|(?://|\#\#)[^\r\n]*|/\*.*?(?:\*/|\Z))
    |(?P<date>\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d(?:\.\d+)?Z|(?![\w.])))
    |(?P<whole>0[xX][0-9a-fA-F]+[lLhH]?|\d++(?!\.\d|[eE][-+]?\d|[fFdDbB])[lLhH]?)
    |(?P<real>\d*\.?\d+(?:[eE][-+]?\d+)?[fFdDbB]?)
    |(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    |(?P<pattern>~/(?:[^/\\]|\\.)*+/)
    |(?P<name>(?:[^\W\d]|[$@])[\w$@]*)
    |(?P<symbol>[=!][=~^$]|[<>]=|&&|\|\||\?[:?]|.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|([\\'"nrt]))""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_CONSTANTS = {"true": True, "false": False, "null": None}
_WORDS = {"or": "||", "and": "&&", "not": "!", "div": "/", "mod": "%", "let": "var", "const": "var"}
_WORDS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_WORDS |= {word: word for word in ("if", "else", "return", "var", "empty", "size")}
_UNSUPPORTED = ("for", "while", "do", "function", "new")
_NULL = nodes.constant(None)


class Token(NamedTuple):
    kind: str
    """`name`, `literal`, `end`, or the symbol or keyword itself."""
    text: str
    start: int
    value: object = None


class Parser:
    def __init__(self, text: str, where: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ConfigError(f"{where}: an expression may have at most {MAX_LENGTH:,} characters")
        self.names: set[str] = set()
        self._text, self._where = text, where
        self._declared: set[str] = set()
        self._texts: dict[Node, str] = {}
        self._returns = False
        self._depth = 0
        self._tokens = [*self._scan(), Token("end", "", len(text))][::-1]

    def script(self) -> Node:
        if self._peek() == "end":
            raise self._error("the expression is empty")
        body = self._statements("end")
        return nodes.script(body) if self._declared or self._returns else body

    def _scan(self) -> Iterator[Token]:
        kind = ""
        for match in _TOKEN.finditer(self._text):
            group, text, value = match.lastgroup, match[0], None
            if group == "space":
                continue
            if group == "symbol":
                kind = text
            elif group == "name" and (kind == "." or text not in _CONSTANTS):
                kind = "name" if kind == "." else _WORDS.get(text, "name")
            else:
                try:
                    kind, value = "literal", self._literal(str(group), text)
                except ValueError:
                    raise self._error(
                        f"bad {'date' if group == 'date' else 'number'}", match.start()
                    ) from None
            yield Token(kind, text, match.start(), value)

    def _literal(self, group: str, text: str) -> object:
        match group:
            case "date":
                return number(text if "T" in text else f"{text}T00:00:00Z")
            case "whole":
                return int(text.rstrip("lLhH"), 16 if "x" in text.lower() else 10)
            case "real":
                return float(text.rstrip("fFdDbB"))
            case "text":
                # Any other backslash stays, which is what lets a string hold a regular expression.
                return _ESCAPE.sub(
                    lambda m: chr(int(m[1], 16)) if m[1] else _CONTROLS.get(m[2], m[2]), text[1:-1]
                )
            case "pattern":
                return java_regex(text[2:-1], self._where)
        return _CONSTANTS[text]

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[-1 - ahead].kind if ahead < len(self._tokens) else "end"

    def _accept(self, kind: str) -> bool:
        if found := self._peek() == kind:
            self._tokens.pop()
        return found

    def _expect(self, kind: str) -> Token:
        if self._peek() != kind:
            raise self._unexpected("a name" if kind == "name" else kind)
        return self._tokens.pop()

    def _unexpected(self, expected: str) -> ConfigError:
        token = self._tokens[-1]
        if token.kind == "=":
            return self._error("write == to compare, or declare the variable with var")
        if token.kind in ("'", '"'):
            return self._error("this string has no closing quote")
        return self._error(f"expected {expected}, not {token.text[:30] or 'the end'}")

    def _error(self, message: str, at: int | None = None) -> ConfigError:
        at = self._tokens[-1].start if at is None else at
        near = " ".join(self._text[max(at - 40, 0) : at + 40].split())
        return ConfigError(f"{self._where}: {message}, at character {at + 1} of: {near}")

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self._error(f"nested more than {MAX_NESTING} deep")

    def _nested(self, parse: Callable[[], Node]) -> Node:
        depth = self._depth
        self._descend()
        node = parse()
        self._depth = depth
        return node

    def _statements(self, closer: str) -> Node:
        statements = []
        while not self._accept(closer):
            if not self._accept(";"):
                statements.append(self._statement())
        return nodes.block(statements)

    def _statement(self) -> Node:
        if self._accept("{"):
            return self._nested(lambda: self._statements("}"))
        if self._accept("if"):
            return self._nested(self._if)
        if self._accept("return"):
            self._returns = True
            node = nodes.returning(self._expression())
        elif self._accept("var") or (self._peek(1) == "=" and self._tokens[-1].text in self._declared):
            name = self._expect("name").text
            node = nodes.assignment(name, self._expression() if self._accept("=") else _NULL)
            self._declared.add(name)
        else:
            node = self._expression()
        # JEXL would take `a b` as two statements and ignore the first, but it is nearly always a slip.
        if not self._accept(";") and self._peek() not in ("}", "end", "else", "if", "var", "return"):
            raise self._unexpected("an operator or ;")
        return node

    def _if(self) -> Node:
        branches = []
        while True:
            self._expect("(")
            condition = self._expression()
            self._expect(")")
            branches.append((condition, self._statement()))
            if not self._accept("else"):
                return nodes.choice(branches, _NULL)
            if not self._accept("if"):
                return nodes.choice(branches, self._statement())

    def _expression(self) -> Node:
        node = self._binary(1)
        if self._accept("?"):
            then = self._nested(self._expression)
            self._expect(":")
            return nodes.choice([(nodes.or_null(node), then)], self._nested(self._expression))
        if self._accept("?:"):
            return nodes.fallback(nodes.or_null(node), truth, self._nested(self._expression))
        if self._accept("??"):
            return nodes.fallback(
                nodes.or_null(node), lambda x: x is not None, self._nested(self._expression)
            )
        return node

    def _binary(self, lowest: int) -> Node:
        node = self._nested(self._unary)
        while (rank := PRECEDENCE.get(self._peek(), 0)) >= lowest:
            steps = []
            while PRECEDENCE.get(self._peek()) == rank:
                symbol, operand = self._tokens.pop().kind, self._nested(lambda: self._binary(rank + 1))
                steps.append((symbol, self._as_pattern(operand) if symbol in ("=~", "!~") else operand))
            if symbol in ("||", "&&"):
                node = nodes.logical([node, *(operand for _, operand in steps)], symbol == "||")
            else:
                first = nodes.or_null(node) if steps[0][1] is _NULL else node
                node = nodes.operations(first, [(OPERATORS[symbol], operand) for symbol, operand in steps])
        return node

    def _as_pattern(self, node: Node) -> Node:
        """A pattern that is written out is compiled, and so checked, before the crawl starts."""
        return nodes.constant(java_regex(self._texts[node], self._where)) if node in self._texts else node

    def _unary(self) -> Node:
        if (kind := self._peek()) not in PREFIXES:
            return self._postfix(self._primary())
        if kind == "size" and self._peek(1) not in ("(", "name"):
            self._tokens[-1] = self._tokens[-1]._replace(kind="name")  # a field may well be called size
            return self._unary()
        self._tokens.pop()
        operand = self._nested(self._unary)
        return nodes.call(PREFIXES[kind], nodes.or_null(operand) if kind.isalpha() else operand)

    def _postfix(self, node: Node) -> Node:
        while self._peek() in (".", "["):
            self._descend()
            if self._accept("["):
                node = nodes.call(member, node, self._expression())
                self._expect("]")
                continue
            self._expect(".")
            name = self._expect("name")
            if not self._accept("("):
                node = nodes.call(member, node, nodes.constant(name.text))
            elif name.text in METHODS:
                arguments = self._items(")")
                if name.text == "matches":
                    arguments = [self._as_pattern(argument) for argument in arguments]
                node = nodes.call(METHODS[name.text], node, *arguments)
            else:
                raise self._error(f"no method {name.text}; there are {', '.join(METHODS)}", name.start)
        return node

    def _primary(self) -> Node:
        if self._peek() == "name":
            return self._variable()
        if self._peek() == "literal":
            value = self._tokens.pop().value
            node = _NULL if value is None else nodes.constant(value)
            if isinstance(value, str):
                self._texts[node] = value
            return node
        if self._accept("("):
            node = self._expression()
            self._expect(")")
            return node
        for opener, closer in ("[]", "{}"):
            if self._accept(opener):
                return nodes.call(lambda *items: list(items), *self._items(closer))
        raise self._unexpected("a value")

    def _variable(self) -> Node:
        first = self._tokens.pop()
        if first.text in _UNSUPPORTED or self._peek() == "(":
            raise self._error(f"{first.text} is not supported", first.start)
        path = [first.text]
        while self._peek() == "." and self._peek(1) == "name" and self._peek(2) != "(":
            self._descend()
            self._tokens.pop()
            path.append(self._tokens.pop().text)
        readings = [(".".join(path[:length]), path[length:]) for length in range(len(path), 0, -1)]
        if first.text not in self._declared:
            self.names.update(name for name, _ in readings)
        return nodes.variable(readings)

    def _items(self, closer: str) -> list[Node]:
        items: list[Node] = []
        while not self._accept(closer):
            if items and not self._accept(","):
                raise self._unexpected(f", or {closer}")
            items.append(self._expression())
        return items
