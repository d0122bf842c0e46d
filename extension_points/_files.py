"""Reading files as people save them."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from ._errors import ConfigError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_LINE_END = re.compile(r"\r\n|[\r\n]")
_BARE_AMPERSAND = re.compile(r"&(?!(#\w+|amp|lt|gt|quot|apos);)")
_XML_DECLARATION = re.compile(r"^(\s*)<\?xml\b[^>]*>", re.IGNORECASE)


def decode_text(data: bytes, content_type: str | None = None) -> str:
    """Bytes as text, going by a byte order mark, then a declared charset, then UTF-8."""
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content_type, data)[1]


def split_lines(text: str) -> list[str]:
    """Lines as an editor numbers them; `str.splitlines` also breaks at characters that URLs may hold."""
    return _LINE_END.split(text) if "\r" in text else text.split("\n")


@attrs.frozen
class RuleFile:
    """The text of a rule file or of a property that stands in for one, and what to call it in errors."""

    name: str
    text: str

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and trimmed text, leaving out blank lines and `#` comments."""
        for number, line in enumerate(split_lines(self.text), 1):
            if (line := line.strip()) and not line.startswith("#"):
                if "\ufffd" in line:
                    raise self.error(number, "this line is not UTF-8; save the file as UTF-8")
                yield number, line

    def error(self, line: int, message: str) -> ConfigError:
        return ConfigError(f"{self.name}:{line}: {message}")

    def xml(self, root: str) -> "Element":
        """The file as XML, whose root element must be named `root`."""
        from xml.etree import ElementTree
        from xml.parsers.expat import errors

        try:
            # The text is decoded already, and editors leave blank lines above the declaration.
            element = ElementTree.fromstring(_XML_DECLARATION.sub(r"\1", self.text))
        except ElementTree.ParseError as error:
            # The line is not quoted, since it may hold a password.
            line, column = error.position
            hint = "; write & as &amp;" if _BARE_AMPERSAND.search(split_lines(self.text)[line - 1]) else ""
            problem = f"broken XML at column {column + 1}, {errors.messages[error.code]}{hint}"
            raise self.error(line, problem) from None
        if element.tag != root:
            raise ConfigError(f"{self.name}: expected <{root}> as the outermost element, not <{element.tag}>")
        return element
