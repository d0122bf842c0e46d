"""Collects a body up to the size limit."""

import tempfile
from typing import IO

from cobnut.extension_points import StoreError, TooLong

_IN_MEMORY = 1 << 20


class Body:
    """A large body waits in a temporary file, so that many endless ones at once cost little memory."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._pieces: list[bytes] = []
        self._file: IO[bytes] | None = None
        self.size = 0

    def __enter__(self) -> "Body":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def write(self, piece: bytes) -> None:
        """Keep as much as fits, and raise `TooLong` if that is not all."""
        fits = self.size + len(piece) <= self._limit
        self._pieces.append(piece if fits else piece[: int(self._limit) - self.size])
        self.size += len(self._pieces[-1])
        if self.size > _IN_MEMORY:
            self._spool()
        if not fits:
            raise TooLong

    def read(self) -> bytes:
        if self._file is None:
            return b"".join(self._pieces)
        self._file.seek(0)
        return self._file.read()

    def _spool(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines(self._pieces)
            self._file.flush()
        except OSError as error:
            raise StoreError(f"cannot keep a download in the temporary folder (TMPDIR): {error}") from error
        self._pieces.clear()
