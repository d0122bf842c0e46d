"""The contract that every engine keeps."""

import logging
import os
import signal
import threading
import time
from collections import Counter
from pathlib import Path

import attrs
import polars as pl
import pytest

from cobnut.core.dag import DAG, Edge, Executor, Lifetime, Movement, Scheduling, Vertex, local
from cobnut.extension_points import ConfigError, DagError

pytestmark = pytest.mark.xdist_group("engines")

SCATTER, BROADCAST, PIPELINED = Movement.SCATTER_GATHER, Movement.BROADCAST, Scheduling.PIPELINED


def numbers(task):
    task.write("numbers", pl.DataFrame({"n": range(10 * task.index, 10 * task.index + 10)}))


def collect(task):
    return task.read("numbers", {"n": pl.Int64})["n"].to_list()


def noise(rows):
    """A source of rows that do not compress."""
    return lambda task: task.write(
        "numbers", pl.DataFrame({"n": pl.int_range(rows, eager=True).hash(task.index) // 2}).cast(pl.Int64)
    )


def pair(source, target, tasks=3, edge=(), **options):
    return DAG("pair").add(
        Vertex("numbers", source, tasks),
        Vertex("target", target, **options),
        Edge("numbers", "target", *edge),
    )


def alone(processor, **options):
    return DAG("alone").add(Vertex("alone", processor, **options))


def wait_for(path):
    while not Path(path).exists():
        time.sleep(0.02)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


# Moving records


def test_one_to_one(executor):
    run = executor.run(pair(numbers, collect))
    assert run.results("target") == [list(range(start, start + 10)) for start in (0, 10, 20)]
    assert run.edge_rows == {0: 30}


def test_broadcast_arrives_in_order(executor):
    run = executor.run(pair(numbers, collect, edge=[BROADCAST], parallelism=2))
    assert run.results("target") == [list(range(30))] * 2


def test_equal_keys_meet(executor):
    def twice(task):
        task.write("numbers", pl.DataFrame({"n": range(50)}))

    shares = executor.run(pair(twice, collect, 2, [SCATTER, "n"], parallelism=4)).results("target")
    assert sorted(n for share in shares for n in set(share)) == list(range(50))
    assert all(set(Counter(share).values()) == {2} for share in shares)


def test_a_custom_partitioner_chooses_the_task(executor):
    run = executor.run(pair(numbers, collect, 3, [SCATTER, lambda rows, n: rows["n"] % n], parallelism=2))
    assert run.results("target") == [list(range(0, 30, 2)), list(range(1, 30, 2))]


@pytest.mark.parametrize(
    ("key", "message"), [("m", "no column 'm' among n"), (lambda rows, n: rows["n"], "chose partition")]
)
def test_a_bad_key_is_named(executor, key, message):
    with pytest.raises(DagError, match=message):
        executor.run(pair(numbers, collect, 1, [SCATTER, key], parallelism=2))


def test_idle_tasks_can_be_skipped(executor):
    dag = pair(
        numbers, collect, 1, [SCATTER, lambda rows, n: rows["n"] * 0 + 2], parallelism=5, skip_idle=True
    )
    assert [part.task for part in executor.run(dag).parts["target"]] == [2]


def test_a_persisted_edge_carries_the_stored_files(executor, tmp_path):
    dag = DAG("kept").add(
        Vertex("numbers", numbers, 2, outputs={"numbers": str(tmp_path)}),
        Vertex("target", lambda task: (task.files("numbers"), collect(task))),
        Edge("numbers", "target", lifetime=Lifetime.PERSISTED),
    )
    run = executor.run(dag)
    for path, (files, rows) in zip(run.files("numbers", "numbers"), run.results("target"), strict=True):
        assert files == [Path(path).name] and pl.read_parquet(path)["n"].to_list() == rows


def test_a_pipelined_consumer_starts_while_its_source_runs(apart, tmp_path):
    def source(task):
        numbers(task)
        task.commit()
        wait_for(tmp_path / "consumed")
        numbers(task)

    dag = DAG("pipeline").add(
        Vertex("numbers", source, dedicated=True),
        Vertex("target", lambda task: (tmp_path / "consumed").touch() or len(collect(task))),
        Edge("numbers", "target", scheduling=PIPELINED),
    )
    assert apart.run(dag).results("target") == [10, 10]


def test_bulk_data_goes_through_scratch_and_is_removed(executor, tmp_path):
    def on_disk(task):
        return len(collect(task)), sum(file.stat().st_size for file in tmp_path.rglob("*.arrows"))

    run = executor.run(pair(noise(50_000), on_disk, 2, [SCATTER, "n"], parallelism=2), str(tmp_path))
    assert sum(rows for rows, _ in run.results("target")) == 100_000
    assert {size for _, size in run.results("target")} == {run.edge_bytes[0]}
    assert not list(tmp_path.iterdir())


# A plan that adapts


@pytest.mark.parametrize(("rows", "fewest", "most"), [(0, 1, 1), (100, 1, 1), (40_000, 5, 8)])
def test_parallelism_follows_the_size_of_the_input(executor, rows, fewest, most):
    def size(task):
        return task.parallelism, len(collect(task))

    run = executor.run(pair(noise(rows), size, 3, [SCATTER, "n"], task_bytes=200_000))
    assert fewest <= run.tasks["target"] <= most
    assert {count for count, _ in run.results("target")} == {run.tasks["target"]}
    assert sum(count for _, count in run.results("target")) == 3 * rows


def test_a_shuffle_into_very_many_partitions_takes_two_hops(executor):
    def source(task):
        task.write("numbers", pl.DataFrame({"n": [5, 69, 999], "source": task.index}))

    def rows(task):
        return task.index, task.read("numbers").rows()

    run = executor.run(
        pair(source, rows, 2, [SCATTER, lambda r, n: r["n"]], parallelism=1000, skip_idle=True)
    )
    assert run.results("target") == [(n, [(n, 0), (n, 1)]) for n in (5, 69, 999)]
    assert len(run.parts["numbers-numbers-target"]) == 2


def test_a_broadcast_to_very_many_tasks_is_gathered_first(executor):
    def frames(task):
        return [frame["n"].to_list() for frame in task.frames("numbers")]

    run = executor.run(pair(numbers, frames, edge=[BROADCAST], parallelism=257))
    assert run.results("target") == [[list(range(30))]] * 257


def test_waiting_parts_are_coalesced(executor, tmp_path):
    def source(task):
        for _ in range(20):
            numbers(task)
            task.commit()

    def target(task):
        wait_for(tmp_path / "all committed")
        return len(collect(task))

    dag = DAG("parts").add(
        Vertex("numbers", source, dedicated=True, on_finish=lambda _: (tmp_path / "all committed").touch()),
        Vertex("target", target, task_bytes=100_000),
        Edge("numbers", "target", scheduling=PIPELINED),
    )
    sizes = executor.run(dag).results("target")
    assert sum(sizes) == 200 and len(sizes) <= 3


def test_records_are_combined_and_compressed(executor):
    def words(task):
        task.write("numbers", pl.DataFrame({"word": ["a long word " * 5, "b"] * 5000, "n": 1}))

    def total(rows):
        return rows.group_by("word").agg(pl.col("n").sum())

    def count(combiner):
        dag = pair(words, lambda task: total(task.read("numbers"))["n"].to_list(), 2, [SCATTER, "word"])
        dag.edges[0] = attrs.evolve(dag.edges[0], combiner=combiner)
        return executor.run(dag)

    plain, combined = count(None), count(total)
    assert plain.results("target") == combined.results("target") == [[10_000, 10_000]]
    assert (plain.edge_rows[0], combined.edge_rows[0]) == (20_000, 4)
    assert plain.edge_bytes[0] < 10_000 * 60 / 5


# Workers


def test_workers_and_their_shared_objects_last_from_run_to_run(executor):
    def note(task):
        task.shared.tasks += 1
        return os.getpid(), task.shared.tasks

    (first, count), (second, later) = (
        executor.run(alone(note, dedicated=True)).results("alone")[0] for _ in range(2)
    )
    assert (first, count + 1) == (second, later)


def test_dedicated_tasks_run_at_once_beside_all_others(apart, tmp_path):
    def meet(task):
        (tmp_path / f"{task.split}").touch()
        for name in "abcd":
            wait_for(tmp_path / name)
        return os.getpid()

    dag = DAG("meeting").add(
        Vertex("alone", meet, splits="ab", dedicated=True), Vertex("c", meet, splits="cd")
    )
    run = apart.run(dag)
    assert len({*run.results("alone"), *run.results("c")}) == 4


def test_counters_arrive_live_and_a_dedicated_task_winds_down(apart):
    def work(task):
        task.counters.add("work", "begun")
        while not task.stopping:
            time.sleep(0.02)

    apart.listeners.append(lambda run: run.live_counters().value("work", "begun") and apart.stopping.set())
    assert apart.run(alone(work, dedicated=True)).counters == {"work": {"begun": 1}}


def test_logs_reach_the_driver(executor, caplog):
    executor.run(alone(lambda task: logging.getLogger("cobnut.test").warning("100%s sure", "%")))
    assert "100% sure" in caplog.messages


def test_what_cannot_be_pickled_is_named(apart):
    lock = threading.Lock()
    with pytest.raises(DagError, match="vertex alone cannot be sent"):
        apart.run(alone(lambda task: lock))


# Faults


def test_a_retry_keeps_committed_parts_and_counts_nothing_twice(executor):
    def flaky(task):
        for number in range(len(task.committed), 4):
            task.counters.add("rows", "written")
            task.write("numbers", pl.DataFrame({"n": [number]}))
            if number == task.attempt:
                raise OSError("not this time")
            task.commit()

    run = executor.run(pair(flaky, collect, 1))
    assert run.results("target") == [[0, 1, 2, 3]]
    assert run.counters == {"rows": {"written": 4}}
    assert [bool(a.error) for a in run.attempts if a.vertex == "numbers"] == [True, True, True, False]


def test_the_fourth_failure_ends_the_run(executor):
    runs = []
    executor.listeners.append(runs.append)
    with pytest.raises(DagError, match=r"task alone\.0 failed 4 times: ZeroDivisionError"):
        executor.run(alone(lambda task: 1 / 0))
    assert len(runs[-1].attempts) == 4 and runs[-1].ended and "ZeroDivisionError" in runs[-1].error


def test_a_users_mistake_is_not_retried(executor):
    def mistaken(task):
        raise ConfigError(f"attempt {task.attempt}")

    with pytest.raises(ConfigError, match="attempt 1"):
        executor.run(alone(mistaken))


@pytest.mark.parametrize("dedicated", [False, True])
def test_a_dead_worker_costs_only_its_task(apart, dedicated):
    def source(task):
        numbers(task)
        if (task.index, task.attempt) == (1, 1):
            die()

    dag = pair(source, collect, 2, [BROADCAST])
    dag.vertices["numbers"] = attrs.evolve(dag.vertices["numbers"], dedicated=dedicated)
    run = apart.run(dag)
    assert run.results("target") == [list(range(20))]
    assert [(a.task, "signal 9" in a.error) for a in run.attempts if a.error] == [(1, True)]


@pytest.mark.parametrize("fault", [die, lambda: time.sleep(300)], ids=["crash", "hang"])
def test_the_item_at_fault_is_blamed(apart, fault):
    def work(task):
        for item in "abc":
            if item not in task.blamed:
                task.guard(item)
                if item == "b":
                    fault()
        task.guard(None)
        return list(task.blamed)

    assert apart.run(alone(work, item_timeout=3)).results("alone") == [["b"]]


def test_a_silent_task_is_killed_and_tried_again(apart, tmp_path):
    def meet(task):
        (tmp_path / f"{task.index}").touch()
        wait_for(tmp_path / f"{1 - task.index}")

    apart.run(alone(meet, parallelism=2))  # both workers are up, so no time goes on starting one
    apart.patience = attrs.evolve(apart.patience, timeout=5)
    run = apart.run(alone(lambda task: task.attempt > 1 or time.sleep(300)))
    assert run.results("alone") == [True] and "longer than 5 s" in run.attempts[0].error


def test_a_slow_task_is_speculated_and_counted_once(apart):
    def work(task):
        task.counters.add("tasks", "run")
        if (task.index, task.attempt) == (1, 1):
            time.sleep(300)
        return task.attempt

    apart.patience = attrs.evolve(apart.patience, speculate_after=0.5)
    run = apart.run(alone(work, parallelism=2))
    assert run.results("alone")[1] == 2 and run.counters == {"tasks": {"run": 2}}
    assert [(a.speculative, a.superseded) for a in run.attempts if a.task == 1] == [
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize("options", [{"dedicated": True}, {"speculative": False}], ids=str)
def test_some_tasks_are_never_speculated(apart, options):
    apart.patience = attrs.evolve(apart.patience, speculate_after=0.1)
    run = apart.run(alone(lambda task: time.sleep(1.5 * task.index), parallelism=2, **options))
    assert len(run.attempts) == 2


def test_a_dedicated_task_starts_with_a_permit_that_knows_of_the_claim(monkeypatch):
    def alarm(task):
        return signal.getitimer(signal.ITIMER_REAL)[0]

    monkeypatch.setattr(local, "_keep_permitting", lambda process: None)
    monkeypatch.setattr(local, "claim_seconds_left", lambda: 1000)
    monkeypatch.setattr(local, "permit_seconds", lambda: 999)
    with Executor("local") as executor:
        run = executor.run(DAG("job").add(Vertex("wait", alarm, dedicated=True)))
    assert 0 < run.results("wait")[0] <= 999
