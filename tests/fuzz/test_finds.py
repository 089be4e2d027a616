"""What fuzzing has found. Each input failed its target once."""

import json

import pytest

from everycall._prices import estimate_input_tokens
from everycall._wire import conversation
from everycall._wire.answers import Answer, Block
from everycall._wire.replies import read_reply
from everycall._wire.sockets import model_socket
from everycall._wire.writing import write_reply
from everycall.testing import replay
from tests.fuzz import apis, proxy, replay_files, sockets
from tests.wire import samples

HANDSHAKE = (
    b"GET /openai/realtime\nHost: PROXY\nConnection: upgrade\nUpgrade: websocket\nSec-WebSocket-Version: 13\n"
)
KEY = b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\n"
ASKED = {
    "line": "request",
    "url": "http://127.0.0.1/v1/messages",
    "endpoint": "/messages",
    "model": "m",
    "body": {"messages": [{"role": "user", "content": "Hi 2026"}]},
}
HEAD = {"line": "reply", "status": 200, "headers": {}}


def file_of(*lines):
    first = {"line": "file", "format": "everycall-replay", "version": 2}
    return "\n".join(map(json.dumps, [first, *lines, {"line": "end", "how": "complete"}])).encode()


def answered(**answer):
    return {"line": "answer", "answer": answer}


def test_an_empty_prompt_is_not_estimated_below_zero():
    """A budget would have been credited for it."""
    assert estimate_input_tokens(samples.ask(f"{samples.GEMINI}:generateContent", {"contents": []})) == 0


@pytest.mark.parametrize(
    "item",
    [
        {"type": "message"},
        {"type": "message", "content": 1},
        {"type": "message", "content": ["a", {}, {"type": "output_audio"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text"}]},
        {"type": "function_call"},
        {"type": {}},
    ],
    ids=json.dumps,
)
def test_a_recorded_item_of_any_shape_is_streamed_again(item):
    request = samples.ask(samples.RESPONSES, {"model": "m", "input": "Hi", "stream": True})
    last = write_reply(request, Answer(blocks=(Block("verbatim", json.dumps(item)),))).chunks[-1]
    assert json.loads(last.partition(b"data: ")[2])["response"]["output"] == [item]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([ASKED, answered(blocks=[{"kind": "verbatim"}])], 'line 3: the "text" of a verbatim block'),
        (
            [ASKED, answered(other_choices=[{"blocks": [{"kind": "text", "extra": "1"}]}])],
            'line 3: the "extra"',
        ),
        ([ASKED, HEAD, {"line": "frame", "headers": {"a" * 256: ""}, "text": ""}], "line 4: a header"),
        ([ASKED, HEAD, {"line": "frame", "headers": {"a": "\ud800"}, "text": ""}], "line 4: a header"),
        ([ASKED | {"url": "http://["}, HEAD], 'line 2: the "url"'),
    ],
)
def test_a_replay_file_that_cannot_be_played_is_refused_when_it_is_opened(tmp_path, lines, message):
    (path := tmp_path / "a.jsonl").write_bytes(file_of(*lines))
    with pytest.raises(ValueError, match=message), replay(path):
        pass


def test_a_recorded_header_with_a_stray_byte_is_played():
    with replay_files.checking() as check:
        assert check(file_of(ASKED, HEAD | {"headers": {"content-type": "a\udc80"}})) == 1


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"POST /openai/files\nHost: PROXY\nExpect: \x82\n\na", 200),
        (HANDSHAKE + KEY + b"\na body", 400),
        (HANDSHAKE + b"Sec-WebSocket-Key: \xdc\n\n", 400),
        (HANDSHAKE + b"\n", 400),
    ],
)
def test_the_proxy_neither_fails_nor_hangs(sent, status):
    with proxy.checking() as check:
        assert check(sent) == status


def test_a_key_among_a_websockets_protocols_is_not_logged(caplog):
    with proxy.checking() as check:
        assert check(HANDSHAKE + KEY + b"Sec-WebSocket-Protocol: realtime, api-key.made-up\n\n") == 101
    assert "made-up" not in caplog.text


@pytest.mark.parametrize(("stated", "recorded"), [(1, 400), (2**31, 400), (429, 429)])
def test_a_websocket_error_gives_only_a_status_that_http_has(stated, recorded):
    session = model_socket(sockets.URLS[0]).session
    session.sent(b'{"type": "response.create", "model": "m", "input": "Hi"}')
    heard, _ = session.received(samples.encode({"type": "error", "status": stated}))
    assert heard.status == recorded


def test_a_setting_too_large_for_a_float_is_left_out():
    params = samples.encode({"temperature": 10**400, "top_p": 0.5})
    sampling = conversation.read_settings("openai.chat", params).sampling
    assert (sampling.temperature, sampling.top_p) == (None, 0.5)


def test_a_seed_of_64_bits_keeps_every_digit():
    seed = 12479678939117453000
    request = apis.check(apis.pack("/v1/messages", samples.ASK | {"seed": seed}, b""))
    assert conversation.read_settings(request.api, request.params).sampling.seed == seed


CHAT_CHUNK = {"choices": [{"index": 0, "delta": {"content": "Hi"}, "usage": {"completion_tokens": 1}}]}
MESSAGES_START = {"type": "message_start", "message": {"usage": {"input_tokens": 3}}}


@pytest.mark.parametrize("events", [(CHAT_CHUNK, MESSAGES_START), (MESSAGES_START, CHAT_CHUNK)])
def test_a_bedrock_stream_may_mix_the_events_of_two_apis(events):
    body = b"".join(samples.invoke_frames(*map(samples.encode, events)))
    request = apis.check(apis.pack("/model/m/invoke-with-response-stream", samples.ASK, body))
    assert read_reply(request, 200, {}, body, complete=True).text == "Hi"
