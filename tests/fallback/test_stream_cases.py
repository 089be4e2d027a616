"""Streams that are cut, stall or are dropped, through the openai SDK, on each driver."""

import asyncio
import gc
import threading

import httpx
import openai
import pytest

import everycall
from tests.fallback.rig import STREAMED, each_driver
from tests.support.programs import eventually
from tests.support.provider import Answer

CUTS = {
    "clean": {"cut_after": 2},
    "abrupt": {"cut_after": 2, "abrupt": True},
    "error": {"error_after": 2},
}


@each_driver(STREAMED)
@pytest.mark.parametrize("cut", CUTS)
async def test_two_answers_are_never_joined(make_rig, primary, backup, cut, logged):
    """After content, a failure is raised, and the cooldown opens for the next call."""
    rig = make_rig()
    primary.script(Answer(["Hello", " wo", "rld"], **CUTS[cut]))
    # In a stream, openai 1.x lets httpx's errors through as they are.
    is_ours = cut == "clean" and not rig.is_http
    with pytest.raises(ConnectionError if is_ours else (openai.APIError, httpx.RemoteProtocolError)):
        await rig.ask()
    assert (rig.seen, primary.count, backup.count) == ("Hello wo", 1, 0)
    assert rig.story == ["request primary", "error primary", "abandon_stream_retry primary"]
    await rig.ask()
    assert backup.count == 1
    assert [level for level, _ in logged()] == ["DEBUG", "WARNING", "WARNING"]


@each_driver(["stream", "astream"])
@pytest.mark.parametrize("cut", CUTS)
async def test_a_restart_marks_the_new_answer(make_rig, primary, backup, make_provider, cut):
    """It names the leg that really answers, once, however many legs failed between."""
    rig = make_rig([primary.url, backup.url, make_provider().url], on_partial="restart")
    primary.script(Answer(["Hello", " wo", "rld"], **CUTS[cut]))
    backup.default = Answer(cut_after=0)
    assert await rig.ask() == "Hello wo<restart fallback2>Hello world"
    assert (primary.count, backup.count) == (1, 2)


@each_driver(["http-stream", "ahttp-stream"])
async def test_bytes_cannot_restart(make_rig, primary, backup):
    """The HTTP clients raise after content even under `on_partial="restart"`."""
    rig = make_rig(on_partial="restart")
    primary.script(Answer(cut_after=1))
    with pytest.raises((openai.APIConnectionError, httpx.RemoteProtocolError)):
        await rig.ask()
    assert (rig.seen, backup.count) == ("Hello", 0)


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("everycall-stream")]


@each_driver(STREAMED)
@pytest.mark.parametrize("stuck", [{"hold": True}, {"stall_after": 0}, {"ping_after": 0}], ids=str)
async def test_first_chunk_deadline(make_rig, primary, backup, stuck):
    """No headers, silence or endless pings move the call on, and leave no thread or connection behind."""
    # Only the backup is retried, in case a loaded machine makes it late too.
    retry_backup = lambda _: everycall.Verdict(backup.count > 0, True, True)  # noqa: E731
    rig = make_rig(first_chunk_seconds=0.4, classify=retry_backup, max_attempts=20)
    primary.default, backup.default = Answer(**stuck), "Small answer"
    assert await rig.ask() == "Small answer"
    assert "first_chunk_seconds" in rig.named("error")[0].error
    await asyncio.to_thread(eventually, lambda: not primary.connections and not stream_threads())


@each_driver(STREAMED)
async def test_idle_deadline(make_rig, primary):
    """Silence after content fails the stream, but a consumer's own pause does not count."""
    rig = make_rig(idle_seconds=0.5, first_chunk_seconds=60, max_attempts=9)
    primary.default = Answer(["Hello", " wo", "rld"], stall_after=2)
    await rig.read(stream := await rig.open(), until="Hello")
    await asyncio.sleep(0.55)
    with pytest.raises((openai.APITimeoutError, httpx.ReadTimeout) if rig.is_http else TimeoutError):
        await rig.read(stream)
    assert (rig.seen, rig.health[0]) == (" wo", "cooling")
    await asyncio.to_thread(eventually, lambda: not primary.connections and not stream_threads())


@each_driver(STREAMED)
@pytest.mark.parametrize("deadline", [None, 60])
async def test_a_dropped_stream_is_cancelled(make_rig, primary, deadline):
    """Its connection and its thread go with it, and the leg is not blamed."""
    rig = make_rig(idle_seconds=deadline)
    primary.script(Answer(stall_after=1))
    await rig.read(await rig.open(), until="Hello")
    await asyncio.to_thread(eventually, lambda: gc.collect() >= 0 and "cancel primary" in rig.story)
    await asyncio.to_thread(eventually, lambda: not primary.connections and not stream_threads())
    assert rig.health == ["healthy"] * 2


@each_driver(["http-stream", "ahttp-stream"])
async def test_pings_reset_the_idle_deadline(make_rig, primary):
    """The HTTP clients see the pings that an SDK hides."""
    rig = make_rig(idle_seconds=1)
    primary.script(Answer(ping_after=1))
    asyncio.get_running_loop().call_later(1.4, primary.release)
    assert await rig.ask() == "Hello world"
    assert rig.story == ["request primary", "success primary"]
