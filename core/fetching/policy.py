"""The fetcher's settings, read once."""

import socket
from functools import lru_cache

from cobnut.extension_points import Configuration, domain_of


def base_delay(conf: Configuration) -> float:
    """The least time between two requests to one queue."""
    alone = conf.get_int("fetcher.threads.per.queue") == 1
    return conf.get_float("fetcher.server.delay" if alone else "fetcher.server.min.delay")


def robot_names(conf: Configuration) -> list[str]:
    return [conf["http.agent.name"], *conf.get_list("http.robots.agents")]


@lru_cache(maxsize=65_536)
def queue_of(host: str, mode: str) -> str:
    """The queue that a host's URLs wait in. With `byIP` this blocks for a DNS lookup."""
    if mode == "byDomain":
        return domain_of(host)
    if mode == "byIP":
        try:
            return min(str(info[4][0]) for info in socket.getaddrinfo(host.strip("[]"), None))
        except (OSError, UnicodeError):
            return host  # its fetch will report the failure
    return host.removesuffix(".")


class Policy:
    def __init__(self, conf: Configuration) -> None:
        self.delay = base_delay(conf)
        self.per_queue = conf.get_int("fetcher.threads.per.queue")
        self.in_flight = conf.get_int("fetcher.threads.fetch")
        self.queue_mode = conf.get_choice("fetcher.queue.mode")
        self.min_crawl_delay = conf.get_float("fetcher.min.crawl.delay")
        self.max_crawl_delay = conf.get_limit("fetcher.max.crawl.delay")
        self.max_rest = conf.get_float("fetcher.rest.max")
        self.retries = conf.get_int("fetcher.retries")
        self.max_failures = conf.get_limit("fetcher.max.exceptions.per.queue")
        self.deadline = conf.get_limit("http.time.limit")
        self.max_bytes = conf.get_limit("http.content.limit")
        self.sitemap_bytes = max(self.max_bytes, conf.get_limit("sitemap.size.max"))
        self.keep_partial = conf.get_bool("http.partial.truncated")
        self.conditional = conf.get_bool("http.enable.if.modified.since.header")
        self.sniff = conf.get_bool("mime.type.magic")
        self.follow = conf.get_int("http.redirect.max")
        self.skip_unfollowed = conf.get_bool("http.redirect.max.exceeded.skip")
        self.max_hops = conf.get_int("http.redirect.chain.max")
        self.judge_redirect_source = conf.get_bool("db.ignore.also.redirects")
        self.redirects_inherit = conf.get_bool("db.score.redirect.inherit")
        self.agents = robot_names(conf)
        self.no_robots = [host.lower() for host in conf.get_list("http.robot.rules.allowlist")]
        self.robots_403_allows = conf.get_bool("http.robots.403.allow")
        self.robots_defers = conf.get_bool("http.robots.503.defer.visits")
        self.robots_retries = conf.get_int("http.robots.503.defer.visits.retries")
        self.robots_redirects = conf.get_int("http.robots.redirect.max")
        self.put_off_ms = conf.get_int("http.robots.503.defer.visits.delay")
        about = "; ".join(
            filter(None, (conf[f"http.agent.{part}"] for part in ("description", "url", "email")))
        )
        name = "/".join(filter(None, (conf["http.agent.name"], conf["http.agent.version"])))
        self.user_agent = " ".join((f"{name} ({about})" if about else name).split())

    def skips_robots(self, host: str) -> bool:
        return any(f".{host}".endswith(f".{entry.lstrip('.')}") for entry in self.no_robots)
