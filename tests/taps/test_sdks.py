"""Through each real SDK, recorded attempts equal the requests that the server saw, however they end."""

import asyncio
import gc
import importlib.metadata
from contextlib import suppress

import pytest

import everycall
from tests.support.clients import ASYNC_KINDS, connect, each_client
from tests.support.provider import Answer, Drop, Failure, Usage, unused_url
from tests.taps.waiting import eventually

WORDS = "one two three four"
AT_ONCE = {"retry-after-ms": "1"}
plain_and_streamed = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


async def answer(client, streamed):
    return await (await client.stream()).read() if streamed else await client.ask()


def outcomes(run):
    return [attempt.outcome for attempt in run.attempts]


def skip_if_left_open(kind):
    if kind == "openai-aiohttp-async" and importlib.metadata.version("openai").startswith("1."):
        pytest.skip("neither openai 1.x, httpx nor httpx-aiohttp closes a reply whose reader has gone")


@each_client()
@plain_and_streamed
async def test_hidden_retries(kind, streamed, provider):
    """429, 500, then 200 are three attempts of one call, and only the last has usage."""
    provider.script(
        Failure(429, headers=AT_ONCE), Failure(500, headers=AT_ONCE), Answer(WORDS, usage=Usage(21, 8))
    )
    async with connect(kind, provider.url, retries=2) as client:
        with everycall.record() as run:
            assert await answer(client, streamed) == WORDS
    attempts = run.attempts
    assert [a.status for a in attempts] == [r.status for r in provider.requests] == [429, 500, 200]
    assert [a.request_bytes for a in attempts] == [len(r.body) for r in provider.requests]
    assert [(a.outcome, a.retry_count) for a in attempts] == [("error", 0), ("error", 1), ("ok", 2)]
    assert {(a.call_id, a.api, a.model, a.streaming, a.source) for a in attempts} == {
        (attempts[0].call_id, provider.requests[0].api, "test-model", streamed, "live")
    }
    assert [a.usage and (a.usage.input_tokens, a.usage.output_tokens) for a in attempts] == [
        None,
        None,
        (21, 8),
    ]
    assert attempts[-1].text == WORDS


@each_client()
async def test_no_reply(kind, provider):
    """A dropped connection, a timeout and a refusal are each one failed attempt with no status."""
    provider.script(Drop(), Answer(hold=True))
    with everycall.record() as run:
        for url, timeout in ((provider.url, 30), (provider.url, 0.05), (unused_url(), 30)):
            async with connect(kind, url, timeout=timeout) as client:
                with pytest.raises(Exception, match=r"(?i)connect|time|^$"):
                    await client.ask()
    assert [(a.outcome, a.status) for a in run.attempts] == [("error", None)] * 3
    assert "Timeout" in run.attempts[1].error_type


@each_client()
async def test_broken_streams(kind, provider):
    """A stream that is cut, cleanly or not, or that carries an error, fails and keeps its text so far."""
    provider.script(
        Answer(WORDS, cut_after=2), Answer(WORDS, cut_after=2, abrupt=True), Answer(WORDS, error_after=2)
    )
    async with connect(kind, provider.url) as client:
        with everycall.record() as run:
            for _ in range(3):
                # Some SDKs raise for these and some do not.
                with suppress(Exception):
                    await answer(client, streamed=True)
            gc.collect(1)
    assert provider.count == 3
    assert [(a.outcome, a.status, a.text) for a in run.attempts] == [("error", 200, "one two")] * 3


@each_client()
async def test_closed_stream(kind, provider):
    """Closing a stream early abandons its attempt at once, and the connection is released."""
    provider.script(Answer(WORDS, stall_after=1))
    async with connect(kind, provider.url) as client:
        with everycall.record() as run:
            stream = await client.stream()
            assert await stream.read(1) == "one"
            assert outcomes(run) == ["running"]
            await stream.close()
            await eventually(lambda: outcomes(run) == ["abandoned"])
            assert run.attempts[0].text == "one"
            await eventually(lambda: provider.requests[0].hung_up)


@each_client()
async def test_dropped_stream(kind, provider):
    """Dropping a half-read stream abandons its attempt, and the connection is released."""
    skip_if_left_open(kind)
    provider.script(Answer(WORDS, stall_after=1))
    async with connect(kind, provider.url) as client:
        with everycall.record() as run:
            assert await (await client.stream()).read(1) == "one"
            await eventually(lambda: outcomes(run) == ["abandoned"])
            await eventually(lambda: provider.requests[0].hung_up)


@each_client()
async def test_resumed_stream(kind, provider):
    """A stream that is left and taken up again is one whole attempt."""
    provider.script(Answer(WORDS, stall_after=1))
    async with connect(kind, provider.url) as client:
        with everycall.record() as run:
            stream = await client.stream()
            first = await stream.read(1)
            provider.release()
            assert first + await stream.read() == WORDS
    assert [(a.outcome, a.text, a.usage.output_tokens) for a in run.attempts] == [("ok", WORDS, 5)]


@each_client(*ASYNC_KINDS)
@pytest.mark.parametrize("moment", ["before the reply", "in the stream"])
async def test_cancelled_task(kind, moment, provider):
    """Cancelling the task that waits for a reply cancels its attempt, and the connection is released."""
    if moment == "in the stream":
        skip_if_left_open(kind)
    provider.script(Answer(WORDS, stall_after=1, hold=moment == "before the reply"))
    reading = asyncio.Event()

    async def read():
        stream = await client.stream()
        await stream.read(1)
        reading.set()
        await stream.read()

    async with connect(kind, provider.url) as client:
        with everycall.record() as run:
            task = asyncio.create_task(read())
            await eventually(lambda: provider.count if moment == "before the reply" else reading.is_set())
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert outcomes(run) == ["cancelled"]
            await eventually(lambda: provider.requests[0].hung_up)


@each_client("openai", "openai-aiohttp-async", "gemini-aiohttp-async", "boto3")
async def test_stalled_stream(kind, provider):
    """A stream that times out after its first delta is an error, not a cancellation."""
    provider.script(Answer(WORDS, stall_after=1))
    async with connect(kind, provider.url, timeout=1) as client:
        with everycall.record() as run:
            with pytest.raises(Exception, match=r"(?i)time|^$"):
                await answer(client, streamed=True)
    assert outcomes(run) == ["error"]
    assert "Timeout" in run.attempts[0].error_type


@each_client("openai", "openai-async", "gemini-aiohttp-async", "boto3")
async def test_stream_outlives_the_recording(kind, provider):
    """Leaving the scope abandons an attempt in flight, and its stream goes on working."""
    provider.script(Answer(WORDS, stall_after=1))
    async with connect(kind, provider.url) as client:
        with everycall.record() as run:
            stream = await client.stream()
            first = await stream.read(1)
        provider.release()
        assert first + await stream.read() == WORDS
    assert outcomes(run) == ["abandoned"]


@each_client()
async def test_same_bytes_go_out(kind, provider):
    """A recorded request has the headers and body of an unrecorded one."""
    async with connect(kind, provider.url) as client:
        await answer(client, streamed=True)
        with everycall.record():
            await answer(client, streamed=True)
    varying = {"amz-sdk-invocation-id", "authorization", "x-amz-date", "user-agent"}
    bare, tapped = (
        (r.path, r.body, [(name, name in varying or value) for name, value in r.headers.items()])
        for r in provider.requests
    )
    assert tapped == bare
