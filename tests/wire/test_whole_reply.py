"""Reasoning, refusals, the provider's own tools, further choices and the reply's id, on each API."""

import json

import pytest

from everycall import Fallback, Leg
from everycall._records.attempts import Choice, ToolCall, Usage
from tests.support.corpus import each_further_exchange
from tests.wire import samples as s
from tests.wire.samples import CHAT, MESSAGES, RESPONSES, answer, candidate, chunk, completion, data, named
from tests.wire.test_corpus import read

GEMINI, GEMINI_STREAM = f"{s.GEMINI}:generateContent", f"{s.GEMINI}:streamGenerateContent?alt=sse"
CONVERSE, CONVERSE_STREAM = f"{s.BEDROCK}/converse", f"{s.BEDROCK}/converse-stream"


def chat_stream(*chunks):
    return answer(CHAT, b"".join(data(*chunks, b"[DONE]")))


def stream(url, pieces):
    return answer(url, b"".join(pieces))


def calls(found):
    return [(call.name, json.loads(call.arguments)) for call in found]


def nth(index, delta=None, finish=None, **fields):
    return {"choices": [{"index": index, "delta": delta or {}, "finish_reason": finish, **fields}]}


@each_further_exchange("reasoning", "refusal", "server_tools")
def test_recorded_replies(exchange):
    """Each gives its expected values, and its id where the API has one."""
    exchange.check_whole_reply(reply := read(exchange))
    assert reply.response_id or exchange.api == "bedrock.converse"


@pytest.mark.parametrize(
    "dialect",
    [
        lambda text: {"reasoning_content": text},
        lambda text: {"reasoning": text, "content": ""},
        lambda text: {"reasoning_text": text},
        lambda text: {"reasoning": text, "reasoning_content": text},
        lambda text: {"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "text": text}]},
        lambda text: {"reasoning_details": [{"summary": text}, {"type": "reasoning.encrypted", "data": "x"}]},
        lambda text: {"thinking_blocks": [{"type": "thinking", "thinking": text, "signature": "x"}]},
        lambda text: {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]},
        lambda text: {"content": [{"type": "thinking", "thinking": text}]},
        lambda text: {"content": [{"type": "reasoning", "summary": [{"text": text}]}]},
    ],
)
def test_chat_reasoning(dialect):
    """Each dialect gives the reasoning once, and none of it as text."""
    streamed = chat_stream(chunk(dialect("Let me")), chunk(dialect(" see.")), chunk(finish="length"))
    for reply in (answer(CHAT, completion(dialect("Let me see."))), streamed):
        assert (reply.outcome, reply.reasoning, reply.text) == ("ok", "Let me see.", None)


def test_reasoning_that_a_gateway_repeats_at_the_end_counts_once():
    """LiteLLM closes the deltas with the whole signed block."""
    whole = {"thinking_blocks": [{"thinking": "Hm.", "signature": "x"}]}
    assert chat_stream(chunk({"reasoning_content": "Hm."}), chunk(whole, "stop")).reasoning == "Hm."


