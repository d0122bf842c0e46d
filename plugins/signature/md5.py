"""Signatures that differ for any difference at all."""

from hashlib import md5

from cobnut.extension_points import Content, Parse, Signature


def digest(data: bytes) -> bytes:
    return md5(data, usedforsecurity=False).digest()


class Md5Signature(Signature):
    """The MD5 of the body. Empty bodies are not duplicates of each other, so their URLs stand in."""

    def calculate(self, content: Content, parse: Parse) -> bytes:
        return digest(content.body or content.url.encode())


class TextMd5Signature(Md5Signature):
    """The MD5 of the text, so that changes to markup do not count; of the body if there is no text."""

    def calculate(self, content: Content, parse: Parse) -> bytes:
        text = self.essence(parse.text)
        return digest(text.encode(errors="replace")) if text else super().calculate(content, parse)

    def essence(self, text: str) -> str:
        """What counts of the text."""
        return text
