"""How a reply ended: whole, cut, dropped, refused or unreadable."""

import json

import pytest

from everycall._wire import eventstream
from tests.wire import samples as s
from tests.wire.samples import CHAT, MESSAGES, RESPONSES, answer, chunk, data, named


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.name)


@each(s.SAMPLES)
@pytest.mark.parametrize("complete", [True, False])
def test_whole(sample, complete):
    """Every API gives the same record, and closing at the last event is not abandoning."""
    reply = answer(sample.url, sample.body, complete=complete)
    assert (reply.outcome, reply.incomplete, reply.error_type) == ("ok", None, None)
    assert (reply.text, reply.usage, reply.finish_reason) == (s.TEXT, s.USAGE, "tool_calls")
    assert reply.response_model == (None if "converse" in sample.name else "m-1")
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in reply.tool_calls]
    assert calls == [("c1", "weather", s.ARGUMENTS)]


@each(s.STREAMS)
def test_cut_at_every_byte(sample):
    """A stream that ends early is an error, one dropped early is abandoned, and both keep their text."""
    request = s.ask(sample.url, {**s.ASK, "input": "Hi", "stream_options": {"include_usage": True}})
    with_text = len(b"".join(sample.pieces[:3]))
    for size in range(7, len(sample.body) - 2):
        cut = answer(None, sample.body[:size], request=request)
        dropped = answer(None, sample.body[:size], request=request, complete=False)
        assert (dropped.outcome, dropped.error_type, dropped.incomplete) == ("abandoned", None, None), size
        # Past its usage chunk, a Chat stream is what a vendor that sends no [DONE] would call whole.
        if not (sample.name == "chat-stream" and cut.usage):
            assert (cut.outcome, cut.error_type, cut.incomplete) == ("error", "stream_cut", None), size
        assert cut.text == dropped.text
        assert cut.text == s.TEXT if size >= with_text else s.TEXT.startswith(cut.text or "")


@each(s.DOCUMENTS)
def test_half_a_document(sample):
    """Half a document is abandoned if the reader stopped, and an error if that was all of it."""
    dropped, whole = (answer(sample.url, sample.body[:50], complete=complete) for complete in (False, True))
    assert (dropped.outcome, dropped.incomplete) == ("abandoned", None)
    assert (whole.outcome, whole.error_type, whole.incomplete) == ("error", "reply_cut", "unparsed")


def test_a_document_cut_anywhere_is_an_error():
    """The cut may fall inside a string, an escape, a character, a number or a keyword."""
    body = '{"choices": [{"message": {"content": "é\\n\\u00e9"}}], "a": [-1.5e3, true, null]}'.encode()
    assert {answer(CHAT, body[:end]).error_type for end in range(1, len(body))} == {"reply_cut"}


def test_broken_stream_keeps_usage_and_arguments():
    """What a stream had reported before it broke is in the record."""
    reply = answer(MESSAGES, b"".join(named(*s.MESSAGE_EVENTS[:3])))
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (1000, 1)
    reply = answer(CHAT, b"".join(data(*s.CHAT_EVENTS[:4])))
    assert (reply.tool_calls[0].arguments, reply.finish_reason) == ('{"city":', None)


