import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from cobnut.core import Crawler
from cobnut.extension_points import DagError, Edge, Movement, Vertex, hookimpl
from support import COBNUT, ROOT, cobnut, html


@pytest.fixture
def site(serve):
    return serve(
        {"/": html("home", "", "/a", "/b", "/missing"), "/a": html("a", "one"), "/b": html("b", "two")}
    )


def extra_vertex(processor, name="extra"):
    class Extender:
        @hookimpl
        def cobnut_extend_round(self, dag):
            dag.add(Vertex(name, processor), Edge("parse", name, Movement.BROADCAST, channel="done"))

    return Extender


def wait_for(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.mark.parametrize("engine", ["inline", "local"])
def test_every_run_is_recorded_as_it_went(crawl, site, engine):
    crawler = crawl(site.url(), settings={"dag.engine": engine})
    runs = {run["title"]: run for run in crawler.history()}
    assert {"inject", "round 1", "round 2", "nothing due", "index"} <= set(runs)
    assert {run["state"] for run in runs.values()} == {"done"}
    second, report = runs["round 2"], crawler.reports[1]
    assert (second["segment"], second["counters"]) == (report.segment, report.counters)
    assert (second["pages"], second["errors"], second["settings"]["engine"]) == (2, 1, engine)
    edge = next(e for e in second["edges"] if (e["source"], e["target"]) == ("generate", "fetch"))
    assert edge["records"] == 3 and edge["bytes"] > 0
    parse = next(vertex for vertex in second["vertices"] if vertex["name"] == "parse")
    assert parse["counters"]["parser"]["success"] == 2
    assert all(
        second["started"] <= a["started"] <= a["ended"] <= second["updated"] for a in second["attempts"]
    )


def test_step_commands_are_recorded_only_beside_a_crawl_database(site, tmp_path):
    with Crawler(tmp_path / "crawl", settings={"dag.engine": "inline"}) as crawler:
        crawler.inject([site.url()])
        segment = Path(crawler.generate())
    (tmp_path / "apart/segments").mkdir(parents=True)
    moved = tmp_path / "apart/segments" / segment.name
    segment.rename(moved)
    cobnut("fetch", moved, "-D", "dag.engine=inline")
    assert [path.name for path in (tmp_path / "apart").iterdir()] == ["segments"]
    moved.rename(segment)
    cobnut("parse", segment, "-D", "dag.engine=inline")
    assert [run["title"] for run in crawler.history()][-2:] == ["generate", "parse"]


def test_failures_keep_their_tracebacks_and_lose_their_secrets(crawl, site, tmp_path):
    def fail(task):
        raise OSError(f"no entry to https://me:sesame@db.test/ with {task.shared.conf['my.api.token']}")

    with pytest.raises(DagError):
        crawl(site.url(), settings={"my.api.token": "hunter2"}, plugins=[extra_vertex(fail)])
    run = Crawler(tmp_path / "crawl").history()[-1]
    assert (run["state"], run["failures"]) == ("failed", 4)
    shown = subprocess.check_output([*COBNUT, "history", tmp_path / "crawl", str(run["number"])], text=True)
    assert "Traceback" in shown and "OSError: no entry to https://***@db.test/ with ***" in shown
    assert not re.search(
        "hunter2|sesame", "".join(f.read_text() for f in (tmp_path / "crawl/history").iterdir())
    )


@pytest.mark.parametrize("engine", ["inline", "local"])
def test_another_process_sees_a_run_go_on_and_be_killed(serve, tmp_path, engine):
    site = serve({"/": lambda _: time.sleep(250)})
    command = [*COBNUT, "crawl", "-s", site.url(), tmp_path, "--delay", "0", "--engine", engine]
    command += ["-Dhttp.timeout=0", "-Dhttp.time.limit=250"]
    reader = Crawler(tmp_path)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: site.paths)
            first = wait_for(lambda: [run for run in reader.history() if run["selected"]])[0]
            assert (first["title"], first["state"]) == ("round 1", "running")
            wait_for(lambda: reader.history()[-1]["updated"] > first["updated"])
        finally:
            process.kill()
    assert reader.history()[-1]["state"] == "killed"
    assert re.search(r"round 1 +killed", cobnut("history", tmp_path).stdout)


