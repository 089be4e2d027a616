"""The drivers over plain objects: every way to start, stop and misuse a call."""

import asyncio
import contextlib
import contextvars
import threading
from types import SimpleNamespace

import pytest

import everycall
from everycall._fallback import calls
from everycall._fallback.gate import MAX_HELD
from tests.fallback.rig import Refusal, check_endings, names, plain_fallback

DEADLINES = pytest.mark.parametrize("deadline", [{}, {"idle_seconds": 60}], ids=["direct", "with a deadline"])
ROLE = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]}
STOP = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


def delta(index=0, **fields):
    return {"choices": [{"index": index, "delta": fields}]}


def play(leg):
    for item in leg.client:
        if isinstance(item, BaseException):
            raise item
        yield item


async def aplay(leg):
    for item in play(leg):
        yield item


async def drive(driver, llm):
    """All that a driver gives for legs that are lists of chunks and errors."""

    async def whole(leg):
        return list(play(leg))

    if driver == "call":
        return llm.call(lambda leg: list(play(leg)))
    if driver == "acall":
        return await llm.acall(whole)
    return list(llm.stream(play)) if driver == "stream" else [chunk async for chunk in llm.astream(aplay)]


each_driver = pytest.mark.parametrize("driver", ["call", "acall", "stream", "astream"])


@each_driver
async def test_a_bug_is_raised_as_it_is(driver):
    """No retry, no move and no cooldown follow."""
    bug = TypeError("unexpected keyword 'timeout'")
    llm, events = plain_fallback([bug], ["unused"])
    with pytest.raises(TypeError) as caught:
        await drive(driver, llm)
    assert caught.value is bug and not hasattr(bug, "__notes__") and bug.__context__ is None
    assert names(events()) == ["request", "error"]
    assert llm.state()["primary"] == {
        "model": "",
        "health": "healthy",
        "cooldown_remaining_s": 0,
        "last_error": None,
    }


@each_driver
async def test_a_bare_timeout_is_retried(driver):
    """Its events still say what it was."""
    llm, events = plain_fallback([TimeoutError()], ["answer"], first_chunk_seconds=60)
    assert await drive(driver, llm) == ["answer"]
    assert [event.error for event in events() if hasattr(event, "error")] == ["TimeoutError"] * 3


@each_driver
async def test_the_last_error_is_raised_with_the_others_as_notes(driver):
    """The notes do not pile up on an exception that is raised again."""
    last = Refusal(503)
    llm, _ = plain_fallback([Refusal(500, "first")], [last], name="chat")
    for _ in range(2):
        with pytest.raises(Refusal) as caught:
            await drive(driver, llm)
    assert caught.value is last
    assert last.__notes__ == ["chat: leg primary had failed with Refusal (HTTP 500): first"]


@each_driver
@pytest.mark.parametrize("ending", [KeyError("bug"), KeyboardInterrupt()], ids=repr)
async def test_a_probe_that_proves_nothing_frees_its_place(driver, ending):
    """After a caller's bug or Ctrl-C, the next call probes."""
    script = [Refusal(401)]
    llm, events = plain_fallback(script, ["small"], cooldown_seconds=0, idle_seconds=60)
    await drive(driver, llm)
    script[:] = [ending]
    with pytest.raises(type(ending)):
        await drive(driver, llm)
    script[:] = ["big"]
    assert await drive(driver, llm) == ["big"]
    assert [event.mode for event in events() if event.name == "request"][-2:] == ["probe"] * 2
    check_endings(events())


