import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Content


@pytest.fixture(scope="session")
def fields():
    """The fields that a filter gives a page, having left its DOM as it was."""
    parser = make_plugin("parse-html")

    def run(plugin, markup, settings=None, headers=None):
        content = Content("http://site.test/a/page", markup.encode(), "text/html", headers or {})
        parse = parser.parse(content)
        before = parse.dom.html
        (make_plugin(plugin, settings) if isinstance(plugin, str) else plugin).filter(content, parse)
        assert parse.dom.html == before
        return parse.fields

    return run
