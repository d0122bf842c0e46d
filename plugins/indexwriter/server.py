"""What the writers for search servers share: batches, retries, authentication and TLS."""

from __future__ import annotations

import re
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cobnut.extension_points import Document, IndexTarget, PluginError, Setting

from .configured import ConfiguredWriter, Parameters
from .values import to_record, to_text

if TYPE_CHECKING:
    import httpx

Batch = Sequence[tuple[str, bytes]]
"""Document ids, each with its addition or deletion as the server wants it."""

BUSY = (429, 502, 503, 504)
_BATCH_AT_FAULT = (400, 409, 413, 500)
_LONGEST_WAIT = 10.0

CONNECTION = (
    Setting("username", "", str, "The user for Basic authentication."),
    Setting("password", "", str, "That user's password.", secret=True),
    Setting("auth", True, bool, "False sends no password, even if one is given."),
    Setting("auth.header.name", "Authorization", str, "The header that carries `auth.header.value`."),
    Setting("auth.header.value", "", str, "A token, such as `ApiKey ...` or `Bearer ...`.", secret=True),
    Setting("trust.store.path", "", str, "A PEM file of certificates to trust instead of the system's."),
    Setting("key.store.path", "", str, "A PEM file with a client certificate and its key."),
    Setting("key.store.password", "", str, "That key's password.", secret=True),
    Setting("max.bulk.size", 2_500_500, int, "Bytes in one request.", 1),
    Setting("exponential.backoff.millis", 100, int, "The first wait before a retry; it then doubles.", 0),
    Setting("exponential.backoff.retries", 6, int, "Retries while the server is busy or away.", 0),
    Setting("bulk.close.timeout", 60, float, "Seconds to wait for an answer.", 0.001),
)


