"""The record of every DAG run: one JSON file each in the crawl's `history` folder."""

from .reading import History, Record, plugin_costs, span
from .recording import Recorder

__all__ = ["History", "Record", "Recorder", "plugin_costs", "span"]
