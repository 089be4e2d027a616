"""Whole exchanges pass byte for byte, and are recorded as the tap in a program records them."""

import gzip

import httpx
import pytest

import everycall
from tests.support.corpus import each_exchange
from tests.support.provider import Raw
from tests.wire.samples import ASK, SAMPLES, encode

VARYING = {"id", "run_id", "call_id", "started_at", "ended_at", "duration_s", "first_chunk_s", "caller"}


@pytest.fixture
def compare(make_proxy, provider):
    """Send one request through the proxy and one past it, and return the proxy's attempt."""

    def compare(url, request_headers, request_body, reply, body):
        path = "/" + url.partition("#")[0].split("/", 3)[3]
        provider.default = reply
        proxy = make_proxy(any=provider.url)
        got = proxy.ask(f"/any{path}", request_body, request_headers)
        (relayed,), (seen,) = proxy.stop(), provider.requests
        assert (seen.path, seen.body) == (path, request_body)
        own = {"host": provider.url.removeprefix("http://"), "content-length": str(len(request_body))}
        assert seen.headers == own | request_headers
        assert (got.status, got.data) == (reply.status, body)
        received = {name.lower(): value for name, value in got.getheaders()}
        assert received.items() >= reply.headers.items()
        assert received.keys() - reply.headers.keys() <= {
            "content-type",
            "content-length",
            "transfer-encoding",
        }

        with everycall.record() as run, httpx.Client(verify=False) as client:
            client.post(provider.url + path, content=request_body, headers=request_headers)
        (tapped,) = run.attempts
        first, second = (
            {name: value for name, value in each.to_dict().items() if name not in VARYING}
            for each in (relayed, tapped)
        )
        assert first == second
        return relayed

    return compare


@each_exchange()
def test_recorded_traffic(compare, exchange):
    body = exchange.body
    pieces = [body[at : at + 997] for at in range(0, len(body), 997)] if exchange.stream else body
    reply = Raw(pieces, status=exchange.status, headers=exchange.headers)
    exchange.check(compare(exchange.url, exchange.request_headers, exchange.request_body, reply, body))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_samples(compare, sample):
    request = encode({**ASK, "input": "Hi", "contents": [], "stream": len(sample.pieces) > 1})
    attempt = compare(
        sample.url, {"content-type": "application/json"}, request, Raw(sample.pieces), sample.body
    )
    assert (attempt.outcome, attempt.usage.output_tokens) == ("ok", 120)


def test_compressed_bodies_stay_compressed(compare):
    sample, headers = SAMPLES[0], {"content-encoding": "gzip"}
    body = gzip.compress(sample.body)
    attempt = compare(sample.url, headers, gzip.compress(encode(ASK)), Raw(body, headers=headers), body)
    assert (attempt.model, attempt.usage.output_tokens) == ("m", 120)
