"""A claim on a folder in a bucket: an object that its holder keeps rewriting, and that lapses otherwise."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from obstore import exceptions
from obstore.store import S3Store

from cobnut.extension_points import LockedError

LAPSE_SECONDS = 20
_RENEW_SECONDS = 2

held: set["Claim"] = set()
"""This process's claims as a writer."""


def claim_seconds_left() -> float:
    """For how long no other writer can take over from this process."""
    return min((claim.lapses_at for claim in held.copy()), default=math.inf) - time.time()


def check_claims() -> None:
    """Raise `LockedError` if another writer has taken over."""
    for claim in held.copy():
        if claim.lapses_at - time.time() < LAPSE_SECONDS / 2 and not claim.renew():
            raise LockedError(f"this process's claim on {claim.folder} lapsed, and another writer took over")


class Claim:
    """A writer's claim on `folder`, or a reader's if that is None. It is kept up within `with`."""

    def __init__(
        self, call: Callable[[Callable[[S3Store], Any]], Any], key: str, holder: str, folder: str | None
    ) -> None:
        self.key = key
        self.folder = folder
        self.lapses_at = 0.0
        self._call = call
        self._signature = f"{holder}\n{os.urandom(8).hex()}\n".encode()
        self._version: str | None = None
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def take(self, version: str | None) -> bool:
        """Write the claim, provided that the object is at this version, or absent."""
        mode: Any = {"e_tag": version} if version else "create"

        def write(store: S3Store) -> None:
            # The wall clock, since the monotonic one stands still while a machine sleeps.
            now = time.time()
            self._version = store.put(self.key, self._signature + str(now).encode(), mode=mode)["e_tag"]
            self.lapses_at = now + LAPSE_SECONDS

        try:
            self._call(write)
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
            with suppress(FileNotFoundError):  # an earlier write of ours may have arrived unanswered
                meta, text = self._call(lambda store: ((got := store.get(self.key)).meta, bytes(got.bytes())))
                return text.startswith(self._signature) and self.take(meta["e_tag"])
            return False
        return True

    def renew(self) -> bool:
        with self._renewing:
            return self._released.is_set() or self.take(self._version)

    def __enter__(self) -> None:
        if self.folder:
            held.add(self)
        threading.Thread(target=self._keep, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        held.discard(self)
        self._released.set()
        # One that has not been renewed lately may be another's by now, and lapses by itself if it is not.
        if self.lapses_at - time.time() > LAPSE_SECONDS / 4:
            with self._renewing, suppress(OSError, exceptions.BaseError):
                self._call(lambda store: store.delete(self.key))

    def _keep(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with suppress(OSError, exceptions.BaseError):  # the holder's own next request reports it
                if not self.renew():
                    self.lapses_at = 0.0
                    return
