"""language-identifier: the field `lang`, as a page declares it or as its text suggests."""

import re

from cobnut.extension_points import (
    Configuration,
    Content,
    Document,
    Extension,
    IndexingFilter,
    Page,
    Parse,
    ParseFilter,
    Setting,
    hookimpl,
)

from ..parser.extras import require
from .elements import meta_tags

_PRIMARY_TAG = re.compile(r"\s*([a-z]{2,3})(?![a-z])", re.I | re.A)
_NO_LANGUAGE = ("und", "mul", "zxx", "un", "xx", "xxx")
_RENAMED = {"iw": "he", "jw": "jv", "in": "id"}
_LEAST_BYTES = 20
"""Of words. CLD2 names a language even for one letter."""
# CLD2 refuses a text that holds control characters or non-characters.
_REFUSED = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe-\U0010ffff]")


class LanguageParseFilter(ParseFilter):
    """Gives a lower-case ISO 639 code without the region, such as `pt`, or no field if it cannot tell."""

    settings = (
        Setting(
            "lang.extraction.policy",
            "detect,identify",
            list,
            "Methods to try in order: detect reads what a page declares, identify guesses from its text.",
        ),
        Setting(
            "lang.analyze.max.length", 2048, int, "Characters that a guess reads; 0 means all.", minimum=0
        ),
        Setting("lang.identification.only.certain", False, bool, "Whether to discard a doubtful guess."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._methods = [method.lower() for method in conf.get_list("lang.extraction.policy")]
        if unknown := set(self._methods) - {"detect", "identify"}:
            raise conf.error("lang.extraction.policy", f"expected detect or identify, not {min(unknown)!r}")
        if "identify" in self._methods:
            require("pycld2", "language", "language-identifier, unless lang.extraction.policy is detect,")
        self._length = conf.get_int("lang.analyze.max.length") or None
        self._only_certain = conf.get_bool("lang.identification.only.certain")

    def filter(self, content: Content, parse: Parse) -> None:
        for method in self._methods:
            for tag in _declared(content, parse) if method == "detect" else self._guessed(parse):
                if (primary := _PRIMARY_TAG.match(tag)) and (code := primary[1].lower()) not in _NO_LANGUAGE:
                    parse.fields["lang"] = parse.metadata["language"] = _RENAMED.get(code, code)
                    return

    def _guessed(self, parse: Parse) -> list[str]:
        import pycld2

        text = _REFUSED.sub(" ", f"{parse.title} {parse.text[: self._length]}")
        certain, size, guesses = pycld2.detect(text, isPlainText=True, bestEffort=not self._only_certain)
        return [guesses[0][1]] if size >= _LEAST_BYTES and (certain or not self._only_certain) else []


def _declared(content: Content, parse: Parse) -> list[str]:
    root = parse.dom.root.attributes if parse.dom else {}
    metas = meta_tags(parse, "name", "http-equiv")
    tags = [root.get("lang"), root.get("xml:lang"), *metas.get("dc.language", ())]
    tags += [*metas.get("content-language", ()), content.headers.get("content-language")]
    return list(filter(None, [*tags, None if parse.dom else parse.metadata.get("language")]))


class LanguageIndexingFilter(IndexingFilter):
    """Keeps pages in other languages out of the index."""

    settings = (
        Setting("lang.index.languages", "", list, "The only languages to index, if any; unknown is one too."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._wanted = {code.lower() for code in conf.get_list("lang.index.languages")}

    def filter(self, document: Document, page: Page) -> Document | None:
        return document if not self._wanted or page.fields.get("lang", "unknown") in self._wanted else None


@hookimpl
def cobnut_extensions() -> list[type[Extension]]:
    return [LanguageParseFilter, LanguageIndexingFilter]
