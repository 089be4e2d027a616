"""Pydantic AI's `Model`, of which `TestModel` and `FunctionModel` are two."""

from collections.abc import Iterator
from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.calls import Awaited, OpenCall, Proxy
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, Message, OutputFormat, Part, ToolResult


def _request(model: Any, arguments: Arguments) -> Conversation:
    history, asked = arguments["messages"], arguments["model_request_parameters"]
    # Each request of the history keeps the instructions of its day, but only the latest are sent.
    instructions = [part.content for part in getattr(asked, "instruction_parts", None) or ()]
    latest = [message.instructions for message in history if message.kind == "request"][-1:]
    offered = [*asked.function_tools, *asked.output_tools]
    wanted = asked.output_object if asked.output_mode != "tool" else None
    return parts.request(
        (each for message in history for each in _messages(message)),
        (parts.tool(each.name, each.description, each.parameters_json_schema) for each in offered),
        system=instructions or latest,
        output=wanted and OutputFormat(wanted.name, parts.json_text(wanted.json_schema) or "{}"),
    )


def _messages(message: Any) -> Iterator[Message]:
    if message.kind == "response":
        yield Message("assistant", tuple(_response_parts(message)))
        return
    for part in message.parts:
        content = tuple(parts.texts(getattr(part, "content", None)))
        if part.part_kind in ("tool-return", "retry-prompt") and part.tool_name:
            failed = part.part_kind == "retry-prompt"
            yield Message("tool", (ToolResult(part.tool_call_id, part.tool_name, content, failed),))
        else:
            yield Message("system" if part.part_kind == "system-prompt" else "user", content)


def _response_parts(response: Any) -> Iterator[Part]:
    for part in response.parts:
        if part.part_kind == "text":
            yield from parts.texts(part.content)
        elif part.part_kind == "tool-call":
            yield parts.tool_use(part.tool_call_id, part.tool_name, part.args)


class _OpenStream(Proxy):
    """The context manager that `request_stream` returns. Its value gathers the reply as it is read."""

    def __aenter__(self) -> Any:
        return Awaited(self.__wrapped__.__aenter__(), self._self_call, self._self_call.add)

    def __aexit__(self, *error: Any) -> Any:
        self._self_call.finish()
        return self.__wrapped__.__aexit__(*error)


def _follow_stream(call: OpenCall, manager: Any) -> Any:
    return _OpenStream(manager, call) if hasattr(manager, "__aenter__") else manager


_POSITIONAL = ("messages", "model_settings", "model_request_parameters")

INTERFACE = Interface(
    "pydantic_ai.models",
    "Model",
    {
        "request": Method(_POSITIONAL, _request, lambda results: list(_response_parts(results[0]))),
        "request_stream": Method(
            _POSITIONAL, _request, lambda results: list(_response_parts(results[0].get())), _follow_stream
        ),
    },
)
