"""indexer-local: the embedded index behind `cobnut search`.

Its files are in the folder `local` within the crawl's index folder. Only `meta.json`, which names the live
files, and `.managed.json` are ever replaced; every other file is written once, and deleted after a merge.
A copy is therefore whole if it takes `meta.json` first and publishes it last. Lock files need no copying.
"""

from cobnut.extension_points import Extension, hookimpl

from .searcher import LocalSearcher
from .writer import LocalIndexWriter


@hookimpl
def cobnut_extensions() -> list[type[Extension]]:
    return [LocalIndexWriter, LocalSearcher]
