"""cobnut's runtime. Start with `Crawler`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .crawler import Crawler

__all__ = ["Crawler"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `cobnut --help` and workers do not pay for it.
    if name in __all__:
        return getattr(import_module(".crawler", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
