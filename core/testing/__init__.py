"""A kit for testing plugins. Its pytest fixtures are in `fixtures`, which pytest finds by itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .contracts import check_plugin
    from .instances import make_plugin
    from .site import Reply, Seen, Site

__all__ = ["Reply", "Seen", "Site", "check_plugin", "make_plugin"]

_MODULES = {"check_plugin": ".contracts", "make_plugin": ".instances"}


def __getattr__(name: str) -> Any:
    # Imported on first use, because every run of pytest, in any project, imports this package.
    if name in __all__:
        return getattr(import_module(_MODULES.get(name, ".site"), __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
