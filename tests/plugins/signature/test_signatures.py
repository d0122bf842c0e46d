from hashlib import md5

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Content, Parse


@pytest.mark.parametrize(
    ("name", "body", "text", "hashed"),
    [
        ("md5", b"<p>a", "a", "<p>a"),
        ("md5", b"", "", "http://a.org/"),
        ("text-md5", b"<p>", "é", "é"),
        ("text-md5", b"<p>", "", "<p>"),
        ("text-profile", b"", "One two, TWO_two! été été of of of once", "two 2\nété 2"),
        ("text-profile", b"", "only single words", "only 1\nsingle 1\nwords 1"),
        ("text-profile", b"", "rare " * 2 + "aaa " * 10 + "top " * 250, "top 249\naaa 9"),
        ("text-profile", b"<p>1 2", "1 2", "<p>1 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_hashed(name, body, text, hashed):
    signature = make_plugin(f"signature-{name}").calculate(Content("http://a.org/", body), Parse(text=text))
    assert signature == md5(hashed.encode()).digest()


def test_a_profile_ignores_a_timestamp_and_obeys_its_settings():
    def signatures(settings):
        plugin = make_plugin("signature-text-profile", settings)
        texts = [f"hazel nuts and hazel trees, {stamp}" for stamp in ("Monday 10:10", "Friday 11:11")]
        return {plugin.calculate(Content("", b""), Parse(text=text)) for text in texts}

    assert len(signatures({})) == 1
    assert len(signatures({"db.signature.text_profile.min_token_len": 1})) == 2
