import pytest

from everycall._wire import conversation

SCHEMA = {"type": "object"}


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
        {"functionDeclarations": [{"name": "f", "parametersJsonSchema": SCHEMA}]},
        {"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}},
    ],
)
def test_one_tool_reads_the_same_in_every_api(tool):
    """Its name and schema are found, whatever the API wraps them in."""
    assert list(conversation.definitions_in(tool)) == [
        {"type": "function", "name": "f", "parameters": SCHEMA}
    ]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ({"type": "custom_tool_call", "call_id": "1", "name": "f", "input": "x"}, "tool_call"),
        (
            {"role": "assistant", "tool_calls": [{"id": "1", "custom": {"name": "f", "input": "x"}}]},
            "tool_call",
        ),
        ({"type": "custom_tool_call_output", "call_id": "1", "output": "x"}, "tool_call_response"),
    ],
)
def test_custom_tools_are_calls_and_results_too(message, kind):
    """A tool that takes free text is read as a function is."""
    (part,) = conversation.message_of(message)["parts"]
    assert (part["type"], part["id"], part.get("arguments") or part["response"]) == (kind, "1", "x")
