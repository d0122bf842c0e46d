"""Crawls of real sites on three Ray nodes that share only an S3 server, beside the local engine's."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
from servers import free_port
from web.routes import wait_for

from cluster import BUCKET, S3, Cluster, in_testweb
from support import ROOT, cobnut, need, site_xml

pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("cluster")]

DELAY = 0.02
QUERIES = ("rebase interactive", '"working tree" submodule')


class World:
    def __init__(self, folder, seeds, log, s3, cluster):
        self.folder, self.log, self.s3, self.cluster = folder, log, s3, cluster
        self.environment = os.environ | s3.variables | cluster.variables | {"UNWANTED": "howto"}
        shutil.copy(seeds, folder / "seeds.txt")
        for name in ("driver.py", "own_plugins.py"):
            shutil.copy(Path(__file__).with_name(name), folder)
        settings = {"fetcher.server.delay": DELAY, "unwanted.word": "${env.UNWANTED}"}
        rules = site_xml(folder / "conf", settings) / "regex-urlfilter.txt"
        rules.write_text("-/technical/\n+\\.html$\n")

    @contextmanager
    def driver(self, *arguments, status=0):
        """Gives the running script, and the words of the lines that it prints."""
        command = [sys.executable, "driver.py", *arguments]
        with (
            tempfile.TemporaryFile("w+") as errors,
            subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as process,
        ):
            try:
                ours = (line for line in process.stdout if line.startswith(("attempt ", "fetched ")))
                yield process, map(str.split, ours)
                process.stdout.read()
                process.wait()
            finally:
                process.kill()
                errors.seek(0)
                print(errors.read())
            assert process.returncode == status

    def cobnut(self, *arguments, **options):
        return cobnut(*arguments, **{"env": self.environment, "cwd": self.folder, **options})

    def outcome(self, crawl):
        def rows(*arguments):
            return [json.loads(line) for line in self.cobnut(*arguments).stdout.splitlines()]

        urls = {row["url"]: (row["status"], row["score"]) for row in rows("export", crawl, "--what", "urls")}
        hits = [[hit["url"] for hit in rows("search", crawl, "--json", query)] for query in QUERIES]
        return urls, hits

    def shortest_gap(self):
        """Between the end of one request and the start of the next to the same host, by nginx's log."""
        requests = defaultdict(list)
        for end, spent, host, *_ in (line.split("\t") for line in self.log.read_text().splitlines()):
            requests[host].append((float(end) - float(spent), float(end)))
        pairs = (pair for times in requests.values() for pair in itertools.pairwise(sorted(times)))
        return round(min(later[0] - earlier[1] for earlier, later in pairs), 3)


@pytest.fixture(scope="module")
def world():
    need(S3.installed() and find_spec("ray"), "the extra ray, and `python tests/cluster install`")
    need(sys.platform == "linux" and os.getuid() == 0, "root on Linux")
    # Not under tmp_path, which is too long for the names of Ray's sockets.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        in_testweb("--sites", "git", "--mirrors", "3") as (seeds, log),
        S3() as s3,
        Cluster(Path(folder)) as cluster,
    ):
        world = World(Path(folder), seeds, log, s3, cluster)
        with world.driver("local", "local"):
            pass
        world.expected = urls, hits = world.outcome("local")
        assert len(urls) > 500 and all(hits)
        assert not any("howto" in url or "/technical/" in url for url in urls)
        yield world


@pytest.fixture
def crawl(world, request):
    """A new folder on S3. When the test is over, it must hold the local engine's crawl."""
    world.cluster.grow(3)
    yield (folder := f"s3://{BUCKET}/{request.node.name}")
    assert world.outcome(folder) == world.expected
    assert world.shortest_gap() >= DELAY


def in_mid_fetch(lines):
    """Wait until the large round is partly fetched, and return the nodes that are fetching."""
    for kind, pages, *machines in lines:
        if kind == "fetched" and int(pages) > 30 and machines:
            return machines
    raise AssertionError("no node was seen fetching")


def kill_a_node_at(gate, cluster):
    """Its task cannot end before the kill, since the gate opens only afterwards."""
    wait_for(lambda: any(gate.iterdir()), 300)
    cluster.kill(next(gate.iterdir()).name)
    (gate / "open").touch()


def retried(lines):
    return {words[1] for words in lines if words[0] == "attempt" and int(words[2]) > 1}


