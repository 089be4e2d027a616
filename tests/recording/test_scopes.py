import asyncio
import contextvars
import gc
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx
import httpx2
import openai
import pytest

import everycall
from everycall import record
from everycall._recording import inbox, pipeline, reading
from everycall._runtime import guard
from tests.support.programs import eventually, run_program
from tests.support.provider import Answer, Failure, Raw

QUICK = {"retry-after-ms": "20"}


def call(model="m", **given):
    with everycall.attempt(model=model, **given):
        pass


def models(run):
    return [attempt.model for attempt in run.attempts]


def patched_things():
    owners = (httpx2.HTTPTransport, httpx2.AsyncHTTPTransport, threading.Thread, ThreadPoolExecutor)
    return [sys.meta_path, *sys.meta_path, os._exit, *(v for owner in owners for v in vars(owner).values())]


def test_a_whole_record(provider, ask):
    """Every field of a plain call, as JSON."""
    provider.script(Answer("Hi", headers={"x-request-id": "r1", "x-ratelimit-remaining-requests": "9"}))
    tools = [{"type": "function", "function": {"name": "add"}}]
    with record(prices={"gpt-4o*": {"input": 1e5, "output": 2e5}}) as run:
        ask(max_tokens=7, temperature=0.5, tools=tools)
    fields = json.loads(json.dumps(run.attempts[0].to_dict()))
    started_at, ended_at = fields.pop("started_at"), fields.pop("ended_at")
    assert 0 < fields.pop("first_chunk_s") <= fields["duration_s"]
    assert fields.pop("duration_s") == pytest.approx(ended_at - started_at, abs=1e-5)
    assert fields.pop("id") == fields.pop("call_id")
    assert fields.pop("response_id").startswith("chatcmpl-")
    usage = fields.pop("usage")
    assert (usage["input_tokens"], usage["output_tokens"]) == (10, 5)
    assert fields.pop("caller").endswith(" ask")
    assert {name: value for name, value in fields.items() if value is not None} == {
        "run_id": run.id,
        "retry_count": 0,
        "lost_s": 0,
        "source": "live",
        "attributes": {},
        "api": "openai.chat",
        "provider": "127.0.0.1",
        "base_url": provider.url + "/v1",
        "model": "gpt-4o-mini",
        "streaming": False,
        "messages": [{"role": "user", "content": "Hello"}],
        "tools": tools,
        "max_tokens": 7,
        "params": {"max_tokens": 7, "temperature": 0.5},
        "message_count": 1,
        "request_bytes": len(provider.requests[0].body),
        "outcome": "ok",
        "status": 200,
        "provider_request_id": "r1",
        "rate_limit": {"x-ratelimit-remaining-requests": "9"},
        "response_model": "gpt-4o-mini",
        "finish_reason": "stop",
        "provider_finish_reason": "stop",
        "text": "Hi",
        "tool_calls": [],
        "server_tool_calls": [],
        "other_choices": [],
        "blocks": [],
        "reply_redacted": False,
        "unpriced_fees": [],
        "cost_source": "own",
        "cost_usd": pytest.approx(2.0),
    }


def test_totals_say_what_is_unknown(provider, ask):
    """A stream with no usage and an unpriced model are counted as such; refusals spent nothing."""
    provider.script(Failure(429, headers=QUICK), Failure(500, headers=QUICK))
    with record() as run:
        ask(model="no-such-model")
        list(ask(stream=True))
        assert run.totals.cost_usd is None
        ask()
    totals, attempts = run.totals, run.attempts
    assert (totals.calls, totals.attempts, totals.failed, totals.unknown_usage, totals.unpriced) == (
        3,
        5,
        2,
        1,
        1,
    )
    assert (totals.usage.input_tokens, totals.cost_usd) == (20, attempts[4].cost_usd)
    assert totals.lost_s == pytest.approx(attempts[2].started_at - attempts[0].started_at, abs=0.02)
    assert "3 calls, 5 attempts, 2 failed" in run.summary() and "1 attempt unpriced" in run.summary()


def test_without_a_counter_only_the_same_failed_request_is_a_retry(provider):
    """Another body, step or thread, or a repeat after success, is a new call."""

    def post(text):
        client.post(
            "/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": text}]}
        )

    provider.script(*[Failure(500)] * 5)
    with record() as run, httpx2.Client(base_url=provider.url) as client, ThreadPoolExecutor() as pool:
        post("a")
        post("b")
        everycall.step("other")(post)("a")
        pool.submit(post, "a").result()
        for _ in range(3):
            post("a")
    assert [attempt.retry_count for attempt in run.attempts] == [0, 0, 0, 0, 1, 2, 0]
    assert run.totals.calls == len({attempt.call_id for attempt in run.attempts}) == 5


