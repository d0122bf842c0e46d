"""Every exception that cobnut raises on purpose.

CobnutError         stops the command; its message is one that a user can act on
├── ConfigError     a setting, rule file or argument is wrong
├── PluginError     a plugin cannot be loaded, or keeps failing
├── StoreError      a crawl folder cannot be read or written
│   └── LockedError
└── DagError        a DAG is malformed, or a task used up its attempts
FetchError          costs one request
ParseError          costs one page
"""


class CobnutError(Exception):
    """A fault that trying again will not cure."""


class ConfigError(CobnutError):
    """A setting, rule file or argument is wrong."""


class PluginError(CobnutError):
    """A plugin cannot be loaded, or fails on most of its input."""


class StoreError(CobnutError):
    """A crawl folder cannot be read or written."""


class LockedError(StoreError):
    """Another process is writing to the folder."""


class DagError(CobnutError):
    """A DAG is malformed, or one of its tasks used up its attempts."""


class FetchError(Exception):
    """Raised by a `Protocol` when a request gets no usable answer.

    `reason` is a few fixed words, since failures are counted under it. With `retry=False` the request is
    not repeated at once, which suits faults that seconds will not cure, such as a bad certificate.
    """

    def __init__(self, reason: str, detail: str = "", *, retry: bool = True) -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.retry = retry


class ParseError(Exception):
    """Raised by a `Parser` when the content is at fault. Failures are counted under `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
