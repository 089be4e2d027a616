"""Finds what a model chose in the text of its reply: JSON, a bare value, or a tool call in ReAct's style."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from everycall._records.conversation import ToolUse
from everycall._records.jsontext import loads

_FENCED = re.compile(r"```[\w-]*\s*(.*?)```", re.DOTALL)
_REACT_ACTION = re.compile(r"^Action: *(\w[\w. -]*?)\s*^Action Input: *(.*)", re.DOTALL | re.MULTILINE)


def react_action(text: str) -> ToolUse | None:
    """The tool call that a ReAct agent's model writes out in plain text."""
    match = _REACT_ACTION.search(text)
    return ToolUse(None, match[1], match[2]) if match else None


def json_in(text: str) -> Iterator[Any]:
    """The JSON that a reply is, or else holds in code fences, or else holds amid prose."""
    text = text.rpartition("</think>")[2]
    for candidates in ([text], _FENCED.findall(text), [text[text.find("{") : text.rfind("}") + 1]]):
        found = []
        for candidate in candidates:
            if candidate.lstrip().startswith(("{", "[")):
                with suppress(ValueError, RecursionError):
                    found.append(loads(candidate))
        if found:
            yield from found
            return


def bare_value(text: str) -> Any:
    """The JSON value that `text` is, or else the text itself: an enum's value comes in either form."""
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return text.strip()
