"""The OpenAI Agents SDK's `Model`. Its history and its replies are items of the Responses API."""

from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, OutputFormat, Part


def _request(model: Any, arguments: Arguments) -> Conversation:
    history, wanted = arguments["input"], arguments.get("output_schema")
    tools = [
        parts.tool(each.name, each.description, each.params_json_schema)
        for each in arguments.get("tools") or ()
        if hasattr(each, "params_json_schema")
    ]
    tools += [
        parts.tool(each.tool_name, each.tool_description, each.input_json_schema)
        for each in arguments.get("handoffs") or ()
    ]
    output = None
    if wanted is not None and not wanted.is_plain_text():
        output = OutputFormat("final_output", parts.json_text(wanted.json_schema()) or "{}")
    messages = parts.wire_messages(history)
    return parts.request(messages, tools, system=arguments.get("system_instructions"), output=output)


def _reply(responses: list[Any]) -> list[Part]:
    return [part for each in responses for item in each.output for part in parts.wire_message(item).parts]


def _streamed_reply(events: list[Any]) -> list[Part]:
    return _reply([event.response for event in events if event.type == "response.completed"])


_POSITIONAL = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs")

INTERFACE = Interface(
    "agents.models.interface",
    "Model",
    {
        "get_response": Method(_POSITIONAL, _request, _reply),
        "stream_response": Method(_POSITIONAL, _request, _streamed_reply),
    },
)
