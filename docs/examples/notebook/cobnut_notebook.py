import json

from cobnut.extension_points import Content, Parse, ParseError, Parser


class NotebookParser(Parser):
    """Reads the cells of Jupyter notebooks."""

    content_types = ("application/x-ipynb+json",)

    def parse(self, content: Content) -> Parse:
        try:
            cells = ["".join(cell["source"]) for cell in json.loads(content.body)["cells"]]
        except (ValueError, KeyError, TypeError) as error:
            raise ParseError("not a notebook", str(error)) from error
        text = "\n".join(cells)
        return Parse(title=text.partition("\n")[0].lstrip("# "), text=text, fields={"cells": len(cells)})
