"""Microsoft Agent Framework's `BaseChatClient`, beneath its loop of tool calls."""

from collections.abc import Iterator
from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.calls import OpenCall
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, Message, Part, ToolResult


def _request(client: Any, arguments: Arguments) -> Conversation:
    options = arguments.get("options") or {}
    tools = options.get("tools") or ()
    return parts.request(
        (Message(str(each.role), tuple(_parts(each))) for each in arguments["messages"]),
        parts.wire_tools(map(_tool_entry, tools)),
        system=options.get("instructions"),
        output=parts.output_format(options.get("response_format")),
    )


def _tool_entry(tool: Any) -> object:
    if hasattr(tool, "to_json_schema_spec"):
        return tool.to_json_schema_spec()
    return tool if isinstance(tool, dict) else None


def _parts(message: Any) -> Iterator[Part]:
    for content in message.contents:
        if content.type == "text":
            yield from parts.texts(content.text)
        elif content.type == "function_call":
            yield parts.tool_use(content.call_id, content.name, content.arguments)
        elif content.type == "function_result":
            yield ToolResult(
                content.call_id, None, tuple(parts.texts(content.result)), bool(content.exception)
            )


def _reply(results: list[Any]) -> list[Part]:
    """Read a response, which holds messages, or a stream's updates, each of which is like one."""
    messages = (message for each in results for message in getattr(each, "messages", [each]))
    return parts.joined(part for message in messages for part in _parts(message))


def _follow(call: OpenCall, result: Any) -> Any:
    if not hasattr(result, "with_pull_context_manager"):
        return call.follow(result)
    with call.reading():
        result.with_pull_context_manager(lambda: call).with_transform_hook(call.add)
        result.with_cleanup_hook(call.finish)
    return result


INTERFACE = Interface(
    "agent_framework._clients",
    "BaseChatClient",
    {"_inner_get_response": Method((), _request, _reply, _follow)},
)
