"""Cuts markup short before it can cost the HTML parser too much time or memory.

The parser searches its stack of open elements at most tags, and copies each formatting element that was left
open into every block that follows. It cannot be interrupted. So a page that might be costly is first parsed
in small pieces, each inside the elements that the last left open, and the cost of the whole is added up.
"""

import re
import sys

from .tree import BLOCKS

MAX_STEPS = 200_000_000
"""Visits to open elements. Nesting alone uses these up at a depth of about 10,000."""
MAX_MEMORY = 370_000_000
MAX_OPEN_FORMATS = 300
"""Different formatting elements, such as <font color=red>, that are open at once."""

_ELEMENT_BYTES = 400
_TAGS_IN_PIECE = 1000
_PIECE = re.compile(rf"(?:<?[^<]*+){{{_TAGS_IN_PIECE}}}+")
# Only those with different attributes can pile up: the parser keeps three of a kind, and one <a>.
_FORMATTING = re.compile(
    r"<(?=[bcefinstuBCEFINSTU][\seimotEIMOT])"  # turns away most tags at half the cost
    r"(?i:[bisu]|big|code|em|font|nobr|small|strike|strong|tt)\s[^>]*+"
)
# The text reopens formatting elements, and a <style> stays where it is put, even in a table.
_PROBE = "x<style cobnut-probe></style>"


def cut_to_limits(markup: str) -> tuple[str, str | None, int]:
    """As much of the markup as may be parsed; the limit that it ran into, if any; and its cost in memory."""
    if _is_harmless(markup):
        return markup, None, 0
    # A page is copied several times, as UTF-8 and as strings of up to four bytes a character.
    character_bytes = 5 + 4 * (sys.getsizeof(markup) // len(markup))
    memory, steps = 3 * len(markup), 0
    open_tags: list[str] = []
    for piece in _PIECE.finditer(markup):
        affordable = (MAX_MEMORY - memory) // character_bytes
        if piece.end() - piece.start() > affordable:
            return markup[: piece.start() + max(affordable, 0)], "size", MAX_MEMORY
        elements, open_tags = _try_out(piece[0], open_tags)
        memory += elements * _ELEMENT_BYTES + len(piece[0]) * character_bytes
        steps += len(open_tags) * (_TAGS_IN_PIECE + len(open_tags) // 2)
        if steps > MAX_STEPS or _formats("".join(open_tags)) > MAX_OPEN_FORMATS:
            return markup[: piece.end()], "nesting", memory
    return markup, None, memory


def _is_harmless(markup: str) -> bool:
    """True for nearly every page, and much cheaper than trying it out."""
    if len(markup) > 5_000_000 or (tags := markup.count("<")) > 20_000:
        return False
    return tags < 2000 or tags * _formats(markup) < 1_000_000


def _formats(markup: str) -> int:
    return len(set(_FORMATTING.findall(markup)))


def _try_out(piece: str, open_tags: list[str]) -> tuple[int, list[str]]:
    """How many elements the piece makes, and the tags that are open after it, outermost first."""
    from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

    piece = piece.replace("template", "object")  # what is within a <template> cannot be walked
    document = LexborHTMLParser("".join([*open_tags, piece, _PROBE]), options=LexborDocumentOptions.WO_EVENTS)
    # Blocks, links and comments take more memory than other elements.
    elements = sum(3 if node.tag in BLOCKS else 2 for node in document.css("*")) // 2 - len(open_tags)
    elements += piece.count("href") + piece.count("<!") // 2
    node = next((style for style in document.tags("style") if "cobnut-probe" in style.attrs), None)
    if node is None:  # the piece ends within a script or a comment
        return elements, open_tags
    open_tags = []
    while (parent := node.parent) and parent.tag not in ("head", "body", "html"):
        open_tags.append(f"<{parent.tag} id={hash(str(parent.attributes))}>")
        node = parent
    return elements, open_tags[::-1]
