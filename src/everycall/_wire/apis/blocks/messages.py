"""The blocks of Anthropic's Messages."""

from collections import defaultdict
from collections.abc import Iterable

from everycall._records.jsontext import loads
from everycall._wire.answers import Block
from everycall._wire.apis.blocks.joining import Pieces, index_in
from everycall._wire.apis.reading import Object, as_list, object_in, string
from everycall._wire.layout import BlockReader, other_fields, verbatim

_GROWING = ("text", "thinking", "signature", "partial_json", "citations", "content")


def _read(objects: Iterable[Object]) -> list[Block]:
    whole: list[Object] = []
    streamed = defaultdict[int | None, Pieces](lambda: Pieces(_GROWING))
    for each in objects:
        if each.get("type") == "content_block_delta":
            delta = {name: value for name, value in object_in(each, "delta").items() if name != "type"}
            streamed[index_in(each)].add({"citations": [delta["citation"]]} if "citation" in delta else delta)
        elif "content_block" in each:
            streamed[index_in(each)].add(object_in(each, "content_block"))
        else:
            whole += map(object_in, as_list((object_in(each, "message") or each).get("content")))
    return [_block(block) for block in (*whole, *(pieces.whole() for pieces in streamed.values()))]


def _block(block: Object) -> Block:
    arguments = block.pop("partial_json", None)
    match block.get("type"):
        case "text":
            return Block("text", string(block, "text") or "", extra=other_fields(block, "type", "text"))
        case "thinking":
            return Block("reasoning", string(block, "thinking") or "", signature=string(block, "signature"))
        case "redacted_thinking":
            return Block("sealed_reasoning", signature=string(block, "data"))
        case "tool_use":
            extra = other_fields(block, "type", "id", "name", "input")
            return Block("tool_call", name=string(block, "name"), extra=extra)
    return verbatim(block | {"input": loads(arguments)} if arguments and type(arguments) is str else block)


READER = BlockReader(_read, b'thinking"', b'tool_use"', b'_tool_result"', b'"cited_text"', b'"compaction"')
