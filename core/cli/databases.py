"""Nutch's tools for the crawl, link and host databases and for segments."""

from cobnut.extension_points import Command

COMMANDS: list[Command] = []
