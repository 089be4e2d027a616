"""Tool arguments that arrive as values at JSON paths, as Vertex streams them."""

import re
from typing import Any

from everycall._records.jsontext import dumps

Leaf = list[str] | int | float | bool | None
"""A list is the pieces of one string."""

_STEP = re.compile(r"\[(\d{1,6})\]|\['([^']*)'\]|\.([^.\[]+)")
_MAX_PATH = 200


def assemble(leaves: dict[str, Leaf]) -> str:
    """The JSON object with these values, at paths like `$.stops[0].city`. A misfit is left out."""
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
