"""The crawl in Prometheus's text format."""

from collections.abc import Iterable

from cobnut.core.history import plugin_costs
from cobnut.extension_points import Counters

from .views import DROPS, Views

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metrics(views: Views) -> str:
    runs, census = views.history.runs(), views.census()
    total = Counters.total(run["counters"] for run in runs)
    lines: list[str] = []

    def add(name: str, about: str, rows: float | Iterable[tuple[object, ...]], *labels: str) -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        lines.extend([f"# HELP cobnut_{name} {about}", f"# TYPE cobnut_{name} {kind}"])
        for *values, number in rows if isinstance(rows, Iterable) else [(rows,)]:
            pairs = [f'{k}="{str(v).translate(_ESCAPES)}"' for k, v in zip(labels, values, strict=True)]
            lines.append(f"cobnut_{name}{'{' + ','.join(pairs) + '}' if pairs else ''} {number}")

    add("running", "1 while a DAG is running.", int(any(run["state"] == "running" for run in runs)))
    add("last_activity_timestamp_seconds", "When a DAG last ran.", runs[-1]["updated"] if runs else 0)
    add("urls", "URLs in the crawl database.", census.statuses.items(), "status")
    add("urls_due", "URLs that are due now.", census.due["now"])
    add("hosts", "Origins in the crawl database.", census.origins.height)
    add(
        "rounds_total",
        "Fetch lists begun.",
        len({run["segment"] for run in runs if run["selected"]} - {None}),
    )
    add("task_failures_total", "Task attempts that failed.", sum(run["failures"] for run in runs))
    add("pages_total", "Pages fetched.", total.value("fetcher", "pages"))
    add("requests_total", "Requests made.", total.value("fetcher", "requests"))
    add("downloaded_bytes_total", "Bytes of content.", total.value("fetcher", "bytes_downloaded"))
    add(
        "response_seconds_total", "Time until servers answered.", total.value("fetcher", "response_ms") / 1000
    )
    add("indexed_total", "Documents sent to indexes.", total.value("indexer", "indexed"))
    dropped = [(kind, reason, count) for kind in DROPS for reason, count in total.get(kind, {}).items()]
    add("drops_total", "Whatever failed, or was refused, skipped or cut.", dropped, "kind", "reason")
    for figure in ("seconds", "items", "drops", "failures"):
        costs = [(cost["plugin"], cost[figure]) for cost in plugin_costs(total)]
        add(f"plugin_{figure}_total", f"Each plugin's {figure}.", costs, "plugin")
    return "\n".join([*lines, ""])
