"""Every API's requests, read into the one conversation model."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everycall._records.attempts import Attempt, Choice, Encoded, ToolCall
from everycall._records.conversation import (
    CacheMarker,
    Media,
    Message,
    OutputFormat,
    Reasoning,
    Refusal,
    Sampling,
    Settings,
    Text,
    Tool,
    ToolResult,
    ToolUse,
    Unknown,
)
from everycall._records.redaction import Redactor
from everycall._wire import conversation
from tests.support.corpus import each_exchange

SCHEMA = {"type": "object"}
SCHEMA_TEXT = json.dumps(SCHEMA)
APIS = [
    "openai.chat",
    "openai.responses",
    "anthropic.messages",
    "gemini.generate",
    "bedrock.converse",
    "other",
]


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def read(message):
    """Gateways mix shapes, so a message must read the same whatever its attempt's API is."""
    (found,) = {conversation.read_message(api, encode(message)) for api in APIS}
    return found


def tools(*entries):
    (found,) = {conversation.read_tools(api, map(encode, entries)) for api in APIS}
    return found


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "f", "parameters": SCHEMA}},
        {
            "type": "namespace",
            "name": "group",
            "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}],
        },
        {"name": "f", "input_schema": SCHEMA},
        {"name": "f", "parameters": SCHEMA},
        {"functionDeclarations": [{"name": "f", "parametersJsonSchema": SCHEMA}]},
        {"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}},
    ],
)
def test_one_tool_reads_the_same_in_every_api(tool):
    """Its name and schema are found, whatever the API wraps them in."""
    assert tools(tool) == (Tool("f", "function", schema=SCHEMA_TEXT),)


@pytest.mark.parametrize(
    ("entry", "name", "by_provider"),
    [
        ({"type": "web_search"}, "web_search", True),
        ({"type": "web_search_20250305", "name": "web_search"}, "web_search", True),
        ({"googleSearch": {}}, "googleSearch", True),
        ({"systemTool": {"name": "nova_grounding"}}, "nova_grounding", True),
        ({"type": "bash_20250124", "name": "bash"}, "bash", False),
        ({"type": "local_shell"}, "local_shell", False),
    ],
)
def test_built_in_tools_say_who_runs_them(entry, name, by_provider):
    """A provider defines some tools that the client still has to run."""
    assert [(tool.name, tool.by_provider) for tool in tools(entry)] == [(name, by_provider)]


@pytest.mark.parametrize(
    ("message", "role", "part"),
    [
        (
            {"type": "custom_tool_call", "call_id": "1", "name": "f", "input": "x"},
            "assistant",
            ToolUse("1", "f", "x"),
        ),
        (
            {"role": "assistant", "tool_calls": [{"id": "1", "custom": {"name": "f", "input": "x"}}]},
            "assistant",
            ToolUse("1", "f", "x"),
        ),
        (
            {"type": "custom_tool_call_output", "call_id": "1", "output": "x"},
            "tool",
            ToolResult("1", None, (Text("x"),)),
        ),
        (
            {"role": "assistant", "function_call": {"name": "f", "arguments": "{"}},
            "assistant",
            ToolUse(None, "f", "{"),
        ),
        ({"role": "function", "name": "f", "content": "x"}, "tool", ToolResult(None, "f", (Text("x"),))),
        ({"role": "assistant", "content": None, "refusal": "No."}, "assistant", Refusal("No.")),
        (
            {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
            "assistant",
            Refusal("No."),
        ),
        ({"role": "assistant", "content": "", "reasoning": "Hm."}, "assistant", Reasoning("Hm.")),
        (
            {"type": "web_search_call", "id": "1", "action": {}},
            "assistant",
            ToolUse("1", "web_search", '{"action": {}}', True),
        ),
        (
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "is_error": True}]},
            "tool",
            ToolResult("1", None, (), True),
        ),
        (
            {"parts": [{"function_response": {"name": "f", "response": {"error": 1}}}]},
            "tool",
            ToolResult(None, "f", (Text('{"error": 1}'),), True),
        ),
        (
            {"parts": [{"fileData": {"fileUri": "gs://a", "mimeType": "video/mp4"}}]},
            "user",
            Media("video/mp4", "gs://a"),
        ),
        ({"type": "model_output", "content": [{"type": "text", "text": "Hi"}]}, "assistant", Text("Hi")),
        (
            {"type": "function_result", "call_id": "1", "result": "x"},
            "tool",
            ToolResult("1", None, (Text("x"),)),
        ),
        ({"role": "CHATBOT", "message": "Hi"}, "assistant", Text("Hi")),
        ({"type": "ai", "content": "Hi"}, "assistant", Text("Hi")),
        ({"text": "Hi", "voices": [1]}, "user", Unknown(None, '{"text": "Hi", "voices": [1]}')),
        ([5, 6], "user", Unknown("2 token ids", "[5, 6]")),
        (b"[" * 100_000, "user", Unknown(None, "[" * 100_000)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_each_kind_of_message(message, role, part):
    """Tools that take free text, refusals, older forms and other libraries' forms all have their part."""
    assert read(message) == Message(role, (part,))


@pytest.mark.parametrize(
    "message",
    [
        b'{"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": %s}]}',
        b'{"role": "model", "parts": [{"functionCall": {"name": "f", "args": %s}}]}',
        b'{"role": "assistant", "content": [{"toolUse": {"name": "f", "input": %s}}]}',
    ],
)
def test_arguments_stay_as_they_were_written(message):
    """No number is rounded or respelt, and no key moves."""
    arguments = '{"2": 1.50, "1": 123456789012345678901234567890, "é": [1e400, 0.10000000000000000001]}'
    assert read(message % arguments.encode()).parts[0].arguments == arguments


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": "1h"}}, "b"],
        [{"text": "a"}, {"cachePoint": {"type": "default", "ttl": "1h"}}, {"text": "b"}],
    ],
)
def test_a_cache_marker_is_on_the_last_part_that_it_covers(content):
    """Blocks stay apart, and without its markers the message equals one that never had any."""
    message = read({"role": "user", "content": content})
    assert message.parts == (Text("a", cache=CacheMarker("1h")), Text("b"))
    assert message.without_cache_markers() == read({"role": "user", "content": ["a", "b"]})


