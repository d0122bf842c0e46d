"""Plugins that only the driver has."""

import time

from cobnut.extension_points import ScoringFilter, Setting, URLFilter


class Unwanted(URLFilter):
    settings = (Setting("unwanted.word", "nothing"),)

    def filter(self, url):
        return None if self.conf["unwanted.word"] in url else url


class SlowUpdate(ScoringFilter):
    """Holds up each worker's first updatedb, so that there is time to kill its node."""

    def __init__(self, seconds):
        self.seconds = seconds

    def initial_score(self, datum):
        time.sleep(self.seconds)
        self.seconds = 0
