import asyncio
import gzip
import itertools
import random
import tracemalloc
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cobnut.core.testing import Reply
from cobnut.extension_points import FetchError
from cobnut.extension_points._codings import Decoder, zstd

TEXT = " ".join(map(str, random.Random(1).choices(range(10_000), k=150_000))).encode()
CODERS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": lambda data: zlib.compress(data, 1),
    "DEFLATE": lambda data: zlib.compress(data, 1, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}


@pytest.fixture
def coded(get, serve):
    def fetch(coding, body, status=200, **options):
        return get(serve({"/": Reply(body, status, {"Content-Encoding": coding})}).url(), **options)

    return fetch


def test_only_what_decodes_is_offered(get, serve):
    site = serve({"/": "page"})
    get(site.url())
    assert set(site.requests[0].headers["Accept-Encoding"].split(", ")) == set(map(str.lower, CODERS))


@pytest.mark.parametrize("text", [TEXT, b"", b"a" * 256 * 1024], ids=["long", "empty", "one piece"])
@pytest.mark.parametrize("coding", CODERS)
def test_each_coding(coded, coding, text):
    response = coded(coding, CODERS[coding](text))
    assert (response.body, response.truncated) == (text, None)


@given(
    st.binary(), st.integers(0, 3000), st.lists(st.sampled_from(list(CODERS)), max_size=3), st.integers(1, 50)
)
def test_any_stack_decodes_however_it_arrives(unit, repeats, codings, step):
    data, pieces = unit * repeats, []
    for coding in codings:
        data = CODERS[coding](data)
    decoder = Decoder([coding.lower() for coding in codings], pieces.append, float("inf"))
    for start in range(0, len(data), step):
        decoder.write(data[start : start + step])
    decoder.finish()
    assert b"".join(pieces) == unit * repeats


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip, identity, br", brotli.compress(gzip.compress(b"page"))),
        ("x-gzip", gzip.compress(b"pa") + gzip.compress(b"ge")),
        ("zstd", zstd.compress(b"pa") + zstd.compress(b"ge")),
        ("gzip", gzip.compress(b"page") + b"\n<!-- cached -->"),
        ("gzip", gzip.compress(b"page") + b"\n"),
        ("none", b"page"),
    ],
)
def test_stacks_members_and_leftovers(coded, coding, body):
    response = coded(coding, body)
    assert (response.body, response.truncated) == (b"page", None)


def test_a_transfer_coding(get, raw):
    body = gzip.compress(b"page")
    answer = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
    assert get(raw(answer % (len(body), body)).url).body == b"page"


def test_gzip_without_its_trailer_is_kept_and_flagged(coded):
    response = coded("gzip", gzip.compress(TEXT, 1)[:-8])
    assert (response.body, response.truncated) == (TEXT, "encoding")


@pytest.mark.parametrize("coding", CODERS)
def test_half_a_stream_is_kept_and_flagged(coded, coding):
    body = CODERS[coding](TEXT)
    response = coded(coding, body[: len(body) // 2])
    assert response.truncated == "encoding"
    assert len(response.body) > len(TEXT) / 4
    assert TEXT.startswith(response.body)


@pytest.mark.parametrize("coding", ["compress", "gzip", "br", "zstd"])
def test_what_cannot_be_decoded_fails_by_name(coded, coding):
    with pytest.raises(FetchError, match=f"bad content coding: {coding}") as caught:
        coded(coding, b"<html>this is not coded at all</html>")
    assert not caught.value.retry


@pytest.mark.parametrize("name", ["UTF-8", "none", "identity", "binary", "aws-chunked"])
def test_a_name_that_is_no_coding_is_ignored(coded, name):
    assert coded(name, b"<p>plain").body == b"<p>plain"


def test_a_redirect_does_not_need_its_body(coded):
    assert coded("gzip", b"Moved", 301).status == 301


@pytest.mark.parametrize("coding", CODERS)
def test_a_bomb_stops_at_the_limit(coded, coding):
    bomb, limit = CODERS[coding](bytes(100_000_000)), 4_000_000
    coded("identity", b"the libraries are now imported")
    tracemalloc.start()
    response = coded(coding, bomb, max_bytes=limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (response.body, response.truncated) == (bytes(limit), "length")
    assert peak < 2 * limit


def test_a_bomb_of_nothing_stops_too(coded):
    nothing = gzip.compress(b"")[:10] + b"\0\0\0\xff\xff" * 2_000_000
    assert coded("gzip, gzip", gzip.compress(nothing, 1), max_bytes=1000).truncated == "length"


def test_endless_empty_members_are_refused(coded):
    with pytest.raises(FetchError, match="members"):
        coded("gzip, gzip", gzip.compress(gzip.compress(b"") * 1_000_000, 1))


def test_many_endless_bodies_at_once_take_little_memory(get, raw):
    limit, count = 16_000_000, 12
    endless = [
        itertools.chain([b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(bytes(65536))) for _ in range(count)
    ]
    server = raw(*endless)
    get.plugin.warm_up()

    async def size():
        return len((await get.fetch(server.url, max_bytes=limit)).body)

    async def sizes():
        return await asyncio.gather(*(size() for _ in range(count)))

    tracemalloc.start()
    assert get.run(sizes()) == [limit] * count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * limit
