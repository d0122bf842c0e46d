"""Real search servers for the tests, on loopback. `python tests/servers --help` runs them by hand."""

import base64
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

# Not under the home folder, which the user `nobody` may be unable to enter.
CACHE = Path(os.environ.get("COBNUT_SERVERS", f"/var/tmp/cobnut-servers-{os.getuid()}"))
USER, PASSWORD = "crawler", "open-sesame"
NOBODY = 65534
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ActiveProcessorCount=2"

_reserved = ExitStack()


def free_port():
    """A port that stays free until its server binds it, and while that restarts.

    It lies below those that the kernel hands out. Its UDP twin is held, which keeps other test runs off it.
    """
    for port in range(24_000, 32_000):
        with suppress(OSError), ExitStack() as stack, socket.socket() as probe:
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _reserved.push(stack.pop_all())
            return port
    raise RuntimeError("no port is free")


class Server:
    """One server, whose data, log and process id are kept in `folder`."""

    name = ""
    packages = ()
    empty_folders = ()
    """What the server expects in its installation, and conda packages cannot hold."""
    usual_port = 0
    health = "/"
    auth = None

    def __init__(self, folder=None, port=None):
        self.folder = Path(folder or tempfile.mkdtemp(prefix=f"cobnut-{self.name}-"))
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    @classmethod
    def prefix(cls):
        return CACHE / "-".join(cls.packages).replace("=", "-")

    @classmethod
    def installed(cls):
        return (cls.prefix() / ".complete").exists()

    @classmethod
    def install(cls):
        if cls.installed():
            return
        if not shutil.which("micromamba"):
            raise SystemExit(f"installing {cls.name} needs micromamba on the PATH")
        CACHE.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(cls.prefix(), ignore_errors=True)
        command = ["micromamba", "create", "-qy", "-p", cls.prefix(), "-c", "conda-forge", *cls.packages]
        subprocess.run(command, check=True)
        for name in cls.empty_folders:
            (cls.prefix() / name).mkdir(exist_ok=True)
        (cls.prefix() / ".complete").touch()

    def prepare(self):
        """Fill the folder, and return the command and its environment."""
        raise NotImplementedError

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        command, environment = self.prepare()
        with (self.folder / "log").open("ab") as log:
            self.process = self.spawn(command, environment, stdout=log, stderr=log)
        (self.folder / "pid").write_text(str(self.process.pid))
        deadline = time.monotonic() + 240
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                return self.request("GET", self.health)
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"{self.name} did not start:\n{(self.folder / 'log').read_text()[-3000:]}")

    def spawn(self, command, environment, **streams):
        user = {}
        if os.getuid() == 0:  # the servers refuse to run as root
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (self.folder, *self.folder.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
        environment = {"PATH": os.environ["PATH"], "HOME": self.folder, **environment}
        return subprocess.Popen(
            command,
            env={name: str(value) for name, value in environment.items()},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **user,
            **streams,
        )

    def stop(self):
        """Kill the process group that `start` made."""
        with suppress(FileNotFoundError):
            pid = (self.folder / "pid").read_text()
            (self.folder / "pid").unlink()
            # A process id outlives a reboot in the file, and may be another program's by then.
            running = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, text=True)
            if hasattr(self, "process") or str(self.folder) in running.stdout:
                with suppress(ProcessLookupError):
                    os.killpg(int(pid), signal.SIGKILL)
        if hasattr(self, "process"):
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def request(self, method, path, **options):
        response = httpx.request(
            method, self.url + path, auth=self.auth, timeout=60, trust_env=False, **options
        )
        return response.raise_for_status().json()


