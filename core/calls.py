"""Calling plugins so that they are timed, and so that a failure costs only the item it happened on."""

import logging
from collections.abc import Callable, Iterator
from itertools import repeat
from operator import attrgetter
from time import perf_counter_ns
from typing import Any, TypeVar

from cobnut.extension_points import (
    CobnutError,
    Counters,
    CrawlDatum,
    Extension,
    Outlink,
    Parse,
    ParseError,
    PluginError,
    current_counters,
)

log = logging.getLogger("cobnut")

T = TypeVar("T")

_shown: set[str] = set()


def failure_reason(plugin: str) -> str:
    return f"plugin {plugin} failed"


class PluginFailure(Exception):
    """A plugin raised on one item."""

    def __init__(self, plugin: Extension, item: str, error: BaseException) -> None:
        self.reason = failure_reason(plugin.id)
        super().__init__(f"{self.reason}: {type(error).__name__}: {error}")
        # One traceback helps the author; one for each page would bury everything else.
        first = plugin.id not in _shown
        _shown.add(plugin.id)
        log.log(logging.WARNING if first else logging.DEBUG, "%s (on %s)", self, item)
        log.debug("", exc_info=error)


def tally(counters: Counters, plugin: str, items: int, failures: int = 0, nanoseconds: int = 0) -> None:
    counters.add("plugin_items", plugin, items)
    counters.add("plugin_failures", plugin, failures)
    counters.add("plugin_us", plugin, nanoseconds // 1000)


def is_built_in(plugin: Extension) -> bool:
    return type(plugin).__module__.startswith("cobnut.plugins.")


def check_links(links: list[Outlink]) -> None:
    urls = map(attrgetter("url"), links)
    if not (all(map(isinstance, links, repeat(Outlink))) and all(map(isinstance, urls, repeat(str)))):
        raise TypeError("each link must be an Outlink whose url is a str")


def check_call(answer: object, last: object) -> None:
    """Raise for a slip that would be ignored, or blamed on a later step. `last` is the last argument."""
    if isinstance(last, float) and answer is None:
        raise TypeError("it must return a number, not None")
    if isinstance(last, Parse | CrawlDatum | list) and type(answer) is type(last) and answer is not last:
        raise TypeError(f"it must change the {type(last).__name__} in place; its answer is not used")
    if isinstance(last, Parse | list):
        check_links(last if isinstance(last, list) else last.outlinks)


def call(plugin: Extension, item: str, method: Callable[..., T], *arguments: object) -> T:
    """Call one of the plugin's methods for the URL `item`. Raises `PluginFailure` if it raises."""
    started, failures = perf_counter_ns(), 0
    try:
        answer = method(*arguments)
        if arguments and not is_built_in(plugin):
            check_call(answer, arguments[-1])
        return answer
    except (CobnutError, ParseError):
        raise
    except Exception as error:
        failures = 1
        raise PluginFailure(plugin, item, error) from error
    finally:
        tally(current_counters(), plugin.id, 1, failures, perf_counter_ns() - started)


def call_batch(
    plugin: Extension, method: Callable[[Any], T], items: Any, failed: Callable[[Any, PluginFailure], T]
) -> Iterator[T]:
    """Call a batch method on a list of URLs or a frame, yielding its answers piece by piece.

    A batch that raises is halved until the culprits stand alone; `failed` answers for each of them.
    """
    started = perf_counter_ns()
    try:
        answer = method(items)
        if len(answer) != len(items):  # type: ignore[arg-type]
            raise PluginError(f"plugin {plugin.id} must give one answer for each item of a batch")
    except CobnutError:
        raise
    except Exception as error:
        if (half := len(items) // 2) > 0:
            yield from call_batch(plugin, method, items[:half], failed)
            yield from call_batch(plugin, method, items[half:], failed)
        else:
            tally(current_counters(), plugin.id, 1, 1)
            url = items[0] if isinstance(items, list) else items.row(0, named=True).get("url", "a URL")
            yield failed(items, PluginFailure(plugin, url, error))
    else:
        tally(current_counters(), plugin.id, len(items), 0, perf_counter_ns() - started)
        yield answer


class PluginWatch:
    """Stops the crawl when a plugin fails on most of what it is given."""

    _FEW, _MANY = 3, 20

    def __init__(self) -> None:
        self._totals = Counters()

    def check(self, counters: Counters, *, nothing_stored: bool, finished: bool = True) -> None:
        """Take in a vertex's counters before its work is committed, or look at them while it runs."""
        # A round of a few bad pages in a healthy crawl is not the plugin's fault.
        tests = [(counters, self._MANY if finished else 10 * self._MANY)]
        if finished:
            tests.append((self._totals.merge(counters), 1 if nothing_stored else self._FEW))
        for plugin in counters.get("plugin_failures", {}):
            for counts, least in tests:
                failures, items = (
                    counts.value("plugin_failures", plugin),
                    counts.value("plugin_items", plugin),
                )
                if failures >= least and failures * 2 > items:
                    self._totals.clear()
                    raise PluginError(
                        f"plugin {plugin} failed on {failures} of {items} URLs, so the crawl stopped and "
                        "they are still due. Fix or disable it, and run again (-v shows its traceback)"
                    )