def test_responses_reasoning():
    """Summaries are paragraphs, and a stream that is cut keeps what had come."""
    item = {"type": "reasoning", "summary": [{"text": "One."}, {"text": "Two."}], "encrypted_content": "x"}
    events = [{"type": "response.created", "response": {"id": "resp_1", "status": "in_progress"}}]
    for at, part in enumerate(item["summary"]):
        events.append({"type": "response.reasoning_summary_part.added", "summary_index": at})
        events.append({"type": "response.reasoning_summary_text.delta", "delta": part["text"]})
    response = {"id": "resp_1", "status": "completed", "output": [item]}
    done = [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    streams = (events, events + done, events[:1] + done[:1])
    for reply in (answer(RESPONSES, response), *(stream(RESPONSES, named(*each)) for each in streams)):
        assert (reply.response_id, reply.reasoning) == ("resp_1", "One.\n\nTwo.")


def test_reasoning_on_the_other_apis():
    """Signatures and redacted blocks are left out."""
    blocks = [{"type": "redacted_thinking", "data": "x"}, {"type": "thinking", "thinking": "hm"}]
    deltas = [{"thinking": "h"}, {"thinking": "m"}, {"signature": "x"}]
    thoughts = [{"reasoningText": {"text": "hm", "signature": "x"}}, {"redactedContent": "eA=="}]
    pieces = [{"text": "h"}, {"text": "m"}, {"signature": "x"}]
    replies = [
        answer(MESSAGES, {**s.MESSAGE, "content": blocks}),
        stream(MESSAGES, named(*({"type": "content_block_delta", "delta": each} for each in deltas))),
        answer(GEMINI, s.GENERATED),
        stream(GEMINI_STREAM, data(*s.GENERATED_EVENTS)),
        answer(CONVERSE, {"output": {"message": {"content": [{"reasoningContent": t} for t in thoughts]}}}),
        stream(
            CONVERSE_STREAM,
            s.frames(*(("contentBlockDelta", {"delta": {"reasoningContent": each}}) for each in pieces)),
        ),
    ]
    assert [reply.reasoning for reply in replies] == ["hm"] * len(replies)


def test_refusals():
    """A refusal is an answer of its own kind, apart from the text."""
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "No way."}]}
    deltas = [{"type": "response.refusal.delta", "delta": text} for text in ("No", " way.")]
    stop = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": "No way."}}
    for reply in (
        answer(CHAT, completion({"content": None, "refusal": "No way."})),
        answer(CHAT, completion(item)),
        chat_stream(chunk({"refusal": "No"}), chunk({"refusal": " way."}), chunk(finish="stop")),
        answer(RESPONSES, {"status": "completed", "output": [item]}),
        stream(RESPONSES, named(*deltas, {"type": "response.completed", "response": {"output": []}})),
        answer(MESSAGES, {"content": [], **stop}),
        stream(MESSAGES, named({"type": "message_delta", "delta": stop}, {"type": "message_stop"})),
    ):
        found = (reply.outcome, reply.text, reply.refusal, reply.finish_reason)
        assert found == ("ok", None, "No way.", "content_filter")
    ordinary = answer(CHAT, completion({"content": "Yes.", "refusal": ""}))
    assert (ordinary.refusal, ordinary.finish_reason) == (None, "stop")


def test_responses_server_tools():
    """Each is listed once, without its results, and leaves the client nothing to do."""
    output = [
        {"type": "mcp_list_tools", "id": "0", "tools": []},
        {"type": "web_search_call", "id": "1", "action": {"query": "q"}},
        {"type": "file_search_call", "id": "2", "queries": ["q"], "results": [{"text": "found"}]},
        {"type": "code_interpreter_call", "id": "3", "code": "1+1", "outputs": [{"logs": "2"}]},
        {"type": "mcp_call", "id": "4", "name": "roll", "arguments": '{"sides":6}', "output": "4"},
        {"type": "image_generation_call", "id": "5", "action": "edit", "revised_prompt": "A cat"},
        {"type": "shell_call", "id": "6", "action": {}, "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "id": "7"},
    ]
    response = {"status": "completed", "output": output}
    events = [
        {"type": f"response.output_item.{stage}", "output_index": at, "item": item}
        for at, item in enumerate(output)
        for stage in ("added", "done")
    ]
    whole = stream(RESPONSES, named(*events, {"type": "response.completed", "response": response}))
    for reply in (answer(RESPONSES, response), whole, stream(RESPONSES, named(*events))):
        assert calls(reply.server_tool_calls) == [
            ("web_search", {"query": "q"}),
            ("file_search", {"queries": ["q"]}),
            ("code_interpreter", {"code": "1+1"}),
            ("roll", {"sides": 6}),
            ("image_generation", {"revised_prompt": "A cat"}),
            ("shell", {}),
        ]
        assert reply.tool_calls == ()
    assert whole.finish_reason == "stop"


def test_server_tools_on_the_other_apis():
    """Streamed arguments are joined, and Groq's second mention of a call is the same call."""
    ran = {"index": 0, "type": "find", "arguments": '{"q":1}'}
    use = {"toolUseId": "s1", "name": "find", "type": "server_tool_use"}
    converse_events = (
        ("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": use}}),
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"toolUse": {"input": '{"q":1}'}}}),
    )
    for reply in (
        answer(CHAT, completion({"executed_tools": [ran]})),
        chat_stream(chunk({"executed_tools": [ran]}), chunk({"executed_tools": [{**ran, "output": "x"}]})),
        answer(MESSAGES, {"content": [{"type": "mcp_tool_use", "name": "find", "input": {"q": 1}}]}),
        stream(MESSAGES, named(*s.MESSAGE_EVENTS)),
        answer(GEMINI, candidate({"toolCall": {"toolType": "find", "args": {"q": 1}}}, {"toolResponse": {}})),
        answer(CONVERSE, {"output": {"message": {"content": [{"toolUse": {**use, "input": {"q": 1}}}]}}}),
        stream(CONVERSE_STREAM, s.frames(*converse_events)),
    ):
        assert calls(reply.server_tool_calls) == [("find", {"q": 1})]
    code = {"language": "PYTHON", "code": "1+1"}
    reply = answer(GEMINI, candidate({"executableCode": code}, {"codeExecutionResult": {"output": "2"}}))
    assert calls(reply.server_tool_calls) == [("code_execution", code)]


