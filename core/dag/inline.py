"""The in-process engine, for debugging."""

from .engine import Engine, WorkerId
from .messages import Assignment, Event


class InlineEngine(Engine):
    """Runs each task to its end in the calling thread, so breakpoints and prints work as usual.

    Nothing overlaps, and nothing protects the caller from a task that hangs or crashes.
    """

    is_concurrent = False

    def __init__(self, shared: object = None, slots: int | None = None) -> None:
        self.slots = 1
        self._shared = shared
        self._events: list[tuple[WorkerId, Event]] = []

    def submit(self, worker: WorkerId, assignment: Assignment) -> None:
        from .task import RunningTask

        RunningTask(assignment, self._shared, lambda event: self._events.append((worker, event))).run()

    def events(self, timeout: float) -> list[tuple[WorkerId, Event]]:
        events, self._events = self._events, []
        return events

    def wind_down(self, worker: WorkerId) -> None:
        """By the time the scheduler can ask, the task has ended."""

    def kill(self, worker: WorkerId) -> None:
        self._events = [event for event in self._events if event[0] != worker]

    def close(self) -> None:
        if hasattr(self._shared, "close"):
            self._shared.close()
