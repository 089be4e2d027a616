"""The record and `Fallback` give one verdict on a stream, wherever it is cut and however it is read."""

import json
import re

import anthropic
import openai
import pytest
from google.genai.types import GenerateContentResponse

import everycall
from everycall import Fallback, Leg
from everycall._fallback.http import httpx
from everycall._wire import eventstream, sse
from tests.fallback.rig import KEYS, http
from tests.fallback.test_http import needs_anthropic
from tests.support import corpus
from tests.support.provider import Raw
from tests.wire import samples as s

DONE = b"data: [DONE]\n\n"
ASK = s.encode({**s.ASK, "input": "Hi", "stream": True})


def events_of(body):
    """A stream's bytes, one piece an event."""
    if body.startswith(b"\0"):
        pieces = []
        for frame in eventstream.decode(body):
            pieces, body = [*pieces, body[: frame.size]], body[frame.size :]
        return pieces
    ends = {b"{": rb"(?<=\n)", b"[": rb"(?<=\n\})"}.get(body[:1], rb"(?<=\n\n)|(?<=\r\n\r\n)")
    return [piece for piece in re.split(ends, body) if piece]


class Server:
    """A Fallback's HTTP client, over a transport that gives any leg the same reply."""

    def __init__(self):
        self.pieces, self.requests = [], 0
        self.llm = Fallback(Leg(), Leg(), max_attempts=1, cooldown_seconds=0)
        self.client = self.llm.http_client(transport=httpx.MockTransport(self._answer))

    def _answer(self, request):
        self.requests += 1
        return httpx.Response(200, content=iter(self.pieces))

    def passes(self, url, request, pieces):
        """Whether the stream reached its reader whole, at the first try and with no exception."""
        self.pieces, self.requests = pieces, 0
        try:
            body = self.client.post(url, content=request).content
        except httpx.RemoteProtocolError:
            return False
        return self.requests == 1 and body == b"".join(pieces) and not self._was_blamed()

    def _was_blamed(self):
        return self.llm.state()["primary"]["health"] != "healthy"


def check_every_cut(url, request_body, pieces, read_size=None):
    """Returns the verdicts on the stream as it is, cut at each event."""
    server, request, verdicts = Server(), s.ask(url, request_body), []
    for end in range(len(pieces) + 1):
        for mark in (b"", DONE):
            body = b"".join(pieces[:end]) + mark
            size = read_size or len(body) or 1
            passed = server.passes(
                url, request_body, [body[at : at + size] for at in range(0, len(body), size)]
            )
            assert passed == (s.answer(url, body, request=request).outcome == "ok"), (end, mark)
            verdicts += [] if mark else [passed]
    return verdicts


@pytest.mark.parametrize("read_size", [None, 1, 50])
@pytest.mark.parametrize("sample", s.STREAMS, ids=lambda sample: sample.name)
def test_samples(sample, read_size):
    """However the bytes are split between reads."""
    verdicts = check_every_cut(sample.url, ASK, sample.pieces, read_size)
    assert verdicts[-1] and not any(verdicts[:4])


@corpus.each_exchange(streams_only=True)
def test_recorded_streams(exchange):
    """The whole stream's verdict is the recorded one, too."""
    verdicts = check_every_cut(exchange.url, exchange.request_body, events_of(exchange.body))
    assert verdicts[-1] != exchange.expected["error"]


PING = {"type": "ping"}
TEXT = s.chunk({"content": "Hi"})


