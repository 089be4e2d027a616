"""Faults that users of fallback libraries have met, through the openai SDK, on each driver."""

import asyncio
import json
import logging
import time
from email.utils import formatdate

import openai
import pytest

import everycall
from tests.fallback.rig import KEYS, STREAMED, each_driver
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url


@each_driver()
async def test_the_whole_story(make_rig, primary, backup, clock, logged):
    """Every path gives the same events, log levels and attempts for a move, a cooldown and a return."""
    rig = make_rig(name="chat")
    primary.script(Failure(500), Failure(503, message="Busy"))
    backup.default = "Small answer"
    with everycall.record() as run, everycall.step("work") as step:
        assert [await rig.ask(), await rig.ask()] == ["Small answer"] * 2
        state = rig.llm.state()
        clock.now += 61
        assert await rig.ask() == "Hello world"

    assert rig.story == [
        *("request primary", "error primary", "retry primary", "request primary", "error primary"),
        *("degrade fallback", "request fallback", "success fallback"),
        *("degrade fallback", "request fallback", "success fallback"),
        *("request primary", "success primary", "recover primary"),
    ]
    assert run.fallback_events == rig.events
    assert {(e.fallback, e.run_id, e.step_id, e.streaming) for e in rig.events} == {
        ("chat", run.id, step.id, rig.streams)
    }
    assert {(event.leg, event.model) for event in rig.events} == {("primary", "big"), ("fallback", "small")}
    requests = rig.named("request")
    assert [(e.attempt, e.mode) for e in requests] == [
        *((1, "normal"), (2, "normal"), (1, "degraded"), (1, "cooldown"), (1, "probe"))
    ]
    assert [event.status for event in rig.named("error")] == [500, 503]
    first, second = rig.named("degrade")
    assert (first.reason, first.degrade_from, first.degrade_to) == ("exhausted", "primary", "fallback")
    assert (first.cooldown_seconds, first.cooldown_remaining_s) == (60, pytest.approx(60))
    assert "Busy" in first.error
    assert (second.reason, second.error) == ("cooldown", "")
    assert rig.named("recover")[0].down_s == pytest.approx(61)
    assert [level for level, _ in logged()] == ["DEBUG", "WARNING", "DEBUG", "WARNING", "DEBUG", "INFO"]
    assert "Busy" in state["primary"].pop("last_error")
    assert state == {
        "primary": {"model": "big", "health": "cooling", "cooldown_remaining_s": pytest.approx(60)},
        "fallback": {"model": "small", "health": "healthy", "cooldown_remaining_s": 0, "last_error": None},
    }
    assert [(a.call_id, a.leg, a.model) for a in run.attempts] == [
        (e.call_id, e.leg, e.model) for e in requests
    ]
    assert [(a.retry_count, a.outcome) for a in run.attempts] == [
        *((0, "error"), (1, "error"), (2, "ok"), (0, "ok"), (0, "ok"))
    ]


@each_driver()
@pytest.mark.parametrize(
    ("reply", "raised"), [(Failure(500), openai.InternalServerError), (Drop(), openai.APIConnectionError)]
)
async def test_four_attempts_are_four_requests(make_rig, primary, backup, reply, raised):
    """The SDK's own two retries add no request, and a later call does go out."""
    rig = make_rig()
    primary.default = backup.default = reply
    with pytest.raises(raised):
        await rig.ask()
    assert (primary.count, backup.count) == (2, 2)
    primary.default = "Back"
    assert await rig.ask() == "Back"


@each_driver()
async def test_retry_after_is_never_undercut(make_rig, primary, clock):
    """Seconds, milliseconds and dates are waited out, and junk gets the usual back-off."""
    rig, now = make_rig(), time.time()
    dated = {"retry-after": formatdate(now + 5, usegmt=True), "date": formatdate(now, usegmt=True)}
    waits = [({"retry-after": "2"}, 2), ({"retry-after-ms": "1500"}, 1.5), (dated, 5)]
    waits += [({"retry-after": junk}, 0.001) for junk in ("soon", "-5", "nan", "inf")]
    for headers, seconds in waits:
        primary.script(Failure(429, headers=headers))
        assert await rig.ask() == "Hello world"
        assert seconds - 0.0003 <= clock.waits.pop() <= seconds + 0.01
    assert not rig.named("degrade")


