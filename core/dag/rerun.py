"""Keeps a task that has failed, and runs it again alone."""

import pickle
import shutil
import tempfile
from pathlib import Path
from typing import Any

import attrs
import cloudpickle

from cobnut.core.storage import Folder
from cobnut.extension_points import Part

from .messages import Assignment, Block, Committed, Event


def keep(home: Path, assignment: Assignment, shared: object) -> None:
    """Replace what `home` holds. The input is copied, since the run's scratch folder is about to go."""

    def held(block: Block) -> Block:
        if block.data or not block.cuts:
            return block
        start = block.cuts[0]
        data = Folder(block.folder).get(block.file, (start, block.cuts[-1]))
        return block._replace(data=data, cuts=[cut - start for cut in block.cuts])

    inputs = {channel: list(map(held, blocks)) for channel, blocks in assignment.inputs.items()}
    data = cloudpickle.dumps((attrs.evolve(assignment, inputs=inputs), shared))
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(0o700, parents=True)
    (home / f"{assignment.vertex}.{assignment.index}").write_bytes(data)


def load(file: Path) -> tuple[Assignment, Any]:
    kept: tuple[Assignment, Any] = pickle.loads(file.read_bytes())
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
