"""Libraries that come with an extra."""

from importlib.util import find_spec

from cobnut.extension_points import PluginError


def require(module: str, extra: str, user: str) -> None:
    if not find_spec(module):
        raise PluginError(f"{user} needs the extra '{extra}': pip install 'cobnut[{extra}]'")