@each_driver()
@pytest.mark.parametrize(("asked", "cooldown"), [(171, 171), (3 * 86400, 3600)])
async def test_a_long_retry_after_cools_the_leg(make_rig, primary, backup, clock, asked, cooldown):
    """The call moves on at once, and not even a last resort comes back early."""
    rig = make_rig(max_attempts=3)
    primary.script(Failure(429, headers={"retry-after": str(asked)}))
    await rig.ask()
    assert (clock.waits, rig.named("degrade")[0].cooldown_seconds) == ([], cooldown)
    clock.now += cooldown - 20
    backup.script(Failure(401))
    with pytest.raises(openai.AuthenticationError):
        await rig.ask()
    assert primary.count == 1
    clock.now += 21
    await rig.ask()
    assert primary.count == 2


@each_driver()
async def test_quota_moves_on_and_a_rate_limit_retries(make_rig, primary, backup):
    """A 429 is judged by its code, whatever its message mentions."""
    rig = make_rig()
    primary.script(Failure(429, message="Quota exceeded for requests per minute; see your billing details"))
    await rig.ask()
    assert (primary.count, backup.count) == (2, 0)
    primary.script(Failure(429, code="insufficient_quota"))
    await rig.ask()
    assert (primary.count, backup.count, rig.health[0]) == (3, 1, "cooling")


@each_driver()
async def test_a_bad_request_benches_nobody(make_rig, primary, backup):
    """A 400 is raised as it is. One that is only too long for the primary moves on, and that call alone."""
    rig = make_rig()
    primary.script(Failure(400, message="max_tokens must be under 15000; timeout and 429 are no numbers"))
    with pytest.raises(openai.BadRequestError, match="15000") as caught:
        await rig.ask()
    assert not hasattr(caught.value, "__notes__")
    assert (primary.count, backup.count) == (1, 0)
    primary.script(Failure(400, code="context_length_exceeded"))
    await rig.ask()
    assert (primary.count, backup.count, rig.health) == (2, 1, ["healthy"] * 2)
    assert rig.named("degrade")[0].reason == "unsuitable"


@each_driver()
async def test_a_refused_connection_is_retried(make_rig, backup):
    """And then the call moves on."""
    rig = make_rig([unused_url(), backup.url])
    assert await rig.ask() == "Hello world"
    assert rig.story.count("request primary") == 2


@each_driver()
async def test_failures_inside_a_200_move_on(make_rig, primary, backup):
    """An error, a cut or nothing at all is retried, and the caller sees none of it."""
    bad = [Answer(error_after=0), Answer(cut_after=0), Answer(cut_after=0, abrupt=True), Raw(b"")]
    bad += [Raw(b'{"id": "x", "object": "chat.completion", "choices": null}')]
    bad += [Raw(b'{"error": {"message": "Upstream failed", "code": 502}}')]
    rig = make_rig(max_attempts=len(bad))
    primary.script(*bad)
    backup.default = "Small answer"
    assert await rig.ask() == "Small answer"
    assert (primary.count, rig.health[0]) == (len(bad), "cooling")


@each_driver()
async def test_a_failed_200_is_never_taken_for_an_answer(make_rig, primary, backup):
    """Even from the last leg, it is raised."""
    rig = make_rig(max_attempts=1)
    replies = [Answer(error_after=0), Answer(cut_after=0), Raw(b'{"error": {"message": "Upstream failed"}}')]
    for reply in replies:
        primary.default = backup.default = reply
        with pytest.raises((openai.APIError, ConnectionError, json.JSONDecodeError)):
            await rig.ask()
    assert (primary.count, backup.count) == (3, 3)


