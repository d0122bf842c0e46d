"""A real S3 server and real Ray nodes for the tests. `python tests/cluster --help` runs the former."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from servers import PASSWORD, USER, Server, free_port

BUCKET = "crawls"
TESTWEB = Path(__file__).parent.parent / "benchmarks/testweb"
RAY = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]


class S3(Server):
    name = "minio"
    packages = ("minio-server=2025.01.20.14.49.07",)
    usual_port = 9000
    health = "/minio/health/cluster"

    def prepare(self):
        (self.folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
        address = f"127.0.0.1:{self.port}"
        return [self.prefix() / "bin/minio", "server", "--address", address, self.folder / "data"], {
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }

    def request(self, method, path):
        return httpx.request(method, self.url + path, trust_env=False).raise_for_status()

    @property
    def variables(self):
        return {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD}


def quiet_home(folder):
    """The variables that keep Ray on loopback.

    Even with statistics off, a head asks the clouds' metadata services who runs it, unless this file says.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {"HOME": str(folder), "RAY_USAGE_STATS_ENABLED": "0"}


@contextmanager
def in_testweb(*options):
    """Move this thread, and all it starts, into the test web's network. Gives the seed file and the log."""
    script = 'echo "$TESTWEB_SEEDS"; echo "$TESTWEB_LOG"; cat'
    command = [sys.executable, TESTWEB, "run", *options, "--", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as web:
        lines = (line.strip() for line in web.stdout if "/testweb-" in line)
        seeds, log = Path(next(lines)), Path(next(lines))
        with (
            Path("/proc/thread-self/ns/net").open() as ours,
            Path(f"/proc/{web.pid}/ns/net").open() as theirs,
        ):
            assert ctypes.CDLL(None).setns(theirs.fileno(), 0) == 0
            try:
                yield seeds, log
            finally:
                ctypes.CDLL(None).setns(ours.fileno(), 0)


class Cluster:
    """A head with `cpus`, and nodes that cannot see `folder`, nor each other's files and processes."""

    def __init__(self, folder, cpus=0):
        self._cpus = cpus
        self.folder = folder
        self.address = f"127.0.9.1:{free_port()}"
        self.nodes = {}
        self._added = 0
        self._common = quiet_home(folder / "home") | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_TMPDIR": str(folder),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "PATH": os.environ["PATH"],
        }
        self.variables = self._common | {"RAY_ADDRESS": self.address}

    def __enter__(self):
        port = self.address.partition(":")[2]
        self._start(
            "head",
            "true",
            "--head",
            f"--port={port}",
            f"--num-cpus={self._cpus}",
            "--include-dashboard=false",
        )
        return self

    def __exit__(self, *exception):
        for name in list(self.nodes):
            self.kill(name)

    def grow(self, count):
        """Have this many nodes beside the head."""
        while len(self.nodes) <= count:
            self._added += 1
            name = f"node{self._added}"
            apart = f"hostname {name} && mount -t tmpfs none {self.folder} && mkdir $HOME"
            self._start(name, apart, f"--address={self.address}", "--num-cpus=1")

    def kill(self, name):
        """As by a power cut: the kernel ends every process in the node's namespace."""
        node = self.nodes.pop(name)
        node.kill()
        node.wait()

    def _start(self, name, setup, *options):
        alone = ["unshare", "--uts", "--mount", "--pid", "--kill-child"]
        if name != "head":  # the driver finds its node by looking at processes
            alone.append("--mount-proc")
        first = 20_000 + 200 * self._added
        ports = [f"--min-worker-port={first}", f"--max-worker-port={first + 199}"]
        command = [
            *RAY,
            *options,
            *ports,
            f"--node-ip-address=127.0.9.{self._added + 1}",
            "--object-store-memory=80000000",
        ]
        log = self.folder / f"{name}.log"
        with log.open("wb") as file:
            self.nodes[name] = subprocess.Popen(
                [*alone, "sh", "-c", f'{setup} && exec "$@"', "-", *command],
                env=self._common | {"PYTHONUNBUFFERED": "1"},
                cwd="/",
                stdout=file,
                stderr=file,
            )
        deadline = time.monotonic() + 180
        while "Ray runtime started" not in log.read_text():
            assert self.nodes[name].poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
