"""Kills, interrupts, a full disk, and other processes at the same folder."""

import shlex
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from web.routes import OK, drip, fan, gaps, wait_for, word

from cobnut.core import Crawler
from cobnut.core.storage import Folder
from cobnut.core.store.segment import Segment
from support import COBNUT, cobnut, html, need

FAST = ("--delay", "0", "--per-host", "4")
DIE_AFTER = """
import os, sys
from cobnut.core import Crawler
def listen(run):
    if sys.argv[3] in run.finished and run.dag.name.startswith(("inject", "round")):
        os._exit(9)
with Crawler(sys.argv[1], settings={"fetcher.server.delay": 0, "dag.engine": "inline"}) as crawler:
    crawler.listen(listen)
    crawler.crawl([sys.argv[2]])
"""


def workers_of(process):
    workers = []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(OSError):  # the thread has just ended
            workers += (task / "children").read_text().split()
    return workers


def pages_committed(folder):
    segments = Folder(folder) / "segments"
    return sum(Segment(segments / name).counters().value("fetcher", "pages") for name in segments.folders())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("vertex", ["read", "generate", "fetch", "parse", "updatedb", "dedup", "index"])
def test_a_crawl_that_dies_after_any_step_ends_as_a_whole_one(serve, crawl, tmp_path, vertex):
    site = serve(fan(3) | {"/1": html("same"), "/2": html("same")})
    died = subprocess.run([sys.executable, "-c", DIE_AFTER, tmp_path / "crawl", site.url(), vertex])
    assert died.returncode == 9
    crawler = crawl(site.url())
    assert sorted(site.paths) == ["/", "/0", "/1", "/2"]
    assert sorted(crawler.status.values()) == ["db_duplicate", *["db_fetched"] * 3]
    assert len(crawler.find("site:127.0.0.1")) == 3


def test_a_run_says_when_it_finishes_an_earlier_one(serve, tmp_path):
    site = serve(fan(1))
    assert subprocess.run([sys.executable, "-c", DIE_AFTER, tmp_path, site.url(), "fetch"]).returncode == 9
    assert "Finishing the run that began at" in cobnut("crawl", tmp_path, *FAST).stderr
    assert "Finishing" not in cobnut("crawl", tmp_path, *FAST).stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_a_signal_leaves_no_worker_and_costs_only_what_is_in_flight(serve, start, crawl, tmp_path, how):
    site, stuck = serve(fan(80)), serve({"/": html("", "", "/drip"), "/drip": drip(OK)})
    last = site.pages["/9"]  # the list is in the order of its URLs
    site.pages["/9"] = drip(OK)
    options = ["--delay", "0.03", "-Dhttp.time.limit=200"]
    process = start("crawl", "-s", site.url(), "-s", stuck.url(), tmp_path / "crawl", *options)
    # Both home pages, and all but the last of the others, while their round cannot end.
    wait_for(lambda: "/9" in site.paths and "/drip" in stuck.paths)
    wait_for(lambda: pages_committed(tmp_path / "crawl") == 81)
    workers = workers_of(process)
    process.send_signal(how)
    assert process.wait(30) != 0
    assert "Traceback" not in process.stderr.read()
    wait_for(lambda: not any(map(is_running, workers)), 30)
    stuck.pages["/drip"], site.pages["/9"] = html("back"), last
    assert len(crawl().got) == 83
    assert [path for path, count in Counter(site.paths).items() if count > 1] == ["/9"]


def test_a_second_writer_is_told_who_the_first_is_and_readers_work(serve, start, tmp_path, exported):
    site, folder = serve(fan(3000)), tmp_path / "crawl"
    first = start("crawl", "-s", site.url(), folder, "--delay", "0.1")
    wait_for(lambda: len(site.paths) > 1)
    assert f"process {first.pid}" in cobnut("crawl", "-s", site.url(), folder, status=1).stderr
    assert site.url() in exported(folder)
    with Crawler(folder) as reader:
        wait_for(lambda: reader.why(site.url()).indexed)  # that happens beside the second round's fetch
        assert [hit.url for hit in reader.search("welcome")] == [site.url()]
    assert first.poll() is None
    assert max(Counter(site.paths).values()) == 1
    assert min(gaps(site)) >= 0.1


@pytest.mark.parametrize("kilobytes", [150, 900])
def test_a_full_disk_stops_the_crawl_and_the_same_command_finishes_it(serve, tmp_path, exported, kilobytes):
    (small := tmp_path / "small").mkdir()
    mount = f"mount -t tmpfs -o size={kilobytes}k tmpfs {small}"
    need(subprocess.run(["unshare", "-m", "sh", "-c", mount]).returncode == 0, "leave to mount a tmpfs")
    site = serve(fan(60) | {f"/{n}": html(n, " ".join(word(n * k) for k in range(2000))) for n in range(60)})
    command = shlex.join([*COBNUT, "crawl", "-s", site.url(), f"{small}/crawl", *FAST])
    script = (
        f"{mount}; {command}; echo $?; mount -o remount,size=99m {small}; {command} && cp -r {small}/crawl ."
    )
    done = subprocess.run(["unshare", "-m", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1\n"), done.stderr
    assert "the disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    rows = exported(tmp_path / "crawl", "urls").values()
    assert [(row["status"], row["retries"]) for row in rows] == [("db_fetched", 0)] * 61
    with Crawler(tmp_path / "crawl") as crawler:
        assert len(crawler.search("site:127.0.0.1", 100)) == 61


def test_seeds_as_people_save_them(serve, crawl, tmp_path, caplog):
    site = serve({"*": lambda seen: html(seen.path)})
    bare = site.url("/bare").removeprefix("http://")
    lines = [site.url("/first"), "", "# note", f"{bare}  ", "htp://x", site.url("/first"), site.url("/a.png")]
    for encoding in ("utf-8-sig", "utf-16"):
        (seeds := tmp_path / "seeds.txt").write_bytes(
            "\r\n".join([*lines, site.url("/last")]).encode(encoding)
        )
        caplog.clear()
        assert set(crawl(seeds, folder=encoding).got) == set(map(site.url, ["/first", "/bare", "/last"]))
        assert [message.split(": ")[0] for message in caplog.messages] == [f"{seeds}:{n}" for n in (5, 6, 7)]
    seeds.write_text("htp://x")
    assert "no seed is left" in cobnut("crawl", "-s", seeds, tmp_path / "none", status=1).stderr


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("fetcher.server.dealy", "1", "fetcher.server.delay"),
        ("fetcher.server.delay", "5s", "fetcher.server.delay"),
        ("http.agent.description", "this & that", "nutch-site.xml:2"),
        ("plugin.includes", "${plugin.includes}|parse-htlm", "parse-html"),
    ],
)
def test_mistakes_in_the_site_file_are_reported_before_any_fetch(serve, start, tmp_path, name, value, said):
    site = serve(fan(0))
    (tmp_path / "nutch-site.xml").write_text(
        f"<configuration>\n<property><name>{name}</name><value>{value}</value></property></configuration>"
    )
    first = start("crawl", "-s", site.url(), tmp_path / "crawl", "--conf", tmp_path).stderr.readline()
    assert "nutch-site.xml" in first
    assert said in first
