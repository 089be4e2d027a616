"""The classification table, on the errors that real libraries raise."""

import errno
import json
import socket
import urllib.request

import aiohttp
import httpx
import httpx2
import pytest
import requests

from everycall import Verdict
from everycall._fallback import error_facts, table
from everycall._fallback.table import FINAL, TRANSIENT, UNSUITABLE, UNUSABLE
from tests.fallback.rig import TLS, Refusal, names, plain_fallback
from tests.support import corpus
from tests.support.clients import connect, each_client
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url

BY_STATUS = [
    *((Failure(status), TRANSIENT) for status in (408, 409, 429, 500, 502, 503, 529)),
    *((Failure(status), UNUSABLE) for status in (401, 402, 403)),
    *((Failure(status), FINAL) for status in (400, 405, 413, 422)),
    (Drop(), TRANSIENT),
]
BY_WORDS = [
    (Failure(404, message="The model `x` does not exist"), UNUSABLE),
    (Failure(400, message="Your credit balance is too low to access the API."), UNUSABLE),
    (Failure(400, message="prompt is too long: 215000 tokens > 200000 maximum"), UNSUITABLE),
    (Failure(400, message="Output blocked by content filtering policy"), UNSUITABLE),
    (Failure(400, message="Invalid value 15000: a timeout, a rate limit or a 503 is no reason"), FINAL),
    (Failure(429, message="Quota exceeded for requests per minute"), TRANSIENT),
]


def verdict_of(error):
    return table.verdict(error_facts.read(error))


async def raised_by(awaitable):
    with pytest.raises(Exception) as caught:
        await awaitable
    return caught.value


@each_client("openai", "anthropic", "gemini", "gemini-aiohttp-async", "boto3")
async def test_each_sdk(kind, provider):
    """Each row holds for each SDK's own exceptions, and Retry-After is found in them."""
    async with connect(kind, provider.url) as client:
        for reply, expected in BY_STATUS + BY_WORDS:
            provider.script(reply)
            assert verdict_of(await raised_by(client.ask())) == expected, reply
        provider.script(Failure(429, headers={"retry-after": "7"}))
        found = error_facts.read(await raised_by(client.ask()))
        assert (found.status, found.retry_after) == (429, 7)
        provider.script(
            Answer(cut_after=0, abrupt=True), Answer(error_after=1), Answer(cut_after=1, abrupt=True)
        )
        assert verdict_of(await raised_by(client.ask())) == TRANSIENT
        for _ in range(2):
            assert verdict_of(await raised_by((await client.stream()).read())) == TRANSIENT
    async with connect(kind, unused_url()) as client:
        assert verdict_of(await raised_by(client.ask())) == TRANSIENT


async def post_with(library, url, timeout=30):
    url += "/v1/chat/completions"
    if library is aiohttp:
        limit = aiohttp.ClientTimeout(timeout)
        async with aiohttp.request("POST", url, json={}, raise_for_status=True, timeout=limit) as reply:
            await reply.read()
    elif library is urllib:
        urllib.request.urlopen(url, b"{}", timeout).read()
    else:
        options = {} if library is requests else {"verify": TLS}
        library.post(url, json={}, timeout=timeout, **options).raise_for_status()


@pytest.mark.parametrize(
    "library", [httpx, httpx2, requests, aiohttp, urllib], ids=lambda each: each.__name__
)
async def test_each_bare_client(library, provider):
    """Statuses, drops, cuts, timeouts and refusals are known, and a malformed address is a bug."""
    for reply, expected in [*BY_STATUS, (Answer(cut_after=0, abrupt=True), TRANSIENT)]:
        provider.script(reply)
        assert verdict_of(await raised_by(post_with(library, provider.url))) == expected, reply
    provider.script(Failure(429, code="insufficient_quota", headers={"retry-after": "3"}))
    error = await raised_by(post_with(library, provider.url))
    assert error_facts.read(error).retry_after == 3
    # aiohttp's error has no body.
    assert verdict_of(error) == (TRANSIENT if library is aiohttp else UNUSABLE)
    if library is urllib:
        assert b"insufficient_quota" in error.read()
    provider.script(Answer(hold=True))
    assert verdict_of(await raised_by(post_with(library, provider.url, 0.05))) == TRANSIENT
    assert verdict_of(await raised_by(post_with(library, unused_url()))) == TRANSIENT
    assert verdict_of(await raised_by(post_with(library, "nothing://127.0.0.1"))) == FINAL


def status_error(status, body):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = httpx2.Request("POST", "http://127.0.0.1/v1/models/x")
    with pytest.raises(httpx2.HTTPStatusError) as caught:
        httpx2.Response(status, content=content, request=request).raise_for_status()
    return caught.value


