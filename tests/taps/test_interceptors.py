"""Interceptors pass, listen, answer, wait or refuse, and always learn how the request ended."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anyio
import httpx2
import pytest

import everycall
from everycall._runtime import guard
from everycall._runtime.interceptors import FakeReply, Refusal, Stage, Wait, has_interceptors
from everycall._taps import capture, intercepting
from everycall.testing import inject, replay
from tests.support.programs import run_program
from tests.support.provider import Answer, Drop
from tests.taps.interceptors import Scripted, refusing
from tests.taps.libraries import BODY, CHAT, FIELDS, each_backend, each_library, post
from tests.taps.waiting import eventually

FAKE = FakeReply("replay", 200, [("content-type", "application/json")], [b'{"choices": []}'])


def opened(*interceptors):
    """Open them so that they are asked in the order given."""
    scopes = ExitStack()
    for interceptor in reversed(interceptors):
        scopes.enter_context(intercepting(interceptor, process=False))
    return scopes


def call(provider, model="m"):
    return httpx2.post(provider.url + CHAT, json=FIELDS | {"model": model}, verify=False)


async def call_async(provider, model="m"):
    async with httpx2.AsyncClient(verify=False) as client:
        return await client.post(provider.url + CHAT, json=FIELDS | {"model": model})


@each_library()
@pytest.mark.parametrize("body", [BODY, [BODY[:9], BODY[9:]]], ids=["whole", "streamed"])
async def test_listeners_share_one_request_and_its_reply(library, body, provider):
    """All are given one parsed request, and each listener hears the whole reply."""
    first, passer, second = Scripted(listens=True), Scripted(), Scripted(listens=True)
    with opened(first, passer, second):
        _, content = await post(library, provider.url + CHAT, body)
    (request,) = first.requests
    assert passer.requests == second.requests == [request]
    assert (request.parsed.model, request.body, request.is_sent) == ("m", BODY, True)
    assert first.heard == second.heard == [(200, content)]
    assert first.outcomes == passer.outcomes == second.outcomes == ["ok"]
    assert [each.body for each in provider.requests] == [BODY]


@each_library()
async def test_a_later_answer(library, provider):
    """Those before the one that answers are told, and those after it are not asked."""
    listener, answerer, last = Scripted(listens=True), Scripted(FAKE), Scripted()
    with opened(listener, answerer, last), everycall.record() as run:
        assert await post(library, provider.url + CHAT, BODY) == (200, FAKE.chunks[0])
    assert (listener.heard, listener.outcomes) == ([(200, FAKE.chunks[0])], ["ok"])
    assert (listener.requests[0].is_sent, listener.requests[0].fake_reply) == (False, FAKE)
    assert (last.requests, last.outcomes, provider.count) == ([], [], 0)
    assert [attempt.source for attempt in run.attempts] == ["replay"]


@each_library()
@pytest.mark.parametrize("error", [Refusal, ZeroDivisionError])
async def test_a_later_refusal(library, error, provider):
    """A refusal or a bug sends nothing. It is one attempt, and those before are told of it."""
    passer, listener = Scripted(), Scripted(listens=True)
    with opened(passer, listener, refusing(error)), everycall.record() as run, pytest.raises(error) as raised:
        await post(library, provider.url + CHAT, BODY)
    assert passer.errors == listener.errors == [raised.value]
    assert (listener.heard, passer.requests[0].is_sent, provider.count) == ([(None, b"")], False, 0)
    assert [(attempt.model, attempt.error_type) for attempt in run.attempts] == [("m", error.__name__)]


@each_library("httpx2", "httpx2-async", "aiohttp", "requests")
async def test_told_of_a_broken_connection(library, provider):
    provider.script(Drop())
    with opened(passer := Scripted()), pytest.raises(Exception, match=r"(?i)disconnect"):
        await post(library, provider.url + CHAT, BODY)
    assert (passer.outcomes, passer.requests[0].is_sent) == (["error"], True)


async def test_told_of_a_stream_that_is_dropped_after_the_block(provider):
    provider.script(Answer(stall_after=1))
    with httpx2.Client() as client:
        with opened(passer := Scripted()):
            request = client.build_request("POST", provider.url + CHAT, json=FIELDS | {"stream": True})
            response = client.send(request, stream=True)
        assert passer.outcomes == []
        del response
        await eventually(lambda: passer.outcomes)
    assert passer.outcomes == ["abandoned"]


def test_one_that_fails_to_take_the_news_keeps_it_from_no_other(provider):
    broken, other = Scripted(), Scripted()
    broken.ended = lambda *_: 1 / 0
    with opened(broken, other), guard.strict() as faults:
        assert call(provider).status_code == 200
    assert (other.outcomes, len(faults)) == (["ok"], 1)


def test_order(provider):
    """Stages go in order, and within one the interceptor that was opened last goes first."""
    limit, older, newer = Scripted(), Scripted(stage=Stage.FAULTS), Scripted(stage=Stage.FAULTS)
    with intercepting(older, process=False), intercepting(newer, process=True), opened(limit):
        call(provider)
    assert limit.requests[0].asked == [newer, older, limit]


@each_library()
async def test_only_model_calls_are_asked_about(library, provider):
    with opened(refusing()):
        await post(library, provider.url + "/orders", BODY)
        await post(library, provider.url + "/rooms/7/messages", b'{"text": "Lunch?"}')
    assert provider.count == 2


@each_library()
async def test_with_none_open_the_caller_parses_nothing(library, provider, monkeypatch):
    with opened(Scripted()):
        outlives_the_block = contextvars.copy_context()
    monkeypatch.setattr(capture, "_interception_of", lambda *_, **__: 1 / 0)
    with everycall.record():
        assert (await post(library, provider.url + CHAT, BODY))[0] == 200
    assert not outlives_the_block.run(has_interceptors)


async def test_one_context_and_what_it_starts(provider):
    """With no recording open, threads, pool jobs, tasks and stepped generators are all covered."""

    @everycall.step("reader")
    def generator():
        yield call(provider, "generator")

    outside, here, everywhere = contextvars.copy_context(), Scripted(), Scripted()
    with ThreadPoolExecutor(1) as pool, intercepting(everywhere, process=True), opened(here):
        thread = threading.Thread(target=call, args=(provider, "thread"))
        thread.start()
        thread.join()
        pool.submit(call, provider, "job").result()
        await asyncio.create_task(call_async(provider, "task"))
        outside.run(list, generator())
        outside.run(pool.submit, call, provider, "stranger").result()
    assert here.models == ["thread", "job", "task", "generator"]
    assert everywhere.models == [*here.models, "stranger"]


def test_blocks_that_end_out_of_order(provider):
    first, second = Scripted(), Scripted()
    with everycall.step("ends first"):
        first_block, second_block = opened(first), opened(second)
    call(provider, "both")
    first_block.close()
    call(provider, "second")
    second_block.close()
    call(provider, "neither")
    assert (first.models, second.models) == (["both"], ["both", "second"])


@each_library()
async def test_a_wait_ends_when_it_is_woken_or_its_time_is_up(library, provider):
    """Only the one that waited is asked again, and each is told once."""
    woken_early, woken_later = Wait(None), Wait(None)
    woken_early.wake()
    woken_early.wake()
    passer, waiter = Scripted(), Scripted(woken_early, Wait(0.01), woken_later)

    def wake():
        waiter.wait_until_asked(3)
        sent_meanwhile.append(provider.count)
        woken_later.wake()

    sent_meanwhile = []
    threading.Thread(target=wake).start()
    with opened(passer, waiter):
        await post(library, provider.url + CHAT, BODY)
    assert (sent_meanwhile, provider.count, len(passer.requests), len(waiter.requests)) == ([0], 1, 1, 4)
    assert passer.outcomes == waiter.outcomes == ["ok"]
    assert passer.requests[0].is_async == (library == "aiohttp" or "async" in library)


@each_backend
def test_a_wait_leaves_the_loop_running(backend, provider):
    waiter = Scripted(Wait(0.01), wait := Wait(None))

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call_async, provider, "waits")
            await anyio.to_thread.run_sync(waiter.wait_until_asked, 2)
            await call_async(provider, "overtakes")
            wait.wake()

    with opened(waiter):
        anyio.run(main, backend=backend)
    assert [request.model for request in provider.requests] == ["overtakes", "waits"]


@pytest.mark.parametrize(
    ("backend", "library"), [("trio", "httpx2-async"), ("asyncio", "httpx-async"), ("asyncio", "aiohttp")]
)
def test_a_wait_can_be_cancelled(backend, library, provider):
    passer, waiter = Scripted(), Scripted(wait := Wait(None))

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(post, library, provider.url + CHAT, BODY)
            await anyio.to_thread.run_sync(waiter.wait_until_asked, 1)
            tasks.cancel_scope.cancel()

    with opened(passer, waiter), everycall.record() as run:
        anyio.run(main, backend=backend)
    wait.wake()
    assert (
        passer.outcomes == waiter.outcomes == [attempt.outcome for attempt in run.attempts] == ["cancelled"]
    )
    assert provider.count == 0


def test_ctrl_c_ends_a_sync_wait(tmp_path, provider):
    source = """
        import signal, sys, threading, httpx2
        from everycall._runtime.interceptors import Stage, Wait
        from everycall._taps import intercepting

        class Waiter:
            stage = Stage.LIMITS

            def intercept(self, request):
                threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
                return Wait(None)

            def ended(self, request, ending, error):
                print(ending.outcome, type(error).__name__)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with intercepting(Waiter(), process=False):
            httpx2.post(sys.argv[1], json={"model": "m"})
    """
    done = run_program(source, provider.url + CHAT, cwd=tmp_path, check=False)
    assert (done.stdout, provider.count) == ("cancelled KeyboardInterrupt\n", 0)


def test_a_limit_sees_only_what_would_be_paid_for(provider, tmp_path):
    """Faults and played replies never reach it, and what it refuses is not written to a replay file."""
    path, limit = tmp_path / "replay.jsonl", Scripted(None, Refusal())
    with opened(limit):
        with replay(path, "once"), inject("quota"):
            assert [call(provider, model).status_code for model in ("faulted", "paid")] == [429, 200]
            with pytest.raises(Refusal):
                call(provider, "refused")
        with replay(path, "none"):
            assert call(provider, "paid").status_code == 200
    assert limit.models == ["paid", "refused"]
    assert "refused" not in path.read_text()
