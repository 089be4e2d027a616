"""Reads what coverage needs from each provider's JSON: text, tools, tool results and output schemas.

The formats are told apart by their keys, not by the attempt's `api`, and anything may be malformed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from everycall._records.jsontext import loads

# Strings under these keys are structure or bookkeeping, which no model reads as a prompt.
_NOT_TEXT = {
    *("role", "type", "id", "name", "status", "call_id", "tool_call_id", "tool_use_id", "toolUseId"),
    *("signature", "encrypted_content", "url", "detail", "format", "enum", "required", "title"),
    *("metadata", "user", "stop", "stop_sequences", "tool_choice", "cache_control", "prompt_cache_key"),
}
_SCHEMA_KEYS = (
    *("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"),
    *("schema", "responseSchema", "response_schema", "responseJsonSchema", "response_json_schema"),
)
_OUTPUT_PARAMS = (
    *("response_format", "text", "output_config", "output_format", "outputConfig"),
    *("generationConfig", "generation_config"),
)
_ANTHROPIC_CLIENT_TOOLS = ("bash_", "text_editor_", "computer_", "memory_")
_FENCED = re.compile(r"```[\w-]*\s*(.*?)```", re.DOTALL)
_REACT_ACTION = re.compile(r"^Action: *([\w.-]+)\s*^Action Input: *(.*)", re.DOTALL | re.MULTILINE)


class Offer(NamedTuple):
    """A tool or an output format, as a request describes it."""

    name: str
    description: str
    schema: Any


class Result(NamedTuple):
    """A tool's result. It has the id of its call, or the tool's name, or neither if it follows the call."""

    call_id: str | None
    name: str | None
    failed: bool


def at(node: object, *keys: str) -> Any:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _first(node: object, *keys: str) -> Any:
    return next((found for key in keys if (found := at(node, key)) is not None), None)


def _string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _each(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text_of(node: object) -> str:
    """All the text in a message, a tool or the parameters, a line a piece."""
    pieces, pending = [], [node]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif isinstance(node, list):
            pending += reversed(node)
        elif isinstance(node, dict):
            pending += (
                value
                for key, value in reversed(node.items())
                if key not in _NOT_TEXT or (key != "metadata" and at(value, "description"))
            )
    return "\n".join(pieces)


def offers(tool: object) -> Iterator[Offer]:
    """The client-side tools in one entry of a request's list. The provider runs the others itself."""
    if (grouped := _first(tool, "functionDeclarations", "function_declarations", "tools")) is not None:
        for each in _each(grouped):
            yield from offers(each)
        return
    kind = str(at(tool, "type") or "function")
    inner = _first(tool, "function", "custom", "toolSpec") or tool
    name = _string(at(inner, "name"))
    if name and (kind in ("function", "custom") or kind.startswith(_ANTHROPIC_CLIENT_TOOLS)):
        schema = _first(inner, *_SCHEMA_KEYS)
        yield Offer(name, _string(at(inner, "description")) or "", at(schema, "json") or schema)


def forced_tool(params: object) -> str | None:
    choice = _first(params, "tool_choice", "function_call") or at(params, "toolConfig", "toolChoice", "tool")
    return _string(at(choice, "name") or at(choice, "function", "name"))


def output_format(params: object) -> Offer | None:
    """The schema that the reply's text must follow."""
    pending = [at(params, key) for key in _OUTPUT_PARAMS]
    for node in pending:
        if (schema := _first(node, *_SCHEMA_KEYS)) is not None:
            # Bedrock sends the schema as JSON text.
            schema = next(json_in(schema), None) if isinstance(schema, str) else schema
            return Offer(_string(at(node, "name")) or "output", "", schema)
        if isinstance(node, dict):
            pending += node.values()
    return None


def _blocks(message: object) -> list[Any]:
    return [message, *_each(at(message, "content")), *_each(at(message, "parts"))]


def calls_in(message: object) -> Iterator[tuple[str | None, str]]:
    """The id and tool name of each call in a message of the history."""
    calls = [
        (at(each, "id"), _first(each, "function", "custom")) for each in _each(at(message, "tool_calls"))
    ]
    for block in _blocks(message):
        if at(block, "type") in ("function_call", "custom_tool_call", "tool_use"):
            calls.append((_first(block, "call_id", "id"), block))
        elif use := at(block, "toolUse"):
            calls.append((at(use, "toolUseId"), use))
    for call_id, call in calls:
        if _string(call_id) and (name := _string(at(call, "name"))):
            yield call_id, name
    if at(message, "role") in ("assistant", "model") and (action := react_action(text_of(message))):
        yield None, action[0]


def results_in(message: object) -> Iterator[Result]:
    role = at(message, "role")
    if role in ("tool", "function"):
        yield Result(_string(at(message, "tool_call_id")), _string(at(message, "name")), False)
    elif role == "user" and text_of(message).startswith("Observation:"):
        yield Result(None, None, False)
    for block in _blocks(message):
        if at(block, "type") in ("function_call_output", "custom_tool_call_output", "tool_result"):
            if call_id := _string(_first(block, "call_id", "tool_use_id")):
                yield Result(call_id, None, at(block, "is_error") is True)
        elif call_id := _string(at(block, "toolResult", "toolUseId")):
            yield Result(call_id, None, at(block, "toolResult", "status") == "error")
        elif name := _string(at(response := _first(block, "functionResponse", "function_response"), "name")):
            yield Result(None, name, bool(at(response, "response", "error")))


def react_action(text: str) -> tuple[str, str] | None:
    """The tool and arguments that a ReAct agent's model asks for in plain text."""
    match = _REACT_ACTION.search(text)
    return (match[1], match[2]) if match else None


def json_in(text: str) -> Iterator[Any]:
    """The JSON that a reply is, or else holds in code fences, or else holds amid prose."""
    text = text.rpartition("</think>")[2]
    for candidates in ([text], _FENCED.findall(text), [text[text.find("{") : text.rfind("}") + 1]]):
        found = []
        for candidate in candidates:
            if candidate.lstrip().startswith(("{", "[")):
                with suppress(ValueError, RecursionError):
                    found.append(loads(candidate))
        if found:
            yield from found
            return


def bare_value(text: str) -> Any:
    """Gemini sends an enum's value as JSON, or as the plain word."""
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return text.strip()
