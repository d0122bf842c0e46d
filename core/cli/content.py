"""Stored content: original files, WARC, checking and reparsing."""

from cobnut.extension_points import Command

COMMANDS: list[Command] = []
