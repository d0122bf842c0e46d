"""What response headers say about a page: X-Robots-Tag and a canonical Link."""

import re
from collections.abc import Collection
from contextlib import suppress

from cobnut.extension_points import Content, Parse, resolve

_AGENT = re.compile(r"\s*(?!unavailable_after|max-)([\w.-]+)\s*:(.*)")
_CANONICAL = re.compile(r"<([^<>]*)>[^<>]*?\brel\s*=\s*\"?canonical\b", re.IGNORECASE)


def apply_headers(content: Content, parse: Parse, agents: Collection[str]) -> None:
    """`agents` are the crawler's names, in lower case."""
    for line in content.headers.get("x-robots-tag", "").lower().splitlines():
        ours = True
        for directive in line.split(","):
            if addressed := _AGENT.match(directive):
                ours, directive = addressed[1] in agents, addressed[2]
            words = set(directive.split()) if ours and ":" not in directive else set()
            parse.noindex |= not words.isdisjoint(("noindex", "none"))
            parse.nofollow |= not words.isdisjoint(("nofollow", "none"))
    if parse.canonical is None and (link := _CANONICAL.search(content.headers.get("link", ""))):
        with suppress(ValueError):
            parse.canonical = resolve(content.url, link[1])
