"""Streams and instances that are dropped, or closed at an awkward moment."""

import asyncio
import gc
import threading

import openai
import pytest

from everycall import Fallback, Leg
from everycall._fallback.http import httpx
from everycall._fallback.sources import AsyncSource, Source
from tests.fallback.rig import Events, Rig, each_driver, names
from tests.support.programs import eventually
from tests.support.provider import Answer


@pytest.mark.parametrize("until", ["", "Hello"])
@pytest.mark.parametrize("fate", ["collected", "outlives the loop"])
def test_an_async_reply_that_is_never_closed_ends_once_and_quietly(primary, backup, fate, until):
    """httpx's generator and the event loop both close it, and do not collide."""
    gc.collect()  # Or an SDK client that another test dropped would try to close itself on our loop.
    primary.script(Answer(stall_after=1))
    rig, complaints, kept = Rig("ahttp-stream", [primary.url, backup.url]), [], []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
        # Not through the SDK's own generators: those collide with the loop now and then, on any transport.
        kept.append((await rig.open()).response.aiter_bytes())
        received = b""
        while until.encode() not in received:
            received += await anext(kept[0])
        if fate == "collected":
            kept.clear()
            # httpx's generators do not close one another, so each may take a collection of its own.
            async with asyncio.timeout(60):
                while not rig.named("cancel"):
                    gc.collect()
                    await asyncio.sleep(0.01)
            await rig.close()

    asyncio.run(main())
    gc.collect()
    assert (rig.story, complaints) == (["request primary", "cancel primary"], [])


@each_driver(["http-stream", "ahttp-stream"])
async def test_a_reply_may_be_closed_while_it_is_read(make_rig, primary, monkeypatch):
    """The closer gets no error, the reader no answer that looks whole, and the leg no blame."""
    primary.script(Answer(text="Hello big wide world", stall_after=1))
    rig, is_reading = make_rig(), threading.Event()
    stream = await rig.open()
    await rig.read(stream, "Hello")
    source = AsyncSource if rig.is_async else Source
    pull = source.pull
    monkeypatch.setattr(source, "pull", lambda self: is_reading.set() or pull(self))
    reader = asyncio.create_task(rig.read(stream))
    assert await asyncio.to_thread(is_reading.wait, 30)
    await rig.close_stream(stream)
    primary.release()
    with pytest.raises((openai.APIConnectionError, httpx.ReadError)):
        await reader
    assert (rig.story, rig.health) == (["request primary", "cancel primary"], ["healthy", "healthy"])


def test_an_instance_that_is_dropped_leaves_no_thread():
    """Its observer still gets every event, and is not closed, since it may serve others."""

    class Shared(Events):
        def close(self):
            self.append(None)

    seen, before = Shared(), set(threading.enumerate())
    for _ in range(20):
        Fallback(Leg(), Leg(), observers=[seen]).call(lambda leg: 1)
    gc.collect()
    eventually(lambda: set(threading.enumerate()) <= before, timeout=20)
    assert sorted(names(seen)) == ["request"] * 20 + ["success"] * 20
