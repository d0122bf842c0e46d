"""What the configuration comes to, and which parts of it do anything."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from cobnut.core.config.checks import (
    did_you_mean,
    is_read,
    lossy_defaults,
    packaged_table,
    unset_variables,
    why_unread,
)
from cobnut.core.config.layers import ConfFolders, Layers, core_settings
from cobnut.core.discovery import (
    BRINGS,
    CHOSEN_BY_PROPERTY,
    PluginSource,
    installed_plugins,
    nutch_names,
    plugin_id,
)
from cobnut.core.registry import POINTS, Registry
from cobnut.core.runtime import Runtime
from cobnut.extension_points import CobnutError, Configuration, Setting, Value, as_text, java_regex

HIDDEN = "********"
GROUPS = ("works", "maps", "no effect", "loses pages", "error")

_SECRET_NAME = re.compile(r"passw|secret|token|credential|(license|api|access)\W?key", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/@\s]+(?=@)")


@attrs.frozen
class Effective:
    """A property's value, as it is read and as it was written, and the file or option that gave it."""

    name: str
    value: str
    raw: str
    origin: str


@attrs.frozen
class Finding:
    """What becomes of one property or plugin. `group` is one of `GROUPS`."""

    group: str
    name: str
    note: str = ""


def declarations() -> Iterator[tuple[PluginSource, list[Setting]]]:
    """The settings of every built-in plugin, enabled or not."""
    for source in installed_plugins():
        if source.package == "cobnut":
            with suppress(CobnutError):
                yield source, Registry([source]).settings


def effective(conf: Configuration) -> list[Effective]:
    """Every property by name. Secrets are hidden, and so is whatever they refer to."""
    known = {setting.name: setting for _, settings in declarations() for setting in settings} | conf.settings
    secrets = [n for n in conf.values if (known[n].secret if n in known else _SECRET_NAME.search(n))]
    for name in secrets:
        raw = conf.values[name].raw
        secrets += [other for other in conf.values if f"${{{other}}}" in raw and other not in secrets]
    hidden = {name: Value(HIDDEN, conf.origin(name)) for name in secrets if conf.values[name].raw}
    shown = Configuration(conf.values | hidden)
    return [
        Effective(name, _LOGIN.sub(HIDDEN, shown[name]), _LOGIN.sub(HIDDEN, value.raw), value.origin)
        for name, value in sorted(shown.values.items())
    ]


