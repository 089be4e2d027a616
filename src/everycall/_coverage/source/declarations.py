"""Recognises a tool or an output format that the source writes out as a dictionary, for any provider.

The values come from syntax trees, so any of them may be missing, or be a `Shape` in place of a schema.
"""

from collections.abc import Iterator
from typing import Any

from everycall._coverage.replies import json_in
from everycall._coverage.schemas import Offer

_TOOL_SCHEMA_KEYS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
)
_SCHEMA_KEYS = ("schema", "responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")
_ANTHROPIC_CLIENT_TOOLS = ("bash_", "text_editor_", "computer_", "memory_")


def at(node: object, *keys: str) -> Any:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _first(node: object, *keys: str) -> Any:
    return next((found for key in keys if (found := at(node, key)) is not None), None)


def _string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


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


def output_format(written: object) -> Offer | None:
    """The schema that the reply's text must follow."""
    pending = [written]
    for node in pending:
        if (schema := _first(node, *_SCHEMA_KEYS)) is not None:
            # Bedrock sends the schema as JSON text.
            schema = next(json_in(schema), None) if isinstance(schema, str) else schema
            return Offer(_string(at(node, "name")) or "output", "", schema)
        if isinstance(node, dict):
            pending += node.values()
    return None
