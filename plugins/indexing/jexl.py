"""index-jexl-filter: keeps pages out of the index by an expression."""

from collections.abc import Callable

from cobnut.extension_points import Configuration, Document, Expression, IndexingFilter, Page, Setting

_SETTING = "index.jexl.filter"
_VARIABLES: dict[str, Callable[[Page], object]] = {
    "url": lambda page: page.url,
    "title": lambda page: page.title,
    "text": lambda page: page.text,
    # Nutch shows the filter the fetch's status and the parse's, and only successes get this far.
    "status": lambda page: "fetch_success",
    "httpStatus": lambda page: {"majorCode": 1, "minorCode": 0, "message": ""},
    "fetchTime": lambda page: round(page.fetched_at.timestamp() * 1000),
    "modifiedTime": lambda page: page.datum.modified_at,
    "retries": lambda page: page.datum.retries,
    "interval": lambda page: page.datum.interval,
    "score": lambda page: page.datum.score,
    "signature": lambda page: (page.datum.signature or b"").hex(),
    "documentMeta": lambda page: {},
    "contentMeta": lambda page: _lists(page.headers | _capitalised(page.headers) | page.metadata),
    "parseMeta": lambda page: _lists(page.metadata | page.fields),
}


class JexlIndexingFilter(IndexingFilter):
    """Indexes a page only if the expression is true."""

    settings = (Setting(_SETTING, "", str, "A JEXL expression that must be true for a page to be indexed."),)

    def __init__(self, conf: Configuration) -> None:
        if not conf[_SETTING]:
            raise conf.error(_SETTING, "index-jexl-filter needs an expression, such as size(text) > 200")
        self._expression = Expression(conf[_SETTING], f"{conf.origin(_SETTING)}: {_SETTING}")
        self._names = {name.partition(".")[0] for name in self._expression.names} - {"doc"}
        if unknown := sorted(self._names - set(_VARIABLES)):
            raise conf.error(_SETTING, f"no variable {unknown[0]}; there are doc, {', '.join(_VARIABLES)}")

    def filter(self, document: Document, page: Page) -> Document | None:
        variables = {name: _VARIABLES[name](page) for name in self._names}
        return document if self._expression.test({**variables, "doc": document}) else None


def _capitalised(headers: dict[str, str]) -> dict[str, str]:
    return {name.title(): value for name, value in headers.items()}


def _lists(metadata: dict[str, object]) -> dict[str, object]:
    return {key: value if isinstance(value, list) else [value] for key, value in metadata.items()}