def test_a_silent_run_on_another_machine_counts_as_killed(crawl, site, tmp_path):
    crawler = crawl(site.url())
    file = max((tmp_path / "crawl/history").iterdir())
    for silence, state in ((0, "running"), (60, "killed")):
        changes = {"state": "running", "process": ["elsewhere", 1], "updated": time.time() - silence}
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
        assert crawler.history()[-1]["state"] == state


def test_a_history_that_cannot_be_written_costs_one_warning(crawl, site, tmp_path):
    (tmp_path / "history").write_text("a file is in the way")
    said = cobnut("crawl", "-s", site.url(), tmp_path, "--delay", 0, "--engine", "inline").stderr
    assert said.count("missing from the history") == 1 and "3 pages fetched" in said


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 99}', '{"form'])
def test_damaged_files_are_passed_over(crawl, site, tmp_path, content):
    crawler = crawl(site.url())
    before = crawler.history()
    for name in ("9999999999999999-ab.json", "notes.txt"):
        (tmp_path / "crawl/history" / name).write_text(content)
    assert crawler.history() == before and crawler.diagnosis()


def test_the_history_command(crawl, site, tmp_path):
    folder = tmp_path / "crawl"
    assert "nothing has run" in cobnut("history", folder, status=1).stderr
    runs = crawl(site.url()).history()
    assert [json.loads(line) for line in cobnut("history", folder, "--json").stdout.splitlines()] == runs
    number = re.search(r"(?m)^(\d+) .* round 2 +done .* 2 +1$", cobnut("history", folder).stdout)[1]
    assert re.search(r"generate -> fetch +list +3 ", cobnut("history", folder, number).stdout)
    assert "there is no run 0" in cobnut("history", folder, 0, status=1).stderr


def test_recording_imports_nothing_heavy():
    code = "import sys, cobnut.core.history; print({'polars', 'aiohttp', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_plan_is_the_dag_that_then_runs_and_touches_nothing(site, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    settings = {"dag.engine": "inline", "fetcher.server.delay": 0}
    with Crawler(tmp_path / "crawl", settings=settings, plugins=[extra_vertex(lambda _: None)]) as crawler:
        assert "extra (1 task)" in str(crawler.plan()) and not files()
        crawler.inject([site.url()])
        before, plan = files(), crawler.plan()
        assert files() == before
        crawler.crawl(rounds=1)
        run = next(run for run in crawler.history() if run["title"] == "round 1")
    assert list(plan.vertices) == [vertex["name"] for vertex in run["vertices"]]
    assert [(e["source"], e["target"]) for e in plan.edges] == [
        (e["source"], e["target"]) for e in run["edges"]
    ]


def test_the_plan_in_each_format(tmp_path):
    text = cobnut("plan", cwd=tmp_path).stdout
    excerpt = re.search(r"(?s)\$ cobnut plan\n\.\.\.\n(.*?)\.\.\.\n", (ROOT / "docs/ui.md").read_text())[1]
    assert excerpt in re.sub(r"fetch \(\d+ tasks\)", "fetch (1 task)", text)
    assert "IndexWriter" not in cobnut("plan", "-D", "crawl.index=false", cwd=tmp_path).stdout
    assert '"fetch" -> "parse" [label=' in cobnut("plan", "--format", "DOT", cwd=tmp_path).stdout
    plan = Crawler(tmp_path, plugins=[extra_vertex(print, 'a "<b>"')]).plan()
    assert '["a #34;#60;b#62;#34;<br>1 task"]' in plan.mermaid() and r'-> "a \"<b>\""' in plan.dot()
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_a_live_line(serve, tmp_path):
    site = serve({"/": html("home", "", *(f"/{n}" for n in range(12))), "*": html("page")})
    ours, theirs = pty.openpty()
    command, said = [*COBNUT, "crawl", "-s", site.url(), tmp_path, "--delay", "0.2"], b""
    with subprocess.Popen(
        command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    ) as process:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
            while chunk := terminal.read(4096):
                said += chunk
    assert process.returncode == 0
    assert re.search(rb"pages/s \| \d+ done \| \d+ queued[^\n]*\r", said)  # and then written over
    assert b"round 2: 12 fetched" in said and said.rindex(b"\x1b[?25h") > said.rindex(b"\x1b[?25l")
