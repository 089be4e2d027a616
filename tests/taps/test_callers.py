"""The taps work under any way of running many callers on one thread."""

import anyio
import greenlet
import httpx2

import everycall
from everycall.testing import inject
from tests.support.provider import Answer
from tests.taps.libraries import FIELDS, each_backend

URL = "http://127.0.0.1/v1/chat/completions"


def call_numbers(run):
    call_ids = [attempt.call_id for attempt in run.attempts]
    return [call_ids.index(each) for each in call_ids]


@each_backend
def test_retries_are_linked_within_a_task(backend):
    """Two tasks fail at the same request, and each retry continues its own task's call."""

    async def caller(client, my_turns, next_turns):
        for mine, following in zip(my_turns, next_turns, strict=True):
            await mine.wait()
            await client.post(URL, json=FIELDS)
            following.set()

    async def main():
        turns = [anyio.Event() for _ in range(5)]
        async with httpx2.AsyncClient(verify=False) as client, anyio.create_task_group() as tasks:
            tasks.start_soon(caller, client, turns[0:4:2], turns[1::2])
            tasks.start_soon(caller, client, turns[1::2], turns[2::2])
            turns[0].set()

    with everycall.record() as run, inject("server_error", times=None):
        anyio.run(main, backend=backend)
    assert call_numbers(run) == [0, 1, 0, 1]


def test_retries_are_linked_within_a_greenlet():
    def caller():
        for _ in range(2):
            httpx2.post(URL, json=FIELDS, verify=False)
            greenlet.getcurrent().parent.switch()

    with everycall.record(process=True) as run, inject("server_error", times=None):
        for each in [greenlet.greenlet(caller), greenlet.greenlet(caller)] * 2:
            each.switch()
    assert call_numbers(run) == [0, 1, 0, 1]


@each_backend
def test_concurrent_streams_through_nested_taps(backend, provider):
    """One task's sending does not hide another's equal request, and a cancel scope reads `cancelled`."""
    provider.default = Answer(["Hello", " world"], stall_after=1)

    async def read(client, started):
        url = provider.url + "/v1/chat/completions"
        async with client.stream("POST", url, json=FIELDS | {"stream": True}) as response:
            async for line in response.aiter_lines():
                if "Hello" in line:
                    started.set()

    async def main():
        events = [anyio.Event() for _ in range(3)]
        async with httpx2.AsyncHTTPTransport(verify=False) as real:
            client = httpx2.AsyncClient(transport=httpx2.MockTransport(real.handle_async_request))
            async with anyio.create_task_group() as tasks:
                for started in events:
                    tasks.start_soon(read, client, started)
                for started in events:
                    await started.wait()
                tasks.cancel_scope.cancel()

    with everycall.record() as run:
        anyio.run(main, backend=backend)
    assert [(attempt.outcome, attempt.text) for attempt in run.attempts] == [("cancelled", "Hello")] * 3