class Solr(Server):
    name = "solr"
    packages = ("apache-solr=9.10.1", "openjdk=21")
    usual_port = 8983
    health = "/solr/admin/cores"
    auth = (USER, PASSWORD)

    @property
    def home(self):
        return self.prefix() / "libexec/apache-solr"

    def prepare(self):
        salt = os.urandom(16)
        digest = hashlib.sha256(hashlib.sha256(salt + PASSWORD.encode()).digest()).digest()
        credentials = {USER: f"{base64.b64encode(digest).decode()} {base64.b64encode(salt).decode()}"}
        security = {"class": "solr.BasicAuthPlugin", "blockUnknown": True, "credentials": credentials}
        (self.folder / "security.json").write_text(json.dumps({"authentication": security}))
        return [self.home / "bin/solr", "start", "-f", "-p", str(self.port)], {
            "JAVA_HOME": self.prefix() / "lib/jvm",
            "SOLR_HOME": self.folder,
            "SOLR_PID_DIR": self.folder,
            "SOLR_LOGS_DIR": self.folder / "logs",
            "SOLR_JETTY_HOST": "127.0.0.1",
            "SOLR_HEAP": "256m",
            "SOLR_ULIMIT_CHECKS": "false",
            "SOLR_SECURITY_MANAGER_ENABLED": "false",
            "STOP_PORT": free_port(),
            "GC_TUNE": f"-XX:+UseSerialGC {JAVA_OPTIONS}",
        }

    def create(self, core):
        """What `solr create -c CORE` does."""
        shutil.copytree(self.home / "server/solr/configsets/_default", self.folder / core)
        for path in (self.folder / core, *(self.folder / core).rglob("*")):
            os.chown(path, self.folder.stat().st_uid, -1)
        self.request("GET", "/solr/admin/cores", params={"action": "CREATE", "name": core})

    def parameters(self, index):
        """Make room for an index, and return what its writer needs to know."""
        self.create(index)
        return {"url": f"{self.url}/solr/{index}", "username": USER, "password": PASSWORD}

    def search(self, index, query="*:*"):
        found = self.request("GET", f"/solr/{index}/select", params={"q": query, "rows": 1000})
        return {document["id"]: document for document in found["response"]["docs"]}


class OpenSearch(Server):
    name = "opensearch"
    packages = ("opensearch=3.5.0", "openjdk=21")
    empty_folders = ("libexec/opensearch/plugins", "libexec/opensearch/extensions")
    usual_port = 9200
    health = "/_cluster/health?wait_for_status=yellow"
    variables = "OPENSEARCH"
    extra_settings = ()

    @property
    def home(self):
        return self.prefix() / "libexec/opensearch"

    def prepare(self):
        config = self.folder / "config"
        config.mkdir(exist_ok=True)
        shutil.copy(self.home / "config/log4j2.properties", config)
        # The stock options log into the installation, which is not ours to write to.
        stock = (self.home / "config/jvm.options").read_text().splitlines()
        (config / "jvm.options").write_text("\n".join(line for line in stock if "logs/" not in line))
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "path.data": str(self.folder / "data"),
            "path.logs": str(self.folder / "logs"),
            "http.max_content_length": "4mb",
            "cluster.routing.allocation.disk.threshold_enabled": False,
            **dict(self.extra_settings),
        }
        (config / f"{self.name}.yml").write_text(json.dumps(settings, indent=1))
        return [self.home / "bin" / self.name], {
            "JAVA_HOME": self.prefix() / "lib/jvm",
            f"{self.variables}_PATH_CONF": config,
            f"{self.variables}_JAVA_OPTS": f"-Xms256m -Xmx256m {JAVA_OPTIONS}",
        }

    def parameters(self, index):
        return {"host": "127.0.0.1", "port": str(self.port), "index": index}

    def search(self, index, query="*:*"):
        found = self.request("GET", f"/{index}/_search", params={"q": query, "size": 1000})
        return {hit["_source"]["id"]: hit["_source"] for hit in found["hits"]["hits"]}


class Elasticsearch(OpenSearch):
    """conda-forge's `elasticsearch` is the Python client, so the server is one that the user has unpacked."""

    name = "elasticsearch"
    variables = "ES"
    extra_settings = (("xpack.security.enabled", False), ("ingest.geoip.downloader.enabled", False))

    @property
    def home(self):
        return Path(os.environ["ES_HOME"])

    @classmethod
    def installed(cls):
        return "ES_HOME" in os.environ

    @classmethod
    def install(cls):
        if not cls.installed():
            raise SystemExit("unpack Elasticsearch's archive from its makers, and set ES_HOME to that folder")


SERVERS = {server.name: server for server in (Solr, OpenSearch, Elasticsearch)}
