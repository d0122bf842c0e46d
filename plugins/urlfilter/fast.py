"""Deny rules filed by host, so that a URL meets only those for its own."""

import gzip
import zlib
from collections import defaultdict
from pathlib import Path

from cobnut.extension_points import ConfigError, Configuration, RuleFile, Setting, decode_text, path_of

from .hosts import host_name, read_host, with_parents
from .patterns import Pattern
from .verdict import ReasonedFilter, RuleList, Verdict

_FILE = "urlfilter.fast.file"
_LIMITS = {
    "urlfilter.fast.url.max.length": "URL",
    "urlfilter.fast.url.path.max.length": "path",
    "urlfilter.fast.url.query.max.length": "query",
}
_EVERY_DOMAIN = "."


class FastURLFilter(ReasonedFilter):
    """Rejects URLs by patterns that are grouped by host or domain, and by length."""

    settings = (
        Setting(_FILE, "fast-urlfilter.txt", str, "The file of Host and Domain blocks, which may be a .gz."),
        *(
            Setting(name, -1, int, f"The longest {part} accepted; -1 for any.", -1)
            for name, part in _LIMITS.items()
        ),
    )

    def __init__(self, conf: Configuration) -> None:
        file = _unzipped(conf) or conf.rules(_FILE)
        self._limits = {name: conf.get_limit(name) for name in _LIMITS}
        self._otherwise = Verdict.unmatched(True, file)
        rules: defaultdict[tuple[str, str], defaultdict[str, list[tuple[Pattern, Verdict]]]]
        rules, block = defaultdict(lambda: defaultdict(list)), None
        for line, text in file.lines():
            word, *rest = text.partition("#")[0].strip().split(maxsplit=1)
            match word.lower(), rest:
                case "domain", ["."]:
                    block = rules["domain", _EVERY_DOMAIN]
                case ("host" | "domain") as kind, [name]:
                    block = rules[kind, read_host(name, file, line)]
                case ("denypath" | "denypathquery") as kind, [pattern] if block is not None:
                    block[kind].append(
                        (Pattern(pattern, f"{file.name}:{line}"), Verdict.of(False, file, line, text))
                    )
                case _:
                    expected = "Host NAME or Domain NAME, and then DenyPath PATTERN or DenyPathQuery PATTERN"
                    raise file.error(line, f"expected {expected}, not: {text}")
        self._blocks = {
            key: [(kind, RuleList(own)) for kind, own in block.items()] for key, block in rules.items()
        }

    def judge(self, url: str) -> Verdict:
        host, whole = host_name(url), path_of(url)
        path, _, query = whole.partition("?")
        for (setting, limit), part in zip(self._limits.items(), (url, path, query), strict=True):
            if len(part) > limit:
                return Verdict(False, f"the {_LIMITS[setting]} is longer than {setting}")
        for key in ("host", host), *(("domain", name) for name in (*with_parents(host), _EVERY_DOMAIN)):
            for kind, rules in self._blocks.get(key, ()):
                if verdict := rules.first(path if kind == "denypath" else whole):
                    return verdict
        return self._otherwise


def _unzipped(conf: Configuration) -> RuleFile | None:
    paths = (folder / conf[_FILE] for folder in conf.folders)
    if not conf[_FILE].endswith(".gz") or not (path := next(filter(Path.is_file, paths), None)):
        return None
    try:
        return RuleFile(str(path), decode_text(gzip.decompress(path.read_bytes())))
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"{path}: {error}") from error
