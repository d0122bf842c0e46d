"""What is particular to S3: the AWS_* variables, outages, and claims in place of locks."""

import logging
import math
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime, timedelta
from functools import cache
from typing import Any, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from cobnut.extension_points import LockedError

from .claims import LAPSE_SECONDS, Claim, check_claims, held

log = logging.getLogger("cobnut")

T = TypeVar("T")

PATIENCE_SECONDS = 60
"""How long an outage may last."""
_PINS = ".pins"
_PASSING = re.compile(r"HTTP error|error sending request|status code: (?:5\d\d|429|408)")
_OPTIONS = {
    "aws_endpoint_url": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "aws_region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "aws_access_key_id": ("AWS_ACCESS_KEY_ID",),
    "aws_secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
    "aws_session_token": ("AWS_SESSION_TOKEN",),
}


def aws_variables() -> dict[str, str | None]:
    """What another machine must set, or unset if None, to reach S3 as this one does."""
    found = {name: os.environ.get(name) for names in _OPTIONS.values() for name in names}
    return found if found["AWS_ACCESS_KEY_ID"] else {name: value for name, value in found.items() if value}


def is_passing(error: BaseException) -> bool:
    """Whether S3 gave no answer, or asked for the request to be repeated."""
    return bool(_PASSING.search(str(error)))


def summary(error: BaseException) -> str:
    """One line of the library's page-long message."""
    text = str(error)
    if found := re.search(r"<Code>(.*?)</Code>.*?<Message>(.*?)</Message>", text):
        return f"{found[2]} ({found[1]})"
    line = text.splitlines()[0]
    if "/api/token" in line:
        return "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    server = re.search(r"https?://[^/\s]+", line)
    return f"no proper answer from {server[0]}" if server and is_passing(error) else line


def bucket(name: str) -> "Bucket":
    options = {"aws_region": "us-east-1"}
    for option, variables in _OPTIONS.items():
        if value := next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None):
            options[option] = value
    return _bucket(name, **options)


class Bucket:
    def __init__(self, name: str, **options: Any) -> None:
        self._name = name
        self._last_failure = self._away_since = -math.inf
        self._has_warned = False
        is_plain = options.get("aws_endpoint_url", "").startswith("http://")
        self._store = S3Store(
            name,
            config=options,  # type: ignore[arg-type]
            client_options={"allow_http": is_plain, "timeout": "1h", "read_timeout": "20s"},
            retry_config={"max_retries": 1, "retry_timeout": timedelta(seconds=2)},
        )
        self.scan_options = options | {
            "aws_allow_http": str(is_plain).lower(),
            "max_retries": 1000,
            "retry_timeout_ms": PATIENCE_SECONDS * 1000,
            "retry_max_backoff_ms": 1000,
        }

    def call(self, request: Callable[[S3Store], T]) -> T:
        """The library would not repeat a conditional write that was cut off, nor say why it is waiting."""
        for _ in range(2 * PATIENCE_SECONDS):
            try:
                answer = request(self._store)
            except (exceptions.GenericError, OSError) as error:
                if not is_passing(error) or "/api/token" in str(error):
                    raise
                # All requests share one patience, so that tidying up after an outage does not wait anew.
                now = time.monotonic()
                if now - self._last_failure > PATIENCE_SECONDS:
                    self._away_since, self._has_warned = now, False
                self._last_failure, waited = now, now - self._away_since
                if waited > PATIENCE_SECONDS:
                    raise
                if waited > 2 and not self._has_warned:
                    self._has_warned = True
                    log.warning("s3://%s: %s; trying again for a minute", self._name, summary(error))
                time.sleep(min(0.1 + waited / 4, 1))
            else:
                self._last_failure = -math.inf
                return answer
        return request(self._store)

    def flush(self, key: str) -> None:
        """What S3 has accepted is durable."""

    def entries(self, key: str) -> tuple[list[str], list[str]]:
        found = self.call(lambda store: store.list_with_delimiter(key or None))
        folders = [name for path in found["common_prefixes"] if (name := posixpath.basename(path)) != _PINS]
        return [posixpath.basename(entry["path"]) for entry in found["objects"]], folders

    def delete(self, keys: list[str]) -> None:
        # The keys were listed before this check, so none is the work of a writer that has taken over.
        check_claims()
        self.call(lambda store: store.delete(keys))

    def delete_tree(self, key: str) -> None:
        claimed = {claim.key for claim in held.copy()}
        if keys := [path for path, _ in self._list(key) if path not in claimed]:
            with suppress(LockedError):
                self.delete(keys)

    def lock(self, key: str, holder: str, folder: str) -> Claim:
        claim, first = Claim(self.call, key, holder, folder), None
        while not claim.take(None):
            with suppress(FileNotFoundError):  # released just now
                found, text = self.call(lambda store: ((got := store.get(key)).meta, bytes(got.bytes())))
                other = text.decode(errors="replace").partition("\n")[0]
                if first not in (None, found["e_tag"]):
                    raise LockedError(f"{folder} is being written by {other}")
                age = (self._now(f"{key}-clock") - found["last_modified"]).total_seconds()
                # S3 gives whole seconds.
                if age > LAPSE_SECONDS + 1 and claim.take(found["e_tag"]):
                    break
                if first is None:
                    log.info(
                        "Waiting up to %d s for the claim of %s to lapse", LAPSE_SECONDS + 2 - age, other
                    )
                first = found["e_tag"]
                time.sleep(1)
        return claim

    def pin(self, key: str) -> AbstractContextManager[object]:
        claim = Claim(self.call, posixpath.join(key, _PINS, os.urandom(8).hex()), "a reader", None)
        try:
            claim.take(None)
        except (exceptions.PermissionDeniedError, FileNotFoundError):  # one who may only read runs the risk
            return nullcontext()
        return claim

    def is_pinned(self, key: str) -> bool:
        if not (pins := dict(self._list(posixpath.join(key, _PINS)))):
            return False
        oldest = self._now(posixpath.join(key, ".lock-clock")) - timedelta(seconds=3 * PATIENCE_SECONDS)
        if lapsed := [path for path, renewed in pins.items() if renewed < oldest]:
            self.delete(lapsed)
        return len(lapsed) < len(pins)

    def _list(self, key: str) -> Iterable[tuple[str, datetime]]:
        found = self.call(lambda store: store.list(key or None).collect())
        return [(entry["path"], entry["last_modified"]) for entry in found]

    def _now(self, key: str) -> datetime:
        """By the server's clock, which is the only one that all machines share."""
        key += os.urandom(4).hex()
        self.call(lambda store: store.put(key, b""))
        now = self.call(lambda store: store.head(key))["last_modified"]
        self.call(lambda store: store.delete(key))
        return now


_bucket = cache(Bucket)
