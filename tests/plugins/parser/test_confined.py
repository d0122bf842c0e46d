"""The process in which PDF and office documents are read."""

import ctypes
import os
import subprocess
import sys
from functools import partial

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Parse, ParseError
from cobnut.plugins.parser.confined import confined

TOO_LARGE = "too large to parse (parser.memory.max.mb)"
STUCK = """
import sys
from cobnut.core.testing import make_plugin
from cobnut.plugins.parser.confined import confined
stuck = f"pipe = open({sys.argv[1]!r}, 'wb', 0); pipe.write(b'!'); sum(range(10**11))"
confined(make_plugin("parse-pdf").conf, exec, stuck, {})
"""


@pytest.fixture
def run():
    return partial(confined, make_plugin("parse-pdf", {"parser.memory.max.mb": 128}).conf)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ((bytearray, 200 << 20), TOO_LARGE),
        ((os.abort,), TOO_LARGE),
        ((Parse, "", "x" * (17 << 20)), TOO_LARGE),
        ((ctypes.string_at, 0), "crashed its parser"),
    ],
    ids=["Python", "native", "long answer", "crash"],
)
def test_a_failure_costs_one_document(run, call, reason):
    with pytest.raises(ParseError) as raised:
        run(*call)
    assert raised.value.reason == reason
    assert run(Parse, "next").title == "next"


def test_a_bug_is_not_blamed_on_the_document(run):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run(divmod, 1, 0)
    with pytest.raises(RuntimeError, match="status 3"):
        run(os._exit, 3)


def test_it_ends_with_its_parent_even_within_native_code(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen([sys.executable, "-c", STUCK, pipe]) as parent, pipe.open("rb", 0) as held:
        assert held.read(1) == b"!"
        parent.kill()
        assert held.read() == b""
