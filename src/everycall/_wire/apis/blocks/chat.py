"""The blocks of Chat Completions. A server's own fields of the message make one verbatim block."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from everycall._wire.answers import Block
from everycall._wire.apis.blocks.joining import Pieces, index_in
from everycall._wire.apis.reading import Object, as_list, object_in, string
from everycall._wire.layout import BlockReader, other_fields

_REASONING = ("reasoning_content", "reasoning", "reasoning_text")
_THOUGHTS = ("reasoning_details", "thinking_blocks")
_GROWING = ("content", "refusal", "tool_calls", "annotations", *_REASONING, *_THOUGHTS)
_KNOWN = ("role", "content", "refusal", "tool_calls", "executed_tools", "audio")


def _read(objects: Iterable[Object]) -> Iterator[Block]:
    pieces, older_call, is_streamed = Pieces(_GROWING), Pieces(("name", "arguments")), False
    for each in objects:
        choices = map(object_in, as_list(each.get("choices")))
        choice = next((choice for choice in choices if not choice.get("index")), {})
        is_streamed = is_streamed or "delta" in choice
        pieces.add(said := object_in(choice, "delta") or object_in(choice, "message"))
        older_call.add(object_in(said, "function_call"))
    message, call = pieces.whole(), older_call.whole()
    message["function_call"] = call if call.get("name") else None
    # Content that comes as a list of parts has no place in a written reply, which is then a plain one.
    if isinstance(message.get("content"), list):
        return
    if is_streamed:
        message |= {name: _joined_thoughts(message[name]) for name in _THOUGHTS if name in message}
    named = next((name for name in _REASONING if string(message, name)), "")
    if named:
        yield Block("reasoning", message[named], name=None if named == _REASONING[0] else named)
    if others := other_fields(message, named, *_KNOWN):
        yield Block("verbatim", others)
    if text := string(message, "content"):
        yield Block("text", text)
    if refusal := string(message, "refusal"):
        yield Block("refusal", refusal)
    yield from _calls(map(object_in, as_list(message.get("tool_calls"))))


def _joined_thoughts(thoughts: Any) -> list[Object]:
    """Whole, so that redaction sees a credential that the stream has split."""
    joined = []
    for _, run in groupby(map(object_in, as_list(thoughts)), lambda each: (each.get("type"), index_in(each))):
        pieces = Pieces(("text", "summary", "thinking", "signature"))
        for piece in run:
            if "data" in piece:
                joined.append(piece)
            else:
                pieces.add(piece)
        joined += filter(None, [pieces.whole()])
    return joined


def _calls(deltas: Iterable[Object]) -> Iterator[Block]:
    names: list[str] = []
    fields = defaultdict[int, Object](dict)
    for delta in deltas:
        if name := string(object_in(delta, "function") or object_in(delta, "custom"), "name"):
            names.append(name)
        fields[len(names) - 1] |= delta
    for at, name in enumerate(names):
        extra = other_fields(fields[at], "index", "id", "type", "function", "custom")
        yield Block("tool_call", name=name, extra=extra)


READER = BlockReader(
    _read,
    b'"reasoning"',
    b'"reasoning_details"',
    b'"reasoning_text"',
    b'signature"',
    b'"url_citation"',
    b'"function_call":{',
    b'"function_call": {',
    is_resent=False,
)
