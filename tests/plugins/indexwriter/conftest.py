import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Document, IndexTarget, IndexWriter


@pytest.fixture
def send(tmp_path):
    """One index step. `changes` maps each URL to its fields, or to None for a deletion."""

    def run(plugin, changes, parameters=None):
        writer = make_plugin(plugin, point=IndexWriter) if isinstance(plugin, str) else plugin
        try:
            writer.open(IndexTarget("test", str(tmp_path), parameters or {}))
            for url, fields in changes.items() if isinstance(changes, dict) else changes:
                if fields is None:
                    writer.delete(url)
                else:
                    lists = {k: v if isinstance(v, list) else [v] for k, v in {"id": url, **fields}.items()}
                    writer.write(Document(url, lists, fields.get("boost", 1.0)))
            return writer.commit()
        finally:
            writer.close()

    return run
