import sqlite3
from contextlib import closing
from pathlib import Path

from cobnut.extension_points import Configuration, Protocol, Request, Response, Setting, path_of


class DatabaseProtocol(Protocol):
    """Fetches db://NAME/PATH from the table pages(path, html) of a SQLite file."""

    schemes = ("db",)
    polite = False
    settings = (Setting("database.file", "pages.sqlite", str, "The SQLite file that holds the pages."),)

    def __init__(self, conf: Configuration) -> None:
        self.file = Path(conf["database.file"]).absolute()
        if not self.file.is_file():
            raise conf.error("database.file", f"there is no file {self.file}")

    def fetch(self, request: Request) -> Response:
        # This runs in many threads, which cannot share a connection.
        with closing(sqlite3.connect(self.file)) as database:
            row = database.execute("SELECT html FROM pages WHERE path = ?", [path_of(request.url)]).fetchone()
        if row is None:
            return Response(404)
        return Response(200, row[0].encode(), [("Content-Type", "text/html; charset=utf-8")])
