"""Lengths of time, as people type them."""

import re

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_NUMBER = r"(\d++(?:\.\d*+)?|\.\d++)"


def seconds_in(text: str) -> float:
    """From `90`, `15m`, `1h30m` or `1d`."""
    if not re.fullmatch(rf"\s*(?:{_NUMBER}\s*|(?:{_NUMBER}\s*[smhd]\s*)+)", text.lower()):
        raise ValueError(f"expected a time such as 90s, 15m, 1h30m or 1d, not {text!r}")
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(rf"{_NUMBER}\s*([smhd]?)", text.lower()))
