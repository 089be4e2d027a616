"""The blocks of Gemini's Interactions, which calls them steps."""

from collections import defaultdict
from collections.abc import Iterable

from everycall._wire.answers import Block
from everycall._wire.apis.blocks.joining import Pieces, index_in
from everycall._wire.apis.reading import Object, as_list, object_in, string
from everycall._wire.layout import BlockReader, verbatim


def _read(objects: Iterable[Object]) -> list[Block]:
    whole: list[Object] = []
    streamed = defaultdict[int | None, Pieces](lambda: Pieces(("content", "summary", "signature")))
    for each in objects:
        if "step" in each:
            streamed[index_in(each)].add(object_in(each, "step"))
        elif "delta" in each:
            streamed[index_in(each)].add(_as_fields(object_in(each, "delta")))
        elif steps := (object_in(each, "interaction") or each).get("steps"):
            whole = [object_in(step) for step in as_list(steps)]
    return [_block(step) for step in [pieces.whole() for pieces in streamed.values()] or whole]


def _as_fields(delta: Object) -> Object:
    match delta.get("type"):
        case "text":
            return {"content": [delta]}
        case "thought_summary":
            return {"summary": as_list(delta.get("content"))}
    return {name: value for name, value in delta.items() if name != "type"}


def _block(step: Object) -> Block:
    signature = string(step, "signature")
    parts = [object_in(part) for part in as_list(step.get("summary") or step.get("content"))]
    text = "".join(string(part, "text") or "" for part in parts)
    match step.get("type"):
        case "thought":
            return Block("reasoning", text, signature=signature)
        case "function_call":
            return Block("tool_call", name=string(step, "name"), signature=signature)
        case "model_output" if all("text" in part for part in parts):
            return Block("text", text)
    return verbatim(step)


READER = BlockReader(_read, b'"signature"', b'_call"')