@pytest.mark.parametrize(
    "first",
    [
        Raw(b"", status=307, headers={"location": "/v2/chat/completions"}),
        Raw(b"not gzip" * 9, headers={"content-encoding": "gzip", "x-should-retry": "true"}),
    ],
    ids=["redirect", "corrupt"],
)
def test_a_request_that_the_client_sends_again_is_one_call(provider, ask, first):
    """After a redirect, or a reply that the SDK could not decode."""
    provider.script(first)
    with record() as run:
        ask()
        ask()
    assert [attempt.retry_count for attempt in run.attempts] == [0, 1, 0]


def test_a_summary_of_nothing_says_what_to_check():
    """And a model's name cannot drive the terminal."""
    with record() as run:
        assert "no model calls were seen" in run.summary() and "everycall doctor" in run.summary()
        call("\x1b[2Jm\n")
    assert "\\x1b[2Jm\\n" in run.summary()


def test_open_twice_call_raise_leave(ask):
    """One record a request in each, the user's own exception, and everything back as it was."""
    before, threads, context = patched_things(), set(threading.enumerate()), dict(contextvars.copy_context())
    error = KeyError()
    with pytest.raises(KeyError) as raised, record() as outer:
        ask(model="outer")
        with record() as inner:
            ask(model="both")
            raise error
    ask(model="neither")
    assert raised.value is error and (models(outer), models(inner)) == (["outer", "both"], ["both"])
    assert all(now is then for now, then in zip(patched_things(), before, strict=True))
    assert dict(contextvars.copy_context()) == context
    eventually(lambda: not [t for t in set(threading.enumerate()) - threads if "everycall" in t.name])


def test_a_patch_made_over_ours_survives_the_scope(ask):
    """It goes on working, and a later recording still sees each request once."""
    transport = (httpx if issubclass(openai.DefaultHttpxClient, httpx.Client) else httpx2).HTTPTransport
    original = vars(transport)["handle_request"]
    with record() as first:
        ours = transport.handle_request
        theirs = mock.patch.object(transport, "handle_request", autospec=True, side_effect=ours)
        spy = theirs.start()
        ask()
    with record() as second:
        ask()
    ask()
    theirs.stop()
    with record():
        pass
    assert (spy.call_count, len(first.attempts), len(second.attempts)) == (3, 1, 1)
    assert vars(transport)["handle_request"] is original


def test_scopes_may_end_out_of_order():
    """The one that stays open goes on recording."""
    first, second = record().__enter__(), record().__enter__()
    first.__exit__(None, None, None)
    call()
    second.__exit__(None, None, None)
    call()
    assert (models(first), models(second)) == ([], ["m"])


async def test_concurrent_recordings_are_isolated():
    """Each sees its own task and what that spawns; `process=True` sees them all."""
    together = asyncio.Barrier(5)

    async def work(name):
        async with record() as run:
            await together.wait()
            await asyncio.to_thread(call, name)
            await together.wait()
        return models(run)

    async with record(process=True) as everything:
        tasks = [asyncio.create_task(work(name), context=contextvars.Context()) for name in "abcde"]
        assert await asyncio.gather(*tasks) == [[name] for name in "abcde"]
    assert sorted(models(everything)) == list("abcde")


async def test_async_with_does_not_block_the_loop():
    """The loop runs while the scope waits for an observer that needs it to."""
    release = threading.Event()

    class Slow:
        def post_attempt(self, attempt):
            release.wait(30)

    async with record(observers=[Slow()]) as run:
        call()
        asyncio.get_running_loop().call_later(0.05, release.set)
    assert not run.dropped


@pytest.mark.parametrize("ticks", [1, 3, 200])
async def test_a_cancelled_scope_leaves_nothing_behind(ticks, tmp_path):
    """Whether it is cancelled while it opens, while it is open or while it closes."""
    before = patched_things()

    async def work():
        async with record(tmp_path / "runs.db"):
            await asyncio.Event().wait()

    task = asyncio.create_task(work())
    for _ in range(ticks):
        await asyncio.sleep(0.001 if ticks > 3 else 0)
    while not task.done():
        task.cancel()
        await asyncio.sleep(0)
    eventually(
        lambda: not [t for t in threading.enumerate() if t.name in ("everycall-scope", "everycall-closer")]
    )
    assert [run.outcome for run in everycall.open_store(tmp_path / "runs.db").runs()] == ["cancelled"]
    assert all(now is then for now, then in zip(patched_things(), before, strict=True))


def test_a_stream_outlives_its_scope(provider, ask):
    """It reads `running`, then `abandoned`, and the caller still gets all of it."""
    provider.script(Answer("one two three", stall_after=1))
    with record() as run:
        stream = ask(stream=True)
        assert [attempt.outcome for attempt in run.attempts] == ["running"] and run.totals.attempts == 1
    provider.release()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "one two three"
    assert [attempt.outcome for attempt in run.attempts] == ["abandoned"] and run.totals.attempts == 1


