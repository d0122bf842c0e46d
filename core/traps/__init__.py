"""Recognising endless parts of a site.

`marks` judges a URL by its spelling and fingerprints each page. `survey` finds, in the crawl database, the
pages whose links keep leading to more of the same. Their URLs stay in the database, set aside, so a change of
settings or a link from an honest page brings them back.
"""

from .marks import fingerprints, path_trap
from .survey import large_families, trap_reasons

MAX_FAMILIES = 8
"""How many of the families that link to a URL are remembered."""

__all__ = ["MAX_FAMILIES", "fingerprints", "large_families", "path_trap", "trap_reasons"]
