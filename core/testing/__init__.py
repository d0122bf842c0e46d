"""A kit for testing plugins."""

from .instances import make_plugin
from .site import Reply, Seen, Site

__all__ = ["Reply", "Seen", "Site", "make_plugin"]