@pytest.mark.parametrize(
    ("url", "events", "complete", "outcome"),
    [
        (CHAT, data(chunk(finish="stop")), True, "ok"),
        (CHAT, data(chunk(finish="stop")), False, "abandoned"),
        (CHAT, data(chunk(finish="stop", object="chat.completion.done")), False, "ok"),
        (CHAT, data(chunk(finish=""), b"[DONE]"), False, "ok"),
        (CHAT, [*data(chunk(finish="stop")), b'data: {"usa'], True, "error"),
        (CHAT, [b": ping\n\n"], True, "error"),
        (RESPONSES, data(*s.RESPONSE_EVENTS, b"[DONE]"), True, "ok"),
        (RESPONSES, data(*s.RESPONSE_EVENTS[:2], b"[DONE]"), True, "error"),
        (MESSAGES, [*named(*s.MESSAGE_EVENTS[:-1]), b"event: message_stop\ndata: {}\n\n"], False, "ok"),
    ],
)
def test_last_event(url, events, complete, outcome):
    """Each vendor's way of ending a stream is known."""
    assert answer(url, b"".join(events), complete=complete).outcome == outcome


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
FAILED = {"status": "failed", "error": {"code": "server_error", "message": "Busy"}}
THROTTLED = eventstream.encode_event("throttlingException", b'{"message":"Busy"}', exception=True)
BROKEN = eventstream.encode(
    {":message-type": "error", ":error-code": "Broken", ":error-message": "Busy"}, b""
)
STREAMS = {sample.name: sample for sample in s.STREAMS}


@pytest.mark.parametrize(
    ("name", "ending", "error_type"),
    [
        ("chat-stream", data({"error": {"code": 502, "message": "Busy"}}, b"[DONE]"), "stream_error"),
        ("chat-stream", data(chunk(finish="length", error={"code": "x", "message": "Busy"}), b"[DONE]"), "x"),
        ("chat-stream", data({"choices": [{"error": {"message": "Busy"}}]}), "stream_error"),
        ("chat-stream", data({"object": "error", "message": "Busy"}, b"[DONE]"), "stream_error"),
        ("chat-stream", [b"event: error\ndata: Busy\n\n", *data(b"[DONE]")], "stream_error"),
        ("responses-stream", named({"type": "response.failed", "response": FAILED}), "server_error"),
        ("responses-unnamed", data({"type": "error", "code": "x", "message": "Busy"}), "x"),
        ("messages-stream", named(OVERLOADED), "overloaded_error"),
        ("bedrock-stream", s.invoke_frames(OVERLOADED), "overloaded_error"),
        ("bedrock-stream", [THROTTLED], "ThrottlingException"),
        ("converse-stream", [THROTTLED], "ThrottlingException"),
        ("converse-stream", [BROKEN], "Broken"),
        (
            "gemini-stream",
            data({"error": {"code": 503, "status": "UNAVAILABLE", "message": "Busy"}}),
            "UNAVAILABLE",
        ),
        ("gemini-stream", [b'{\n "error": {\n "status": "INTERNAL", "message": "Busy"}\n}\n'], "INTERNAL"),
    ],
)
@pytest.mark.parametrize("complete", [True, False])
def test_error_inside_a_stream(name, ending, error_type, complete):
    """An error inside a 200 is an error, with the provider's code and the text so far."""
    reply = answer(STREAMS[name].url, b"".join(STREAMS[name].pieces[:3] + ending), complete=complete)
    assert (reply.outcome, reply.error_type, reply.error, reply.text) == ("error", error_type, "Busy", s.TEXT)


@pytest.mark.parametrize(
    ("url", "body", "error_type"),
    [
        (CHAT, {"choices": None}, "empty_reply"),
        (CHAT, {"choices": []}, "empty_reply"),
        (CHAT, b"", "empty_reply"),
        (CHAT, b"{ }", "empty_reply"),
        (CHAT, b"data: [DONE]\n\n", "empty_reply"),
        (CHAT, {"choices": None, "error": {"code": "x"}}, "x"),
        (CHAT, {"object": "error", "type": "x", "message": "No"}, "x"),
        (CHAT, s.completion(finish="error"), "reply_error"),
        (RESPONSES, FAILED, "server_error"),
        (RESPONSES, {"status": "failed"}, "response_failed"),
        (MESSAGES, OVERLOADED, "overloaded_error"),
        (s.EMBEDDINGS, {"data": None}, "empty_reply"),
        ("http://h/v1/audio/speech", b"", "empty_reply"),
    ],
)
def test_error_inside_a_document(url, body, error_type):
    """A 200 with an error in it, or with nothing, is an error."""
    reply = answer(url, body)
    assert (reply.outcome, reply.error_type, reply.incomplete) == ("error", error_type, None)


