"""Install, start or stop search servers on loopback."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from servers import CACHE, SERVERS, Solr

parser = argparse.ArgumentParser(prog="python tests/servers", description=__doc__)
parser.add_argument("action", choices=["install", "start", "stop"])
parser.add_argument("names", nargs="+", choices=list(SERVERS))
parser.add_argument("--port", type=int, help="instead of the server's usual port")
arguments = parser.parse_args()

for name in arguments.names:
    kind = SERVERS[name]
    server = kind(CACHE / f"run-{name}", arguments.port or kind.usual_port)
    if arguments.action != "stop":
        kind.install()
    if arguments.action != "install":
        server.stop()
    if arguments.action == "start":
        server.start()
        if isinstance(server, Solr) and not (server.folder / "nutch").exists():
            server.create("nutch")
        print(f"{name} is at {server.url}", *(["for", ":".join(server.auth)] if server.auth else []))
