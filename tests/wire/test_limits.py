"""Bodies that are huge, deep or built to blow up."""

import gzip
import subprocess
import sys
import tracemalloc

import brotli
import pytest
import zstandard

from everycall._wire.parsed import MAX_BODY
from tests.wire import samples as s
from tests.wire.samples import CHAT, answer, ask, data, encode, named

FILLER = 'x\\"},' * 100_000
DEEP = b"[" * 200_000 + b"]" * 200_000


def peak(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ends(url, body, **options):
    assert len(body) > 2**16 + 2**18
    return answer(url, body[: 2**16], tail=body[-(2**18) :], **options)


def grown(sample):
    """The sample with half a megabyte in its text, or in a thousand more events."""
    if len(sample.pieces) == 1:
        return sample.body.replace("Héllo".encode(), encode(FILLER)[1:-1])
    return b"".join([sample.pieces[0], *[sample.pieces[2]] * 6000, *sample.pieces[1:]])


@pytest.mark.parametrize("sample", s.SAMPLES, ids=lambda sample: sample.name)
def test_too_large(sample):
    """The two ends of a huge reply give its outcome, model and usage, and no content."""
    reply, whole = ends(sample.url, grown(sample)), answer(sample.url, sample.body)
    assert (reply.outcome, reply.incomplete, reply.text, reply.tool_calls) == ("ok", "too_large", None, ())
    assert (reply.usage, reply.response_model) == (s.USAGE, whole.response_model)
    assert ends(sample.url, grown(sample)[:-40], complete=False).outcome == "abandoned"


def test_too_large_and_cut():
    """A huge stream that stops early is still an error."""
    reply = ends(CHAT, s.STREAMS[0].pieces[1] * 9999)
    assert (reply.outcome, reply.error_type, reply.incomplete) == ("error", "stream_cut", "too_large")


@pytest.mark.parametrize(
    ("url", "events"),
    [
        (s.RESPONSES, named(s.RESPONSE_EVENTS[0], s.RESPONSE_EVENTS[-1])),
        (f"{s.GEMINI}:streamGenerateContent", data(s.GENERATED)),
        (f"{s.GEMINI}:streamGenerateContent", [encode([s.GENERATED])]),
    ],
)
def test_too_large_last_event(url, events):
    """Usage is found at the end of a last event that is itself longer than the tail."""
    reply = ends(url, b"".join(events).replace("Héllo".encode(), encode(FILLER)[1:-1]))
    assert (reply.outcome, reply.usage, reply.response_model) == ("ok", s.USAGE, "m-1")


def brotli_bomb():
    encoder = brotli.Compressor(quality=1)
    return b"".join(encoder.process(b"x" * 2**24) for _ in range(16)) + encoder.finish()


BOMBS = {
    "gzip": lambda: gzip.compress(b"x" * 2**24) * 256,
    "gzip, gzip": lambda: gzip.compress(gzip.compress(b"x" * 2**24) * 256),
    "zstd": lambda: zstandard.compress(b"x" * 2**24) * 256,
    "br": brotli_bomb,
}


@pytest.mark.parametrize("encoding", BOMBS)
def test_decompression_bomb(encoding):
    """Decompression stops at the size limit, having used under three times that."""
    body, headers = BOMBS[encoding](), {"content-encoding": encoding}
    reply, used = peak(lambda: answer(CHAT, body, headers=headers))
    assert (reply.outcome, reply.incomplete) == ("ok", "too_large")
    assert used < 3 * MAX_BODY
    assert ask(CHAT, body, headers).incomplete == "too_large"


def test_value_bomb():
    """Millions of tiny values are never made into objects; the fields around them survive."""
    values = b"{}," * 3_000_000 + b"{}"
    body = b'{"model":"m","choices":[%b],"messages":[],"usage":{"prompt_tokens":7}}' % values
    (request, reply), used = peak(lambda: (ask(CHAT, body), answer(CHAT, body)))
    assert (request.incomplete, request.model) == ("too_large", "m")
    assert (reply.outcome, reply.incomplete, reply.usage.input_tokens) == ("ok", "too_large", 7)
    assert used < len(body)


def test_slow_path_is_bounded(monkeypatch):
    """A body whose every piece needs lenient decoding is read at its ends only."""
    for module in ("bodies", "decoding"):
        monkeypatch.setattr(f"everycall._wire.{module}.MAX_SLOW_OBJECTS", 100_000)
    reply = answer(CHAT, b"".join(data(*[{"model": 1, "padding": [{}] * 99}] * 2000, *s.CHAT_EVENTS)))
    assert (reply.outcome, reply.incomplete, reply.usage) == ("ok", "too_large", s.USAGE)
    request = ask(s.MESSAGES, {**s.ASK, "system": [{"text": 1}] * 110_000})
    assert (request.model, request.incomplete) == ("m", "too_large")


def test_many_embeddings_are_not_a_bomb():
    """Vectors are skipped, however many numbers they hold."""
    body = b'{"data":[{"embedding":[%b0]}],"usage":{"prompt_tokens":7}}' % (b"0," * 3_000_000)
    reply, used = peak(lambda: answer(s.EMBEDDINGS, body))
    assert (reply.incomplete, reply.usage.input_tokens) == (None, 7)
    assert used < len(body)


def test_endless_tool_calls():
    """A stream cannot make us hold tool calls without end."""
    calls = [{"index": index, "function": {"name": "a"}} for index in range(10_001)]
    reply = answer(CHAT, b"".join(data(s.chunk({"tool_calls": calls}), b"[DONE]")))
    assert (reply.outcome, reply.incomplete, reply.tool_calls) == ("ok", "too_large", ())


@pytest.mark.parametrize("sample", s.DOCUMENTS + s.STREAMS[:4], ids=lambda sample: sample.name)
def test_deep_nesting(sample):
    """A field that nests without end costs only itself."""
    body = sample.body.replace(b"{", b'{"deep":' + DEEP + b",", 1)
    reply, used = peak(lambda: answer(sample.url, body))
    assert reply == answer(sample.url, sample.body)
    assert used < 10 * len(body)


def test_deep_nesting_under_a_raised_recursion_limit():
    """A program's high recursion limit does not let a body overflow the C stack."""
    code = """if True:
        import sys
        from everycall._wire import requests, routes
        sys.setrecursionlimit(10**7)
        body = b'{"model":"m","messages":["hi",%b]}' % (b"[" * 10**6 + b"]" * 10**6)
        request = requests.read_request(routes.match("POST", "/chat/completions"), "http://h", {}, body)
        assert (request.model, len(request.messages), request.incomplete) == ("m", 2, None)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
