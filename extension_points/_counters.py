"""Named counts that tasks report and the driver adds up."""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar


class Counters(dict[str, dict[str, int]]):
    """Counts by group and name: `counters["fetcher"]["success"]`."""

    @classmethod
    def total(cls, many: Iterable[Mapping[str, Mapping[str, int]]]) -> "Counters":
        total = cls()
        for counters in many:
            total.merge(counters)
        return total

    def add(self, group: str, name: str, amount: int = 1) -> None:
        if amount:
            counts = self.setdefault(group, {})
            counts[name] = counts.get(name, 0) + amount

    def value(self, group: str, name: str | None = None) -> int:
        """One count, or without `name` the group's total; 0 if nothing was counted."""
        counts = self.get(group, {})
        return sum(counts.values()) if name is None else counts.get(name, 0)

    def merge(self, other: Mapping[str, Mapping[str, int]]) -> "Counters":
        # Copies, because a worker's pulse thread reads while its task counts.
        for group, counts in list(other.items()):
            for name, amount in list(counts.items()):
                self.add(group, name, amount)
        return self


active_counters: ContextVar[Counters] = ContextVar("active_counters")
"""The counters of the task that is running."""


def current_counters() -> Counters:
    """The running task's counters; outside a task, counts go nowhere."""
    return active_counters.get(Counters())
