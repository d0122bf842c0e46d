"""index-more: type, length and dates, from the response's headers."""

from contextlib import suppress
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime

from cobnut.extension_points import Configuration, Document, IndexingFilter, Page, Setting

_MAPPING_FILE = "contenttype-mapping.txt"


class MoreIndexingFilter(IndexingFilter):
    """Adds `type`, `contentLength`, `lastModified` and `date`, and a download's file name as its `title`."""

    settings = (
        Setting("moreIndexingFilter.indexMimeTypeParts", True, bool, "Add the type's two halves to `type`."),
        Setting("moreIndexingFilter.mapMimeTypes", False, bool, f"Translate types through {_MAPPING_FILE}."),
        Setting(
            "moreIndexingFilter.mapMimeTypes.field",
            description="The field that gets the translated type; blank puts it in `type` itself.",
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        self._halves = conf.get_bool("moreIndexingFilter.indexMimeTypeParts")
        self._mapped_field = conf["moreIndexingFilter.mapMimeTypes.field"]
        self._mapping: dict[str, str] = {}
        if conf.get_bool("moreIndexingFilter.mapMimeTypes") and (file := conf.find_file(_MAPPING_FILE)):
            for number, line in file.lines():
                target, *types = line.split("\t") if "\t" in line else line.split()
                if not types:
                    raise file.error(number, "expected a name, and then the media types that it stands for")
                self._mapping |= {name.lower(): target.strip() for name in " ".join(types).split()}

    def filter(self, document: Document, page: Page) -> Document:
        media_type = page.content_type
        if mapped := self._mapping.get(media_type):
            if self._mapped_field:
                document.add(self._mapped_field, mapped)
            else:
                media_type = mapped
        halves = media_type.split("/") if self._halves and "/" in media_type else []
        document.add("type", media_type, *halves)

        with suppress(ValueError):
            if 0 <= (length := int(page.headers.get("content-length", ""))) < 2**63:
                document.fields["contentLength"] = [length]

        if modified := _time(page.headers.get("last-modified", "")):
            document.fields["lastModified"] = [modified]
        elif page.datum.modified_at:
            modified = datetime.fromtimestamp(page.datum.modified_at / 1000, UTC)
        document.fields.setdefault("date", [modified or page.fetched_at])

        if not document.first("title") and not page.title:
            header = Message()
            header["content-disposition"] = page.headers.get("content-disposition", "")
            if name := header.get_filename():
                document.fields["title"] = [name]
        return document


def _time(text: str) -> datetime | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            time = parse(text.partition("\n")[0].strip())
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None
