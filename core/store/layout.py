"""Where a crawl keeps each of its stores."""

import os

import attrs

from cobnut.core.storage import Folder


@attrs.frozen
class CrawlFolders:
    root: Folder
    crawldb: Folder
    segments: Folder
    linkdb: Folder
    hostdb: Folder
    index: Folder
    history: Folder

    @classmethod
    def under(
        cls, root: str | os.PathLike[str], **elsewhere: str | os.PathLike[str] | None
    ) -> "CrawlFolders":
        """The usual layout, but for the stores that are named."""
        top = Folder(root)
        names = [field.name for field in attrs.fields(cls)][1:]
        return cls(top, *(Folder(elsewhere.get(name) or top.locate(name)) for name in names))
