"""index-static: the same fields on every document."""

from cobnut.extension_points import Configuration, Document, IndexingFilter, Page, Setting


class StaticIndexingFilter(IndexingFilter):
    """Adds the fields that `index.static` lists."""

    settings = (
        Setting("index.static", "", str, "Fields for every document, as in `team:docs,tags:public en`."),
        Setting("index.static.fieldsep", ",", str, "What stands between the entries of index.static."),
        Setting("index.static.keysep", ":", str, "What stands between an entry's name and its values."),
        Setting("index.static.valuesep", "", str, "What stands between values; blank is white space."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._fields: list[tuple[str, list[str]]] = []
        colon = conf.get("index.static.keysep", ":")
        for entry in filter(str.strip, conf["index.static"].split(conf.get("index.static.fieldsep", ","))):
            name, _, text = entry.partition(colon)
            values = [
                value.strip() for value in text.split(conf.get("index.static.valuesep")) if value.strip()
            ]
            if not name.strip() or not values:
                raise conf.error("index.static", f"expected name{colon}value, not {entry.strip()!r}")
            self._fields.append((name.strip(), values))

    def filter(self, document: Document, page: Page) -> Document:
        for name, values in self._fields:
            document.add(name, *values)
        return document
