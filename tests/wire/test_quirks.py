"""What each vendor does differently."""

import json

import pytest

from everycall._records.attempts import ToolCall, Usage
from everycall._wire.parsed import Billing, ModelUsage
from tests.wire import samples as s
from tests.wire.samples import (
    CHAT,
    MESSAGES,
    RESPONSES,
    answer,
    candidate,
    chunk,
    completion,
    data,
    named,
    tool,
)

GEMINI = f"{s.GEMINI}:generateContent"
CONVERSE = f"{s.BEDROCK}/converse"
COUNTS = {"prompt_tokens": 7, "completion_tokens": 2}


def stream(*chunks):
    return answer(CHAT, b"".join(data(*chunks, b"[DONE]")))


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, Usage(0, 0)),
        ({**COUNTS, "cached_tokens": 3}, Usage(7, 2, 3)),
        ({**COUNTS, "num_cached_tokens": 3}, Usage(7, 2, 3)),
        ({**COUNTS, "prompt_cache_hit_tokens": 0}, Usage(7, 2, 0)),
        (
            {**COUNTS, "prompt_tokens_details": {"cached_tokens": 163, "cache_write_tokens": 1}},
            Usage(7, 2, 163, 1),
        ),
        ({**COUNTS, "total_tokens": 100}, Usage(7, 2)),
        (
            {**COUNTS, "total_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 1}},
            Usage(7, 2, None, None, 1),
        ),
        (
            {**COUNTS, "total_tokens": 14, "completion_tokens_details": {"reasoning_tokens": 5}},
            Usage(7, 7, None, None, 5),
        ),
        ({"prompt_tokens": "7", "completion_tokens": 2.0}, Usage(7, 2)),
        *(
            ({**COUNTS, "prompt_tokens": odd}, Usage(None, 2))
            for odd in (True, -1, 2**63, 1.5, "x", [], float("nan"))
        ),
    ],
)
def test_chat_usage(counts, usage):
    """Counts are read wherever a vendor puts them, and one that is not sane costs only itself."""
    assert answer(CHAT, completion(usage=counts)).usage == usage


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk(finish="stop", x_groq={"usage": COUNTS})],
        [chunk(usage={"prompt_tokens": 7, "completion_tokens": 1}), chunk(finish="stop", usage=COUNTS)],
        [{"model": "", "choices": []}, chunk(usage=COUNTS), {"choices": [], "usage": None, "moderation": {}}],
    ],
)
def test_streamed_usage(chunks):
    """The last usage and model that are not empty stand."""
    reply = stream(*chunks)
    assert (reply.usage, reply.response_model) == (Usage(7, 2), "m-1")


def test_text_is_the_first_choice_without_thinking():
    """Reasoning, refusals, other choices and Perplexity's cumulative message are not text."""
    parts = [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "a"}]
    reply = stream(
        chunk({"content": parts, "reasoning_content": "hm", "refusal": "no", "function_call": {"name": ""}}),
        {"choices": [{"index": 1, "delta": {"content": "x"}, "finish_reason": "length"}]},
        {"choices": [{"delta": {"content": "b"}, "message": {"content": "ab"}, "finish_reason": "eos"}]},
    )
    assert (reply.text, reply.tool_calls, reply.finish_reason) == ("ab", (), "stop")


@pytest.mark.parametrize(
    ("deltas", "calls"),
    [
        ([tool("{}", "a", id="1"), tool("{", "b", id="2"), tool("}")], [("1", "a", "{}"), ("2", "b", "{}")]),
        (
            [tool("1", "a", id="1", index=0), tool("2", "a", id="2", index=0)],
            [("1", "a", "1"), ("2", "a", "2")],
        ),
        ([tool("1", "a", id=""), tool("2", "a", id="")], [(None, "a", "1"), (None, "a", "2")]),
        (
            [tool("1", "a", id="", index=0), tool("2", "b", id="", index=0)],
            [(None, "a", "1"), (None, "b", "2")],
        ),
        (
            [tool("[", "a", index=0), tool("{", "b", index=1), tool("]", "a", index=0), tool("}", index=1)],
            [(None, "a", "[]"), (None, "b", "{}")],
        ),
        ([tool("", "get_", id="1", index=0), tool("", "it", index=0)], [("1", "get_it", "{}")]),
        ([tool({"x": 1}, "a")], [(None, "a", '{"x":1}')]),
        ([{"function_call": {"name": "a"}}, {"function_call": {"arguments": "1"}}], [(None, "a", "1")]),
        (
            [{"tool_calls": [{"custom": piece}]} for piece in ({"name": "a", "input": 'x"'}, {"input": "y"})],
            [(None, "a", '"x\\"y"')],
        ),
    ],
)
def test_streamed_tool_calls(deltas, calls):
    """Calls are told apart without an index or an id, and make the finish `tool_calls`."""
    reply = stream(*map(chunk, deltas), chunk(finish="stop"))
    assert reply.tool_calls == tuple(ToolCall(*call) for call in calls)
    assert (reply.finish_reason, reply.provider_finish_reason) == ("tool_calls", "stop")


