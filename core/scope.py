"""Where a crawl may go, as its seeds decide."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl

from cobnut.extension_points import Configuration, Status, domain_of, host_of, path_of, site_of

from .gate import Gate, Verdicts, shown
from .runtime import Runtime
from .traps import path_trap

OUT_OF_SCOPE = "out of scope (crawl.scope)"
OUTSIDE_FOLDER = "outside the seeds' folders (file.outside.seeds.allow)"

_CACHE_SIZE = 200_000


def roots_of(starts: pl.LazyFrame, mode: str) -> pl.LazyFrame:
    """The sites and path prefixes of the crawl database's seeds, and of where seeds redirected to."""
    site = pl.col("origin").str.replace(r"^[^/]*//", "")
    path = pl.col("url").str.extract(r"^[^:]*:(?://[^/]*)?([^?]*)")
    # A seed that redirects has not named a folder: /docs turned out to mean /docs/, not / or /docs2.
    redirected = pl.col("status").is_in([Status.REDIR_PERM.value, Status.REDIR_TEMP.value])
    is_alone = redirected & ~path.str.ends_with("/")
    folder = pl.when(is_alone).then(path + "?").otherwise(path.str.replace(r"[^/]*$", ""))
    by_path = pl.lit(True) if mode == "path" else pl.col("origin").str.starts_with("file:")
    whole_sites = starts.filter(~by_path).select("origin", "seed").unique()
    return pl.concat(
        [
            whole_sites.select(site=site, prefix=pl.lit(""), seed="seed"),
            starts.filter(by_path).select(site=site, prefix=folder, seed="seed").unique(),
        ]
    )


class Scope:
    """A site is a host with its port, so a seed does not open the other services of its machine."""

    def __init__(self, conf: Configuration, mode: str, roots: pl.DataFrame | None) -> None:
        self.mode = mode
        self._any_file = conf.get_bool("file.outside.seeds.allow")
        self._any_address = conf.get_bool("fetcher.private.addresses.allow")
        self._roots = roots
        self._prefixes: dict[str, tuple[str, ...]] = {}
        self._whole: set[str] = set()
        if roots is None:
            return
        roots = roots.filter(pl.col("seed") | (pl.col("site") != ""))  # no redirect opens a folder on disk
        is_whole = pl.col("prefix") == ""
        for site, prefixes in roots.filter(~is_whole).group_by("site").agg("prefix").iter_rows():
            self._prefixes[site] = tuple(prefixes)
        sites = roots.filter(is_whole)["site"].to_list()
        self._whole = set(map(self._key, sites) if mode == "domain" else sites)

    def refusal(self, url: str) -> str | None:
        """Why the URL is outside the crawl, or None if it is inside."""
        if url.startswith("file:"):
            return None if self._any_file or self._holds(site_of(url), url) else OUTSIDE_FOLDER
        return None if self.mode == "any" or self._holds(self._key(site_of(url)), url) else OUT_OF_SCOPE

    def _holds(self, key: str, url: str) -> bool:
        return key in self._whole or f"{path_of(url)}?".startswith(self._prefixes.get(key, ()))

    def has_site(self, url: str) -> bool:
        return self.mode == "any" or (key := self._key(site_of(url))) in self._whole or key in self._prefixes

    def shares_root(self, start: str, url: str) -> bool:
        """Whether `url` would be inside, were `start` a seed."""
        folder = path_of(start).partition("?")[0].rpartition("/")[0] + "/" if self.mode == "path" else ""
        return self._key(site_of(start)) == self._key(site_of(url)) and path_of(url).startswith(folder)

    def allows_private(self, url: str) -> bool:
        """Whether the URL may be fetched from a private, loopback or link-local address."""
        return self._any_address or site_of(url) in self._seed_sites

    @cached_property
    def _seed_sites(self) -> set[str]:
        return set() if self._roots is None else set(self._roots.filter("seed")["site"].to_list())

    def _key(self, site: str) -> str:
        return domain_of(host_of(f"x://{site}"), private=True) if self.mode == "domain" and site else site


class Judge:
    """Vets links or redirects against the gate and the scope, and remembers its answers."""

    def __init__(self, runtime: Runtime, scope: Scope, origin: str, *, normalize: bool, filter: bool) -> None:
        conf = runtime.conf
        self.scope = scope
        self.verdicts: dict[str, tuple[str, str | None]] = {}
        """For each learnt URL, its normalized form and the reason for refusing it, if any."""
        self._gate = runtime.service(Gate)
        self._origin, self._normalize, self._filter = origin, normalize, filter
        self._traps = conf.get_bool("crawl.traps")
        self._max_repeats = conf.get_int("crawl.traps.repeats.max")
        self._by_domain = conf.get_choice("db.ignore.external.links.mode") == "byDomain"
        self._no_external = conf.get_bool("db.ignore.external.links")
        self._no_internal = conf.get_bool("db.ignore.internal.links")
        self.minds_source = self._no_external or self._no_internal

    def learn(self, urls: Iterable[str]) -> None:
        """Put these URLs' verdicts into `verdicts`, running the chains once for all that are new."""
        self.trim()
        if unknown := list(set(urls).difference(self.verdicts)):
            found = self._judge(unknown)
            for position, url in enumerate(unknown):
                target, refusal = found[position]
                self.verdicts[url] = (
                    shown(target) if refusal and refusal != OUT_OF_SCOPE else target,
                    refusal,
                )

    def trim(self) -> None:
        """Forget the verdicts if there are too many."""
        if len(self.verdicts) > _CACHE_SIZE:
            self.verdicts.clear()

    def source_refusal(self, source: str, target: str) -> str | None:
        """What `db.ignore.internal.links` and `db.ignore.external.links` say of a link."""
        here, there = host_of(source), host_of(target)
        if here == there or (self._by_domain and domain_of(here) == domain_of(there)):
            return "internal link (db.ignore.internal.links)" if self._no_internal else None
        return "external link (db.ignore.external.links)" if self._no_external else None

    def _judge(self, urls: Sequence[str]) -> Verdicts:
        verdicts = self._gate.admit(urls, self._origin, normalize=self._normalize, filter=self._filter)
        if self._traps:
            verdicts.refuse(lambda url: path_trap(url, self._max_repeats))
        verdicts.refuse(self.scope.refusal)
        return verdicts
