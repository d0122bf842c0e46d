"""Plugins that only the driver has."""

import socket
import time
from pathlib import Path

from cobnut.extension_points import Protocol, ScoringFilter, Setting, URLFilter


class Unwanted(URLFilter):
    settings = (Setting("unwanted.word", "nothing"),)

    def filter(self, url):
        return None if self.conf["unwanted.word"] in url else url


def wait_at(gate):
    """Leave this node's name in the folder `gate`, and wait for a file named `open` there."""
    while not Path(gate, "open").exists():
        Path(gate, socket.gethostname()).touch()
        time.sleep(0.1)


class HeldUpdate(ScoringFilter):
    """Holds updatedb at the gate, if there is one."""

    def __init__(self, gate):
        self.gate = gate

    def initial_score(self, datum):
        if self.gate:
            wait_at(self.gate)


class HeldFetch(Protocol):
    """Takes no URL, but holds each fetcher at the gate once it has been offered sixty."""

    schemes = ("http",)

    def __init__(self, gate):
        self.gate, self.offered = gate, set()

    def handles(self, url):
        self.offered.add(url)
        if len(self.offered) > 60:
            wait_at(self.gate)
        return False

    def fetch(self, request):
        raise AssertionError(request.url)
