import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from cobnut import extension_points
from cobnut.core.registry import HOOKS, POINTS
from support import ROOT

MANUAL = (ROOT / "docs/plugins.md").read_text()


def test_all_lists_what_extension_points_exports():
    assert sorted(extension_points.__all__) == sorted(n for n in vars(extension_points) if n[0] != "_")
    assert all(file.name[0] == "_" for file in Path(extension_points.__file__).parent.glob("*.py"))


@pytest.mark.parametrize("name", ["cobnut.core", "cobnut.core.testing"])
def test_lazy_names_exist(name):
    module = import_module(name)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__
    assert not hasattr(module, "nothing")


def test_every_extension_point_is_registered():
    classes = [thing for thing in vars(extension_points).values() if inspect.isclass(thing)]
    assert {kind for kind in classes if extension_points.Extension in kind.__bases__} == set(POINTS)


def documented_call(name, function):
    assert function.__doc__, name
    return f"`{name}({', '.join(list(inspect.signature(function).parameters)[1:])})`"


@pytest.mark.parametrize("point", POINTS)
def test_every_extension_point_is_documented(point):
    [text] = re.findall(rf"^\| `{point.__name__}` \|.*", MANUAL, re.M)
    if point is extension_points.ScoringFilter:
        text += MANUAL.partition("### Scoring filters")[2].partition("\n#")[0]
    assert point.__doc__ and (POINTS[point].order or "") in text
    for name, method in vars(point).items():
        if inspect.isfunction(method):
            assert documented_call(name, method) in text


def test_every_hook_is_documented():
    calls = [documented_call(name, getattr(extension_points.Hooks, name)) for name in HOOKS]
    assert re.findall(r"^\| (`cobnut_.*?`) \|", MANUAL, re.M) == calls
