"""Settings whose lines each give one site a secret. No message here may quote a line."""

from collections.abc import Iterator, Sequence

from cobnut.extension_points import Configuration, RuleFile, origin_of, path_of, resolve


def lines_of(conf: Configuration, name: str) -> RuleFile:
    return RuleFile(f"{conf.origin(name)}: {name}", conf[name])


def split_origin(rules: RuleFile, number: int, line: str, schemes: Sequence[str]) -> tuple[str, str]:
    """The origin that a line starts with, and the rest of the line."""
    try:
        site, rest = line.split(None, 1)
        url = resolve(site, site)
    except ValueError:
        url = rest = ""
    if url.partition(":")[0] not in schemes or path_of(url) != "/" or "*" in url:
        example = f"{schemes[0]}://example.org"
        raise rules.error(number, f"expected a site with no path, such as {example}, a space and a value")
    return origin_of(url), rest


def logins(conf: Configuration, name: str, schemes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The origin and the `user:password` of each line."""
    rules = lines_of(conf, name)
    for number, line in rules.lines():
        origin, login = split_origin(rules, number, line, schemes)
        if ":" not in login:
            raise rules.error(number, "expected user:password after the site")
        yield origin, login