@pytest.mark.parametrize(
    ("url", "body", "finish", "provider_finish"),
    [
        (CHAT, {"choices": [{"finish_reason": "content_filter"}]}, "content_filter", "content_filter"),
        (CHAT, completion(tool("{", "a"), "length"), "length", "length"),
        (CHAT, completion(finish=""), None, None),
        (RESPONSES, {"status": "queued", "output": []}, None, "queued"),
        (
            RESPONSES,
            {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "length",
            "max_output_tokens",
        ),
        (MESSAGES, {"content": [], "stop_reason": "refusal"}, "content_filter", "refusal"),
        (MESSAGES, {"content": [], "stop_reason": "pause_turn"}, "other", "pause_turn"),
        (GEMINI, candidate(finish=2), "length", "MAX_TOKENS"),
        (
            GEMINI,
            candidate({"functionCall": {"name": "f"}}, finish="UNEXPECTED_TOOL_CALL"),
            "other",
            "UNEXPECTED_TOOL_CALL",
        ),
        (GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}, "content_filter", "OTHER"),
        (CONVERSE, {"stopReason": "guardrail_intervened"}, "content_filter", "guardrail_intervened"),
    ],
)
def test_finish_reasons(url, body, finish, provider_finish):
    """A reply that stopped for any reason is ok, with that reason in our words and the provider's."""
    reply = answer(url, body)
    assert (reply.outcome, reply.incomplete, reply.usage) == ("ok", None, None)
    assert (reply.finish_reason, reply.provider_finish_reason) == (finish, provider_finish)


def test_responses_client_tools():
    """Only the items that the client must run are tool calls, each with JSON for arguments."""
    output = [
        {"type": "web_search_call", "action": {}},
        {"type": "tool_search_call", "execution": "server", "arguments": {}},
        {"type": "shell_call", "environment": {"type": "container_reference"}, "action": {}},
        {"type": "tool_search_call", "call_id": "1", "execution": "client", "arguments": {"q": 1}},
        {"type": "custom_tool_call", "call_id": "2", "name": "sql", "input": "SELECT 1"},
        {"type": "shell_call", "call_id": "3", "action": {"commands": []}},
    ]
    calls = answer(RESPONSES, {"status": "completed", "output": output}).tool_calls
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [
        ("tool_search", {"q": 1}),
        ("sql", "SELECT 1"),
        ("shell", {"commands": []}),
    ]


def test_responses_last_event_without_output():
    """The deltas stand where a server leaves the last event's output empty."""
    last = {"type": "response.completed", "response": {**s.RESPONSE, "output": []}}
    streamed = [item for item in s.RESPONSE["output"] if item["type"] in ("message", "function_call")]
    whole = answer(RESPONSES, {**s.RESPONSE, "output": streamed})
    assert answer(RESPONSES, b"".join(named(*s.RESPONSE_EVENTS[:-1], last))) == whole


def test_anthropic_counts_replace():
    """A stream's later counts replace the earlier, field by field."""
    delta = {
        "type": "message_delta",
        "delta": {},
        "usage": {"input_tokens": 1591, "cache_read_input_tokens": None},
    }
    reply = answer(MESSAGES, b"".join(named(s.MESSAGE_EVENTS[0], delta)))
    assert reply.usage == Usage(2491, 1, 900)


def test_anthropic_iterations():
    """Compaction counts as the call's own tokens; an advisor's are another model's, and only priced."""
    counts = {"input_tokens": 10, "output_tokens": 5}
    iterations = [
        {**counts, "type": kind, "model": "big"} for kind in ("message", "compaction", "advisor_message")
    ]
    reply = answer(MESSAGES, {"content": [], "usage": {**counts, "iterations": iterations}})
    assert (reply.usage, reply.billing) == (
        Usage(20, 10),
        Billing(other_models=(ModelUsage("big", Usage(10, 5)),)),
    )


