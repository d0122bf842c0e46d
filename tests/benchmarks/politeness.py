"""The gaps between requests, and the share of the allowed rate that a crawl at default settings reaches.

    python tests/benchmarks/politeness.py SEEDS LOG [SECONDS]

LOG is the servers' log, with tab-separated fields that begin: end time in seconds, duration, host.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

DELAY = 1.0


def measure(seeds, seconds, folder, read_starts):
    """`read_starts` gives, for each host, the times at which its requests began."""
    command = [sys.executable, "-m", "cobnut.core", "crawl", "-s", seeds, folder, "--max-time", str(seconds)]
    messages = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    hosts = [sorted(times) for times in read_starts()]
    gaps = [later - earlier for times in hosts for earlier, later in pairwise(times)]
    span = max(map(max, hosts)) - min(map(min, hosts))
    return {
        "hosts": len(hosts),
        "rounds": sum(line.startswith("round ") for line in messages.splitlines()),
        "requests": len(gaps) + len(hosts),
        "shortest gap": round(min(gaps), 3),
        "share of the allowed rate": round(len(gaps) * DELAY / (span * len(hosts)), 3),
    }


def starts_in(log):
    time.sleep(1.5)  # the server may buffer its log
    starts = defaultdict(list)
    for line in Path(log).read_text().splitlines():
        end, duration, host = line.split("\t")[:3]
        starts[host].append(float(end) - float(duration))
    return starts.values()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(sys.argv[1], (sys.argv[3:] or [90])[0], scratch, lambda: starts_in(sys.argv[2]))
    print(result)
    sys.exit(result["shortest gap"] < DELAY or result["share of the allowed rate"] < 0.9)