@each_driver()
async def test_one_of_a_hundred_calls_probes(make_rig, primary, backup, clock):
    """The rest stay on the fallback while the probe is out."""
    rig = make_rig(max_attempts=1)
    primary.script(Failure(500), Answer("Probe", hold=True))
    await rig.ask()
    clock.now += 61
    backup.default = Answer(["Small"])
    calls = [asyncio.create_task(rig.ask()) for _ in range(100)]
    finished = asyncio.as_completed(calls)
    assert {await next(finished) for _ in range(99)} == {"Small"}
    assert rig.health[0] == "probing"
    primary.release()
    assert await next(finished) == "Probe"
    assert (primary.count, rig.health[0]) == (2, "healthy")


@each_driver(["acall", "ahttp", "astream", "ahttp-stream"])
async def test_a_cancelled_probe_frees_its_place(make_rig, primary):
    """The next call probes, and the cancelled request's connection is closed."""
    rig = make_rig(max_attempts=1, cooldown_seconds=0)
    primary.script(Failure(500), Answer(hold=True))
    await rig.ask()
    probe = asyncio.create_task(rig.ask())
    held = await asyncio.to_thread(primary.wait_for, 2)
    probe.cancel()
    with pytest.raises(asyncio.CancelledError):
        await probe
    assert await asyncio.to_thread(held.done.wait, 30) and held.hung_up
    await rig.ask()
    assert rig.story[-5:] == [
        f"{name} primary" for name in ("request", "cancel", "request", "success", "recover")
    ]


@each_driver(STREAMED)
async def test_a_closed_probe_stream_frees_its_place(make_rig, primary):
    """It holds the place while it is open, and proves nothing if it is not read to its end."""
    rig = make_rig(max_attempts=1, cooldown_seconds=0)
    primary.script(Failure(500), Answer(stall_after=1))
    await rig.ask()
    await rig.read(stream := await rig.open(), until="Hello")
    assert rig.health[0] == "probing"
    await rig.close_stream(stream)
    assert (rig.health[0], rig.story[-1]) == ("cooling", "cancel primary")
    await rig.ask()
    assert rig.health[0] == "healthy"


@each_driver()
async def test_the_primary_is_the_last_resort(make_rig, primary, backup, logged):
    """A fallback that fails during the cooldown is logged as an error, and the primary is tried early."""
    rig = make_rig(max_attempts=1)
    primary.script(Failure(500), "Back")
    backup.script("Small", Failure(503))
    assert [await rig.ask(), await rig.ask()] == ["Small", "Back"]
    assert rig.story[-6:] == [
        *("request fallback", "error fallback", "degrade primary"),
        *("request primary", "success primary", "recover primary"),
    ]
    [(_, line)] = logged(logging.ERROR)
    assert "fallback (small)" in line and "503" in line


@each_driver()
async def test_one_warning_for_a_whole_outage(make_rig, primary, clock, logged):
    """Calls during the cooldown count it down, and neither they nor a failed probe warn again."""
    rig = make_rig(max_attempts=1)
    primary.default = Failure(500)
    for _ in range(13):
        await rig.ask()
        clock.now += 5.001
    left = [event.cooldown_remaining_s for event in rig.named("degrade")]
    assert left == pytest.approx([*range(60, 0, -5), 60], abs=0.1)
    assert (primary.count, len(logged(logging.WARNING))) == (2, 1)


@each_driver()
async def test_three_legs(make_rig, primary, backup, make_provider):
    """Calls pass over every cooling leg, each leg gets its own key, and the last error is the one raised."""
    third = make_provider()
    rig = make_rig([primary.url, backup.url, third.url], max_attempts=1)
    primary.default, backup.default = Failure(500), Failure(401, message=f"Bad key {KEYS[1]}")
    third.script("Tiny", "Tiny", Failure(429))
    assert [await rig.ask(), await rig.ask()] == ["Tiny"] * 2
    assert [(event.degrade_from, event.degrade_to) for event in rig.named("degrade")] == [
        *(("primary", "fallback"), ("fallback", "fallback2"), ("primary", "fallback2"))
    ]
    with pytest.raises(openai.AuthenticationError) as caught:
        await rig.ask()
    if not rig.is_http:
        first, second = caught.value.__notes__
        assert "fallback2" in first and "429" in first and "primary" in second and "500" in second
    for provider, key in zip((primary, backup, third), KEYS, strict=True):
        assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {key}"}
