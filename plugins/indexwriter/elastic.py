"""indexer-elastic and indexer-opensearch, whose servers share the bulk API."""

from __future__ import annotations

import hashlib
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from cobnut.extension_points import PluginError, Setting

from .configured import Parameters
from .server import BUSY, CONNECTION, Batch, ServerWriter, reason
from .values import to_json

if TYPE_CHECKING:
    import httpx

_LONGEST_ID = 512


class ElasticIndexWriter(ServerWriter):
    """Writes to an Elasticsearch index, which is made from index-mapping.json if it is missing."""

    parameters = (
        Setting("host", "localhost", list, "One or more nodes, each a host, `host:port` or a URL."),
        Setting("port", 9200, int, "The port of a node given as a bare host.", 1),
        Setting("scheme", "http", ("http", "https"), "The scheme of a node not given as a URL."),
        Setting("index", "nutch", str, "The index."),
        Setting("max.bulk.docs", 250, int, "Documents in one request.", 1),
        *CONNECTION,
    )

    def configure(self, parameters: Parameters) -> None:
        super().configure(parameters)
        self.batch_size = parameters.get_int("max.bulk.docs")
        if not re.fullmatch(r"""(?![-_+.])[^\sA-Z\\/*?"<>|,#:]+""", index := parameters["index"]):
            raise parameters.error("index", f"expected a name in lower case, such as my-site, not {index!r}")
        self.urls = []
        for node in parameters.get_list("host") or [""]:
            if "://" not in node:
                port = "" if re.search(r":\d+$", node) else f":{parameters['port']}"
                node = f"{parameters.get_choice('scheme')}://{node}{port}"
            self.urls.append(f"{self.checked_url(node, parameters, 'host')}/{quote(index)}")

    def prepare(self) -> None:
        # A user who may only write gets 403 here, and needs nothing from us.
        if self.request("HEAD", "", allow=(403, 404)).status_code == 404:
            response = self.request("PUT", "", self.shipped("index-mapping.json"), (400,))
            if not response.is_success and "resource_already_exists" not in response.text:
                raise self.error(f"cannot make the index from index-mapping.json: {reason(response)}")

    def encode(self, url: str, record: dict[str, Any] | None) -> bytes:
        key = {"_id": url if len(url.encode()) <= _LONGEST_ID else hashlib.sha256(url.encode()).hexdigest()}
        lines = [{"delete": key}] if record is None else [{"index": key}, record]
        return b"".join(to_json(line) + b"\n" for line in lines)

    def send(self, batch: Batch) -> httpx.Response:
        for _ in self.attempts():
            response = self.post("/_bulk", b"".join(action for _, action in batch))
            if not response.is_success:
                return response
            again = []
            for (url, action), item in zip(batch, self.answer(response, "items"), strict=True):
                (result,) = item.values()
                if error := result.get("error"):
                    problem = f"{error['type']}: {error.get('reason')}"[:500]
                    if result["status"] in BUSY:
                        again.append((url, action))
                    else:
                        self.refused[url] = problem
            if not (batch := again):
                return response
        raise PluginError(f"{self.urls[0]} is not taking documents: {problem}")

    def publish(self) -> None:
        # Each bulk request is durable already. Without the right to refresh, the server does it in a second.
        self.request("POST", "/_refresh", allow=(403,))


class OpenSearchIndexWriter(ElasticIndexWriter):
    """Writes to an OpenSearch index, which is made from index-mapping.json if it is missing."""
