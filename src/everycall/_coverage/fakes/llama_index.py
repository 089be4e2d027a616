"""LlamaIndex's `BaseLLM`, with its methods for chat and for plain completion."""

from collections.abc import Iterator
from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, Message, Part, ToolResult


def _chat_request(model: Any, arguments: Arguments) -> Conversation:
    tools = (
        each.metadata.to_openai_tool(skip_length_check=True) if hasattr(each, "metadata") else each
        for each in arguments.get("tools") or ()
    )
    return parts.request(map(_message, arguments["messages"]), parts.wire_tools(tools))


def _message(message: Any) -> Message:
    content = tuple(_parts(message))
    if message.role.value in ("tool", "function"):
        return Message("tool", (ToolResult(message.additional_kwargs.get("tool_call_id"), None, content),))
    return Message(message.role.value, content)


def _parts(message: Any) -> Iterator[Part]:
    for block in message.blocks:
        if block.block_type == "text":
            yield from parts.texts(block.text)
        elif block.block_type == "tool_call":
            yield parts.tool_use(block.tool_call_id, block.tool_name, block.tool_kwargs)
    for call in message.additional_kwargs.get("tool_calls") or ():
        if hasattr(call, "tool_name"):
            yield parts.tool_use(call.tool_id, call.tool_name, call.tool_kwargs)


def _completion_request(model: Any, arguments: Arguments) -> Conversation:
    return parts.request([Message("user", tuple(parts.texts(arguments["prompt"])))])


# Each chunk of a stream holds the whole reply so far.
_CHAT = Method(("messages",), _chat_request, lambda results: list(_parts(results[-1].message)))
_COMPLETE = Method(("prompt",), _completion_request, lambda results: parts.texts(results[-1].text))

INTERFACE = Interface(
    "llama_index.core.base.llms.base",
    "BaseLLM",
    {
        **dict.fromkeys(("chat", "achat", "stream_chat", "astream_chat"), _CHAT),
        **dict.fromkeys(("complete", "acomplete", "stream_complete", "astream_complete"), _COMPLETE),
    },
)
