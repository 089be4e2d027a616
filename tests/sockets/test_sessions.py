"""How each API's messages are cut into responses. These go through a tap's `Socket`, with no network."""

import json
from types import SimpleNamespace

import pytest

import everycall
from everycall._taps.sockets import Handshake, socket_of
from everycall._wire.session import Heard
from everycall._wire.sockets import model_socket
from tests.sockets.server import AUDIO, CREATE, LIVE_ANSWER, LIVE_USAGE, realtime_events, responses_events
from tests.support import corpus

RESPONSES, REALTIME = (
    "wss://api.openai.com/v1/responses",
    "wss://api.openai.com/v1/realtime?model=gpt-realtime",
)
LIVE = "wss://us-central1-aiplatform.googleapis.com/ws/google.cloud.aiplatform.v1.LlmBidiService/BidiGenerateContent"


class Sent(dict):
    pass


ASK = Sent(type="response.create")
SETUP = Sent(setup={"model": "projects/p/locations/l/publishers/google/models/gemini-live-2.5-flash"})
SAY = Sent(clientContent={"turns": [{"role": "user", "parts": [{"text": "Hi"}]}], "turnComplete": True})
RESULT = Sent(toolResponse={"functionResponses": [{"name": "add", "response": {}}]})
CALL = {"toolCall": {"functionCalls": [{"name": "add", "args": {}}]}}
COMPLETE, USAGE = {"serverContent": {"turnComplete": True}}, {"usageMetadata": LIVE_USAGE}
INTERRUPTED = {"serverContent": {"interrupted": True}}


def play(url, *messages):
    with everycall.record() as run:
        socket = socket_of(SimpleNamespace(), lambda _: Handshake(url, []))
        for message in messages:
            if isinstance(message, Sent):
                socket.send(json.dumps(message), lambda: None)
            else:
                socket.received(json.dumps(message))
        socket.closed()
    return run.attempts


def ends(attempts):
    return [(each.outcome, each.usage and each.usage.output_tokens) for each in attempts]


def error(**fields):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": "No", **fields}}


@corpus.each_sequence("websocket")
def test_recorded_sessions(sequence):
    frames = [
        (Sent if each["direction"] == "sent" else dict)(json.loads(each["text"]))
        for each in sequence["frames"]
    ]
    for attempt, expected in zip(play(sequence["url"], *frames), sequence["expected"]["calls"], strict=True):
        found = attempt.usage.to_dict() | {
            "text": attempt.text,
            "tool_calls": [call.name for call in attempt.tool_calls],
        }
        assert {name: found[name] for name in expected if "audio" not in name}.items() <= expected.items()
        assert attempt.outcome == "ok"


def test_lanes_are_told_apart_and_each_answers_in_order():
    a, b, c = (
        responses_events("A", stream_id="x"),
        responses_events("B"),
        responses_events("C", stream_id="x"),
    )
    asks = Sent(CREATE, stream_id="x"), Sent(CREATE), Sent(CREATE, stream_id="x")
    assert [each.text for each in play(RESPONSES, *asks, a[0], *b[:2], *a[1:], *c, b[2])] == ["A", "B", "C"]


def test_the_server_starts_a_successor_to_a_steered_response():
    steer = Sent(type="response.steer", input="Shorter", previous_response_id="resp_1")
    accepted = {"type": "response.steer.accepted"}
    attempts = play(
        RESPONSES, Sent(CREATE), steer, *responses_events(), accepted, *responses_events(id="resp_2")
    )
    assert [(each.messages, each.outcome) for each in attempts] == [(["Hi"], "ok"), (["Shorter"], "ok")]


