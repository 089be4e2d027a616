"""Gemini's Interactions, through google-genai: records, cut streams, fallback and injected faults."""

import json

import pytest
from google import genai

from everycall import Fallback, Leg
from everycall._records.attempts import Usage
from everycall._wire import conversation
from everycall.testing import inject
from tests.fallback.test_agreement import ASK, check_every_cut
from tests.support.provider import Raw
from tests.wire import samples as s
from tests.wire.api_checks import check_fallback_stream, check_injected_fault, each_fault, recorded, streamed

URL = "https://generativelanguage.googleapis.com/v1beta/interactions"
COUNTS = {
    "total_input_tokens": 10,
    "total_tool_use_tokens": 1,
    "total_output_tokens": 3,
    "total_thought_tokens": 4,
    "total_cached_tokens": 2,
}
HEAD = {"id": "i-1", "object": "interaction", "model": "m-1"}
END = {**HEAD, "status": "requires_action", "usage": COUNTS}
THOUGHT, TEXT = {"type": "text", "text": "Hm."}, {"type": "text", "text": s.TEXT}
SEARCH = {"type": "google_search_call", "id": "s-1", "arguments": {"queries": ["Oslo"]}}
FIND = {"type": "function_call", "id": "c-1", "name": "find", "arguments": s.ARGUMENTS}
STEPS = [
    {"type": "user_input", "content": [{"type": "text", "text": "Hi"}]},
    {"type": "thought", "summary": [THOUGHT]},
    SEARCH,
    {"type": "google_search_result", "call_id": "s-1", "result": []},
    {"type": "model_output", "content": [TEXT]},
    FIND,
]


