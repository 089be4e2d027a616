"""The blocks of OpenAI's Responses. An item that blocks cannot hold whole is kept as it is."""

from collections.abc import Iterable

from everycall._wire.answers import Block
from everycall._wire.apis.reading import Object, as_list, object_in, string
from everycall._wire.layout import BlockReader, other_fields, verbatim

_USUAL = ("id", "status")
"""The writer makes these up, and a client would resend them."""


def _read(objects: Iterable[Object]) -> list[Block]:
    items: list[Object] = []
    for each in objects:
        if each.get("type") == "response.output_item.done":
            items.append(object_in(each, "item"))
        elif output := (object_in(each, "response") or each).get("output"):
            items = [object_in(item) for item in as_list(output)]
    return [block for item in items for block in _blocks(item) or [verbatim(item)]]


def _blocks(item: Object) -> list[Block]:
    kind, item_id = item.get("type"), string(item, "id")
    known = ("type", "id", "status") if item.get("status") == "completed" else ("type", "id")
    if kind in ("function_call", "custom_tool_call"):
        extra = other_fields(item, *known, "call_id", "name", "arguments", "input", usual=_USUAL)
        return [Block("tool_call", name=string(item, "name"), item_id=item_id, extra=extra)]
    if kind == "reasoning" and not item.get("content"):
        extra = other_fields(item, "type", "id", "summary", "encrypted_content")
        summary = [string(object_in(part), "text") or "" for part in as_list(item.get("summary"))]
        first, *others = summary or [""]
        signature = string(item, "encrypted_content")
        return [
            Block("reasoning", first, item_id=item_id, signature=signature, extra=extra),
            *(Block("reasoning", text, item_id=item_id) for text in others),
        ]
    parts = [object_in(part) for part in as_list(item.get("content"))]
    if kind == "message" and len(parts) == 1 and not other_fields(parts[0], "type", "text"):
        extra = other_fields(item, *known, "role", "content", usual=_USUAL)
        text = string(parts[0], "text")
        return [Block("text", text, item_id=item_id, extra=extra)] if text else []
    return []


READER = BlockReader(_read, b'"output"', b"output_item.done", reads_all_events=False)
