"""The commands about plugins and settings."""

from argparse import ArgumentParser, Namespace

from cobnut.extension_points import Command, PluginError

from .common import print_json


def _plugins_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one object a line")


def _plugins(options: Namespace) -> None:
    from cobnut.core.discovery import installed_plugins
    from cobnut.core.registry import POINTS, Registry
    from cobnut.core.runtime import Runtime

    runtime = Runtime.load(options.conf, options.settings)
    rows = []
    for point in POINTS:
        for entry in runtime.registry.ordered(point, runtime.conf):
            source = entry.source
            rows.append(
                {
                    "id": source.id,
                    "extension_point": point.__name__,
                    "enabled": True,
                    "package": source.package,
                }
            )
    for source in installed_plugins():
        if source not in runtime.sources:
            try:
                names = [p.__name__ for entry in Registry([source]).extensions for p in entry.points]
            except PluginError:
                names = []
            rows += [
                {"id": source.id, "extension_point": n, "enabled": False, "package": source.package}
                for n in names
            ]
    for row in rows:
        print_json(row) if options.json else print(row)


COMMANDS = [
    Command("plugins", "List the installed plugins, and each chain in order.", _plugins, _plugins_arguments)
]
