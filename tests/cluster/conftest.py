import pytest

from cluster import BUCKET, S3
from support import need


@pytest.fixture(scope="module")
def s3():
    need(S3.installed(), "an S3 server: python tests/cluster install")
    with S3() as server:
        yield server


@pytest.fixture
def bucket(s3, monkeypatch, tmp_path):
    """The location of a new folder on S3, which this process and its children can reach."""
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (s3.variables | {"XDG_CACHE_HOME": str(tmp_path / "cache")}).items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{tmp_path.name}"
