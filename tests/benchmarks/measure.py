"""Times a whole process, with all that it starts."""

import math
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

COBNUT = [sys.executable, "-m", "cobnut.core"]


@dataclass
class Cost:
    wall: float
    cpu: float
    largest_mb: float
    """The peak of the largest process."""
    total_mb: float
    """The peak of all processes together."""
    stdout: str


def _family(pid):
    yield pid
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from _family(int(child))


def _megabytes(pid):
    """Resident now, and at its peak."""
    with suppress(OSError, KeyError):
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return [int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM")]
    return [0, 0]


def measure(*command, seconds=math.inf):
    """A process that is still running after `seconds` is killed."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    largest = total = 0
    quiet = None if os.environ.get("BENCH_VERBOSE") else subprocess.PIPE
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=quiet, text=True)
    while True:
        try:
            stdout, stderr = process.communicate(timeout=0.2)
            break
        except subprocess.TimeoutExpired:
            if time.perf_counter() - started > seconds:
                process.kill()
            sizes = [_megabytes(pid) for pid in _family(process.pid)]
            total = max(total, sum(now for now, _ in sizes))
            largest = max(largest, *(peak for _, peak in sizes))
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode and wall < seconds:
        sys.exit(f"{command} ended with status {process.returncode}\n{stderr or ''}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(wall, cpu, largest, total, stdout)


def through_python(folder, call, settings=None):
    """Measures a program that does `call` with a `Crawler` named c."""
    opened = f"Crawler({str(folder)!r}, settings={settings!r})"
    return measure(sys.executable, "-c", f"from cobnut.core import Crawler\nwith {opened} as c: {call}")


def row(work, target, result):
    print(f"| {work} | {target} | {result} |", flush=True)
