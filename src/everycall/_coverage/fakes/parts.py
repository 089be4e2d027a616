"""Builds the pieces of a conversation from a framework's objects."""

from collections.abc import Iterable
from enum import Enum
from types import SimpleNamespace
from typing import Any
from unittest.mock import NonCallableMock

from everycall._records.conversation import (
    Conversation,
    Message,
    OutputFormat,
    Part,
    Settings,
    Text,
    Tool,
    ToolUse,
)
from everycall._records.jsontext import dumps
from everycall._wire import conversation

_MAX_DEPTH = 40
_ANY_API = "other"


def request(
    messages: Iterable[Message],
    tools: Iterable[Tool] = (),
    *,
    system: object = None,
    output: OutputFormat | None = None,
) -> Conversation:
    instructions = Message("system", tuple(texts(system))) if system else None
    return Conversation(instructions, tuple(messages), tuple(tools), Settings(output_format=output), ())


def texts(*values: object) -> list[Part]:
    """A part for each string among the values, or in a list among them."""
    flat = (each for value in values for each in (value if isinstance(value, list | tuple) else [value]))
    return [Text(str.__str__(each)) for each in flat if isinstance(each, str) and each]


def tool(name: str, description: str | None, schema: object) -> Tool:
    return Tool(name, description=description, schema=json_text(schema))


def tool_use(call_id: str | None, name: str | None, arguments: object) -> ToolUse:
    return ToolUse(call_id, name, json_text(arguments))


def joined(chunks: Iterable[Part]) -> list[Part]:
    """A stream's parts as a whole reply's. A piece of a tool call with no name goes on with the last call."""
    text: list[str] = []
    uses: list[ToolUse] = []
    for part in chunks:
        if isinstance(part, Text):
            text.append(part.text)
        elif isinstance(part, ToolUse):
            if uses and (not part.name or (part.id and part.id == uses[-1].id)):
                last = uses.pop()
                part = ToolUse(last.id, last.name, (last.arguments or "") + (part.arguments or ""))
            uses.append(part)
    return [*texts("".join(text)), *uses]


def structured(value: object) -> list[Part]:
    """A reply that is text, or the object into which a real reply would have been parsed."""
    return texts(json_text(value))


def output_format(wanted: Any) -> OutputFormat | None:
    """From a Pydantic class, or from the value of the Chat API's `response_format`."""
    if isinstance(wanted, type) and hasattr(wanted, "model_json_schema"):
        return OutputFormat(wanted.__name__, json_text(wanted.model_json_schema()) or "{}")
    return conversation.read_settings(_ANY_API, dumps({"response_format": as_data(wanted)})).output_format


def wire_message(message: object) -> Message:
    """A message that is written, as a dictionary or as an SDK's object, in any provider's format."""
    return conversation.read_message(_ANY_API, dumps(as_data(message)))


def wire_messages(history: Iterable[object]) -> list[Message]:
    """A history of such messages, or a text in its place."""
    return list(map(wire_message, [history] if isinstance(history, str) else history))


def wire_tools(entries: Iterable[object] | None) -> tuple[Tool, ...]:
    return conversation.read_tools(_ANY_API, [dumps(as_data(entry)) for entry in entries or ()])


def json_text(value: object) -> str | None:
    data = as_data(value)
    return data if isinstance(data, str | None) else dumps(data).decode()


def as_data(value: Any, _path: tuple[int, ...] = ()) -> Any:
    """A value as JSON's types, or `None` if it has no such form. An object gives its public attributes.

    It calls no method of the value, so a mock counts no call and an iterator loses no item.
    """
    if isinstance(value, NonCallableMock):
        pass  # With a spec, a mock passes for an instance of anything.
    elif isinstance(value, Enum):
        return as_data(value.value, _path)
    elif isinstance(value, str):
        return str.__str__(value)
    elif value is None or type(value) in (bool, int, float):
        return value
    if len(_path) >= _MAX_DEPTH or id(value) in _path:
        return None
    path = (*_path, id(value))
    if issubclass(type(value), list | tuple) and not hasattr(value, "_fields"):
        return [as_data(each, path) for each in value]
    if issubclass(type(value), dict):
        return {str(key): as_data(each, path) for key, each in value.items()}
    attributes = _mock_attributes(value) if isinstance(value, NonCallableMock) else _attributes(value)
    if "__getitem__" in attributes:  # As in `reply.choices[0].message.content = "Hi"`.
        return [as_data(attributes["__getitem__"].return_value, path)]
    found = ((name, as_data(each, path)) for name, each in attributes.items() if not name.startswith("_"))
    return {name: data for name, data in found if data is not None} or None


def _attributes(value: Any) -> dict[str, Any]:
    if callable(value):
        return {}
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    own = getattr(value, "__dict__", {})
    if isinstance(value, SimpleNamespace) or hasattr(type(value), "__pydantic_fields__"):
        return {**own, **(getattr(value, "__pydantic_extra__", None) or {})}
    # Hand-written fakes often keep their fields on the class.
    shared = {name: each for name, each in vars(type(value)).items() if not hasattr(each, "__get__")}
    return {name: each for name, each in {**shared, **own}.items() if not name.startswith("_")}


def _mock_attributes(mock: NonCallableMock) -> dict[str, Any]:
    """What a test has set on a mock. It keeps the attributes that are mocks themselves in a private table."""
    found = {**vars(mock).get("_mock_children", {}), **vars(mock)}
    return {name: each for name, each in found.items() if name != "method_calls"}
