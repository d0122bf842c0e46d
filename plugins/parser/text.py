"""parse-text: plain text, and the text within XML."""

import html
import re

from cobnut.extension_points import Content, Parse, Parser

from .links import links_in_text

_TYPES = {
    "text": "plain markdown prs.fallenstein.rst csv tab-separated-values xml yaml x-*",
    "application": "xml json x-ndjson yaml x-yaml toml sql x-sh x-ruby x-perl x-tex x-latex",
}
_XML_MARKUP = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>|([^<]+)", re.S)


def decode(content: Content) -> tuple[str, str]:
    """The encoding, by the byte order mark, the header or the document itself, and the text."""
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content.headers.get("content-type"), content.body)


class TextParser(Parser):
    """Keeps text as it is, and XML without its tags. URLs spelled out in the text are its links."""

    content_types = tuple(f"{kind}/{name}" for kind, names in _TYPES.items() for name in names.split())

    def parse(self, content: Content) -> Parse:
        encoding, text = decode(content)
        if content.content_type.endswith("xml"):
            pieces = (found[1] or html.unescape(found[2] or "") for found in _XML_MARKUP.finditer(text))
            text = "\n".join(filter(None, map(str.strip, pieces)))
        text = text.replace("\r\n", "\n").replace("\0", "").strip()
        return Parse(text=text, outlinks=links_in_text(text), metadata={"encoding": encoding})