def test_memory_holds_the_newest_and_totals_hold_everything():
    """Within `keep`, and within the size bound."""
    with record(keep=3) as few:
        for number in range(10):
            call(str(number))
    with record() as large:
        for number in range(20):
            call(messages=[f"{number}" + "x" * 2**23])
            large.flush()
    assert models(few) == ["7", "8", "9"] and (few.totals.attempts, few.dropped) == (10, 0)
    assert 8 <= len(large.attempts) <= 16 and large.totals.attempts == 20


def test_a_full_backlog_drops_whole_attempts_and_says_so(monkeypatch, tmp_path, caplog):
    """Calls go on; the loss is counted, logged and stored; what was accepted still ends."""
    monkeypatch.setattr(inbox, "_HURRY_BYTES", 0)
    monkeypatch.setattr(inbox, "MAX_BACKLOG_BYTES", 20_000)
    release = threading.Event()
    with record(tmp_path / "runs.db", redact=lambda text: release.wait() and text) as run:
        for _ in range(100):
            call(system_prompt="x")
        release.set()
    assert 0 < run.dropped == 100 - run.totals.attempts and f"lost {run.dropped} records" in caplog.text
    assert {attempt.outcome for attempt in run.attempts} == {"ok"}
    assert [each.dropped for each in everycall.open_store(tmp_path / "runs.db").runs()] == [run.dropped]


def test_a_caller_gives_way_only_to_a_late_worker(monkeypatch):
    """A program that never waits could otherwise keep its records from the disk for seconds."""
    monkeypatch.setattr(inbox, "_LOOK_EVERY_S", -1)
    monkeypatch.setattr(inbox.native, "sleep", waits := mock.Mock())
    busy, release = threading.Event(), threading.Event()
    with record(redact=lambda text: busy.set() or (release.wait() and text)):
        with mock.patch("everycall._runtime.queues.WorkerQueue.due_in_s", 0.0):
            call(system_prompt="x")
        assert busy.wait(30) and not waits.called
        call()
        release.set()
    waits.assert_called_once()


def test_a_bug_of_ours_costs_one_record_and_not_the_call(ask):
    """It is counted and reported."""
    with guard.strict() as faults, record() as run:
        with mock.patch.object(reading, "read_request", side_effect=ZeroDivisionError):
            assert ask().choices[0].message.content == "Hello world"
            run.flush()
        ask()
    assert (len(faults), run.dropped, len(run.attempts)) == (1, 1, 1)


def test_a_bug_of_ours_spares_the_calls_that_are_read_with_it(ask, monkeypatch):
    """The worker pauses for so long that it takes all three at once."""
    monkeypatch.setattr(pipeline, "_PAUSE_S", 30)
    read_request, bodies = reading.read_request, []

    def fails_on_the_second(route, url, headers, body, **options):
        bodies.append(body)
        if len(bodies) > 1 and body is bodies[1]:
            raise ZeroDivisionError
        return read_request(route, url, headers, body, **options)

    monkeypatch.setattr(reading, "read_request", fails_on_the_second)
    with guard.strict() as faults, record() as run:
        for _ in range(3):
            ask()
    assert (len(faults), run.dropped, [a.text for a in run.attempts]) == (2, 1, ["Hello world"] * 2)


@pytest.mark.parametrize(
    "arguments",
    [{"store": 1}, {"content": "no"}, {"keep": -1}, {"keep": 1.5}, {"redact": "x"}, {"prices": {"m": 1}}],
    ids=str,
)
def test_bad_arguments_raise_before_anything_is_patched(arguments):
    """The message names the argument."""
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        record(**arguments)


def test_a_foreign_store_raises_on_entry_and_leaves_no_hook(tmp_path):
    """The file is untouched."""
    (path := tmp_path / "notes.txt").write_text("my notes " * 100)
    before = patched_things()
    with pytest.raises(everycall.StoreError), record(path):
        pass
    assert path.read_text() == "my notes " * 100
    assert all(now is then for now, then in zip(patched_things(), before, strict=True))


def test_a_context_that_outlives_a_recording_does_not_hold_its_records():
    """A long-lived task started inside a scope pins no memory."""
    with record() as run:
        context = contextvars.copy_context()
        call()
    holders = lambda: sum(type(each).__name__ == "KeptRecords" for each in gc.get_objects())  # noqa: E731
    gc.collect()
    before = holders()
    del run
    assert eventually(lambda: gc.collect() >= 0 and holders() < before) and len(context)


def test_many_scopes_level_off(tmp_path):
    """Objects, threads and hooks do not grow with scopes, some of which fail or abandon their work."""
    result = run_program(
        "from benchmarks.scopes import main; main(1500)", cwd=tmp_path, env={"PYTHONPATH": os.getcwd()}
    )
    assert "levels off: yes" in result.stdout
