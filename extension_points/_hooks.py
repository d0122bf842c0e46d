"""The pluggy hooks through which every plugin registers, and what they exchange."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import attrs
import pluggy

from ._config import Configuration, Setting
from ._counters import Counters
from ._dag import DAG
from ._points import Extension

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

hookimpl = pluggy.HookimplMarker("cobnut")
_hookspec = pluggy.HookspecMarker("cobnut")


@attrs.frozen
class Command:
    """A command of the `cobnut` program.

    `run` gets the parsed arguments and returns the exit status (None is 0). Among the arguments, `conf` and
    `settings` hold what `--conf` and `-D` gave, ready to be passed to `Crawler`.
    """

    name: str
    summary: str
    run: Callable[[Namespace], int | None]
    arguments: Callable[[ArgumentParser], object] | None = None
    usage_status: int = 2
    failure_status: int = 1


@attrs.frozen
class RoundReport:
    """What one round did."""

    number: int
    segment: str
    seconds: float
    counters: Counters

    @property
    def fetched(self) -> int:
        """Pages that were downloaded, or confirmed as unchanged."""
        return self.counters.value("fetcher", "pages")

    @property
    def failed(self) -> int:
        """URLs that could not be fetched or parsed."""
        return self.counters.value("errors")

    @property
    def new(self) -> int:
        return self.counters.value("changes", "new")

    @property
    def changed(self) -> int:
        return self.counters.value("changes", "changed")

    @property
    def gone(self) -> int:
        """Stored pages that have gone, moved or become noindex."""
        return self.counters.value("changes", "gone")


class Hooks:
    """What a plugin module may implement, with `@hookimpl`. All are called in the driver."""

    @_hookspec
    def cobnut_extensions(self) -> Iterable[type[Extension] | Extension]:
        """The extensions that the plugin supplies. Workers call this too."""
        return ()

    @_hookspec
    def cobnut_settings(self) -> Iterable[Setting]:
        """Properties that the plugin reads, beyond the `settings` of its extensions."""
        return ()

    @_hookspec
    def cobnut_commands(self) -> Iterable[Command]:
        """Commands to add to the `cobnut` program."""
        return ()

    @_hookspec
    def cobnut_extend_round(self, dag: DAG, conf: Configuration, folder: str) -> None:
        """Add vertices and edges to a round's DAG before it is verified."""

    @_hookspec
    def cobnut_crawl_started(self, conf: Configuration, folder: str) -> None:
        """Before the first round of a run."""

    @_hookspec
    def cobnut_round_finished(self, report: RoundReport, conf: Configuration, folder: str) -> None:
        """After everything that a round wrote has been committed."""

    @_hookspec
    def cobnut_crawl_finished(self, reports: Sequence[RoundReport], conf: Configuration, folder: str) -> None:
        """After the last round of a run that was not cut off by an error."""
