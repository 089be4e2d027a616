"""The blocks of Bedrock's Converse."""

from collections import defaultdict
from collections.abc import Iterable

from everycall._wire.answers import Block
from everycall._wire.apis.blocks.joining import Pieces, index_in
from everycall._wire.apis.reading import Object, as_list, object_in, string
from everycall._wire.layout import BlockReader, other_fields, verbatim

_GROWING = ("text", "signature", "redactedContent")


def _read(objects: Iterable[Object]) -> list[Block]:
    streamed = defaultdict[int | None, Pieces](lambda: Pieces(_GROWING))
    for each in objects:
        if "output" in each:
            return [
                _block(object_in(one)) for one in as_list(object_in(each, "output", "message").get("content"))
            ]
        pieces, delta = streamed[index_in(each, "contentBlockIndex")], object_in(each, "delta")
        if thought := object_in(delta, "reasoningContent"):
            pieces.add(thought | {"is_reasoning": True})
        else:
            pieces.add(object_in(each, "start") or {"text": delta.get("text")})
    blocks = [_block(_as_in_a_document(whole)) for pieces in streamed.values() if (whole := pieces.whole())]
    # A block that is not understood has no known form in a stream.
    return [block for block in blocks if block.kind != "verbatim"]


def _as_in_a_document(fields: Object) -> Object:
    if not fields.pop("is_reasoning", False):
        return fields
    return {"reasoningContent": fields if "redactedContent" in fields else {"reasoningText": fields}}


def _block(block: Object) -> Block:
    if "text" in block:
        return Block("text", string(block, "text") or "")
    if thought := object_in(block, "reasoningContent", "reasoningText"):
        return Block("reasoning", string(thought, "text") or "", signature=string(thought, "signature"))
    if sealed := string(object_in(block, "reasoningContent"), "redactedContent"):
        return Block("sealed_reasoning", signature=sealed)
    if (tool := object_in(block, "toolUse")) and tool.get("type") != "server_tool_use":
        return Block(
            "tool_call", name=string(tool, "name"), extra=other_fields(tool, "toolUseId", "name", "input")
        )
    return verbatim(block)


READER = BlockReader(_read, b'"reasoningContent"', b'"toolUse"', b'"citationsContent"')