def test_every_chat_choice():
    """Choices come in order of their index, and their tool calls do not mix."""
    messages = [
        {"content": "A"},
        {"reasoning": "Hm", **s.tool("{}", "f", id="c", index=0)},
        {"refusal": "No"},
    ]
    choices = [{"index": at, "message": each, "finish_reason": "stop"} for at, each in enumerate(messages)]
    streamed = chat_stream(
        *(nth(at, messages[at]) for at in (2, 0, 1)), *(nth(at, {}, "stop") for at in range(3))
    )
    for reply in (answer(CHAT, {"choices": choices[::-1]}), streamed):
        assert (reply.text, reply.tool_calls, reply.finish_reason) == ("A", (), "stop")
        assert reply.other_choices == (
            Choice(reasoning="Hm", tool_calls=(ToolCall("c", "f", "{}"),), finish_reason="tool_calls"),
            Choice(refusal="No", finish_reason="content_filter"),
        )


def test_every_gemini_candidate():
    """A stream is whole only once each candidate has finished."""
    first = {"content": {"parts": [{"text": "A"}]}, "finishReason": "STOP"}
    second = {"index": 1, "content": {"parts": [{"text": "B"}]}}
    events = [{"candidates": [second, first]}, {"candidates": [{**second, "finishReason": "MAX_TOKENS"}]}]
    reply = stream(GEMINI_STREAM, data(*events))
    assert (reply.outcome, reply.text) == ("ok", "A")
    assert reply.other_choices == (Choice(text="BB", finish_reason="length"),)
    assert stream(GEMINI_STREAM, data(events[0])).error_type == "stream_cut"
    in_turn = [{"candidates": [first]}, events[1]]
    assert list(Fallback(Leg(), Leg()).stream(lambda _: in_turn)) == in_turn


