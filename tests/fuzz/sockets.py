"""Websocket events. An input's first byte picks the API. Then each line is a message: `>` sent, `<` received.

A line that starts with `!` is a message whose sending fails, and one with `.` closes the connection.
"""

from contextlib import nullcontext

from everycall._wire.requests import read_request
from everycall._wire.session import Began, Heard
from everycall._wire.sockets import model_socket
from tests.fuzz import apis, exchanges
from tests.sockets import server
from tests.wire import samples

URLS = [
    "wss://api.openai.com/v1/responses",
    "wss://api.openai.com/v1/realtime?model=gpt-realtime",
    "wss://generativelanguage.googleapis.com/ws/a.GenerativeService.BidiGenerateContent",
]
_ERROR = {"type": "error", "status": 400, "error": {"type": "invalid", "message": "No", "event_id": "e"}}
_ASK = {"type": "response.create", "event_id": "e", "response": {"instructions": "Be brief."}}
_ITEM = {"type": "conversation.item.create", "item": exchanges.RESPONSES["input"][0]}
_SETTINGS = {
    "tools": exchanges.RESPONSES["tools"],
    "audio": {"input": {"transcription": {"model": "whisper-1"}}},
}
_HEARD = {
    "type": "conversation.item.input_audio_transcription.completed",
    "transcript": "Hi",
    "usage": {"type": "tokens", "input_tokens": 20, "output_tokens": 4},
}
_SETUP = {"setup": {"model": "models/gemini-live-2.5-flash", **exchanges.GEMINI, "contents": None}}
_SAY = {"clientContent": {"turns": exchanges.GEMINI["contents"], "turnComplete": True}}
_CALL = {"toolCall": {"functionCalls": [{"id": "c1", "name": "find", "args": {}}]}}
_RESULT = {"toolResponse": {"functionResponses": [{"name": "find", "response": {}}]}}


def _lines(mark, *messages):
    return b"".join(
        mark + samples.encode(each).replace(server.AUDIO.encode(), b"AAAA") + b"\n" for each in messages
    )


def seeds():
    create, lane = server.CREATE | exchanges.RESPONSES, {"stream_id": "x"}
    steer = {"type": "response.steer", "input": "Shorter", "previous_response_id": "resp_1"}
    update = {"type": "session.update", "session": _SETTINGS}
    cancelled = server.realtime_events("b", status="cancelled", status_details={"reason": "turn_detected"})
    return [
        b"0" + _lines(b">", create) + _lines(b"<", *samples.RESPONSE_EVENTS),
        b"0"
        + _lines(b">", server.CREATE | lane, steer)
        + _lines(b"<", *server.responses_events(**lane), _ERROR),
        b"0" + _lines(b"!", server.CREATE) + b".\n" + _lines(b"<", *server.responses_events()),
        b"1" + _lines(b">", update, _ITEM, _ASK) + _lines(b"<", *server.realtime_events(), _HEARD),
        b"1"
        + _lines(b">", _ASK)
        + _lines(b"<", _ERROR, update | {"type": "session.updated"}, _HEARD, *cancelled),
        b"2"
        + _lines(b">", _SETUP, _SAY)
        + _lines(b"<", _CALL)
        + _lines(b">", _RESULT)
        + _lines(b"<", *server.LIVE_ANSWER),
        b"2"
        + _lines(b">", _SETUP, {"realtimeInput": {"text": "Hi"}})
        + _lines(
            b"<", server.LIVE_ANSWER[1], {"serverContent": {"interrupted": True}}, server.LIVE_ANSWER[2]
        ),
    ]


def check(data):
    """A turn begins once, and nothing is heard of it before that or after its end. Returns the requests."""
    route, url, session = model_socket(URLS[sum(data[:1]) % len(URLS)])
    begun, open_turns = {}, set()
    for line in [*data[1:].split(b"\n"), b"."]:
        mark, message = line[:1], line[1:].strip()
        if mark == b".":
            news = session.closed()
        elif message.startswith(b"{") and message.endswith(b"}"):
            news = session.received(message) if mark == b"<" else session.sent(message)
        else:
            continue
        for each in news:
            assert (each.turn not in begun) if isinstance(each, Began) else (each.turn in open_turns), each
            if isinstance(each, Began):
                begun[each.turn] = []
                session.withdraw(each.turn) if mark == b"!" else open_turns.add(each.turn)
            elif isinstance(each, Heard):
                assert 200 <= each.status < 600
                begun[each.turn].append(each)
            else:
                open_turns.remove(each.turn)
        if mark == b".":
            open_turns.clear()
    requests = [read_request(route, url, {}, turn.request, from_sdk=True) for turn in begun]
    for request, heard in zip(requests, begun.values(), strict=True):
        body = b"".join(samples.data(*(each.event.replace(b"\r", b" ") for each in heard)))
        apis.check_exchange(request, heard[0].status if heard else 200, body)
    return requests


def checking():
    return nullcontext(check)
