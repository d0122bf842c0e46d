"""Makes bytes of what another process is to run."""

import io
import marshal
from types import CodeType
from typing import Any

import cloudpickle

from cobnut.extension_points import DagError


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, CodeType):  # cloudpickle drops its file name, which tracebacks and pdb need
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)


def pickled(thing: object, what: str) -> bytes:
    try:
        _Pickler(buffer := io.BytesIO()).dump(thing)
    except Exception as error:
        raise DagError(f"{what} cannot be sent to a worker process: {error}") from error
    return buffer.getvalue()
