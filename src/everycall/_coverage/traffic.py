"""Reads what coverage needs from each provider's JSON: text, tools, tool results and output schemas.

The formats are told apart by their keys, not by the attempt's `api`, and anything may be malformed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from everycall._records.conversation import ToolResult, ToolUse
from everycall._records.jsontext import dumps, loads
from everycall._wire import conversation

# Strings under these keys are structure or bookkeeping, which no model reads as a prompt.
_NOT_TEXT = {
    *("role", "type", "id", "name", "status", "call_id", "tool_call_id", "tool_use_id", "toolUseId"),
    *("signature", "encrypted_content", "url", "detail", "format", "enum", "required", "title"),
    *("metadata", "user", "stop", "stop_sequences", "tool_choice", "cache_control", "prompt_cache_key"),
}
_SCHEMA_KEYS = ("schema", "responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")
_OUTPUT_PARAMS = (
    *("response_format", "text", "output_config", "output_format", "outputConfig"),
    *("generationConfig", "generation_config"),
)
_TOOL_SCHEMA_KEYS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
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
    if group := _first(tool, "functionDeclarations", "function_declarations", "tools"):
        for member in group if isinstance(group, list) else [group]:
            yield from offers(member)
        return
    spec = _first(tool, "function", "custom", "toolSpec") or tool
    kind, name = str(at(tool, "type") or "function"), _string(at(spec, "name"))
    if name and (kind in ("function", "custom") or kind.startswith(_ANTHROPIC_CLIENT_TOOLS)):
        schema = _first(spec, *_TOOL_SCHEMA_KEYS)
        yield Offer(name, _string(at(spec, "description")) or "", at(schema, "json") or schema)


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


def tool_traffic(message: object) -> tuple[list[tuple[str | None, str]], list[Result]]:
    """The id and tool name of each call in a message of the history, and each result in it."""
    read = conversation.read_message("other", dumps(message))
    calls: list[tuple[str | None, str]] = []
    results = []
    for part in read.parts:
        if isinstance(part, ToolUse) and part.id and part.name and not part.by_provider:
            calls.append((part.id, part.name))
        elif isinstance(part, ToolResult):
            results.append(Result(part.id, part.name, part.failed))
    if read.role == "assistant" and (action := react_action(text_of(message))):
        calls.append((None, action[0]))
    elif read.role == "user" and text_of(message).startswith("Observation:"):
        results.append(Result(None, None, False))
    return calls, results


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
