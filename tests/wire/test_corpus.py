"""The parsers against recorded provider traffic."""

import gzip
import random

import brotli
import zstandard

from everycall._prices import Prices
from everycall._wire import sse
from tests.fallback.test_agreement import check_every_cut, events_of
from tests.support.corpus import each_exchange, each_further_exchange
from tests.wire.samples import answer, ask

FURTHER_APIS = ("ollama.*", "cohere.*", "rerank", "bedrock.invoke", "gemini.interactions")


def read(exchange, body=None, complete=True, **headers):
    request = ask(exchange.url, exchange.request_body, exchange.request_headers)
    body = exchange.body if body is None else body
    headers = {**exchange.headers, **{name.replace("_", "-"): value for name, value in headers.items()}}
    return answer(None, body, status=exchange.status, headers=headers, complete=complete, request=request)


@each_exchange()
def test_expected_values(exchange):
    """Each recorded exchange gives its expected values, whether or not the reader saw the body's end."""
    request = ask(exchange.url, exchange.request_body, exchange.request_headers)
    assert (request.api, request.streaming, request.incomplete) == (exchange.api, exchange.stream, None)
    assert request.model and request.messages
    reply = read(exchange)
    exchange.check(reply)
    assert read(exchange, complete=False) == reply
    if reply.outcome == "error":
        assert reply.error_type and reply.error


@each_further_exchange(*FURTHER_APIS)
def test_further_apis(exchange):
    """Each exchange is given its API, and its whole reply is read."""
    request, reply = ask(exchange.url, exchange.request_body, exchange.request_headers), read(exchange)
    assert (request.api, request.streaming) == (exchange.api, exchange.stream)
    assert request.messages or not exchange.request_body
    exchange.check_whole_reply(reply)
    assert read(exchange, complete=False) == reply
    if "cost_usd" in exchange.expected:
        assert Prices().cost(request, reply, 1.79e9).usd == exchange.expected["cost_usd"]


@each_further_exchange(*FURTHER_APIS, streams_only=True)
def test_further_streams_cut_anywhere(exchange):
    """The record and `Fallback` agree, and nothing passes before the last event."""
    pieces = [piece for piece in events_of(exchange.body) if b"[DONE]" not in piece]
    *cut, whole = check_every_cut(exchange.url, exchange.request_body, pieces)
    assert whole and not any(cut)


@each_exchange()
def test_reframed(exchange):
    """Compression, line ends, pings and the split into chunks change nothing."""
    reply = read(exchange)
    for name, compress in {"gzip": gzip.compress, "zstd": zstandard.compress}.items():
        assert read(exchange, compress(exchange.body), content_encoding=name) == reply
    assert read(exchange, brotli.compress(exchange.body, quality=1), content_encoding="br") == reply
    if exchange.body.startswith((b"data:", b"event:", b":")):
        plain = exchange.body.replace(b"\r\n", b"\n")
        for old, new in ((b"\n", b"\n"), (b"\n", b"\r\n"), (b"\n", b"\r"), (b"\n\n", b"\n\n: ping\n\n")):
            assert read(exchange, plain.replace(old, new)) == reply
        decoder, events, at, sizes = sse.Decoder(), [], 0, random.Random(1)
        while at < len(exchange.body):
            events += decoder.feed(exchange.body[at : (at := at + sizes.randint(1, 40))])
        assert events + decoder.close() == list(sse.split(plain))


@each_exchange("disputed.ndjson")
def test_disputed(exchange):
    """Counts that contradict each other still give a record, and a cost that is not negative."""
    request, reply = ask(exchange.url, exchange.request_body), read(exchange)
    assert (reply.outcome, reply.text) == ("ok", exchange.expected["text"])
    assert reply.usage.input_tokens >= exchange.expected["input_tokens"]
    prices = Prices({"*": {"input": 1, "output": 2}})
    assert prices.cost(request, reply, 1.79e9).usd > 0
    listed = Prices().cost(request, reply, 1.79e9)
    assert listed is None or listed.usd >= 0