def test_an_error_and_its_failed_event_are_one_attempt():
    failed = {"type": "response.failed", "response": {"id": "resp_1", "status": "failed"}}
    assert ends(play(RESPONSES, Sent(CREATE), responses_events()[0], error(), failed)) == [("error", None)]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (realtime_events(), [("ok", 50)]),
        (
            realtime_events(status="cancelled", status_details={"reason": "turn_detected"}),
            [("cancelled", 50)],
        ),
        (realtime_events(status="failed", status_details={"error": {"code": "quota"}}), [("error", 50)]),
        ([ASK, error(code="unknown_parameter"), *realtime_events()], [("ok", 50)]),
        ([ASK, error(), ASK, *realtime_events()], [("error", None), ("ok", 50)]),
        ([Sent(ASK, event_id="e"), error(event_id="e"), *realtime_events()], [("error", None), ("ok", 50)]),
        ([ASK, *realtime_events()[:3], error(code="session_expired")], [("error", None)]),
        (
            [ASK, ASK, realtime_events("a")[0], *realtime_events("b"), realtime_events("a")[3]],
            [("ok", 50)] * 2,
        ),
    ],
)
def test_realtime_responses(messages, expected):
    assert ends(play(REALTIME, *messages)) == expected


def test_a_transcription_is_billed_with_a_response_or_else_alone():
    settings = Sent(
        type="session.update", session={"audio": {"input": {"transcription": {"model": "gpt-4o-transcribe"}}}}
    )
    heard = {"type": "conversation.item.input_audio_transcription.completed", "transcript": "Hi"}
    heard["usage"] = {"type": "tokens", "input_tokens": 20, "output_tokens": 4}
    plain, beside, alone = play(REALTIME, settings, *realtime_events(), heard, *realtime_events("b"), heard)
    assert (alone.model, alone.text, alone.outcome) == ("gpt-4o-transcribe", "Hi", "ok")
    assert beside.cost_usd - plain.cost_usd == pytest.approx(alone.cost_usd)
    assert alone.cost_usd > 0
    _, unpriced = play(REALTIME, *realtime_events(), heard, *realtime_events("b"))
    assert (unpriced.cost_usd, unpriced.unpriced_fees) == (plain.cost_usd, ("transcription",))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (LIVE_ANSWER * 2, [("ok", 35)] * 2),
        ([SAY, CALL, RESULT, *LIVE_ANSWER], [("ok", 35)]),
        ([SAY, CALL | USAGE, RESULT, COMPLETE | USAGE, *LIVE_ANSWER], [("ok", 35)] * 2),
        ([SAY, CALL, RESULT, COMPLETE | USAGE, *LIVE_ANSWER], [("ok", 35)] * 2),
        ([SAY, LIVE_ANSWER[1], COMPLETE, USAGE], [("ok", 35)]),
        ([SAY, LIVE_ANSWER[1], COMPLETE, SAY, *LIVE_ANSWER], [("ok", None), ("ok", 35)]),
        (
            [SAY, LIVE_ANSWER[0], SAY, INTERRUPTED, COMPLETE | USAGE, *LIVE_ANSWER],
            [("cancelled", 35), ("ok", 35)],
        ),
        ([SAY, LIVE_ANSWER[0]], [("abandoned", None)]),
        ([{"serverContent": {"inputTranscription": {"text": "Hm"}}, "usageMetadata": {}}], []),
    ],
)
def test_live_turns(messages, expected):
    attempts = play(LIVE, SETUP, *messages)
    assert ends(attempts) == expected
    assert all((each.provider, each.model) == ("google", "gemini-live-2.5-flash") for each in attempts)


@pytest.mark.parametrize(
    ("url", "messages"),
    [(REALTIME, realtime_events()), (LIVE, [LIVE_ANSWER[0], LIVE_ANSWER[0] | USAGE, COMPLETE])],
)
def test_no_audio_is_passed_on(url, messages):
    session = model_socket(url).session
    news = [each for message in messages for each in session.received(json.dumps(message).encode())]
    events = b"".join(each.event for each in news if isinstance(each, Heard))
    assert b"usage" in events
    assert AUDIO[:16].encode() not in events
