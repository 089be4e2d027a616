"""What may differ between two requests that ask a model the same thing.

Each rule knows its fields in every API's spelling, since a gateway may send one API's to another's endpoint.
"""

from itertools import groupby
from typing import Any

from everycall._wire.apis.reading import object_in, string

_ROUTING_FIELDS = ("prompt_cache_key",)
_SETS_OF_NAMES = ("required", "enum")
_LISTS_OF_TOOLS = ("tools", "functions", "functionDeclarations", "function_declarations")
_TOOL_WRAPPERS = ("function", "custom", "toolSpec")
_RESULT_WRAPPERS = ("toolResult", "functionResponse", "function_response")
_RESULT_TYPES = ("_call_output", "tool_result", "function_result")
_CALL_ID_FIELDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId", "id")
# Gemini may give a call no id. Frameworks then make one up, which is new in each run.
_WITH_CLIENTS_ID = ("functionCall", "function_call", "functionResponse", "function_response")


def canonical(body: Any) -> Any:
    """A decoded body without what only routes it, and with each list whose order means nothing sorted."""
    if not isinstance(body, dict):
        return body
    return _canonical({name: value for name, value in body.items() if name not in _ROUTING_FIELDS}, "", {})


def _canonical(value: Any, inside: str, call_numbers: dict[str, str]) -> Any:
    if isinstance(value, dict):
        if inside in _WITH_CLIENTS_ID and (call_id := string(value, "id")):
            value = value | {"id": call_numbers.setdefault(call_id, f"call {len(call_numbers) + 1}")}
        return {name: _canonical(item, name, call_numbers) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_canonical(item, "", call_numbers) for item in value]
    if inside in _SETS_OF_NAMES and all(isinstance(item, str) for item in items):
        return sorted(items)
    if inside in _LISTS_OF_TOOLS:
        return sorted(items, key=_tool_name)
    runs = groupby(items, _is_tool_result)
    return [item for are_results, run in runs for item in (sorted(run, key=_call_of) if are_results else run)]


def _unwrapped(item: Any, wrappers: tuple[str, ...]) -> Any:
    fields = object_in(item)
    return next((object_in(fields, name) for name in wrappers if name in fields), fields)


def _tool_name(tool: Any) -> str:
    return string(_unwrapped(tool, _TOOL_WRAPPERS), "name", "server_label", "type") or ""


def _is_tool_result(item: Any) -> bool:
    return isinstance(item, dict) and (
        item.get("role") == "tool"
        or (string(item, "type") or "").endswith(_RESULT_TYPES)
        or any(name in item for name in _RESULT_WRAPPERS)
    )


def _call_of(result: Any) -> str:
    """Results that name only their tool are told apart by their order, which a stable sort keeps."""
    return string(_unwrapped(result, _RESULT_WRAPPERS), *_CALL_ID_FIELDS, "name", "tool_name") or ""
