"""parsefilter-main: a page without its navigation, as text and as Markdown."""

from cobnut.extension_points import Content, Parse, ParseFilter

from ...parser.html.tree import Tree
from ..elements import base_url
from .boilerplate import main_element
from .markdown import MarkdownWriter


class MainContentParseFilter(ParseFilter):
    """Sets `main_text` and `markdown`. For a document that is not HTML, both are its text."""

    def filter(self, content: Content, parse: Parse) -> None:
        text = markdown = parse.text
        if parse.markup is not None and (main := main_element(parse.markup)):
            text = Tree(main.html or "").take_text()
            writer = MarkdownWriter(base_url(content, parse), parse.metadata.get("encoding", "utf-8"))
            markdown = writer.write(main)
        parse.fields.update(main_text=text, markdown=markdown)