@each_driver
async def test_stopping_during_backoff(driver, monkeypatch):
    """Cancellation and Ctrl-C pass through at once, with no further request and no cooldown."""

    def ctrl_c(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(calls, "time", SimpleNamespace(sleep=ctrl_c))
    llm, events = plain_fallback([Refusal(500)], ["unused"], backoff_seconds=600, max_wait_seconds=600)
    with pytest.raises(TimeoutError if driver.startswith("a") else KeyboardInterrupt):
        async with asyncio.timeout(0.01):
            await drive(driver, llm)
    assert (names(events()), llm.state()["primary"]["health"]) == (["request", "error", "retry"], "healthy")


def test_the_wrong_driver_is_named():
    """A mismatch between function and driver fails at once, with the cure."""

    async def ask(leg):
        return "never run"

    llm, events = plain_fallback(1, 2)
    for misuse, cure in [
        (lambda: llm.call(ask), "acall"),
        (lambda: list(llm.stream(ask)), "astream"),
        (lambda: list(llm.stream(aplay)), "astream"),
        (lambda: list(llm.stream(lambda leg: "whole answer")), "stream=True"),
        (lambda: list(llm.stream(lambda leg: None)), "stream=True"),
        (lambda: llm.call("a reply"), "takes a leg"),
    ]:
        with pytest.raises(TypeError, match=cure):
            misuse()
    assert set(names(events())) == {"request", "error"}


async def test_a_stream_never_read_sends_nothing():
    """It leaves no event and holds no probe."""
    llm, events = plain_fallback(["a"], ["b"])
    llm.stream(play).close()
    await llm.astream(aplay).aclose()
    llm.stream(play), llm.astream(aplay)
    assert events() == []


@DEADLINES
@pytest.mark.parametrize("how", ["close", "drop", "throw"])
def test_leaving_a_stream(how, deadline):
    """The leg's stream is closed and the request is cancelled, whatever the consumer throws."""
    closed = threading.Event()

    @contextlib.contextmanager
    def ask(leg):
        try:
            yield iter("abc")
        finally:
            closed.set()

    llm, events = plain_fallback(1, 2, **deadline)
    stream = llm.stream(ask)
    assert next(stream) == "a"
    if how == "throw":
        with pytest.raises(TimeoutError):
            stream.throw(TimeoutError())
    elif how == "close":
        stream.close()
    del stream
    assert closed.wait(30) and names(events()) == ["request", "cancel"]


@pytest.mark.parametrize("how", ["close", "drop", "loop ends"])
def test_leaving_an_async_stream(how, caplog):
    """The leg's generator is closed once, with no complaint from the loop."""
    closed, kept = [], []

    async def ask(leg):
        try:
            yield "a"
            yield "b"
        finally:
            await asyncio.sleep(0)
            closed.append(leg.name)

    async def main():
        kept.append(llm.astream(ask))
        assert await anext(kept[0]) == "a"
        if how == "close":
            await kept[0].aclose()
        elif how == "drop":
            kept.clear()
            await asyncio.sleep(0.05)

    llm, events = plain_fallback(1, 2, idle_seconds=60)
    asyncio.run(main())
    assert (closed, names(events()), caplog.text) == (["primary"], ["request", "cancel"], "")


def test_closing_at_the_last_event_is_a_success():
    """Consumers often stop at the finish reason."""
    llm, events = plain_fallback([delta(content="Hi"), STOP, {"choices": []}], [])
    for chunk in llm.stream(play):
        if chunk is STOP:
            break
    assert names(events()) == ["request", "success"]


@DEADLINES
def test_the_stream_and_its_consumer_keep_their_own_context(deadline):
    """The leg's code sees the caller's variables and joins the call. The consumer's code does not join it."""
    tenant = contextvars.ContextVar("tenant")
    tenant.set("acme")

    def ask(leg):
        with everycall.step("inside"):
            for _ in range(2):
                with everycall.attempt(model="leg"):
                    pass
                yield tenant.get(), everycall.current().name

    llm, events = plain_fallback(1, 2, **deadline)
    with everycall.record() as run:
        for chunk in llm.stream(ask):
            assert (chunk, everycall.current()) == (("acme", "inside"), None)
            with everycall.attempt(model="consumer"):
                pass
    call_id = events()[0].call_id
    assert [(a.leg, a.call_id == call_id) for a in run.attempts] == [("primary", True), (None, False)] * 2


@pytest.mark.parametrize(
    ("chunk", "is_content"),
    [
        (ROLE, False),
        ({"choices": [], "prompt_filter_results": [{}]}, False),
        (delta(function_call={"name": ""}, refusal="", tool_calls=None), False),
        (delta(reasoning_content="Hmm"), True),
        (delta(refusal="No"), True),
        (delta(tool_calls=[{"index": 0, "function": {"name": "add"}}]), True),
        ({"type": "content_block_start", "content_block": {"type": "thinking", "thinking": ""}}, False),
        ({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "add"}}, True),
        ({"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "Hmm"}}, True),
        (
            {"type": "response.output_item.added", "item": {"type": "reasoning", "id": "1", "summary": []}},
            False,
        ),
        ({"type": "response.output_item.added", "item": {"type": "function_call", "name": "add"}}, True),
        ({"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}}]}, False),
        ({"candidates": [{"content": {"parts": [{"functionCall": {"name": "add"}}]}}]}, True),
        ({"contentBlockStart": {"start": {"toolUse": {"name": "add"}}}}, True),
        *((unknown, True) for unknown in ("", None, {}, {"choices": ["a"]}, {"error": "mine"}, object())),
    ],
)
def test_what_counts_as_content(chunk, is_content):
    """A leg is switched unseen after a preamble, and never after anything else."""
    llm, _ = plain_fallback([chunk, TimeoutError()], ["answer"], on_partial="restart")
    seen = [chunk, everycall.Restart("fallback")] if is_content else []
    assert list(llm.stream(play)) == [*seen, "answer"]


def test_is_content_holds_back_the_users_own_preambles(logged):
    """Held chunks arrive in order once content comes. If it raises, the chunk counts as content."""
    llm, _ = plain_fallback(
        ["#1", TimeoutError()], ["#2", "b", "#3"], is_content=lambda chunk: chunk[0] != "#"
    )
    assert list(llm.stream(play)) == ["#2", "b", "#3"]
    llm, _ = plain_fallback(["#1", TimeoutError()], ["b"], is_content=lambda chunk: 1 / 0)
    with pytest.raises(TimeoutError):
        list(llm.stream(play))
    assert sum("`is_content`" in line for _, line in logged()) == 1


@pytest.mark.parametrize(
    ("chunks", "is_whole"),
    [
        ([], False),
        ([ROLE], False),
        ([ROLE, STOP], True),
        ([delta(content="a"), delta(1, content="b"), STOP], False),
        ([{"type": "response.failed", "response": {"error": {"code": "server_error"}}}], False),
        (["unknown"], True),
    ],
)
def test_a_stream_must_be_whole(chunks, is_whole):
    """An answer that finishes properly is an answer, even an empty one; every choice must finish."""
    llm, _ = plain_fallback(chunks, ["other"], on_partial="restart")
    seen = list(llm.stream(play))
    assert seen == chunks if is_whole else seen[-1] == "other"


def test_endless_preambles_are_not_held_for_ever():
    """Past a bound they are passed on."""
    llm, _ = plain_fallback([ROLE] * MAX_HELD + [AssertionError("read too far")], [])
    assert next(llm.stream(play)) is ROLE


def test_a_deadline_outlasts_code_that_cannot_be_stopped():
    """The call moves on. When the late stream wakes, its attempt has its own leg's name, and it is closed."""
    wake, closed = threading.Event(), threading.Event()

    def ask(leg):
        if leg.name == "fallback":
            yield "small"
            return
        try:
            wake.wait(60)
            with everycall.attempt(model="big"):
                pass
            yield "late"
        finally:
            closed.set()

    legs = everycall.Leg(max_attempts=1), everycall.Leg(max_attempts=9)
    with everycall.record() as run:
        assert list(everycall.Fallback(*legs, first_chunk_seconds=0.2).stream(ask)) == ["small"]
        wake.set()
        assert closed.wait(30)
    assert [attempt.leg for attempt in run.attempts] == ["primary"]


class Array:
    def __bool__(self):
        raise ValueError("The truth of an array is ambiguous")


@pytest.mark.parametrize(
    "reply",
    [
        {"error": "my own field"},
        {"choices": [], "question": "?"},
        {"data": Array()},
        {"error": Array()},
        None,
        "",
    ],
)
def test_the_users_own_data_is_never_judged(reply):
    """Only a provider's empty or error reply is a failure."""
    llm, _ = plain_fallback(reply, "other")
    assert llm.call(lambda leg: leg.client) is reply


def test_threads_and_loops_share_one_instance():
    """Every request has its ending, and all callers get an answer."""
    llm, events = plain_fallback([], ["small"], cooldown_seconds=0.001)
    answers = []

    async def ask(leg):
        await asyncio.sleep(0)
        if leg.name == "primary" and len(answers) % 3 == 0:
            raise TimeoutError
        return leg.name

    async def main():
        for _ in range(100):
            answers.append(await llm.acall(ask))

    threads = [threading.Thread(target=lambda: asyncio.run(main())) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(answers) == 400 and llm.state()["primary"]["health"] != "probing"
    check_endings(events())
