"""mimetype-filter: keeps pages out of the index by media type."""

from cobnut.extension_points import ConfigError, Configuration, Document, IndexingFilter, Page, Setting


class MimeTypeIndexingFilter(IndexingFilter):
    """Chooses by media type which pages are indexed.

    The file's line `-` indexes only the types that it lists, and `+` all but those.
    """

    settings = (
        Setting("mimetype.filter.file", "mimetype-filter.txt", str, "The file that lists media types."),
    )

    def __init__(self, conf: Configuration) -> None:
        file = conf.rules("mimetype.filter.file")
        modes, prefixes = set(), []
        for number, line in file.lines():
            if line in ("+", "-"):
                modes.add(line)
            elif line[0].isalpha() and len(line.split()) == 1:
                prefixes.append(line.lower().removesuffix("*"))
            else:
                raise file.error(number, f"expected +, - or the start of one media type, not {line!r}")
        if len(modes) != 1:
            raise ConfigError(
                f"{file.name}: expected either a line - (index only these types) or + (all others)"
            )
        self._only_listed = "-" in modes
        self._prefixes = tuple(prefixes)

    def filter(self, document: Document, page: Page) -> Document | None:
        return document if page.content_type.startswith(self._prefixes) == self._only_listed else None
