"""Cohere's chat and embeddings, through its SDK: records, prices, cut streams, fallback and faults."""

import json

import cohere
import httpx
import pytest

import everycall
from everycall import Fallback, Leg
from everycall._prices import Prices
from everycall._records.attempts import Usage
from everycall._records.conversation import ToolResult, ToolUse
from everycall._wire import conversation
from everycall.testing import inject
from tests.fallback.test_agreement import check_every_cut
from tests.support.provider import Raw
from tests.wire import samples as s
from tests.wire.api_checks import check_fallback_stream, check_injected_fault, each_fault, recorded, streamed

KEY = "co-test-key-0123456789"
COUNTS = {
    "billed_units": {"input_tokens": 11, "output_tokens": 7},
    "tokens": {"input_tokens": 510, "output_tokens": 9},
    "cached_tokens": 448,
}
FUNCTION = {"name": "find", "arguments": json.dumps(s.ARGUMENTS)}
V2_REPLY = {
    "id": "r-1",
    "finish_reason": "TOOL_CALL",
    "message": {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": s.TEXT}],
        "tool_calls": [{"id": "c-1", "type": "function", "function": FUNCTION}],
    },
    "usage": COUNTS,
}
V1_CALLS = [{"name": "find", "parameters": s.ARGUMENTS}]
V1_REPLY = {
    "response_id": "r-1",
    "text": s.TEXT,
    "chat_history": [{"role": "CHATBOT", "message": s.TEXT}],
    "finish_reason": "COMPLETE",
    "tool_calls": V1_CALLS,
    "meta": COUNTS,
}


def v2_event(kind, **message):
    return {"type": kind, "index": 0, "delta": {"message": message}}


def v1_line(kind, **fields):
    return s.encode({"is_finished": kind == "stream-end", "event_type": kind, **fields}) + b"\n"


