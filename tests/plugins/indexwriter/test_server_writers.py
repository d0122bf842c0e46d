"""The writers for search servers, against the real ones. Each class starts its server once."""

import json
import re
import ssl
import time
from datetime import UTC, datetime

import pytest
import trustme
from servers import Elasticsearch, OpenSearch, Solr, free_port
from servers.front import front

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError, PluginError
from support import need

QUICK = {"exponential.backoff.millis": "1", "exponential.backoff.retries": "2"}


def pages(count, **fields):
    return {f"http://a/{number}": {"title": f"page {number}", **fields} for number in range(count)}


class AnyServer:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        need(cls.kind.installed(), f"{cls.kind.name}: run `python tests/servers install {cls.kind.name}`")
        with cls.kind() as server:
            yield server

    @pytest.fixture(autouse=True)
    def _an_index_of_its_own(self, server, request, send):
        self.index = re.sub(r"\W", "", request.node.name)
        self.parameters = server.parameters(self.index) | QUICK | {self.batch: "4"}
        self.send = lambda changes, more={}: send(self.plugin, changes, self.parameters | more)
        self.search = lambda query="*:*": server.search(self.index, query)

    def test_add_update_delete_and_search(self):
        odd = ['http://a/?q="x"&*:* OR é', "http://a/" + "long" * 200]
        assert not self.send(pages(10, content="green apples") | {url: {"content": "odd"} for url in odd})
        assert len(self.search("content:apples")) == 10 and set(self.search("content:odd")) == set(odd)
        changes = [("http://a/1", None), ("http://a/1", {"content": "ripe pears"}), ("http://a/2", {})]
        assert not self.send(changes + [(url, None) for url in [*odd, "http://a/2", "http://never/"]])
        assert list(self.search("pears")) == ["http://a/1"]
        assert (len(self.search("apples")), len(self.search())) == (8, 9)

    def test_fields_of_any_shape(self):
        fetched = datetime(2026, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)
        shapes = [1, 2.5, True, "ask us", {"set": "x"}, [["deep"], {"a": None}], None]
        usual = {"tstamp": fetched, "host": "a.org", "anchor": ["x", "y"], "id": "not mine", "boost": 0.5}
        for first in range(3):
            changes = {f"http://a/{n}": {**usual, f"price{first}": v} for n, v in enumerate(shapes[first:])}
            assert not self.send(changes)
        assert len(self.search('host:"a.org" AND tstamp:["2026-01-02T00:00:00Z" TO *]')) == len(shapes)

    def test_refused_documents_are_named_and_the_rest_are_taken(self):
        bad = {f"http://a/{number}": self.bad_fields for number in (0, 5, 6)}
        refused = self.send(pages(10) | bad)
        assert set(refused) == set(bad)
        assert all(re.search("contentLength|title", reason) for reason in refused.values())
        assert set(self.search()) == set(pages(10)) - set(bad)

    def test_a_busy_server_is_asked_again(self, server):
        statuses = [None, 503, 429] * 20
        with front(server.url, lambda request: (status := statuses.pop()) and (status, b"")) as url:
            assert not self.send(pages(6), self.at(url))
        assert len(self.search()) == 6

    def test_another_node_takes_over(self, server):
        assert not self.send(pages(2), self.at(f"http://127.0.0.1:{free_port()}", server.url))
        assert len(self.search()) == 2

    def test_certificates_are_verified(self, server, tmp_path):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.configure_trust(tls)
        tls.verify_mode = ssl.CERT_REQUIRED
        stores = {name: str(tmp_path / name) for name in ("trust.store.path", "key.store.path")}
        authority.cert_pem.write_to_path(stores["trust.store.path"])
        authority.issue_cert("crawler").private_key_and_cert_chain_pem.write_to_path(stores["key.store.path"])
        with front(server.url, tls=tls) as url:
            with pytest.raises(PluginError, match="CERTIFICATE_VERIFY_FAILED"):
                self.send(pages(1), self.at(url))
            assert not self.send(pages(1), self.at(url) | stores)
        assert len(self.search()) == 1

    def test_the_server_goes_away_mid_round(self, server):
        def changes():
            for number, change in enumerate(pages(12).items()):
                if number == 6:
                    server.stop()
                yield change

        try:
            with pytest.raises(PluginError, match=f"{server.url}.* is not available"):
                self.send(changes())
        finally:
            server.start()
        assert not self.send(pages(12), {"exponential.backoff.retries": "15"})
        for _ in range(300):  # Solr shows nothing new until it has replayed its log
            if len(self.search()) == 12:
                break
            time.sleep(0.1)
        assert set(self.search()) == set(pages(12))


