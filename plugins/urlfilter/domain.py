"""Filters that go by lists of hosts, domains and public suffixes."""

from cobnut.extension_points import Configuration, RuleFile, Setting, domain_of

from .hosts import host_name, read_host_pattern, rows, with_parents
from .verdict import ReasonedFilter, Verdict


class DomainList(ReasonedFilter):
    """An entry covers a host, a registered domain or a public suffix; `*.name` covers all below the name."""

    def _read(self, file: RuleFile, *, accepts: bool) -> None:
        self._entries = {
            read_host_pattern(name, file, line): Verdict.of(accepts, file, line, name)
            for line, (name,) in rows(file, "HOST")
        }
        self._otherwise = Verdict.unmatched(not accepts or not self._entries, file)

    def judge(self, url: str) -> Verdict:
        host = host_name(url)
        for name in with_parents(host):
            # Finding the registered domain is slow, so it waits until there is an entry to check.
            if name in self._entries and (name == host or _is_domain_or_suffix(name, host)):
                return self._entries[name]
            if name != host and f"*.{name}" in self._entries:
                return self._entries[f"*.{name}"]
        return self._otherwise


def _is_domain_or_suffix(name: str, host: str) -> bool:
    domain = domain_of(host)
    return name in (domain, domain.partition(".")[2]) and not name[-1].isdigit()


class DomainURLFilter(DomainList):
    """Accepts only URLs on listed hosts, domains or public suffixes; with an empty list, all."""

    settings = (
        Setting(
            "urlfilter.domain.file", "domain-urlfilter.txt", str, "The file of accepted hosts and domains."
        ),
        Setting("urlfilter.domain.rules", "", str, "The names themselves, one a line, in place of the file."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._read(conf.rules("urlfilter.domain.file", "urlfilter.domain.rules"), accepts=True)


class DomainDenylistURLFilter(DomainList):
    """Rejects URLs on listed hosts, domains or public suffixes."""

    settings = (
        Setting(
            "urlfilter.domaindenylist.file",
            "domaindenylist-urlfilter.txt",
            str,
            "The file of rejected hosts and domains.",
        ),
        Setting("urlfilter.domaindenylist.rules", "", str, "The names themselves, in place of the file."),
    )

    def __init__(self, conf: Configuration) -> None:
        self._read(
            conf.rules("urlfilter.domaindenylist.file", "urlfilter.domaindenylist.rules"), accepts=False
        )
