"""A streamed tool call's arguments, from pieces of JSON text or from values at JSON paths."""

import re
from contextlib import suppress
from typing import Any

from everycall._records.jsontext import dumps
from everycall._wire.decoding import Schema, TooManyValues, WireObject

Leaf = list[str] | int | float | bool | None
"""A list is the pieces of one string."""

_STEP = re.compile(r"\[(\d{1,6})\]|\['([^']*)'\]|\.([^.\[]+)")
_MAX_PATH = 200
_OBJECT = Schema(WireObject, flat=True)


def is_whole(arguments: str) -> bool:
    """Whether the text is one JSON object."""
    with suppress(TooManyValues):
        return _OBJECT.read(arguments.encode("utf-8", "replace")) is not None
    return False


def join(pieces: list[str]) -> str:
    """The text that the pieces make, each part of it once.

    Some servers resend all that has come so far, with each piece or at the end, and some open with `{}`.
    """
    joined = "".join(pieces)
    kept: list[str] = []
    size = 0
    for piece in filter(None, pieces):
        if kept == ["{}"] or (len(piece) >= size and piece.startswith("".join(kept))):
            kept, size = [], 0
        kept.append(piece)
        size += len(piece)
    # A nested object can begin as its parent does, and then looks resent.
    return joined if size == len(joined) or not joined.startswith("{") or is_whole(joined) else "".join(kept)


def assemble(leaves: dict[str, Leaf]) -> str:
    """The JSON object with these values, at paths like `$.stops[0].city`, as Vertex sends them.

    A misfit is left out.
    """
    root: dict[str, Any] = {}
    for path, leaf in leaves.items():
        found = _STEP.findall(path[:_MAX_PATH])
        steps = [int(index) if index else quoted or plain for index, quoted, plain in found]
        _put(root, steps, "".join(leaf) if isinstance(leaf, list) else leaf)
    return dumps(root).decode()


def _put(node: Any, steps: list[int | str], value: object) -> None:
    for depth, step in enumerate(steps, 1):
        fresh = value if depth == len(steps) else [] if isinstance(steps[depth], int) else {}
        if isinstance(node, dict) and isinstance(step, str):
            node = node.setdefault(step, fresh)
        elif isinstance(node, list) and isinstance(step, int) and step <= len(node):
            if step == len(node):
                node.append(fresh)
            node = node[step]
        else:
            return