@pytest.mark.parametrize(
    ("status", "body", "error_type", "error"),
    [
        (
            429,
            {"error": {"code": "insufficient_quota", "type": "t", "message": "No"}},
            "insufficient_quota",
            "No",
        ),
        (401, {"error": {"code": "invalid_request_error", "type": "auth", "message": "No"}}, "auth", "No"),
        (400, {"error": {"code": "1214", "message": "No"}}, "http_400", "No"),
        (529, OVERLOADED, "overloaded_error", "Busy"),
        (503, [{"error": {"code": 503, "status": "UNAVAILABLE", "message": "No"}}], "UNAVAILABLE", "No"),
        (401, {"detail": "No"}, "http_401", "No"),
        (422, {"detail": [1]}, "http_422", '{"detail": [1]}'),
        (400, {"code": "invalid-argument", "error": "No"}, "invalid-argument", "No"),
        (500, data({"error": {"type": "t", "message": "No"}})[0], "t", "No"),
        (502, b"<h1>Bad\xff</h1>\n", "http_502", "<h1>Bad\ufffd</h1>"),
        (307, b"", "http_307", None),
    ],
)
@pytest.mark.parametrize("complete", [True, False])
def test_refusals(status, body, error_type, error, complete):
    """A bad status is an error whatever the content type says, with the most specific code there is."""
    reply = answer(
        CHAT, body, status=status, headers={"content-type": "text/event-stream"}, complete=complete
    )
    assert (reply.outcome, reply.error_type, reply.error) == ("error", error_type, error)


def test_long_error_is_cut_between_words():
    """No part of a key is left at the cut, where redaction would not know it."""
    error = answer(CHAT, b"secret-key " * 9999, status=500).error
    assert len(error) < 17_000 and set(error.split()) == {"secret-key", "…"}


def test_headers():
    """The request id, the rate limits and Bedrock's error class come from headers."""
    limits = {"retry-after": "2", "x-ratelimit-remaining-tokens": "0", "anthropic-ratelimit-reset": "soon"}
    others = {
        "x-amzn-errortype": "ValidationException:http://x/",
        "x-amzn-requestid": "r\udcff",
        "date": "now",
    }
    reply = answer(f"{s.BEDROCK}/converse", {"message": "No"}, status=400, headers=limits | others)
    assert (reply.error_type, reply.provider_request_id, reply.rate_limit) == (
        "ValidationException",
        "r?",
        limits,
    )


@each(s.SAMPLES)
@pytest.mark.parametrize(
    "body", [b"<html>", b'{"novel": 1}', b"[1, 2]", b"data: <novel/>\n\n", b'data: {"a":1}\n\n']
)
def test_unreadable(sample, body):
    """A 200 in a format that we do not know is ok, and marked."""
    reply = answer(sample.url, body)
    assert (reply.outcome, reply.incomplete) == ("ok", "unparsed")


def test_unreadable_event():
    """An event that is not JSON costs only itself, and the record says that something is missing."""
    reply = answer(CHAT, b"".join(data(s.CHAT_EVENTS[0], b"{oops", *s.CHAT_EVENTS[1:])))
    assert (reply.outcome, reply.incomplete, reply.text, reply.usage) == ("ok", "unparsed", s.TEXT, s.USAGE)


def test_an_answer_can_be_whole_before_its_last_event():
    """A reader that stops just short of Anthropic's `message_stop` has it all. A server that does is cut."""
    events = named(*s.MESSAGE_EVENTS)
    stopped = [answer(MESSAGES, b"".join(events[:end]), complete=False) for end in (-2, -1)]
    assert [reply.answered for reply in stopped] == [False, True]
    assert answer(MESSAGES, b"".join(events[:-1])).error_type == "stream_cut"
