"""The `Model` of smolagents. Its messages are shaped like the Chat API's, with two roles of its own."""

from typing import Any

from msgspec import structs

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, Message, Part

_ROLES = {"tool-call": "assistant", "tool-response": "user"}


def _request(model: Any, arguments: Arguments) -> Conversation:
    tools = (
        parts.tool(each.name, each.description, {"type": "object", "properties": each.inputs})
        for each in arguments.get("tools_to_call_from") or ()
    )
    output = parts.output_format(arguments.get("response_format"))
    return parts.request(map(_message, arguments["messages"]), tools, output=output)


def _message(message: Any) -> Message:
    read = parts.wire_message(message)
    return structs.replace(read, role=_ROLES.get(read.role, read.role))


def _reply(results: list[Any]) -> list[Part]:
    found: list[Part] = []
    for each in results:
        found += parts.texts(each.content)
        calls = (call for call in each.tool_calls or () if call.function)
        found += (parts.tool_use(call.id, call.function.name, call.function.arguments) for call in calls)
    return parts.joined(found)


_GENERATE = Method(("messages", "stop_sequences", "response_format", "tools_to_call_from"), _request, _reply)

INTERFACE = Interface("smolagents.models", "Model", {"generate": _GENERATE, "generate_stream": _GENERATE})
