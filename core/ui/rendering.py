"""Turns a view's data into a page. Jinja escapes every value, and no template marks one as safe."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader
from rich.filesize import decimal

from cobnut.core.history import Record, span

_LANE, _LEVEL, _WIDTH, _HEIGHT = 138, 68, 126, 40


def render(name: str, data: dict[str, Any], path: str, query: Mapping[str, str], crawl: str) -> str:
    def here(**changes: object) -> str:
        """This page's address, with some parameters changed."""
        return _link(path, **{**query, "token": None, **changes})

    page = {"it": data, "name": name, "path": path, "query": query, "crawl": crawl, "here": here}
    return _templates.get_template(f"{name}.html").render(page)


def _link(path: str, /, **parameters: object) -> str:
    given = urlencode({name: value for name, value in parameters.items() if value}, errors="replace")
    return f"{path}?{given}" if given else path


def _marked(hit: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A snippet as pairs of plain and highlighted text."""
    done, text = 0, hit["snippet"]
    for start, end in sorted(hit["highlights"]):
        yield text[done:start], text[max(start, done) : end]
        done = max(done, end)
    yield text[done:], ""


def _layout(run: Record) -> dict[str, Any]:
    """Puts each vertex below its sources, and each chain of vertices in a lane, the longest first."""
    joined: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for edge in run["edges"]:
        joined.setdefault((edge["source"], edge["target"]), []).append(edge)

    def chains(names: list[str]) -> dict[str, list[str]]:
        longest: dict[str, list[str]] = {}
        for name in names:  # sources come first
            before = [longest[source] for source, target in joined if target == name and source in longest]
            longest[name] = [*max(before, key=len, default=[]), name]
        return longest

    names = [vertex["name"] for vertex in run["vertices"]]
    tops = {name: (len(chain) - 1) * _LEVEL for name, chain in chains(names).items()}
    lefts: dict[str, int] = {}
    while waiting := [name for name in names if name not in lefts]:
        chain = max(chains(waiting).values(), key=lambda chain: (len(chain), tops[chain[0]]))
        lefts |= dict.fromkeys(chain, len(set(lefts.values())) * _LANE)
    arrows = []
    for (source, target), edges in joined.items():
        x1, y1, x2, y2 = lefts[source] + 24, tops[source] + _HEIGHT, lefts[target] + 24, tops[target]
        gap = _LEVEL - _HEIGHT
        # An edge runs down the outer of its two lanes, which nothing else uses at those levels.
        turn = (y1 if x2 > x1 else y2 - gap) + 8
        path = f"M{x1} {y1}V{turn}H{x2}V{y2}"
        if x1 == x2 and y2 - y1 > gap:
            path = f"M{x1} {y1}v8h-30V{y2 - 8}h30v8"
        sums = {figure: sum(edge[figure] for edge in edges) for figure in ("records", "bytes")}
        arrows.append(edges[0] | sums | {"path": path, "x": max(x1, x2) + 7, "y": turn + 13, "edges": edges})
    return {
        "boxes": [v | {"x": lefts[v["name"]], "y": tops[v["name"]]} for v in run["vertices"]],
        "arrows": arrows,
        "box": (_WIDTH, _HEIGHT),
        "size": (max(lefts.values()) + _LANE + 16, max(tops.values()) + _HEIGHT + 4),
    }


_templates = Environment(
    loader=PackageLoader(__name__.rpartition(".")[0]), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals |= {"link": _link, "layout": _layout}
_templates.filters |= {
    "n": lambda number: "–" if number is None else f"{number:,}",
    "span": lambda seconds: "–" if seconds is None else span(seconds),
    "size": decimal,
    "iso": lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds"),
    "marked": _marked,
}
_templates.tests["web_address"] = lambda url: url.startswith(("http://", "https://"))
