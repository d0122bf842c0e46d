"""robots.txt by RFC 9309. Each rule keeps its line, so that a refusal can be explained."""

import math
import re
from collections.abc import Collection
from itertools import compress
from urllib.parse import quote, unquote

import attrs

from cobnut.extension_points import decode_text, path_of, split_lines

MAX_BYTES = 1024 * 1024
"""RFC 9309 2.5 asks for at least 500 KiB."""

_LINE = re.compile(r"(user[- ]?agent|allow|dis+al+ow|crawl[- ]?delay|site-?map)(?:\s*+:|\s)\s*+(.*)", re.I)
_TAGS = re.compile(r"<[^<>\r\n]*>")
_PRODUCT = re.compile(r"\*(?!\S)|[\w.-]+")
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})")
_ESCAPED_IN_QUERY = re.compile("%3A|%2F", re.IGNORECASE)
_PLAIN = re.compile(r"[\w./?=&~-]*", re.ASCII).fullmatch


def _canonical(text: str) -> str:
    """One spelling for comparing: unreserved characters bare, reserved ones as written (RFC 9309 2.2.2)."""
    if _PLAIN(text):
        return text

    def respell(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return (
            character
            if character.isascii() and (character.isalnum() or character in "-._~")
            else escape[0].upper()
        )

    # A literal * or $ is matched by its escape (RFC 9309 2.2.3), so those two are always escaped.
    return _ESCAPE.sub(respell, quote(text, safe="%/?:@!&()+,;="))


def _bare_query(text: str) -> str:
    """Within a query, `:` and `/` are the same as their escapes (RFC 9309 2.2.2, figure 4)."""
    path, mark, query = text.partition("?")
    return path + mark + _ESCAPED_IN_QUERY.sub(lambda escape: unquote(escape[0]), query)


@attrs.frozen
class Rule:
    line: int
    text: str
    allows: bool
    pieces: tuple[str, ...]
    """The pattern, split at its wildcards."""
    anchored: bool

    @classmethod
    def parse(cls, line: int, text: str, allows: bool, pattern: str) -> "Rule":
        if not pattern.startswith(("/", "*")):  # outside the grammar, but its meaning is plain
            pattern = path_of(pattern) if "://" in pattern else f"/{pattern}"
        pieces = tuple(map(_canonical, _bare_query(pattern).removesuffix("$").split("*")))
        return cls(line, text, allows, pieces, pattern.endswith("$"))

    @property
    def length(self) -> int:
        return len("*".join(self.pieces)) + self.anchored

    def matches(self, path: str) -> bool:
        # Leftmost search for each piece: a regex could be made to backtrack for ever.
        first, *rest = self.pieces
        if not path.startswith(first):
            return False
        if not rest:
            return not self.anchored or path == first
        position = len(first)
        for piece in rest[:-1]:
            if (position := path.find(piece, position)) < 0:
                return False
            position += len(piece)
        return path.endswith(rest[-1], position) if self.anchored else path.find(rest[-1], position) >= 0


class Robots:
    """What one robots.txt says to a crawler with these product tokens."""

    def __init__(self, body: bytes, agents: Collection[str]) -> None:
        self.sitemaps: list[str] = []
        ours = {token[0].lower() for token in map(_PRODUCT.match, agents) if token} - {"*"}
        rules: dict[bool, list[Rule]] = {True: [], False: []}  # for our name, and for *
        delays: dict[bool, list[float]] = {True: [], False: []}
        group: set[bool] = set()
        in_rules = named = False
        text = decode_text(body, "text/plain; charset=utf-8")
        if text.lstrip().startswith("<"):  # a site's software has wrapped it in a page
            text = _TAGS.sub("", text)
        for number, line in enumerate(split_lines(text), 1):
            if not (found := _LINE.match(line.partition("#")[0].strip())):
                continue
            field, value = found[1].lower(), found[2]
            if field.startswith("user"):
                group, in_rules = set() if in_rules else group, False
                token = (_PRODUCT.match(value) or [""])[0].lower()
                if token in ours or token == "*":
                    group.add(token in ours)
                    named |= token in ours
            elif field.startswith("site"):
                self.sitemaps += [value] if value else []
            elif field.startswith("crawl"):
                # Not a rule, so it does not end the group's list of agents (RFC 9309 2.2.4).
                for audience in group:
                    delays[audience] += _seconds(value)
            else:
                in_rules = True
                for audience in group if value else ():
                    rules[audience].append(Rule.parse(number, found[0], field == "allow", value))
        self.crawl_delay = max(delays[named], default=0.0)
        self._rules = sorted(rules[named], key=lambda rule: (-rule.length, not rule.allows))
        self._longest_pieces = [max(rule.pieces, key=len) for rule in self._rules]
        self._forbidding = tuple(rule.pieces[0] for rule in self._rules if not rule.allows)

    def refusal(self, url: str) -> Rule | None:
        """The rule that forbids the URL, if one does. The longest match wins, and Allow wins a tie."""
        if not self._forbidding:
            return None
        path = _canonical(path_of(url))
        spellings = {path, _bare_query(path)} if "%" in path else (path,)
        if path == "/robots.txt" or not any(one.startswith(self._forbidding) for one in spellings):
            return None
        # Few rules pass this look for their longest piece, which runs in C.
        likely = compress(self._rules, map("\n".join(spellings).__contains__, self._longest_pieces))
        rule = next((rule for rule in likely for one in spellings if rule.matches(one)), None)
        return rule if rule and not rule.allows else None


def _seconds(text: str) -> list[float]:
    try:
        seconds = float(re.sub(r"(?i)s(?:ec(?:ond)?s?)?$", "", text).replace(",", "."))
    except ValueError:
        return []
    return [min(seconds, 1e9)] if math.isfinite(seconds) and seconds >= 0 else []
