"""Install, start or stop an S3 server on loopback."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from servers import CACHE

from cluster import BUCKET, S3

parser = argparse.ArgumentParser(prog="python tests/cluster", description=__doc__)
parser.add_argument("action", choices=["install", "start", "stop"])
parser.add_argument("--port", type=int, default=S3.usual_port)
arguments = parser.parse_args()

server = S3(CACHE / "run-s3", arguments.port)
if arguments.action != "stop":
    S3.install()
if arguments.action != "install":
    server.stop()
if arguments.action == "start":
    server.start()
    print("export", *(f"{name}={value}" for name, value in server.variables.items()))
    print(f"# A crawl folder is then s3://{BUCKET}/NAME")