class TestSolr(AnyServer):
    kind, plugin, batch = Solr, "indexer-solr", "commitSize"
    bad_fields = {"contentLength": "many"}  # noqa: RUF012

    def at(self, *nodes):
        return {"url": ",".join(f"{node}/solr" for node in nodes), "collection": self.index, "type": "cloud"}

    @pytest.mark.parametrize("wrong", [{"password": "guess"}, {"auth": "false"}])
    def test_authentication(self, wrong):
        with pytest.raises(PluginError, match=r"HTTP 401.*password") as error:
            self.send(pages(1), wrong)
        assert "guess" not in str(error.value) and not self.search()

    def test_a_missing_core(self, server):
        with pytest.raises(PluginError, match="solr create -c absent"):
            self.send(pages(1), {"url": f"{server.url}/solr/absent"})

    def test_a_core_in_use_keeps_its_schema(self, server):
        server.request("POST", f"/solr/{self.index}/update?commit=true", json=[{"id": "theirs"}])
        self.send(pages(1, boost=0.5), {"weight.field": "weight_f"})
        assert self.search()["http://a/0"]["weight_f"] == 0.5
        assert "tstamp" not in str(server.request("GET", f"/solr/{self.index}/schema/fields"))


class TestOpenSearch(AnyServer):
    kind, plugin, batch = OpenSearch, "indexer-opensearch", "max.bulk.docs"
    bad_fields = {"title.part": "makes title an object"}  # noqa: RUF012

    def at(self, *nodes):
        return {"host": ",".join(nodes)}

    def test_authentication(self, server):
        """conda-forge's build has no security plugin, so a proxy asks for the password."""
        allowed = ("Basic bWU6IHNlY3JldA==", "ApiKey abc")
        with front(server.url, lambda r: r.headers["Authorization"] not in allowed and (401, b"")) as url:
            with pytest.raises(PluginError, match=r"HTTP 401.*password"):
                self.send(pages(1), self.at(url) | {"username": "me", "password": "secret"})
            self.send(pages(1), self.at(url) | {"username": "me", "password": " secret"})
            self.send(pages(2), self.at(url) | {"auth.header.value": "ApiKey abc"})
        assert len(self.search()) == 2

    def test_a_document_too_big_for_the_server(self):
        refused = self.send(
            pages(3) | {"http://a/1": {"content": "x" * 5_000_000}}, {"max.bulk.size": "9000000"}
        )
        assert list(refused) == ["http://a/1"] and "413" in refused["http://a/1"]
        assert len(self.search()) == 2

    def test_documents_put_off_by_a_full_queue_are_sent_again(self, server):
        full = {"index": {"status": 429, "error": {"type": "rejected_execution_exception"}}}
        answers = [(200, json.dumps({"items": [full, {"index": {"status": 201}}]}).encode())]
        with front(server.url, lambda r: r.path.endswith("_bulk") and answers and answers.pop()) as url:
            assert not self.send(pages(2), self.at(url))
        assert list(self.search()) == ["http://a/0"]

    def test_the_elasticsearch_writer_speaks_the_same_api(self, send):
        assert not send("indexer-elastic", pages(2), self.parameters)
        assert len(self.search()) == 2


if Elasticsearch.installed():

    class TestElasticsearch(TestOpenSearch):
        kind, plugin = Elasticsearch, "indexer-elastic"


@pytest.mark.parametrize(("plugin", "name"), [("indexer-solr", "url"), ("indexer-elastic", "host")])
def test_a_login_page_has_taken_nothing(send, plugin, name):
    with (
        front(intercept=lambda request: (200, b"<h1>Sign in")) as url,
        pytest.raises(PluginError, match="Sign"),
    ):
        send(plugin, pages(1), {name: url})


@pytest.mark.parametrize(
    ("plugin", "name", "value"),
    [
        ("indexer-solr", "url", "localhost:8983/solr/a"),
        ("indexer-solr", "url", "http://me:secret@localhost/solr/a"),
        ("indexer-solr", "url", "http://one/solr/a,http://two/solr/a"),
        ("indexer-solr", "url", "http://localhost:8983/solr/#/a"),
        ("indexer-solr", "commitSize", "0"),
        ("indexer-elastic", "index", "My Site"),
        ("indexer-elastic", "scheme", "ftp"),
        ("indexer-elastic", "trust.store.path", __file__),
        ("indexer-elastic", "auth.header.value", "secret\nHost: x"),
    ],
)
def test_bad_parameters_are_named(plugin, name, value):
    with pytest.raises(ConfigError, match=f"here: {name}: ") as error:
        make_plugin(plugin).check({name: value}, "here")
    assert "secret" not in str(error.value)
