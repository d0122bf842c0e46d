"""parse-metatags: chosen meta tags as fields."""

from cobnut.extension_points import Configuration, Content, Parse, ParseFilter, Setting

from .elements import meta_tags, one_or_many


class MetaTagsParseFilter(ParseFilter):
    """Adds meta tags as fields.

    `<meta name="Author">` becomes the field `metatag.author`; a repeated tag gives a list.
    """

    settings = (
        Setting("metatags.names", "description,keywords", list, "The meta tags to keep; * stands for all."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._names = {name.lower() for name in conf.get_list("metatags.names")}

    def filter(self, content: Content, parse: Parse) -> None:
        found = meta_tags(parse, "name", "http-equiv", "property")
        if parse.markup is None:  # such as a PDF's author and keywords
            found = {name: [value] for name, value in parse.metadata.items() if isinstance(value, str)}
        for name, values in found.items():
            if name in self._names or "*" in self._names:
                parse.fields[f"metatag.{name}"] = parse.metadata[f"metatag.{name}"] = one_or_many(values)