def step(index, start, *deltas):
    return [
        {"event_type": "step.start", "index": index, "step": start},
        *({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas),
        {"event_type": "step.stop", "index": index},
    ]


EVENTS = s.data(
    {"event_type": "interaction.created", "interaction": {**HEAD, "status": "in_progress"}},
    {"event_type": "interaction.status_update", "interaction_id": "i-1", "status": "in_progress"},
    *step(0, {"type": "thought"}, {"type": "thought_summary", "content": THOUGHT}),
    *step(1, {**SEARCH, "arguments": {}}, {"type": "google_search_call", "arguments": SEARCH["arguments"]}),
    *step(2, {"type": "model_output"}, TEXT),
    *step(
        3,
        {**FIND, "arguments": {}},
        *({"type": "arguments_delta", "arguments": piece} for piece in ('{"city"', ': "Oslo"}')),
    ),
    {"event_type": "interaction.completed", "interaction": END},
)
[FAILED] = s.data({"event_type": "error", "error": {"code": "api_error", "message": "It broke."}})


@pytest.fixture
def server(make_provider):
    return make_provider()


@pytest.fixture
def client(server):
    with genai.Client(api_key="test-key-0123456789", http_options={"base_url": server.url}) as client:
        # The SDK makes this on first use, with its retries. Fallback's copy must not share it.
        assert client.interactions
        yield client


def create(client, stream=True, **options):
    return client.interactions.create(model="m", input="Hi", stream=stream, **options)


@pytest.mark.parametrize("stream", [False, True])
def test_an_interaction_is_recorded_whole(server, client, stream):
    server.default = streamed(EVENTS) if stream else Raw(s.encode({**END, "steps": STEPS}))
    options = {
        "system_instruction": "Be brief.",
        "tools": [{"type": "function", "name": "find"}, {"type": "google_search"}],
        "generation_config": {"max_output_tokens": 9, "seed": 5},
        "response_format": {"type": "text", "schema": {"type": "object"}},
        "previous_interaction_id": "i-0",
    }
    attempt = recorded(lambda: list(create(client, stream, **options)))
    assert (attempt.api, attempt.outcome, attempt.finish_reason) == (
        "gemini.interactions",
        "ok",
        "tool_calls",
    )
    assert (attempt.text, attempt.reasoning, attempt.response_id) == (s.TEXT, "Hm.", "i-1")
    assert [
        [(call.id, call.name, json.loads(call.arguments)) for call in calls]
        for calls in (attempt.tool_calls, attempt.server_tool_calls)
    ] == [[("c-1", "find", s.ARGUMENTS)], [("s-1", "google_search", SEARCH["arguments"])]]
    assert (attempt.usage, attempt.max_tokens) == (Usage(11, 7, 2, None, 4), 9)
    said = conversation.read(attempt)
    assert [message.text for message in (said.system, *said.messages)] == ["Be brief.", "Hi"]
    assert [(tool.name, tool.by_provider) for tool in said.tools] == [
        ("find", False),
        ("google_search", True),
    ]
    assert (said.settings.continues, said.settings.output_format.schema) == ("i-0", '{"type": "object"}')


def test_what_bears_on_the_price():
    usage = {
        **COUNTS,
        "output_tokens_by_modality": [{"modality": "image", "tokens": 2}, {"modality": "text", "tokens": 1}],
        "grounding_tool_count": [{"type": "google_search", "count": 3}],
    }
    billing = s.answer(URL, {**END, "usage": usage, "service_tier": "flex"}).billing
    assert dict(billing.units) == {"output_image_tokens": 2, "web_searches": 3}
    assert dict(billing.context) == {"service_tier": "flex"}


def test_a_cut_stream_keeps_its_counts_so_far():
    [counted] = s.data({"event_type": "step.delta", "delta": TEXT, "metadata": {"total_usage": COUNTS}})
    answer = s.answer(URL, EVENTS[0] + counted)
    assert (answer.error_type, answer.usage) == ("stream_cut", Usage(11, 7, 2, None, 4))


def test_the_first_versions_format():
    plain = s.answer(URL, {**END, "outputs": [TEXT, FIND]})
    events = s.data(
        *(
            {"event_type": "content.delta", "index": index, "delta": it}
            for index, it in enumerate([TEXT, FIND])
        ),
        {"event_type": "interaction.complete", "interaction": END},
    )
    assert s.answer(URL, b"".join(events)) == plain
    assert (plain.text, plain.tool_calls[0].name) == (s.TEXT, "find")


@pytest.mark.parametrize("read_size", [None, 7])
def test_the_record_and_fallback_agree(read_size):
    """Only the whole stream passes."""
    assert check_every_cut(URL, ASK, EVENTS, read_size) == [False] * len(EVENTS) + [True]
    assert not any(check_every_cut(URL, ASK, [*EVENTS[:4], FAILED], read_size))
    assert s.answer(URL, b"".join([*EVENTS[:-1], *s.data(b"[DONE]")])).error_type == "stream_cut"
    assert s.answer(URL, EVENTS[0] + FAILED).error_type == "api_error"


def test_fallback_over_the_sdks_streams(server, client):
    early = [streamed(EVENTS[:3]), streamed([EVENTS[0], FAILED]), Raw(b"{}", status=503)]
    check_fallback_stream(server, client, create, streamed(EVENTS), early, streamed(EVENTS[:-1]))


@pytest.mark.parametrize("errors", [None, [{"code": "api_error", "message": "It broke."}]])
def test_a_failed_status_is_an_error(server, client, errors):
    failed = s.encode({**HEAD, "status": "failed", "errors": errors})
    assert s.answer(URL, failed).error_type == ("api_error" if errors else "interaction_failed")
    server.script(Raw(failed), Raw(s.encode({**HEAD, "status": "in_progress"})))
    answer = Fallback(Leg(client), Leg(client), backoff_seconds=0).call(lambda leg: create(leg.client, False))
    assert (answer.status, server.count) == ("in_progress", 2)


@pytest.mark.parametrize("stream", [False, True])
@each_fault
def test_injected_errors(client, fault, requests, stream):
    check_injected_fault(client, lambda client: create(client, stream), fault, requests, stream)


def test_an_injected_cut_gives_text_first(client):
    with inject("cut_stream"):
        events = create(client)
        assert [next(events) for _ in range(3)][-1].delta.text == "This answer is cut sh"
    with pytest.raises(Exception, match="peer closed"):
        next(events)
