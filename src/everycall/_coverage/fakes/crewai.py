"""CrewAI's `BaseLLM`. Its messages and tools are the Chat API's, and a streamed call returns as any other."""

from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, Part


def _request(model: Any, arguments: Arguments) -> Conversation:
    return parts.request(
        parts.wire_messages(arguments["messages"]),
        parts.wire_tools(arguments.get("tools")),
        output=parts.output_format(arguments.get("response_model")),
    )


def _reply(results: list[Any]) -> list[Part]:
    """A call returns text, the object that it was asked for, or a list of tool calls."""
    [result] = results
    if isinstance(result, list):
        return [part for call in result for part in parts.wire_message(call).parts]
    return parts.structured(result)


_CALL = Method(("messages", "tools"), _request, _reply)

INTERFACE = Interface("crewai.llms.base_llm", "BaseLLM", {"call": _CALL, "acall": _CALL})
