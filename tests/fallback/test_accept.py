"""`accept=`, for answers that arrive whole and are no good."""

import json

import openai
import pytest

import everycall
from everycall import Fallback, Leg
from tests.fallback.rig import PLAIN, STREAMED, Events, each_driver


def is_json(reply):
    message = (
        reply.json()["choices"][0]["message"]
        if hasattr(reply, "status_code")
        else vars(reply.choices[0].message)
    )
    return message["content"].startswith("{")


@each_driver(PLAIN)
async def test_a_rejected_answer_moves_the_call_on_and_cools_nothing(make_rig, primary, backup, tmp_path):
    """Both answers were paid for, so both attempts are `ok`. The store keeps the event."""
    primary.script("Sure!", "{}")
    backup.default = "{ }"
    rig = make_rig(accept=is_json)
    with everycall.record(store=tmp_path / "runs.db") as run:
        assert await rig.ask() == "{ }"
    assert rig.story == [
        "request primary",
        "reject primary",
        "degrade fallback",
        "request fallback",
        "success fallback",
    ]
    assert (rig.named("degrade")[0].reason, rig.health) == ("rejected", ["healthy"] * 2)
    assert [(each.leg, each.outcome) for each in run.attempts] == [("primary", "ok"), ("fallback", "ok")]
    with everycall.open_store(tmp_path / "runs.db") as store:
        assert list(store.fallback_events(run.id)) == run.fallback_events
    assert await rig.ask() == "{}"


@each_driver(PLAIN)
async def test_when_no_answer_is_accepted_the_call_raises(make_rig, primary, backup):
    """Nor does the SDK above the HTTP clients send it all again."""
    rig = make_rig(accept=is_json)
    with pytest.raises(openai.APIConnectionError if rig.is_http else ConnectionError) as raised:
        await rig.ask()
    assert (primary.count, backup.count) == (1, 1)
    assert rig.is_http or raised.value.reply.choices[0].message.content == "Hello world"


@each_driver(STREAMED)
async def test_a_stream_is_not_checked(make_rig):
    assert await make_rig(accept=lambda _: False).ask() == "Hello world"


def test_a_check_that_raises_rejects_and_a_rejected_probe_ends_the_outage(caplog):
    events, answers = Events(), {"a": [ConnectionError(), "prose"], "b": ["[1]", "[2]"]}
    legs = Leg(model="a"), Leg(model="b")
    llm = Fallback(*legs, accept=json.loads, max_attempts=1, cooldown_seconds=0, observers=[events])

    def ask(leg):
        if isinstance(answer := answers[leg.model].pop(0), Exception):
            raise answer
        return answer

    assert [llm.call(ask), llm.call(ask)] == ["[1]", "[2]"] and llm.flush()
    assert [each.name for each in events[-6:]] == [
        "request",
        "reject",
        "recover",
        "degrade",
        "request",
        "success",
    ]
    assert "`accept` raised JSONDecodeError" in caplog.text
