"""parsefilter-main: a page without its navigation, as text and as Markdown."""

from cobnut.extension_points import Content, Parse, ParseFilter

from ...parser.html.head import base_of
from ...parser.html.tree import Tree
from .boilerplate import main_element
from .markdown import MarkdownWriter


class MainContentParseFilter(ParseFilter):
    """Finds a page's main content, as clean text and as Markdown.

    Sets `main_text` and `markdown`. For a document that is not HTML, both are its text.
    """

    def filter(self, content: Content, parse: Parse) -> None:
        text = markdown = parse.text
        if parse.markup is not None and (main := main_element(parse.markup)):
            base = base_of(main.parser.tags("base"), content.url)
            markdown = MarkdownWriter(base, parse.metadata.get("encoding", "utf-8")).write(main)
            markup, main = main.html or "", None  # so that a large page has one DOM at a time
            text = Tree(markup).take_text()
        parse.fields.update(main_text=text, markdown=markdown)
