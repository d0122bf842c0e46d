"""Hands fetch records from the event loop's thread to the task that commits them."""

import threading
from typing import Any

Record = dict[str, Any]

PART_BYTES = 8 * 1024 * 1024
_FULL_BYTES = 4 * PART_BYTES


class Outbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._records: list[Record] = []
        self._bytes = 0
        self._part_records = 1
        self._attended = False

    def put(self, record: Record) -> None:
        """Add a record. While the disk lags this blocks the whole loop, which is what bounds memory."""
        with self._changed:
            self._records.append(record)
            self._bytes += record["size"]
            if self._is_ripe():
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._bytes < _FULL_BYTES or not self._attended)

    def attend(self) -> set[str]:
        """Start taking parts. Returns the URLs that have waited since the last task."""
        with self._changed:
            self._attended = True
            return {record["url"] for record in self._records if record["final"]}

    def leave(self) -> None:
        with self._changed:
            self._attended = False
            self._changed.notify_all()

    def take(self, most: int, seconds: float) -> tuple[list[Record], bool]:
        """A part of `most` records, or what has come within `seconds`; and whether more are to come."""
        with self._changed:
            self._part_records = most
            self._changed.wait_for(lambda: self._is_ripe() or not self._attended, seconds)
            count = size = 0
            for record in self._records[:most]:
                if count and size + record["size"] > PART_BYTES:
                    break
                count, size = count + 1, size + record["size"]
            records, self._records = self._records[:count], self._records[count:]
            self._bytes -= size
            self._changed.notify_all()
            return records, self._attended or bool(self._records)

    def _is_ripe(self) -> bool:
        return self._bytes >= PART_BYTES or len(self._records) >= self._part_records