def test_gemini_counts():
    """Output has the thoughts, and input the tool-use prompt."""
    counts = {"promptTokenCount": 8, "toolUsePromptTokenCount": 2, "thoughtsTokenCount": 100}
    assert answer(GEMINI, candidate(usageMetadata=counts)).usage == Usage(10, 100, reasoning_tokens=100)
    counts["candidatesTokenCount"] = 20
    assert answer(GEMINI, candidate(usageMetadata=counts)).usage == Usage(10, 120, reasoning_tokens=100)


def test_gemini_partial_arguments():
    """Arguments streamed by JSON path are put together."""
    leaves = [
        ("$.a[0].b", "stringValue", "x"),
        ("$.a[0].b", "stringValue", "y"),
        ("$['c d']", "numberValue", 1),
    ]
    calls = [
        {"name": "f"},
        *({"partialArgs": [{"jsonPath": path, kind: value}]} for path, kind, value in leaves),
    ]
    reply = answer(GEMINI, b"".join(data(*(candidate({"functionCall": call}) for call in calls))))
    assert [json.loads(call.arguments) for call in reply.tool_calls] == [{"a": [{"b": "xy"}], "c d": 1}]


HOUR = Billing(units=(("cache_write_1h_tokens", 5),))


@pytest.mark.parametrize(
    ("url", "body", "billing"),
    [
        (CHAT, completion(usage=COUNTS, service_tier="default"), None),
        (CHAT, completion(usage=COUNTS, service_tier="flex"), Billing((("service_tier", "flex"),))),
        (GEMINI, {"usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 9}}, Billing(no_output=True)),
        (MESSAGES, {"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 5}}}, HOUR),
        (CONVERSE, {"usage": {"cacheDetails": [{"ttl": "1h", "inputTokens": 5}]}}, HOUR),
        (
            GEMINI,
            {
                "usageMetadata": {
                    "promptTokenCount": 1,
                    "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 5}],
                }
            },
            Billing(units=(("output_image_tokens", 5),)),
        ),
    ],
)
def test_billing(url, body, billing):
    """What changes a reply's price is passed on."""
    assert answer(url, body).billing == billing


TOKENS = {"input_tokens": 7, "output_tokens": 2}
INTERACTION = {"usage": {"total_input_tokens": 7, "total_output_tokens": 1, "total_thought_tokens": 1}}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 2}}


@pytest.mark.parametrize(
    ("path", "body", "usage"),
    [
        ("/v1/embeddings", {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7}}, Usage(7)),
        ("/v1/embeddings", {"data": [{"embedding": "AAAA"}], "usage": {"total_tokens": 7}}, Usage(7)),
        ("/v1/completions", {"choices": [{"text": "a"}], "usage": COUNTS}, Usage(7, 2)),
        ("/v1/completions", b"".join(data({"usage": COUNTS}, b"[DONE]")), Usage(7, 2)),
        ("/v1/images/generations", {"data": [], "usage": TOKENS}, Usage(7, 2)),
        ("/v1/audio/transcriptions", data({"type": "transcript.text.done", "usage": TOKENS})[0], Usage(7, 2)),
        ("/v1/audio/transcriptions", {"text": "a", "usage": {"type": "duration", "seconds": 3}}, None),
        ("/v1/audio/speech", b"\0\0\xff\xfb" * 99, None),
        ("/v1beta/interactions", INTERACTION, Usage(7, 2, reasoning_tokens=1)),
        ("/v1beta/interactions", data({"interaction": INTERACTION})[0], Usage(7, 2, reasoning_tokens=1)),
        (
            "/publishers/g/models/e:predict",
            {"predictions": [{"embeddings": {"statistics": {"token_count": 7}}}]},
            Usage(7),
        ),
        ("/model/a.b/invoke-with-response-stream", b"".join(s.invoke_frames({"a": 1}, METRICS)), Usage(7, 2)),
        ("/api/chat", b'{"done":false}\n{"done":true,"prompt_eval_count":7,"eval_count":2}\n', Usage(7, 2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_embeddings_and_other_endpoints(path, body, usage):
    """The remaining endpoints give their usage where its shape is known."""
    asked = {"input": "a"} if "embeddings" in path else {"input": "a", "prompt": "a"}
    reply = answer(None, body, request=s.ask("http://h" + path, s.ASK | asked))
    assert (reply.outcome, reply.incomplete, reply.usage, reply.text) == ("ok", None, usage, None)


def test_invoke_model_headers():
    """InvokeModel's usage is in its headers, whatever the model's own format."""
    headers = {"x-amzn-bedrock-input-token-count": "7", "x-amzn-bedrock-output-token-count": "2"}
    assert answer("http://h/model/meta.llama/invoke", {"generation": "a"}, headers=headers).usage == Usage(
        7, 2
    )
