"""headings: the text of chosen tags as fields."""

from itertools import islice

from cobnut.extension_points import Configuration, Content, Parse, ParseFilter, Setting

from .elements import text_of


class HeadingsParseFilter(ParseFilter):
    """Adds a page's headings as fields.

    Each field is named after its tag, such as `h1`.
    """

    settings = (
        Setting("headings", "h1,h2", list, "The tags whose text becomes a field."),
        Setting(
            "headings.multivalued", False, bool, "Whether to list every such heading, or keep the first."
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._tags = [tag.lower() for tag in conf.get_list("headings")]
        self._all = conf.get_bool("headings.multivalued")

    def filter(self, content: Content, parse: Parse) -> None:
        for tag in self._tags if parse.dom else ():
            # Documentation generators end each heading with a sign that links to it.
            texts = filter(None, (text_of(node).rstrip("¶ ") for node in parse.dom.tags(tag)))
            if found := list(islice(texts, None if self._all else 1)):
                parse.fields[tag] = parse.metadata[tag] = found if self._all else found[0]
