"""The history of a crawl, and its web pages."""

from cobnut.extension_points import Command

COMMANDS: list[Command] = []