STREAMS = {
    "v2": s.named(
        {**v2_event("message-start", role="assistant", content=[], tool_plan="", tool_calls=[]), "id": "r-1"},
        v2_event("tool-plan-delta", tool_plan="Hm."),
        v2_event("content-start", content={"type": "text", "text": ""}),
        v2_event("content-delta", content={"text": s.TEXT}),
        v2_event("citation-start", citations={"text": "wörld"}),
        {"type": "content-end", "index": 0},
        v2_event("tool-call-start", tool_calls={"id": "c-1", "function": {"name": "find", "arguments": ""}}),
        v2_event("tool-call-delta", tool_calls={"function": {"arguments": FUNCTION["arguments"]}}),
        {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": COUNTS}},
    ),
    "v1": [
        v1_line("stream-start", generation_id="g-1"),
        v1_line("text-generation", text=s.TEXT),
        v1_line("tool-calls-chunk", tool_call_delta={"index": 0, "name": "find"}),
        v1_line("tool-calls-generation", tool_calls=V1_CALLS),
        v1_line("stream-end", finish_reason="COMPLETE", response=V1_REPLY),
    ],
}
FAILED = {
    "v2": s.named({"type": "message-end", "delta": {"finish_reason": "ERROR", "error": "it broke"}})[0],
    "v1": v1_line("stream-end", finish_reason="ERROR", response={"text": ""}),
}
REPLIES = {"v2": V2_REPLY, "v1": V1_REPLY}
ASKS = {"v2": s.ASK, "v1": {"model": "m", "message": "Hi"}}


@pytest.fixture(params=["v2", "v1"])
def version(request):
    return request.param


@pytest.fixture
def server(make_provider):
    return make_provider()


@pytest.fixture
def client(server, version):
    with (cohere.ClientV2 if version == "v2" else cohere.Client)(KEY, base_url=server.url) as client:
        yield client


def chat(client, stream=True, **options):
    ask = {**ASKS["v2" if isinstance(client, cohere.ClientV2) else "v1"], **options}
    return client.chat_stream(**ask) if stream else client.chat(**ask)


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_is_recorded_whole_and_priced_on_its_billed_units(server, client, version, stream):
    server.default = streamed(STREAMS[version]) if stream else Raw(s.encode(REPLIES[version]))
    with everycall.record(prices={"m": {"input": 1e6, "output": 2e6}}) as run:
        list(chat(client, stream, max_tokens=9))
    [attempt] = run.attempts
    assert (attempt.api, attempt.outcome, attempt.streaming) == ("cohere.chat", "ok", stream)
    assert (attempt.text, attempt.reasoning) == (s.TEXT, "Hm." if version == "v2" else None)
    assert [(call.name, json.loads(call.arguments)) for call in attempt.tool_calls] == [("find", s.ARGUMENTS)]
    assert (attempt.response_id, attempt.finish_reason, attempt.max_tokens) == ("r-1", "tool_calls", 9)
    assert (attempt.usage, attempt.cost_usd) == (Usage(510, 9, 448), 11 + 2 * 7)


@pytest.mark.parametrize("version", ["v1"])
def test_a_first_version_request_as_a_conversation(server, client):
    """None of its content stays in `params`. It needs no model."""
    server.default = Raw(s.encode(V1_REPLY))
    attempt = recorded(
        lambda: client.chat(
            message="Hi",
            preamble="Be brief.",
            chat_history=[{"role": "CHATBOT", "message": "Looking.", "tool_calls": V1_CALLS}],
            tool_results=[{"call": V1_CALLS[0], "outputs": [{"rain": True}]}],
            documents=[{"text": "A document."}],
            tools=[
                {"name": "find", "description": "Finds.", "parameter_definitions": {"city": {"type": "str"}}}
            ],
            p=0.5,
        )
    )
    said = conversation.read(attempt)
    assert (said.system.text, attempt.params, said.settings.sampling.top_p) == ("Be brief.", {"p": 0.5}, 0.5)
    assert [message.role for message in said.messages] == ["assistant", "user", "tool", "user"]
    call, result = said.messages[0].parts[1], said.messages[2].parts[0]
    assert [(type(part), part.name) for part in (call, result)] == [(ToolUse, "find"), (ToolResult, "find")]
    assert [(tool.name, json.loads(tool.schema)) for tool in said.tools] == [
        ("find", {"city": {"type": "str"}})
    ]


@pytest.mark.parametrize("read_size", [None, 1])
def test_the_record_and_fallback_agree(version, read_size):
    """Only the whole stream passes."""
    url, ask, pieces = (
        f"http://h/{version}/chat",
        s.encode({**ASKS[version], "stream": True}),
        STREAMS[version],
    )
    assert check_every_cut(url, ask, pieces, read_size) == [False] * len(pieces) + [True]
    assert not any(check_every_cut(url, ask, [*pieces[:2], FAILED[version]], read_size))
    for end in (1, 3):
        assert s.answer(url, b"".join(pieces[:end]), request=s.ask(url, ask)).error_type == "stream_cut"


def test_errors():
    url = "https://api.cohere.com/v2/chat"
    failed = s.answer(url, b"".join([*STREAMS["v2"][:4], FAILED["v2"]]))
    assert (failed.error_type, failed.error, failed.text) == ("stream_error", "it broke", s.TEXT)
    refused = s.answer(url, {"id": "1", "error_type": "TOO_MANY_TOKENS", "message": "No."}, status=400)
    assert (refused.error_type, refused.error) == ("TOO_MANY_TOKENS", "No.")


def test_fallback_over_the_sdks_streams(server, client, version):
    pieces = STREAMS[version]
    early = [streamed(pieces[:1]), streamed([pieces[0], FAILED[version]]), Raw(b"{}", status=503)]
    check_fallback_stream(server, client, chat, streamed(pieces), early, streamed(pieces[:-1]))


def test_fallback_retries_a_reply_whose_finish_reason_is_a_failure(server, client, version):
    server.default = Raw(s.encode(REPLIES[version]))
    server.script(Raw(s.encode({**REPLIES[version], "finish_reason": "ERROR"})))
    answer = Fallback(Leg(client), Leg(client), backoff_seconds=0).call(lambda leg: chat(leg.client, False))
    assert (answer.finish_reason, server.count) == (REPLIES[version]["finish_reason"], 2)


@pytest.mark.parametrize(
    ("status", "error", "requests"),
    [
        (429, {"message": "You are using a Trial key, which is limited to 1000 API calls / month."}, 1),
        (429, {"message": "You are using a Trial key, which is limited to 10 API calls / minute."}, 2),
        (404, {"message": "model 'm' not found, make sure the correct model ID was used."}, 1),
        (400, {"error_type": "TOO_MANY_TOKENS", "message": "size limit exceeded"}, 2),
    ],
    ids=["spent", "too fast", "no model", "too long"],
)
@pytest.mark.parametrize("version", ["v2"])
def test_two_calls_to_a_leg_that_refuses(server, client, status, error, requests):
    """An unusable leg is asked once. A busy one is retried, and an unsuitable one is asked each time."""
    server.default = Raw(s.encode(error), status=status)
    llm = Fallback(Leg(client), Leg(), backoff_seconds=0)
    assert [llm.call(lambda leg: leg.client and chat(leg.client, False)) for _ in range(2)] == [None, None]
    assert server.count == requests


async def test_fallback_turns_off_the_async_clients_retries(server):
    """It does so in a copy, and also in the parts that the client has made by then."""
    server.default = Raw(b"{}", status=503, headers={"retry-after-ms": "1"})
    async with cohere.AsyncClient(KEY, base_url=server.url) as client:
        with pytest.raises(cohere.ServiceUnavailableError):
            await client.v2.chat(**s.ASK)
        with pytest.raises(cohere.ServiceUnavailableError):
            await Fallback(Leg(client), Leg(client), max_attempts=1).acall(
                lambda leg: leg.client.v2.chat(**s.ASK)
            )
        assert server.count == 3 + 2
        with pytest.raises(cohere.ServiceUnavailableError):
            await client.v2.chat(**s.ASK)
    assert server.count == 3 + 2 + 3


@pytest.mark.parametrize("stream", [False, True])
@each_fault
def test_injected_errors(client, fault, requests, stream):
    check_injected_fault(client, lambda client: chat(client, stream), fault, requests, stream)


def test_an_injected_cut_gives_text_first(client):
    with inject("cut_stream"):
        events = chat(client)
        # Version 2 opens the block of text with an event of its own.
        opening = [next(events) for _ in range(3 if isinstance(client, cohere.ClientV2) else 2)]
        assert "This answer is cut sh" in repr(opening)
    with pytest.raises(httpx.RemoteProtocolError):
        next(events)


def test_embeddings(server, client):
    reply = {"id": "e-1", "response_type": "embeddings_by_type", "embeddings": {"float": [[0.5], [1.5]]}}
    server.default = Raw(
        s.encode({**reply, "texts": ["a", "b"], "meta": {"billed_units": {"input_tokens": 3}}})
    )
    with everycall.record(prices={"m": {"input": 1e6}}) as run:
        client.embed(model="m", texts=["a", "b"], input_type="search_query", embedding_types=["float"])
    [attempt] = run.attempts
    assert (attempt.api, attempt.messages, attempt.response_id) == ("cohere.embed", ["a", "b"], "e-1")
    assert (attempt.usage, attempt.cost_usd, attempt.text, attempt.incomplete) == (Usage(3), 3, None, None)


def test_embedded_images_are_not_priced_as_their_text():
    request = s.ask("https://api.cohere.com/v2/embed", {"model": "embed-v4.0", "inputs": [{"content": []}]})

    def cost(**images):
        body = {"embeddings": {}, "meta": {"billed_units": {"input_tokens": 3, **images}}}
        return Prices().cost(request, s.answer(None, body, request=request), 1.79e9)

    assert cost().usd > 0
    assert cost(image_tokens=500) is None
