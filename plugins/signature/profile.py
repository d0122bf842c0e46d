"""A signature that near-duplicates share."""

import re
from collections import Counter

from cobnut.extension_points import Configuration, Setting

from .md5 import TextMd5Signature

_WORD = re.compile(r"[^\W_]+")
_SHORT, _RATE = "db.signature.text_profile.min_token_len", "db.signature.text_profile.quant_rate"


class TextProfileSignature(TextMd5Signature):
    """The MD5 of a text's frequent words and their rounded counts, so that a date or a counter is ignored."""

    settings = (
        Setting(_SHORT, 2, int, "Words of this many letters or fewer are ignored.", 0),
        Setting(_RATE, 0.01, float, "Counts are rounded down to steps of this share of the highest.", 0),
    )

    def __init__(self, conf: Configuration) -> None:
        self._short, self._rate = conf.get_int(_SHORT), conf.get_float(_RATE)

    def essence(self, text: str) -> str:
        counts = {
            word: n for word, n in Counter(_WORD.findall(text.lower())).items() if len(word) > self._short
        }
        highest = max(counts.values(), default=0)
        step = max(int(highest * self._rate + 0.5), 2 if highest > 1 else 1)
        profile = sorted((-(count // step * step), word) for word, count in counts.items() if count >= step)
        return "\n".join(f"{word} {-count}" for count, word in profile)
