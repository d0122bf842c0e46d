import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import cloudpickle
import pytest
from cluster import quiet_home

from cobnut.core.dag import Executor
from cobnut.core.dag.cluster import connected
from support import need


class Notebook:
    """The shared object: what a worker remembers from task to task."""

    def __init__(self):
        self.tasks = 0


@pytest.fixture(scope="module")
def private_ray():
    need(find_spec("ray"), "the extra ray")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in (quiet_home(Path(folder)) | {"RAY_TMPDIR": folder, "RAY_ADDRESS": ""}).items():
            patch.setenv(name, value)
        with connected():
            yield


@pytest.fixture(scope="module", params=["inline", "local", "ray"])
def engine(request):
    """One executor with two workers for all of a module's tests, which shows that none leaves it unusable."""
    for module in (request.module, sys.modules[__name__]):
        cloudpickle.register_pickle_by_value(module)
    if request.param == "ray":
        request.getfixturevalue("private_ray")
    with Executor(request.param, shared=Notebook(), workers=2) as executor:
        executor.name = request.param
        yield executor


@pytest.fixture
def executor(engine):
    patience = engine.patience
    yield engine
    engine.patience = patience
    engine.listeners.clear()
    engine.stopping.clear()


@pytest.fixture
def apart(executor):
    """An executor whose tasks run in other processes."""
    return executor


def pytest_collection_modifyitems(items):
    """The inline engine runs one task at a time, in the caller, so it has no part in those tests."""
    items[:] = [
        item
        for item in items
        if "apart" not in getattr(item, "fixturenames", ()) or item.callspec.params["engine"] != "inline"
    ]