def test_a_cache_point_among_tools_marks_the_one_before():
    """It is not a tool itself."""
    assert tools({"toolSpec": {"name": "f"}}, {"cachePoint": {}}) == (Tool("f", cache=CacheMarker()),)


def test_hidden_reasonings_differ():
    """Otherwise two conversations would seem to share a message."""
    one, other = (read({"type": "reasoning", "summary": [], "encrypted_content": each}) for each in "ab")
    assert one != other and one.parts[0].text == ""


@pytest.mark.parametrize(
    "params",
    [
        {
            "temperature": 0,
            "response_format": {"json_schema": {"schema": SCHEMA}},
            "tool_choice": {"function": {"name": "f"}},
        },
        {"temperature": 0, "text": {"format": {"schema": SCHEMA}}, "tool_choice": {"name": "f"}},
        {"temperature": 0, "output_config": {"format": {"schema": SCHEMA}}, "tool_choice": {"name": "f"}},
        {
            "generationConfig": {"temperature": 0, "responseJsonSchema": SCHEMA},
            "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}},
        },
        {
            "inferenceConfig": {"temperature": 0},
            "outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": SCHEMA_TEXT}}}},
            "toolConfig": {"toolChoice": {"tool": {"name": "f"}}},
        },
    ],
)
def test_settings_read_the_same_in_every_api(params):
    """The temperature, the output's schema and the forced tool are found wherever the API keeps them."""
    expected = Settings(Sampling(temperature=0), OutputFormat(None, SCHEMA_TEXT), "f")
    assert {conversation.read_settings(api, encode(params)) for api in APIS} == {expected}


@pytest.mark.parametrize(("prompt", "apart"), [("Be brief.\nBe kind.", False), ("Be brief. Or else.", True)])
def test_the_system_prompt_appears_once(prompt, apart):
    """It is left out where the history holds it, but not where it only starts like the first message."""
    history = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Be kind."}]
    encoded = Encoded(tuple(map(encode, history)))
    attempt = Attempt(id="a", run_id="r", call_id="c", started_at=0, system_prompt=prompt, encoded=encoded)
    assert conversation.read(attempt).system == (Message("system", (Text(prompt),)) if apart else None)


def test_system_blocks_and_the_whole_reply():
    """The system prompt keeps its marker, and the reply its reasoning, refusal, server tools and choices."""
    attempt = Attempt(
        id="a",
        run_id="r",
        call_id="c",
        started_at=0,
        system_prompt="a",
        reasoning="Hm.",
        refusal="No.",
        server_tool_calls=(ToolCall("1", "search", "{}"),),
        other_choices=(Choice(text="Yes.", finish_reason="length"),),
        encoded=Encoded(system=(b'{"type":"text","text":"a","cache_control":{}}',)),
    )
    found = conversation.read(attempt)
    assert found.system.parts == (Text("a", cache=CacheMarker()),)
    assert found.replies == (
        Message("assistant", (Reasoning("Hm."), ToolUse("1", "search", "{}", True), Refusal("No."))),
        Message("assistant", (Text("Yes."),), finish_reason="length"),
    )


WORDS = st.sampled_from(
    """role type content parts text name tool tool_calls function thinking reasoning tool_result tool_use
    toolUse toolResult functionResponse image source cachePoint cache_control sha256 size json tools namespace
    functionDeclarations toolSpec tool_choice response_format schema x_call \ud83d""".split()  # noqa: SIM905
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(ANY_JSON, st.sampled_from(APIS))
def test_any_json_can_be_read(value, api):
    """A message always has something to show, and every field has its declared type."""
    data = encode(value)
    encoded = Encoded((data,), (data,), data)
    found = conversation.read(
        Attempt(id="a", run_id="r", call_id="c", started_at=0, api=api, encoded=encoded)
    )
    assert found.messages[0].parts
    assert msgspec.convert(msgspec.to_builtins(found), type(found)) == found


@each_exchange()
def test_recorded_requests_are_understood(exchange):
    """Real messages leave nothing unknown but a file's upload and the inside of a provider's own result."""
    body = json.loads(exchange.request_body)
    history = body.get("messages") or body.get("contents") or body.get("input") or []
    for each in history if isinstance(history, list) else [history]:
        message = conversation.read_message(exchange.api, Redactor().json(encode(each)))
        assert {part.kind for part in message.parts if isinstance(part, Unknown)} <= {"container_upload"}
    for entry in body.get("tools") or body.get("toolConfig", {}).get("tools") or ():
        found = conversation.read_tools(exchange.api, [encode(entry)])
        assert (found and all(tool.name for tool in found)) or "cachePoint" in entry
