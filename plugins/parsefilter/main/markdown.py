"""Writes elements as GitHub-flavoured Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import quote

from cobnut.extension_points import resolve

from ...parser.html.tree import BLOCKS

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

MAX_DEPTH = 150
"""Deeper elements give only their text."""
MAX_COLUMNS = 100

_BLOCKS = BLOCKS | {"li", "dt", "dd", "tr", "td", "th"}
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_MARKS = {"b": "**", "strong": "**", "i": "*", "em": "*", "del": "~~", "s": "~~"}
_CODE = ("code", "kbd", "samp", "tt")
_MEANINGFUL = {*_BLOCKS, *_MARKS, *_CODE, "a", "br", "hr", "img", "sup"}
_BREAK = "\0"
_SPECIAL = re.compile(r"[\\`*\[\]<~&_](?:(?<=[^&_])|(?<=&)(?=#?\w+;)|(?<=_)(?:(?<![^\W_]_)|(?![^\W_])))")
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[#>|]|[-+=]+(?: |$)))")
_UNSAFE_IN_URL = re.compile(r"[() \\<`]")
_LANGUAGE = re.compile(r"\b(?:lang|language|highlight)-(?!default|none|text)([\w+#-]+)")
_BACKTICKS = re.compile(r"`+")


class _Block(str):
    """Finished Markdown. A plain `str` is part of a paragraph, with its white space as in the page."""


class _List(_Block):
    """Follows the text of an enclosing item without a blank line."""


class MarkdownWriter:
    def __init__(self, base: str, encoding: str) -> None:
        self._base = base
        self._encoding = encoding
        self._depth = 0
        self._open_marks: set[str] = set()

    def write(self, node: LexborNode) -> str:
        return "\n\n".join(_blocks(self._element(node, node.tag or "")))

    def _children(self, node: LexborNode) -> list[str]:
        if self._depth > MAX_DEPTH:
            return [_escape(node.text(separator=" "))]
        self._depth += 1
        parts = []
        for child in node.iter(include_text=True):
            if (text := child.text_content) is not None:
                parts.append(text if text.isspace() else _escape(text))
            else:
                parts += self._element(child, child.tag or "")
        self._depth -= 1
        return parts

    def _element(self, node: LexborNode, tag: str) -> list[str]:
        if tag not in _MEANINGFUL:
            return self._children(node)
        if tag in _CODE and not any(inner.tag in ("a", "pre") for inner in node.traverse()):
            return [_code(node.text_lexbor())]
        if tag in _MARKS and _MARKS[tag] not in self._open_marks:
            return self._marked(node, _MARKS[tag])
        match tag:
            case "a":
                return self._link(node)
            case "br":
                return [_BREAK]
            case "hr":
                return [_Block("---")]
            case "img":
                url = self._url(node.attrs.get("src"))
                return [f"![{_line([_escape(node.attrs.sget('alt'))])}]({url})"] if url else []
            case "pre":
                return [_fenced(node)]
            case "ul" | "ol" | "menu":
                return [self._list(node)]
            case "table":
                return self._table(node)
        parts = self._children(node)
        if tag in _HEADINGS:
            return [_Block(f"{_HEADINGS[tag]} {line}" if (line := _line(parts)) else "")]
        if tag == "sup" and not _has_blocks(parts) and _line(parts).lstrip("-").isdigit():
            return ["^", *parts]  # or 2 to the power of 31 would read as 231
        if tag == "blockquote":
            return [_Block(_indent("\n\n".join(_blocks(parts)), "> ", "> "))]
        return [_Block(), *parts, _Block()] if tag in _BLOCKS else parts

    def _marked(self, node: LexborNode, mark: str) -> list[str]:
        self._open_marks.add(mark)
        parts = self._children(node)
        self._open_marks.remove(mark)
        return parts if _has_blocks(parts) else [_wrap("".join(parts), mark, mark)]

    def _link(self, node: LexborNode) -> list[str]:
        parts = self._children(node)
        if not (url := self._url(node.attrs.get("href"))):
            return parts
        if not _has_blocks(parts):
            return [_wrap("".join(parts).replace(_BREAK, " "), "[", f"]({url})")]
        # A link cannot span blocks, so the first carries it.
        first, *rest = _blocks(parts) or [_Block()]
        marker = first[: len(first) - len(first.lstrip("# "))]
        linked = first if "\n" in first else marker + _wrap(first[len(marker) :], "[", f"]({url})")
        return [_Block(linked), *rest]

    def _url(self, reference: str | None) -> str | None:
        try:
            url = resolve(self._base, reference, self._encoding) if reference else ""
        except ValueError:
            return None
        is_safe = url.startswith(("http:", "https:", "ftp:", "file:", "mailto:"))
        return _UNSAFE_IN_URL.sub(lambda unsafe: quote(unsafe[0]), url) if is_safe else None

    def _list(self, node: LexborNode) -> _Block:
        items: list[list[str]] = []
        self._depth += 1
        for child in node.iter(include_text=True) if self._depth <= MAX_DEPTH else ():
            if child.tag == "li" or not items:
                items.append([])
            text = child.text_content
            items[-1] += self._element(child, child.tag or "") if text is None else [_escape(text)]
        self._depth -= 1
        start = _number(node, "start", 10**8)
        lines = []
        for number, blocks in enumerate(filter(None, map(_blocks, items or [self._children(node)])), start):
            marker = f"{number}. " if node.tag == "ol" else "- "
            text = "".join(("\n" if isinstance(block, _List) else "\n\n") + block for block in blocks)
            lines.append(_indent(text.lstrip("\n"), marker, " " * len(marker)))
        # Only a list that starts at 1 may interrupt a paragraph.
        return (_List if start == 1 else _Block)("\n".join(lines))

    def _table(self, node: LexborNode) -> list[str]:
        """A table of data as a pipe table, and one that lays out the page as the blocks in its cells."""
        is_layout = node.css_first("td table, pre, h1, h2, h3, h4") is not None
        grid = [] if is_layout else _grid(node.css("tr"))
        width = max(map(len, grid), default=0)
        if len(grid) < 2 or not 1 < width <= MAX_COLUMNS:
            return [_Block(), *self._children(node), _Block()]
        rows = [
            [_line(self._children(cell)).replace("|", "\\|") if cell else "" for cell in row] for row in grid
        ]
        if not all(cell is None or cell.tag == "th" for cell in grid[0]) and not node.css_first("thead"):
            rows.insert(0, [])
        rows[0] += [""] * (width - len(rows[0]))
        rows.insert(1, ["---"] * width)
        caption = node.css_first("caption")
        table = _Block("\n".join(f"| {' | '.join(row)} |" for row in rows))
        return [_Block(), *(self._children(caption) if caption else ()), table]


def _grid(rows: list[LexborNode]) -> list[list[LexborNode | None]]:
    """The cells by row and column, with None where a cell spans into another place."""
    grid = []
    covered_until: dict[int, int] = {}
    for number, tr in enumerate(rows):
        row: list[LexborNode | None] = []
        for cell in (cell for cell in tr.iter() if cell.tag in ("td", "th")):
            while covered_until.get(len(row), 0) > number:
                row.append(None)
            for offset in range(_number(cell, "colspan", MAX_COLUMNS) or 1):
                covered_until[len(row)] = number + _number(cell, "rowspan", len(rows))
                row.append(None if offset else cell)
            if len(row) > MAX_COLUMNS:
                return [row]
        if row:
            grid.append(row)
    return grid


def _number(node: LexborNode, attribute: str, most: int) -> int:
    value = node.attrs.sget(attribute).strip()[:10]
    return min(int(value), most) if value.isdecimal() else 1


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda special: f"\\{special[0]}", text)


def _has_blocks(parts: list[str]) -> bool:
    return not {str}.issuperset(map(type, parts))


def _blocks(parts: Iterable[str]) -> list[_Block]:
    """Joins each run of inline parts into a paragraph."""
    blocks: list[_Block] = []
    for is_inline, run in groupby(parts, lambda part: type(part) is str):
        if not is_inline:
            blocks += (part for part in run if part and isinstance(part, _Block))
        elif text := "".join(run).strip():
            lines = [
                _BLOCK_START.sub(lambda start: f"{start[0]}\\", " ".join(line.split()))
                for line in text.split(_BREAK)
            ]
            blocks += (_Block("  \n".join(group)) for is_text, group in groupby(lines, bool) if is_text)
    return blocks


def _line(parts: list[str]) -> str:
    text = "".join(f" {part} " if isinstance(part, _Block) else part for part in parts)
    return " ".join(text.replace(_BREAK, " ").split())


def _indent(text: str, first: str, others: str) -> str:
    lines = enumerate(text.split("\n") if text else ())
    return "\n".join(
        (others if index else first) + line if line else others.rstrip() for index, line in lines
    )


def _wrap(text: str, opening: str, closing: str) -> str:
    """Markdown's marks must touch the text, so white space stays outside them."""
    if not (core := text.strip().strip(_BREAK).strip()):
        return text
    before, _, after = text.partition(core)
    return f"{before}{opening}{core}{closing}{after}"


def _fence(code: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, _BACKTICKS.findall(code)), default=0))


def _code(text: str) -> str:
    if "`" not in text:
        return _wrap(text, "`", "`")
    fence = _fence(text, 1)
    return _wrap(text, f"{fence} ", f" {fence}")


def _fenced(pre: LexborNode) -> _Block:
    for line_break in pre.css("br"):
        line_break.replace_with("\n")
    code = pre.text_lexbor().rstrip().lstrip("\n")
    # Highlighters name the language on the <code> within, on the <pre>, or on a wrapper.
    named = (pre.css_first("code"), pre, pre.parent, pre.parent and pre.parent.parent)
    language = _LANGUAGE.search(
        " ".join(node.attrs.sget("class") for node in named if node and node.is_element_node)
    )
    fence = _fence(code, 3)
    return _Block(f"{fence}{language[1] if language else ''}\n{code}\n{fence}" if code else "")
