"""Keeps a task that has failed, and runs it again alone."""

import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import attrs

from cobnut.core.storage import Folder
from cobnut.extension_points import Part

from .messages import Assignment, Block, Committed, Event
from .pickling import pickled


def keep(home: Path, assignment: Assignment, shared: object) -> None:
    """Replace what `home` holds. The input is copied, since the run's scratch folder is about to go."""

    def held(block: Block) -> Block:
        if block.data or not block.cuts:
            return block
        start = block.cuts[0]
        data = Folder(block.folder).get(block.file, (start, block.cuts[-1]))
        return block._replace(data=data, cuts=[cut - start for cut in block.cuts])

    inputs = {channel: list(map(held, blocks)) for channel, blocks in assignment.inputs.items()}
    data = pickle.dumps([str(Path(folder).absolute()) for folder in sys.path])
    data += pickled((attrs.evolve(assignment, inputs=inputs), shared), f"vertex {assignment.vertex}")
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(0o700, parents=True)
    (home / f"{assignment.vertex}.{assignment.index}").write_bytes(data)


def load(file: Path) -> tuple[Assignment, Any]:
    with file.open("rb") as data:
        # The task may need a module that stands beside the script that started it.
        sys.path += [folder for folder in pickle.load(data) if folder not in sys.path]
        kept: tuple[Assignment, Any] = pickle.load(data)
    return kept


def run_alone(assignment: Assignment, shared: object) -> list[Part]:
    """Call the processor in this thread, and let what it raises through. Its output is thrown away."""
    from .task import RunningTask

    events: list[Event] = []
    with tempfile.TemporaryDirectory() as folder:
        outputs = dict.fromkeys(assignment.outputs, folder)
        alone = attrs.evolve(assignment, scratch=folder, outputs=outputs, marker="")
        RunningTask(alone, shared, events.append).process()
    return [event.part for event in events if isinstance(event, Committed)]
