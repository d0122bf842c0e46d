"""Joining a Ray cluster, or starting a private one."""

import logging
import os
import re
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle

from cobnut.extension_points import ConfigError, DagError

_OBJECT_STORE_BYTES = 256 * 1024 * 1024  # only messages go through it
_connection = ExitStack()
_users: list[bool] = []


@contextmanager
def connected() -> Iterator[bool]:
    """Be connected to Ray, and say whether the cluster is a private one. A process has one connection."""
    _users.append(_users[0] if _users else _connection.enter_context(_connect()))
    try:
        yield _users[0]
    finally:
        _users.pop()
        if not _users:
            _connection.close()


@contextmanager
def _connect() -> Iterator[bool]:
    if not find_spec("ray"):
        raise ConfigError("the engine ray needs an extra: pip install 'cobnut[ray]'")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():  # by the program itself
        yield False
        return
    address = os.environ.get("RAY_ADDRESS", "").strip()
    is_private = address in ("", "local")
    defaults = {"RAY_USAGE_STATS_ENABLED": "0"}
    if is_private:  # listen on loopback alone, and only to those who know a new token
        defaults |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
        defaults["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    import ray

    try:
        with tempfile.TemporaryDirectory() as home:
            with _quiet_home(Path(home)) if is_private else nullcontext():
                _init("local" if is_private else address)
            yield is_private
    finally:
        ray.shutdown()
        for name in added:
            del os.environ[name]


@contextmanager
def _quiet_home(folder: Path) -> Iterator[None]:
    """A Ray head asks the clouds' metadata services who runs it, unless a file in its home folder says."""
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    home = str(Path.home())
    os.environ.update(HOME=str(folder), PYTHONUSERBASE=site.getuserbase())
    try:
        yield
    finally:
        os.environ["HOME"] = home


def _init(address: str) -> None:
    import ray

    size: dict[str, Any] = {"object_store_memory": _OBJECT_STORE_BYTES, "include_dashboard": False}
    try:
        if found := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):  # Ray would try for many minutes
            socket.create_connection((found[1], found[2]), 10).close()
        ray.init(
            address, logging_level=logging.ERROR, log_to_driver=False, **(size if address == "local" else {})
        )
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        what = "start Ray" if address == "local" else f"join the Ray cluster at {address} (RAY_ADDRESS)"
        raise DagError(f"cannot {what}: {error}") from error


def send_own_modules_by_value() -> None:
    """No node has the modules that lie beside the program's script, so their classes must travel whole."""
    homes = {Path(getattr(sys.modules["__main__"], "__file__", "-")).resolve().parent, Path.cwd()}
    libraries = (sys.base_prefix + "/lib", *site.getsitepackages(), site.getusersitepackages())
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__") or "", name.partition(".")[0]
        if file.endswith(".py") and not file.startswith(libraries) and top != "cobnut":
            is_beside = file.startswith(tuple(f"{home / top}{end}" for home in homes for end in (".py", "/")))
            if is_beside and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