class ServerWriter(ConfiguredWriter):
    """Sends changes in batches. A batch that the server rejects is halved until the culprits stand alone."""

    urls: list[str]
    """The index on each node of the cluster. `configure` sets this and `batch_size`."""
    batch_size: int
    _client: httpx.Client | None = None

    def prepare(self) -> None:
        """Make the index ready for documents."""
        raise NotImplementedError

    def encode(self, url: str, record: dict[str, Any] | None) -> bytes:
        """An addition, or with no record a deletion."""
        raise NotImplementedError

    def send(self, batch: Batch) -> httpx.Response:
        """Send one batch, noting in `refused` any documents that the answer singles out."""
        raise NotImplementedError

    def publish(self) -> None:
        """Make what was sent durable and visible."""
        raise NotImplementedError

    def configure(self, parameters: Parameters) -> None:
        self._given = parameters
        self._batch_bytes = parameters.get_int("max.bulk.size")
        if not re.fullmatch(r"[\w-]+", parameters["auth.header.name"], re.ASCII):
            raise parameters.error("auth.header.name", "expected the name of a header")
        if not re.fullmatch(r"[ -~]*", parameters["auth.header.value"]):
            raise parameters.error("auth.header.value", "expected one line of ASCII")
        self._tls = (
            _tls(parameters) if parameters["trust.store.path"] or parameters["key.store.path"] else None
        )

    def checked_url(self, url: str, parameters: Parameters, name: str) -> str:
        if "@" in url:
            raise parameters.error(name, "give the user in the parameters username and password instead")
        if not re.fullmatch(r"(?i)https?://([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?(/[^\s?#]*)?", url):
            raise parameters.error(name, f"expected a URL such as http://localhost:8983/path, not {url!r}")
        return url.rstrip("/")

    def destination(self, parameters: Mapping[str, str]) -> str:
        self.configure(self.read(parameters))
        return repr(sorted(self.urls))

    def open(self, target: IndexTarget) -> None:
        import httpx

        super().open(target)
        given = self._given
        headers = {"Content-Type": "application/json"}
        if token := given["auth.header.value"]:
            headers[given["auth.header.name"]] = token
        password = given.verbatim("password") if given.get_bool("auth") else ""
        self._client = httpx.Client(
            auth=(given["username"], password) if password else None,
            headers=headers,
            verify=self._tls or ssl.create_default_context(),
            timeout=httpx.Timeout(seconds := given.get_float("bulk.close.timeout"), connect=min(seconds, 10)),
            trust_env=False,  # a proxy in the environment is there for the crawl
        )
        self._pending: dict[str, bytes] = {}
        self._pending_bytes = 0
        self.refused: dict[str, str] = {}
        self.prepare()

    def write(self, document: Document) -> None:
        try:
            self._queue(document.id, self.encode(document.id, self.record(document)))
        except TypeError as error:  # a value that JSON cannot hold
            self.refused[document.id] = str(error)

    def record(self, document: Document) -> dict[str, Any]:
        # Objects go as JSON text: their shapes differ from page to page, and Solr would obey them as updates.
        fields = {
            name: [to_text(v) if isinstance(v, dict | list) else v for v in values if v is not None]
            for name, values in document.fields.items()
        }
        if "id" in fields:
            fields["id"] = [document.id]  # or a later deletion would miss it
        return to_record(Document(document.id, fields))

    def delete(self, url: str) -> None:
        self._queue(url, self.encode(url, None))

    def commit(self) -> dict[str, str]:
        self._flush()
        self.publish()
        return self.refused

    def close(self) -> None:
        if self._client:
            self._client.close()

    def attempts(self) -> Iterator[int]:
        """Counts the tries at something, waiting longer before each."""
        for attempt in range(self._given.get_int("exponential.backoff.retries") + 1):
            if attempt:
                self.counters.add("index", "retries")
                first = self._given.get_int("exponential.backoff.millis") / 1000
                time.sleep(min(first * 2 ** min(attempt - 1, 30), _LONGEST_WAIT))
            yield attempt

    def request(self, method: str, path: str, body: bytes = b"", allow: Sequence[int] = ()) -> httpx.Response:
        """An answer that is a success or has a status in `allow`, from the first node that gives one."""
        import httpx

        assert self._client
        for _ in self.attempts():
            for _ in self.urls:
                try:
                    response = self._client.request(method, self.urls[0] + path, content=body)
                except httpx.HTTPError as error:
                    problem = str(error) or type(error).__name__
                    if "CERTIFICATE_VERIFY_FAILED" in problem:
                        raise self.error(
                            f"{problem}; trust.store.path names certificates to trust"
                        ) from error
                else:
                    if response.is_success or response.status_code in allow:
                        return response
                    problem = reason(response)
                    if response.status_code in (401, 403):
                        raise self.error(f"{problem}; check the username, password and permissions")
                    if response.status_code not in BUSY:
                        raise self.error(problem)
                self.urls.append(self.urls.pop(0))
        raise PluginError(f"{', '.join(self.urls)} is not available: {problem}")

    def answer(self, response: httpx.Response, key: str) -> Any:
        """A part of a JSON answer. Whatever else answers 200, such as a login page, has taken nothing."""
        try:
            return response.json()[key]
        except (ValueError, LookupError, TypeError):
            raise self.error(f"this is not a search server's answer: {response.text[:100]!r}") from None

    def post(self, path: str, body: bytes) -> httpx.Response:
        return self.request("POST", path, body, _BATCH_AT_FAULT)

    def error(self, message: str) -> PluginError:
        return PluginError(f"{self.urls[0]}: {message}")

    def shipped(self, filename: str) -> bytes:
        """A JSON file from the conf folder, or else the packaged one."""
        file = self.conf.find_file(filename)
        assert file, f"{filename} is part of the package"
        return file.text.encode()

    def _queue(self, url: str, action: bytes) -> None:
        if len(self._pending) >= self.batch_size or self._pending_bytes + len(action) > self._batch_bytes:
            self._flush()
        self.refused.pop(url, None)
        self._pending[url] = action
        self._pending_bytes += len(action)

    def _flush(self) -> None:
        batches = [list(self._pending.items())] if self._pending else []
        self._pending, self._pending_bytes = {}, 0
        while batches:
            if (response := self.send(batch := batches.pop())).is_success:
                continue
            if half := len(batch) // 2:
                batches += batch[half:], batch[:half]
            else:
                self.refused[batch[0][0]] = reason(response)


def reason(response: httpx.Response) -> str:
    try:
        error = response.json()["error"]
        text = error if isinstance(error, str) else error.get("msg") or error["reason"]
    except (ValueError, LookupError, TypeError, AttributeError):
        text = response.reason_phrase
    return f"HTTP {response.status_code}: {text[:500]}"


def _tls(parameters: Parameters) -> ssl.SSLContext:
    name = "trust.store.path"
    try:
        context = ssl.create_default_context(cafile=parameters[name] and Path(parameters[name]).expanduser())
        if path := parameters[name := "key.store.path"]:
            context.load_cert_chain(
                Path(path).expanduser(), password=parameters.verbatim("key.store.password")
            )
    except OSError as error:
        message = f"cannot read {parameters[name]} as PEM (Java key stores need converting): {error}"
        raise parameters.error(name, message) from None
    return context
