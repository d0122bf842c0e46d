"""Running your own DAGs over a crawl's data."""

from cobnut.extension_points import Command

COMMANDS: list[Command] = []