def gemini_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "48s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details}


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (429, gemini_quota("RequestsPerMinutePerProject"), TRANSIENT),
        (429, gemini_quota("RequestsPerDayPerProject"), UNUSABLE),
        (429, {"message": "You exceeded your current quota"}, UNUSABLE),
        (429, {"message": "Resource has been exhausted (e.g. check quota)."}, TRANSIENT),
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
            UNUSABLE,
        ),
        (400, {"code": "billing_hard_limit_reached"}, UNUSABLE),
        (400, {"code": "model_not_found"}, UNUSABLE),
        (400, {"code": "content_filter"}, UNSUITABLE),
        (400, {"type": "exceed_context_size_error", "code": 400}, UNSUITABLE),
        (400, {"code": "invalid_value", "message": "No field 'context length' or 'credit balance'"}, FINAL),
        (400, {"type": "invalid_request_error", "message": "This model does not support images"}, FINAL),
        (404, {"type": "invalid_request_error", "message": "No such File object: file-1"}, FINAL),
        (500, {"message": "context length, invalid api key"}, TRANSIENT),
        (404, b"", FINAL),
        (502, b"\xff<html>Bad gateway", TRANSIENT),
        (400, {"code": ["odd"], "message": {"a": 1}, "details": [[1]], "type": 5}, FINAL),
    ],
)
def test_codes_come_before_words(status, error, expected):
    """A message is heard only where there is no specific code."""
    assert (
        verdict_of(status_error(status, {"error": error} if isinstance(error, dict) else error)) == expected
    )


def test_gemini_retry_delay_is_honoured(clock):
    """The wait in the body counts as a Retry-After."""
    llm, events = plain_fallback(status_error(429, {"error": gemini_quota("PerMinute")}), "answer")
    assert llm.call(raise_or_return) == "answer"
    assert (events()[2].cooldown_seconds, clock.waits) == (48, [])


def test_recorded_errors():
    """Each error that real providers sent gets the verdict that its message calls for."""
    errors = [exchange for exchange in corpus.load() if exchange.status >= 400]
    if not errors:
        pytest.skip("the recorded traffic in ../shared/wire is absent")
    marks = {
        FINAL: (b"Cannot fetch", b"s3Uri", b"tool_use_failed", b"invalid_image_url"),
        UNSUITABLE: (b"context length", b"too long"),
        TRANSIENT: (b"PerMinute",),
    }
    for exchange in errors:
        found = (verdict for verdict, texts in marks.items() if any(map(exchange.body.__contains__, texts)))
        assert verdict_of(status_error(exchange.status, exchange.body)) == next(found, UNUSABLE), (
            exchange.body
        )


def caused(error, cause=None, context=None):
    error.__cause__, error.__context__ = cause, context
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TimeoutError(), TRANSIENT),
        (ConnectionRefusedError(), TRANSIENT),
        (socket.gaierror(), TRANSIENT),
        (OSError(errno.EHOSTUNREACH, "No route"), TRANSIENT),
        (Refusal(503), TRANSIENT),
        (Refusal(400, "maximum context length is 8192"), UNSUITABLE),
        (caused(RuntimeError("wrapped"), caused(ValueError(), Refusal(401))), UNUSABLE),
        (ExceptionGroup("in a task group", [TimeoutError()]), TRANSIENT),
        (caused(KeyError("bug in a handler"), context=TimeoutError()), FINAL),
        (FileNotFoundError(errno.ENOENT, "prompt.txt"), FINAL),
        (TypeError("timeout 503 rate limit overloaded"), FINAL),
    ],
    ids=repr,
)
def test_plain_exceptions(error, expected):
    """Types and explicit causes count; a bug's words do not."""
    assert verdict_of(error) == expected


async def test_unreadable_json_is_the_legs_fault_only_inside_a_library(provider):
    """A reply cut short is retried, but the caller's own `json.loads` of an answer is not."""
    async with connect("openai", provider.url) as client:
        provider.script(Raw(b'{"choi'))
        assert verdict_of(await raised_by(client.ask())) == TRANSIENT
    with pytest.raises(ValueError) as caught:
        json.loads("Hello")
    assert verdict_of(caught.value) == FINAL


def raise_or_return(leg):
    if isinstance(leg.client, Exception):
        raise leg.client
    return leg.client


def test_classify_overrides_the_table():
    """Its verdict wins, and `None` leaves the error to the table."""
    classify = lambda error: Verdict(False, True, False) if isinstance(error, KeyError) else None  # noqa: E731
    llm, events = plain_fallback(KeyError(), Refusal(500), "answer", classify=classify)
    assert llm.call(raise_or_return) == "answer"
    assert [event.reason for event in events() if event.name == "degrade"] == ["unsuitable", "exhausted"]


@pytest.mark.parametrize("classify", [lambda _: 1 / 0, lambda _: "retry"])
def test_a_broken_classify_costs_no_call(classify, logged):
    """The table decides instead, and the log says so once."""
    llm, events = plain_fallback(Refusal(500), "answer", classify=classify)
    assert llm.call(raise_or_return) == "answer"
    assert names(events()).count("error") == 2
    assert sum("`classify`" in line for _, line in logged()) == 1
