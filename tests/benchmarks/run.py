"""Prints the table of docs/performance.md: `python run.py [PART]...`. It needs root, for the test web."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FIVE = "postgres,python,sqlite,git,apache"


def on_testweb(sites, options, *arguments):
    return [HERE / "testweb", "run", "--sites", sites, *options.split(), "--", HERE / "sites.py", *arguments]


PARTS = {
    "five": on_testweb(FIVE, "", "race", "Five sites: 3x", "index: 2x"),
    "mirrors": on_testweb(
        FIVE,
        "--mirrors 4",
        "race",
        "Five sites, 4 mirrors: 5x, 2.5x CPU",
        "index: 3.5x",
        "python: within 10%",
    ),
    "https": on_testweb(FIVE, "--mirrors 4 --https", "race", "Five sites, 4 mirrors, HTTPS: 4x"),
    "one": on_testweb("apache", "", "race", "One site (apache): 4x"),
    "polite": on_testweb(
        FIVE, "--mirrors 250", "polite", "1,250 hosts at a delay of 1 s: 900 pages/s, or 4x"
    ),
    "long": on_testweb(FIVE, "--mirrors 38", "long", "Five sites, 38 mirrors: rate within 20%, 1.5 GB"),
    "rounds": [HERE / "rounds.py"],
    "scale": [HERE / "scale.py"],
    "wide": [HERE / "wide.py"],
}

if __name__ == "__main__":
    print("| Work | Target | Measured |\n|---|---|---|", flush=True)
    for name in sys.argv[1:] or PARTS:
        command = [sys.executable]
        for word in PARTS[name]:
            command += [word, sys.executable] if word == "--" else [word]
        subprocess.run(command, check=True)
