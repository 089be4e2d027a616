"""The blocks of Gemini's generateContent. Any part may carry a signature."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from everycall._records.attempts import BlockKind
from everycall._wire.answers import Block
from everycall._wire.apis.reading import Object, as_list, object_in, string
from everycall._wire.layout import BlockReader, verbatim


def _read(objects: Iterable[Object]) -> Iterator[Block]:
    candidates = (object_in(candidate) for each in objects for candidate in as_list(each.get("candidates")))
    contents = (object_in(candidate, "content") for candidate in candidates if not candidate.get("index"))
    parts = (object_in(part) for content in contents for part in as_list(content.get("parts")))
    blocks = filter(None, map(_block, parts))
    for (kind, is_unsigned), run in groupby(blocks, lambda block: (block.kind, block.signature is None)):
        if is_unsigned and kind in ("text", "reasoning"):
            yield Block(kind, "".join(block.text for block in run))
        else:
            yield from run


def _block(part: Object) -> Block | None:
    signature = string(part, "thoughtSignature")
    if "functionCall" in part:
        # The later pieces of a call whose arguments are streamed have no name.
        name = string(object_in(part, "functionCall"), "name")
        return Block("tool_call", name=name, signature=signature) if name else None
    if part.keys() - {"text", "thought", "thoughtSignature"}:
        return verbatim(part)
    text = string(part, "text") or ""
    kind: BlockKind = "reasoning" if part.get("thought") else "text"
    return Block(kind, text, signature=signature) if text or signature else None


READER = BlockReader(
    _read, b'"thoughtSignature"', b'"functionCall"', b'"executableCode"', b'"toolCall"', b'"inlineData"'
)