def second(delta=None, finish=None):
    return {"choices": [{"index": 1, "delta": delta or {}, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("url", "pieces", "error_type"),
    [
        (s.RESPONSES, [*s.named(*s.RESPONSE_EVENTS[:2]), DONE], "stream_cut"),
        (s.MESSAGES, [*s.named(*s.MESSAGE_EVENTS[:3]), DONE], "stream_cut"),
        (s.MESSAGES, [*s.named(*s.MESSAGE_EVENTS[:-1]), b"event: message_stop\ndata: {}\n\n", DONE], None),
        (s.CHAT, s.data(TEXT, second({"content": "Ho"}), s.chunk(finish="stop")), "stream_cut"),
        (s.CHAT, s.data(TEXT, second({"content": "Ho"}), second(finish="stop")), "stream_cut"),
        (
            s.CHAT,
            s.data(TEXT, second({"content": "Ho"}), s.chunk(finish="stop"), second(finish="stop")),
            None,
        ),
        (s.CHAT, [*s.data(TEXT), DONE], None),
        (s.CHAT, [*s.data(s.chunk({"refusal": "No"})), DONE], None),
        (s.CHAT, [*s.data(s.CHAT_EVENTS[0]), DONE], "empty_reply"),
        (s.CHAT, s.data(TEXT, {"choices": [], "usage": {"prompt_tokens": 1, "total_tokens": 2}}), None),
        (s.CHAT, s.data(PING, PING), "stream_cut"),
        (s.CHAT, s.data({"novel": 1}), None),
        (s.CHAT, [s.encode(s.CHAT_REPLY)], None),
        (s.CHAT, [json.dumps({"choices": []}, indent=1).encode()], "empty_reply"),
        ("http://h/v1/audio/speech", [b"\0\0\1\0" * 9], None),
        ("http://h/v1/audio/speech", [b":\0\1\0" * 9], None),
        ("http://h/v1/images/generations", [b": ping\n\n"], "empty_reply"),
    ],
)
def test_endings(url, pieces, error_type):
    """The verdict is the right one, and not only the same one."""
    assert s.answer(url, b"".join(pieces), request=s.ask(url, ASK)).error_type == error_type
    assert check_every_cut(url, ASK, pieces, 3)[-1] == (error_type is None)


def sdk_chunks(name):
    if name == "converse-stream":
        return [{kind: event} for kind, event in s.CONVERSE_EVENTS]
    [sample] = [sample for sample in s.STREAMS if sample.name == name]
    return [json.loads(event.data) for event in sse.split(sample.body) if event.data != b"[DONE]"]


@pytest.mark.parametrize(
    "name", ["chat-stream", "responses-stream", "messages-stream", "gemini-stream", "converse-stream"]
)
def test_an_sdks_chunks(name):
    """Chunks that come with no request get the verdict of the bytes that they were made from."""
    [sample] = [sample for sample in s.STREAMS if sample.name == name]
    chunks = sdk_chunks(name)
    for end in range(len(chunks) + 1):
        llm = Fallback(Leg(chunks[:end]), Leg(["other"]), max_attempts=1, on_partial="restart")
        passed = list(llm.stream(lambda leg: leg.client)) == chunks[:end]
        assert passed == (s.answer(sample.url, b"".join(sample.pieces[:end])).outcome == "ok"), end


@pytest.mark.parametrize("split", [None, 3])
def test_a_done_mark_does_not_hide_a_cut_from_the_sdk(primary, split):
    """The SDK stops reading at `[DONE]`. Alone it raises nothing; over a Fallback's client it does."""
    primary.default = Raw(
        b"".join([*s.named(*s.RESPONSE_EVENTS[:2]), DONE]), content_type="text/event-stream", split=split
    )
    llm = Fallback(Leg(), Leg())

    def read(client):
        with openai.OpenAI(base_url=primary.url, api_key=KEYS[0], http_client=client) as sdk:
            return list(sdk.responses.create(model="m", input="Hi", stream=True))

    with everycall.record() as run:
        assert len(read(http())) == 2
        with pytest.raises((openai.APIConnectionError, httpx.RemoteProtocolError)):
            read(llm.http_client(trust_env=False))
    assert [(each.outcome, each.error_type) for each in run.attempts] == [("error", "stream_cut")] * 2
    assert llm.state()["primary"]["health"] == "cooling"


def ask_with_its_sdk(exchange):
    """What the exchange's own SDK makes of its reply: one object, or a list of chunks."""
    kind = "text/event-stream" if exchange.stream else "application/json"
    reply = httpx.MockTransport(
        lambda _: httpx.Response(200, headers={"content-type": kind}, content=exchange.body)
    )
    with httpx.Client(transport=reply) as client:
        if exchange.api == "gemini.generate":
            events = (
                [event.data for event in sse.split(exchange.body)] if exchange.stream else [exchange.body]
            )
            make = GenerateContentResponse._from_response  # noqa: SLF001
            made = [make(response=json.loads(each), kwargs={}) for each in events]
            return made if exchange.stream else made[0]
        sdk = anthropic.Anthropic if exchange.api == "anthropic.messages" else openai.OpenAI
        sdk = sdk(base_url="http://127.0.0.1:1", api_key=KEYS[0], http_client=client)
        if exchange.api == "anthropic.messages":
            answer = sdk.messages.create(**s.ASK, max_tokens=9, stream=exchange.stream)
        elif exchange.api == "openai.responses":
            answer = sdk.responses.create(model="m", input="Hi", stream=exchange.stream)
        else:
            answer = sdk.chat.completions.create(**s.ASK, stream=exchange.stream)
        return list(answer) if exchange.stream else answer


@needs_anthropic
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("api", ["openai.chat", "openai.responses", "anthropic.messages", "gemini.generate"])
def test_recorded_answers_pass_as_sdk_objects(api):
    """No real answer is taken for a failure, and no stream passes that is cut to a third."""
    answers = [each for each in corpus.load(f"{api}.jsonl") if not each.expected["error"]]
    if not answers:
        pytest.skip("the recorded traffic in ../shared/wire is absent")
    for exchange in answers:
        # google-genai reads neither arrays nor numbered enums, and Bedrock's frames need another client.
        if exchange.body.startswith((b"\0", b"[")) or re.search(rb'Reason": *[0-9]', exchange.body):
            continue
        answer = ask_with_its_sdk(exchange)
        llm = Fallback(Leg(answer), Leg(["other"]), max_attempts=1, on_partial="restart")
        if not exchange.stream:
            assert llm.call(lambda leg: leg.client) is answer, exchange.id
            continue
        assert list(llm.stream(lambda leg: leg.client)) == answer, exchange.id
        llm = Fallback(Leg(answer[: len(answer) // 3]), Leg(["other"]), max_attempts=1, on_partial="restart")
        assert list(llm.stream(lambda leg: leg.client))[-1] == "other", exchange.id