class Review:
    """Loads a configuration one piece at a time, so that one fault hides no other."""

    def __init__(self, conf: ConfFolders, settings: Mapping[str, object] | None) -> None:
        self.findings: list[Finding] = []
        self._layers = Layers(conf, settings)
        self._registries: dict[str, Registry] = {}
        self.conf = self._layers.build()
        self._load_plugins()
        self.conf = self._layers.build(s for loaded in self._registries.values() for s in loaded.settings)

    def check(self, *, everything: bool) -> list[Finding]:
        """`everything` takes in the conf folder's nutch-default.xml too."""
        layers, conf = self._layers, self.conf
        for setting in conf.settings.values():
            with self._noting_errors(setting.name):
                conf.check(setting)
        with self._noting_errors("start-up"):
            for setting, error in unset_variables(conf):
                self._add("error" if setting.secret else "no effect", setting.name, str(error))
        for name, registry in self._registries.items():
            with self._noting_errors(name):
                runs = [registry.chain(point, conf) for point in POINTS]
                left_out = registry.extensions and not any(runs)
                self._add(*(("no effect", name, "an order leaves it out") if left_out else ("works", name)))
        self._judge_files(self._start() | conf.files_asked)
        owners = {setting.name: source.id for source, settings in declarations() for setting in settings}
        judged = {finding.name for finding in self.findings}
        for name in {p["name"]: "" for p in layers.nutch if everything} | layers.chosen():
            if name not in judged:
                self._judge(name, owners)
        if layers.nutch and conf.origin("http.agent.name") == "default":
            self._add("maps", "http.agent.name", "is blank, so the crawler calls itself cobnut; set your own")
        for name in set(layers.overruled) - set(layers.chosen()):
            self._add("no effect", name, f"stays {conf[name]} unless nutch-site.xml or -D sets it")
        for message in layers.blocked:
            self._add("no effect", "a value", message)
        for effect in lossy_defaults(layers, conf):
            self._add("loses pages", *reversed(effect.removesuffix(")").rsplit(" (", 1)))
        return sorted(set(self.findings), key=lambda f: (GROUPS.index(f.group), f.name, f.note))

    def _load_plugins(self) -> None:
        installed, conf = installed_plugins(), self.conf
        wanted = {plugin_id(conf[setting]) for setting in CHOSEN_BY_PROPERTY}
        with self._noting_errors("plugin.includes"):
            includes, excludes = (
                java_regex("".join(conf[name].split()), f"{conf.origin(name)}: {name}").fullmatch
                for name in ("plugin.includes", "plugin.excludes")
            )
            wanted |= {source.id for source in installed if includes(source.id) and not excludes(source.id)}
            table = packaged_table("nutch-plugins.tsv")
            included = list(
                filter(includes, [*(source.id for source in installed), *(row[0] for row in table)])
            )
            self._judge_excludes(included)
            for theirs, ours, _, note in table:
                if theirs not in (ours, "-") and includes(theirs) and not excludes(theirs):
                    wanted.add(ours)
                    if ours == "-":
                        self._add("no effect", theirs, f"has no counterpart. {note}")
                    else:
                        self._add("maps", theirs, f"becomes {ours}. {note}")
            wanted |= {BRINGS[name] for name in wanted & BRINGS.keys() if not excludes(BRINGS[name])}
        for source in installed:
            if source.id in wanted:
                with self._noting_errors(source.id):
                    self._registries[source.id] = Registry([source])

    def _judge_excludes(self, included: list[str]) -> None:
        text = "".join(self.conf["plugin.excludes"].split())
        for pattern in filter(None, [text] if re.search(r"[(\[\\]", text) else text.split("|")):
            if not any(map(java_regex(pattern, "plugin.excludes").fullmatch, included)):
                note = f"{pattern} matches nothing that plugin.includes enables"
                self._add("no effect", "plugin.excludes", note + did_you_mean(pattern, included))

    def _judge_files(self, asked: set[str]) -> None:
        """Names the rule files in the conf folders that nothing reads."""
        layers, conf = self._layers, self.conf
        names = {"nutch-site.xml", "nutch-default.xml", *asked, *map(conf.__getitem__, conf.settings)}
        names |= {found.file.name for found in (*layers.site, *layers.nutch)}
        owners = {as_text(s.default): source.id for source, settings in declarations() for s in settings}
        for path in (path for folder in layers.folders for path in folder.iterdir()):
            if path.suffix.lower() not in (".txt", ".xml") or path.name in names or path.name[0] == ".":
                continue
            if (owner := owners.get(path.name)) and owner not in self._registries:
                self._add("no effect", path.name, f"is not read, because {owner} is not in plugin.includes")
            else:
                hint = did_you_mean(path.name, {*names, *owners} - {path.name})
                self._add("no effect", path.name, f"nothing reads this file{hint}")

    def _start(self) -> set[str]:
        """Start as a crawl would, which finds the faults between plugins. Returns the files asked for."""

        def note(record: logging.LogRecord) -> bool:
            if record.module in ("outlets", "preflight"):  # the other warnings are among the findings
                where, _, rest = record.getMessage().partition(": ")
                self._add("no effect", *((Path(where).name, rest) if rest else ("start-up", where)))
            return False

        log = logging.getLogger("cobnut")
        level, asked = log.level, set[str]()
        log.addFilter(note)
        log.setLevel(logging.DEBUG)
        try:
            with self._noting_errors("start-up"):
                runtime = Runtime.load(self._layers.folders, self._layers.overrides)
                asked = runtime.conf.files_asked
                runtime.close()
        finally:
            log.removeFilter(note)
            log.setLevel(level)
        return asked

    def _judge(self, name: str, owners: Mapping[str, str]) -> None:
        if not is_read(name, self.conf):
            group, note = why_unread(name, self.conf, owners)
            self._add(group, name, note.removeprefix("is a Nutch property that cobnut does not read. "))
            return
        classes = re.findall(r"org\.apache\.nutch\.([\w.]+)", self.conf[name])
        if ours := [nutch_names()[java] for java in classes if nutch_names().get(java)]:
            self._add("maps", name, f"its Java classes become {', '.join(ours)}")
        elif name in self._layers.chosen() and self.conf.origin(name) != self._layers.chosen()[name]:
            self._add("no effect", name, "the value is empty or comes after a final one; a space blanks one")
        else:
            self._add("works", name)

    def _add(self, group: str, name: str, note: str = "") -> None:
        self.findings.append(Finding(group, name, note))

    @contextmanager
    def _noting_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except CobnutError as error:
            if all(finding.note != str(error) for finding in self.findings) or name in self._registries:
                self._add("error", name, str(error))


def reference() -> str:
    """docs/settings.md."""
    lines = ["# Settings", "", "`cobnut config --reference` prints this page from the declarations."]
    lines += ["[Configuration](configuration.md) says how to set a property."]
    sections: dict[tuple[Setting, ...], list[str]] = {tuple(core_settings().values()): ["Core"]}
    for source, settings in declarations():
        if own := tuple(dict.fromkeys(settings)):
            sections.setdefault(own, []).append(source.id)
    for own, titles in sections.items():
        lines += [
            "",
            f"## {', '.join(titles)}",
            "",
            "| Property | Type | Default | Meaning |",
            "|---|---|---|---|",
        ]
        for setting in own:
            kind = ", ".join(setting.type) if isinstance(setting.type, tuple) else setting.type.__name__
            default = " ".join(as_text(setting.default).split())
            meaning = re.sub(
                r"`[^`]*`|([<*])", lambda m: m[0] if m[1] is None else f"\\{m[1]}", setting.description
            )
            cells = (f"`{setting.name}`", kind, default and f"`{default}`", meaning)
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)
