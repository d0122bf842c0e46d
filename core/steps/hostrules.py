"""What generate's settings allow each host: how many URLs, and at what delay."""

import logging
import math

import polars as pl

from cobnut.core.storage import Folder
from cobnut.core.store.crawldb import host_of
from cobnut.core.tools.hostcounts import HostCounts, host_variables, variables_of
from cobnut.core.tools.variables import warn_of_unknown
from cobnut.extension_points import Configuration, Expression

log = logging.getLogger("cobnut")

HOST_EXPRESSIONS = ("generate.max.count.expr", "generate.fetch.delay.expr")


def expression_in(conf: Configuration, setting: str) -> Expression | None:
    return Expression(conf[setting], f"{conf.origin(setting)}: {setting}") if conf[setting] else None


def warn_of_host_expressions(conf: Configuration, hostdb: Folder) -> None:
    for setting in filter(conf.get, HOST_EXPRESSIONS):
        folder = HostCounts.within(Folder(conf.get("generate.hostdb", str(hostdb))))
        with folder.pinned():
            if (counts := HostCounts(folder)).exists:
                warn_of_unknown(expression_in(conf, setting), setting, counts, variables_of, "conf")
            else:
                log.warning("%s has no effect until updatehostdb has counted in %s", setting, folder.parent)


def by_host(conf: Configuration, setting: str, hostdb: Folder, hosts: pl.Series) -> dict[str, float]:
    """The setting's expression on the counts of each of these hosts, where it gives a number."""
    if (expression := expression_in(conf, setting)) is None:
        return {}
    counted = host_variables(Folder(conf.get("generate.hostdb", str(hostdb))), hosts.unique())
    values = {host: expression.evaluate(variables | {"conf": conf}) for host, variables in counted.items()}
    return {host: value for host, value in values.items() if isinstance(value, int | float)}


def most_urls(conf: Configuration, hostdb: Folder, origins: pl.Series) -> pl.Series:
    """For each of `origins`, how many of its host's URLs one segment may have."""
    most = pl.Series([conf.get_int("generate.max.count")] * len(origins), dtype=pl.Float64)
    if conf["generate.max.count.expr"]:
        hosts = pl.select(host_of(pl.lit(origins))).to_series()
        limits = by_host(conf, "generate.max.count.expr", hostdb, hosts)
        most = hosts.replace_strict(limits, default=most, return_dtype=pl.Float64).round()
    return most.scatter((most <= 0).arg_true(), math.inf)
