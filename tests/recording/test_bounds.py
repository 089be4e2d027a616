import gzip
import tracemalloc

import httpx2
import pytest

from everycall import record

MIB = 2**20
DELTA = b'data: {"model":"m","choices":[{"delta":{"content":"' + b"x" * 2**16 + b'"}}]}\n\n'
END = b'data: {"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":2}}\n\ndata: [DONE]\n\n'
ASK = {"model": "m", "stream": True, "messages": []}


def stream_through(chunks, headers=None):
    """The attempt, the bytes that the caller got, and the most memory in use meanwhile."""
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=chunks))
    with record() as run, httpx2.Client(transport=transport, base_url="http://127.0.0.1") as client:
        tracemalloc.start()
        try:
            with client.stream("POST", "/v1/chat/completions", json=ASK) as reply:
                received = sum(map(len, reply.iter_raw()))
            [attempt] = run.attempts
            return attempt, received, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def test_an_endless_stream_is_held_within_the_body_limit():
    """Half a gigabyte reaches the caller, and its outcome and usage are still recorded."""
    attempt, received, peak = stream_through(iter([*[DELTA] * 8192, END]))
    assert received == len(DELTA) * 8192 + len(END) and peak < 80 * MIB
    assert (attempt.outcome, attempt.incomplete, attempt.text) == ("ok", "too_large", None)
    assert attempt.usage.output_tokens == 2


@pytest.mark.parametrize(
    ("body", "headers", "incomplete"),
    [
        (lambda: gzip.compress(b" " * 512 * MIB, 1), {"content-encoding": "gzip"}, "too_large"),
        (lambda: b"[" * MIB + b"]" * MIB, None, "unparsed"),
    ],
    ids=["bomb", "nesting"],
)
def test_a_hostile_reply_reaches_the_caller_and_is_recorded(body, headers, incomplete):
    """A decompression bomb or deep nesting costs bounded memory."""
    attempt, received, peak = stream_through(iter([sent := body()]), headers)
    assert (received, attempt.incomplete) == (len(sent), incomplete) and peak < 192 * MIB
