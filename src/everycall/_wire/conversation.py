"""Any API's messages in the one shape of OpenTelemetry's conventions: a `role` and typed `parts`.

Messages are whatever a client sent, so nothing here assumes a type. What is not understood is kept, as a
part of its own type. The exporter, `everycall show` and coverage all read through this module.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from everycall._records.attempts import Attempt
from everycall._records.jsontext import loads

Message = dict[str, Any]
Part = dict[str, Any]

_SYSTEM_ROLES = ("system", "developer")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def instructions(attempt: Attempt) -> Message | None:
    """The system prompt, where the API keeps it apart from the history."""
    if not attempt.system_prompt:
        return None
    head = attempt.encoded.messages and message_of(loads(attempt.encoded.messages[0]))
    if head and head["role"] in _SYSTEM_ROLES:
        text = "\n".join(str(part["content"]) for part in head["parts"] if part["type"] == "text")
        if attempt.system_prompt.startswith(text):
            return None
    return {"role": "system", "parts": [_text(attempt.system_prompt)]}


def history(attempt: Attempt) -> list[Message]:
    return [message_of(message) for message in attempt.messages or ()]


def reply(attempt: Attempt) -> Message | None:
    parts = [_text(attempt.text)] if attempt.text else []
    parts += [_call(call.id, call.name, call.arguments) for call in attempt.tool_calls]
    return {"role": "assistant", "parts": parts} if parts else None


def tools(attempt: Attempt) -> list[dict[str, Any]]:
    """The tools offered, each with its `type` and `name`."""
    return [definition for tool in attempt.tools for definition in definitions_in(tool)]


def definitions_in(tool: object) -> Iterator[dict[str, Any]]:
    """The tools in one entry of a request's list, which may be a group."""
    fields = _fields(tool)
    if group := _first(fields, "functionDeclarations", "function_declarations", "tools"):
        for member in _items(group):
            yield from definitions_in(member)
        return
    spec = _fields(_first(fields, "function", "custom", "toolSpec")) or fields
    # Gemini's own tools are one key, such as `googleSearch`, which stands for both type and name.
    kind = str(fields.get("type") or ("function" if "name" in spec else next(iter(spec), "")))
    schema = _first(spec, *_SCHEMA_KEYS)
    details = {"description": spec.get("description"), "parameters": _fields(schema).get("json") or schema}
    described = {key: value for key, value in details.items() if value is not None}
    yield {"type": kind, "name": str(spec.get("name", kind) or ""), **described}


def _first(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None or value == "" else [value]


def message_of(message: object) -> Message:
    fields = _fields(message)
    if "role" not in fields and "parts" not in fields:
        # A bare input, or one of the Responses API's items.
        part = _part(message)
        roles = {"tool_call": "assistant", "reasoning": "assistant", "tool_call_response": "tool"}
        return {"role": roles.get(part["type"], "user"), "parts": [part]}
    role = str(fields.get("role") or "user")
    if role in ("tool", "function"):
        result = _result(fields.get("tool_call_id"), fields.get("content"), name=fields.get("name"))
        return {"role": "tool", "parts": [result]}
    blocks = [*_items(fields.get("content", fields.get("parts"))), *_items(fields.get("tool_calls"))]
    return {"role": "assistant" if role == "model" else role, "parts": [_part(block) for block in blocks]}


def _part(block: object) -> Part:
    if not isinstance(block, dict):
        return _text(block) if isinstance(block, str) else {"type": "data", "content": block}
    kind = block.get("type")
    if isinstance(block.get("text"), str):
        return {"type": "reasoning" if block.get("thought") else "text", "content": block["text"]}
    if kind == "thinking":
        return {"type": "reasoning", "content": block.get("thinking")}
    if kind == "reasoning":
        return {"type": "reasoning", "content": _plain(block.get("summary")) or ""}
    if kind == "tool_use":
        return _call(block.get("id"), block.get("name"), block.get("input"))
    if kind in ("function_call", "custom_tool_call"):
        return _call(block.get("call_id"), block.get("name"), block.get("arguments", block.get("input")))
    if kind == "tool_result":
        return _result(block.get("tool_use_id"), block.get("content"), failed=block.get("is_error") is True)
    if kind in ("function_call_output", "custom_tool_call_output"):
        return _result(block.get("call_id"), block.get("output"))
    if inner := _fields(block.get("function") or block.get("custom")):
        return _call(block.get("id"), inner.get("name"), inner.get("arguments", inner.get("input")))
    if inner := _fields(block.get("functionCall") or block.get("function_call")):
        return _call(inner.get("id"), inner.get("name"), inner.get("args"))
    if inner := _fields(block.get("functionResponse") or block.get("function_response")):
        failed = bool(_fields(inner.get("response")).get("error"))
        return _result(inner.get("id"), inner.get("response"), name=inner.get("name"), failed=failed)
    if inner := _fields(block.get("toolUse")):
        return _call(inner.get("toolUseId"), inner.get("name"), inner.get("input"))
    if inner := _fields(block.get("toolResult")):
        return _result(inner.get("toolUseId"), inner.get("content"), failed=inner.get("status") == "error")
    return {"type": kind if isinstance(kind, str) and kind not in _OURS else "data", "content": block}


_OURS = ("text", "tool_call", "tool_call_response")


def _text(text: str) -> Part:
    return {"type": "text", "content": text}


def _call(call_id: object, name: object, arguments: object) -> Part:
    if isinstance(arguments, str) and arguments.count("[") + arguments.count("{") < 200:
        # A stream may have cut the JSON short; then it stays text, as does what might nest too deep to walk.
        with suppress(ValueError):
            arguments = loads(arguments)
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def _result(call_id: object, response: object, *, name: object = None, failed: bool = False) -> Part:
    """It has `name` and `failed` only where the API says so."""
    said = {key: value for key, value in (("name", name), ("failed", failed)) if value}
    return {"type": "tool_call_response", "id": call_id, "response": _plain(response), **said}


def _plain(content: object) -> object:
    """A list of nothing but text blocks as one text; anything else as it is."""
    if isinstance(content, list) and all(isinstance(_fields(block).get("text"), str) for block in content):
        return "\n".join(block["text"] for block in content)
    return content
