"""indexer-solr."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from cobnut.extension_points import Document, Setting

from .configured import Parameters
from .server import CONNECTION, Batch, ServerWriter, reason
from .values import to_json

if TYPE_CHECKING:
    import httpx

log = logging.getLogger("cobnut")


class SolrIndexWriter(ServerWriter):
    """Writes to a Solr core or collection. A new, empty one is given the fields of solr-schema.json."""

    parameters = (
        Setting("url", "http://localhost:8983/solr/nutch", list, "The core; for `cloud`, one or more nodes."),
        Setting("type", "http", ("http", "cloud"), "With `cloud`, any of several nodes will do."),
        Setting("collection", "", str, "The core or collection, if `url` does not end with it."),
        Setting("commitSize", 1000, int, "Documents in one request.", 1),
        Setting("weight.field", "", str, "A field that gets the document's boost."),
        *CONNECTION,
    )

    def configure(self, parameters: Parameters) -> None:
        super().configure(parameters)
        self.batch_size = parameters.get_int("commitSize")
        self._weight_field = parameters["weight.field"]
        self.urls = [self.checked_url(url, parameters, "url") for url in parameters.get_list("url") or [""]]
        if len(self.urls) > 1 and parameters.get_choice("type") != "cloud":
            raise parameters.error("url", "give each server a <writer> of its own, or set type to cloud")
        if collection := quote(parameters["collection"], safe=""):
            self.urls = [f"{url.removesuffix('/' + collection)}/{collection}" for url in self.urls]

    def prepare(self) -> None:
        # A user who may only update gets 403 here, and needs nothing from us.
        response = self.request("GET", "/schema/fields", allow=(403, 404))
        if response.status_code == 404:
            core = self.urls[0].rpartition("/")[2]
            raise self.error(f"there is no such core or collection; make it with `solr create -c {core}`")
        if not response.is_success or any(f["name"] == "content" for f in self.answer(response, "fields")):
            return
        if self.answer(self.request("GET", "/select?q=*:*&rows=0"), "response")["numFound"] == 0:
            response = self.request("POST", "/schema", self.shipped("solr-schema.json"), (400, 403))
            if not response.is_success:
                log.warning(
                    "%s keeps its schema, without solr-schema.json: %s", self.urls[0], reason(response)
                )

    def record(self, document: Document) -> dict[str, Any]:
        return super().record(document) | ({self._weight_field: document.boost} if self._weight_field else {})

    def encode(self, url: str, record: dict[str, Any] | None) -> bytes:
        # Solr's JSON repeats these keys within one object.
        return to_json({"delete": {"id": url}} if record is None else {"add": {"doc": record}})[1:-1]

    def send(self, batch: Batch) -> httpx.Response:
        return self.post("/update", b"{%s}" % b",".join(action for _, action in batch))

    def publish(self) -> None:
        self.answer(self.request("POST", "/update", b'{"commit":{}}'), "responseHeader")
