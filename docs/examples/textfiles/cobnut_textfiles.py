import os
from hashlib import sha256
from pathlib import Path

from cobnut.extension_points import Document, IndexTarget, IndexWriter


class TextFiles(IndexWriter):
    """Keeps a text file for each page, for grep: its URL, and then its text."""

    def open(self, target: IndexTarget) -> None:
        self.folder = Path(target.parameters.get("folder") or Path(target.folder, target.name))
        self.folder.mkdir(parents=True, exist_ok=True)

    def write(self, document: Document) -> None:
        with self.file(document.id).open("w", encoding="utf-8") as file:
            file.write(f"{document.id}\n{document.first('content', '')}\n")
            file.flush()
            os.fsync(file.fileno())  # what is written when commit returns is never sent again

    def delete(self, url: str) -> None:
        self.file(url).unlink(missing_ok=True)

    def file(self, url: str) -> Path:
        return self.folder / f"{sha256(url.encode()).hexdigest()[:32]}.txt"