def test_response_ids():
    """Azure opens a stream with a chunk whose id is empty."""
    start = {"type": "message_start", "message": {"id": "r1"}}
    for reply in (
        answer(CHAT, completion(id="r1")),
        chat_stream({"id": "", "choices": []}, chunk({"content": "A"}, "stop", id="r1")),
        answer(MESSAGES, {**s.MESSAGE, "id": "r1"}),
        stream(MESSAGES, named(start)),
        answer(GEMINI, {**s.GENERATED, "responseId": "r1"}),
        answer(s.EMBEDDINGS, {"id": "r1", "data": []}),
    ):
        assert reply.response_id == "r1"


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        (['{"city"', '{"city": "Os', '{"city": "Oslo"}'], '{"city": "Oslo"}'),
        (['{"city"', ': "Oslo"}', '{"city": "Oslo"}'], '{"city": "Oslo"}'),
        (["{}", '{"city"', ': "Oslo"}'], '{"city": "Oslo"}'),
        (['{"a":', '{"a":1}', "}"], '{"a":{"a":1}}'),
        (['{"a":', '"cut'], '{"a":"cut'),
    ],
)
def test_resent_arguments(pieces, arguments):
    """What is resent counts once, and pieces that join to valid JSON stay joined."""
    item = {"type": "function_call", "name": "f"}
    responses = [{"type": "response.output_item.added", "item": item}]
    responses += [{"type": "response.function_call_arguments.delta", "delta": each} for each in pieces]
    messages = [{"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f"}}]
    messages += [{"type": "content_block_delta", "delta": {"partial_json": each}} for each in pieces]
    converse = [("contentBlockStart", {"start": {"toolUse": {"name": "f"}}})]
    converse += [("contentBlockDelta", {"delta": {"toolUse": {"input": each}}}) for each in pieces]
    for reply in (
        chat_stream(*(chunk(s.tool(each, "f", id="c", index=0)) for each in pieces)),
        stream(RESPONSES, named(*responses)),
        stream(MESSAGES, named(*messages)),
        stream(CONVERSE_STREAM, s.frames(*converse)),
    ):
        assert [call.arguments for call in reply.tool_calls] == [arguments]


def test_usage_inside_the_choices():
    """Choices share the prompt and add their outputs, unless the reply gives a total."""
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    first, second = (nth(at, {"content": "A"}, "stop", usage=usage) for at in (0, 1))
    assert chat_stream(first).usage == Usage(11, 7)
    assert chat_stream(first, second).usage == Usage(11, 14)
    total = {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 15}}
    assert chat_stream(first, second, total).usage == Usage(11, 15)


def test_a_placeholder_erases_no_count():
    """A later 0 for a whole side of the usage leaves the earlier count."""
    counts = [(1000, 1), (0, 300), (0, 0)]
    openai = [{"input_tokens": given, "output_tokens": made} for given, made in counts]
    gemini = [{"promptTokenCount": given, "candidatesTokenCount": made} for given, made in counts]
    converse = [{"inputTokens": given, "outputTokens": made} for given, made in counts]
    start = {"type": "message_start", "message": {"usage": openai[0]}}
    for reply in (
        chat_stream(*(chunk(usage=each) for each in openai)),
        stream(
            RESPONSES, named(*({"type": "response.in_progress", "response": {"usage": u}} for u in openai))
        ),
        stream(MESSAGES, named(start, {"type": "message_delta", "delta": {}, "usage": openai[1]})),
        stream(GEMINI_STREAM, data(*(candidate(usageMetadata=each) for each in gemini))),
        stream(CONVERSE_STREAM, s.frames(*(("metadata", {"usage": each}) for each in converse))),
    ):
        assert reply.usage == Usage(1000, 300)


@pytest.mark.parametrize(
    ("url", "body", "error_type"),
    [
        (CHAT, completion(finish="network_error"), "network_error"),
        (CHAT, completion(finish="insufficient_system_resource"), "insufficient_system_resource"),
        (CHAT, completion(finish="function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (MESSAGES, {**s.MESSAGE, "stop_reason": "schema_enforcement_failed"}, "schema_enforcement_failed"),
        (GEMINI, candidate(finish="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (GEMINI, candidate(finish="UNEXPECTED_TOOL_CALL"), "UNEXPECTED_TOOL_CALL"),
        (GEMINI, candidate({"functionCall": {"name": "f"}}, finish="UNEXPECTED_TOOL_CALL"), None),
        (GEMINI, candidate(finish="SAFETY"), None),
        (CONVERSE, {"output": {}, "stopReason": "malformed_model_output"}, "malformed_model_output"),
        (CONVERSE, {**s.CONVERSED, "stopReason": "malformed_tool_use"}, None),
    ],
)
def test_failures_told_as_a_finish_reason(url, body, error_type):
    """Where only the model's output went wrong, a usable tool call still makes an answer."""
    reply = answer(url, body)
    assert (reply.outcome, reply.error_type) == ("error" if error_type else "ok", error_type)
