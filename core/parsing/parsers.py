"""Chooses the parsers for a media type, and runs them and the parse filters."""

from functools import lru_cache

from cobnut.core.calls import call, check_links, is_built_in
from cobnut.core.discovery import BRINGS, plugin_id
from cobnut.core.fetching.mime import UNKNOWN, media_type
from cobnut.core.runtime import Runtime
from cobnut.extension_points import (
    Configuration,
    Content,
    Parse,
    ParseError,
    ParseFilter,
    Parser,
    current_counters,
)

MAX_NESTING = 3
MAX_DOCUMENTS = 10_000
NO_PARSER = "no parser for"


def parser_map(conf: Configuration) -> dict[str, list[str]]:
    """The plugin ids that parse-plugins.xml lists for each type."""
    setting = "parse.plugin.file"
    if conf.find_file(conf[setting]) is None and conf[setting] == conf.settings[setting].default:
        return {}
    listed = {
        kind.get("name", "").strip().lower(): [
            plugin_id(p.get("id", "").strip()) for p in kind.iter("plugin")
        ]
        for kind in conf.rules(setting).xml("parse-plugins").iter("mimeType")
    }
    for name in listed.keys() & {"text/html", "application/xhtml+xml"}:
        listed[name] = [BRINGS.get(id, id) for id in listed[name]]
    return listed


class Parsers:
    def __init__(self, runtime: Runtime) -> None:
        # A parser that is enabled later replaces an earlier one.
        self._parsers = runtime.chain(Parser)[::-1]
        self._filters = runtime.chain(ParseFilter)
        self._listed = parser_map(runtime.conf)
        self.candidates = lru_cache(maxsize=256)(self._candidates)

    def parse(self, content: Content, nesting: int = 0) -> list[Parse]:
        """The content's document, then those within it. Raises `ParseError` or `PluginFailure`."""
        error = ParseError(f"{NO_PARSER} {content.content_type[:80]}")
        for parser in self.candidates(content.content_type):
            try:
                documents, members = call(parser, content.url, self._run, parser, content, nesting)
            except ParseError as failure:
                error = failure
                continue
            for document in documents:
                for plugin in self._filters:
                    call(plugin, content.url, plugin.filter, content, document)
            return documents + members
        raise error

    def _candidates(self, content_type: str) -> list[Parser]:
        def listed(name: str) -> list[Parser]:
            found = [p for wanted in self._listed.get(name, ()) for p in self._parsers if p.id == wanted]
            # A plugin may hold several parsers, each for its own types.
            return [parser for parser in found if content_type in parser.content_types] or found

        claims = (
            content_type,
            f"{content_type.partition('-')[0]}-*",
            f"{content_type.partition('/')[0]}/*",
            "*",
        )
        claimants = [parser for claim in claims for parser in self._parsers if claim in parser.content_types]
        return listed(content_type) or claimants or [p for p in listed("*") if p.id != "parse-tika"]

    def _run(self, parser: Parser, content: Content, nesting: int) -> tuple[list[Parse], list[Parse]]:
        answer = parser.parse(content)
        documents: list[Parse] = []
        members: list[Parse] = []
        for item in [answer] if isinstance(answer, Parse) else answer:
            if documents and len(documents) + len(members) >= MAX_DOCUMENTS:
                documents[0].truncated = "documents"
                break
            if isinstance(item, Parse) and (item.url or not documents):
                if not is_built_in(parser):
                    check_links(item.outlinks)
                documents.append(item)
            elif isinstance(item, Content) and documents:
                members += self._member(item, nesting + 1)
            else:
                raise TypeError("parse() must give a Parse, and after it only documents with a url")
        if not documents:
            raise TypeError("parse() gave no document")
        return documents, members

    def _member(self, content: Content, nesting: int) -> list[Parse]:
        if content.content_type == UNKNOWN:
            content.content_type = media_type(content.url.replace("#", "/"), None, content.body)
        try:
            if nesting > MAX_NESTING:
                raise ParseError("nested too deeply")
            documents = self.parse(content, nesting)
        except ParseError as error:
            current_counters().add("skipped", f"member: {error.reason}")
            return []
        documents[0].url = content.url
        documents[0].metadata.setdefault("Content-Type", content.content_type)
        for document in documents:
            # Its links lead to other members, which have no address on the server.
            document.outlinks, document.markup = [], None
        return documents