def test_the_same_crawl_as_the_local_engine(world, crawl):
    with world.driver(crawl, "ray") as (_, lines):
        attempts = [words for words in lines if words[0] == "attempt"]
    # Three tasks start together when parse ends; whether three parts ever wait together is chance.
    assert {machine for _, vertex, _, machine in attempts if vertex != "fetch"} == {"node1", "node2", "node3"}
    assert len({machine for _, vertex, _, machine in attempts if vertex == "parse"}) > 1
    fetchers = {machine for _, vertex, _, machine in attempts if vertex == "fetch"}
    assert len(fetchers) > 1 and all(machine.startswith("node") for machine in fetchers)


def test_a_node_is_killed_during_fetch(world, crawl, tmp_path):
    with world.driver(crawl, "ray", "fetch", tmp_path) as (_, lines):
        in_mid_fetch(lines)
        kill_a_node_at(tmp_path, world.cluster)
        assert "fetch" in retried(lines)


def test_a_node_is_killed_during_updatedb(world, crawl, tmp_path):
    with world.driver(crawl, "ray", "updatedb", tmp_path) as (_, lines):
        kill_a_node_at(tmp_path, world.cluster)
        assert "updatedb" in retried(lines)


def test_the_driver_is_killed(world, crawl):
    with world.driver(crawl, "ray", status=-signal.SIGKILL) as (process, lines):
        in_mid_fetch(lines)
        process.kill()
    with world.driver(crawl, "ray"):
        pass


def test_s3_is_away_for_ten_seconds(world, crawl):
    with world.driver(crawl, "ray") as (_, lines):
        in_mid_fetch(lines)
        world.s3.stop()
        time.sleep(10)
        world.s3.start()


def test_a_driver_that_wakes_after_another_took_over_does_no_harm(world, crawl):
    """A frozen driver's actors stay alive, so its fetchers must stop by themselves."""
    site = world.folder / "conf/nutch-site.xml"
    usual = site.read_text()
    workers = "<property><name>dag.workers</name><value>1</value></property></configuration>"
    site.write_text(usual.replace("</configuration>", workers))
    try:
        with world.driver(crawl, "ray", status=1) as (frozen, lines):
            in_mid_fetch(lines)
            frozen.send_signal(signal.SIGSTOP)
            with world.driver(crawl, "ray") as (_, later):
                next(words for words in later if words[0] == "fetched")
                frozen.send_signal(signal.SIGCONT)
    finally:
        site.write_text(usual)


def test_a_plugin_package_that_a_node_lacks_is_named_before_the_round(world):
    world.cluster.grow(3)
    package = world.folder / "packages/lonely-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: lonely\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[cobnut.plugins]\nurlfilter-lonely = lonely:Unwanted\n")
    shutil.copy(world.folder / "own_plugins.py", package.with_name("lonely.py"))
    requests = world.log.read_text()
    done = world.cobnut(
        *("crawl", "-s", "seeds.txt", f"s3://{BUCKET}/lonely", "--engine", "ray"),
        *("-D", "plugin.includes=${plugin.includes}|urlfilter-lonely"),
        env=world.environment | {"PYTHONPATH": str(package.parent)},
        status=1,
    )
    assert "on the Ray node node" in done.stderr and "urlfilter-lonely" in done.stderr
    assert world.log.read_text() == requests


def test_a_folder_that_the_nodes_cannot_see_is_refused(world):
    world.cluster.grow(3)
    done = world.cobnut("crawl", "-s", "seeds.txt", "unshared", "--engine", "ray", status=1)
    assert "cannot see" in done.stderr and "on S3 or on a mount" in done.stderr


def test_an_own_job_runs_on_the_nodes(world):
    world.cluster.grow(3)
    crawl = f"s3://{BUCKET}/job"
    world.cobnut("crawl", "-s", "seeds.txt", crawl, "--max-pages", 30, "--delay", DELAY)

    def count(engine):
        command = [sys.executable, ROOT / "docs/examples/jobs/word_count.py", crawl, engine]
        return subprocess.check_output(command, env=world.environment, text=True).splitlines()

    counted = count("local")
    assert len(counted) == 10 and count("ray")[-10:] == counted


def test_a_wrong_address_or_token_is_named(world):
    for name, value in {"RAY_ADDRESS": f"127.0.0.1:{free_port()}", "RAY_AUTH_TOKEN": "mistyped"}.items():
        environment = world.environment | {name: value}
        done = world.cobnut("crawl", "-s", "seeds.txt", "c", "--engine", "ray", env=environment, status=1)
        assert "cannot join the Ray cluster at" in done.stderr
