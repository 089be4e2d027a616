"""Holds the text that requests carried against the project's prompts."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from everycall._coverage.items import Item, Tests
from everycall._coverage.matching import Matcher, Pattern
from everycall._coverage.model_calls import CACHED, ModelCall
from everycall._coverage.replies import bare_value
from everycall._coverage.source.inventory import Inventory
from everycall._records.conversation import (
    Message,
    OutputFormat,
    Part,
    Text,
    Tool,
    ToolResult,
    ToolUse,
    Unknown,
)


class SentPrompts:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._matcher = Matcher(inventory.prompts)
        self._patterns_in = lru_cache(CACHED)(self._search)

    def items(self) -> list[Item]:
        return [prompt.item for prompt in self._inventory.prompts]

    def saw(self, call: ModelCall, tests: Tests) -> None:
        pieces = (*call.messages, *call.tools, call.settings.output_format)
        found = {pattern for piece in pieces if piece for pattern in self._patterns_in(piece)}
        for prompt in self._matcher.sent(found):
            prompt.item.cover(tests)

    def _search(self, piece: Message | Tool | OutputFormat) -> list[Pattern]:
        if isinstance(piece, Message):
            texts = list(_texts(piece.parts))
        else:
            texts = list(_strings(piece.schema, only_key="description"))
            if isinstance(piece, Tool):
                texts.insert(0, piece.description or "")
        return self._matcher.search("\n".join(texts))


def _texts(parts: Iterable[Part]) -> Iterator[str]:
    """All the text in a message that a model reads."""
    for part in parts:
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, ToolResult):
            for text in _texts(part.parts):
                yield from _strings(text) if text.startswith(("{", "[")) else [text]
        elif isinstance(part, ToolUse):
            yield from _strings(part.arguments)
        elif isinstance(part, Unknown):
            yield from _strings(part.json)


def _strings(json: str | None, only_key: str | None = None) -> Iterator[str]:
    """The strings in a JSON text, in order: all of them, or the values of one key."""
    pending = [("", bare_value(json or ""))]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.items())
        elif isinstance(value, list):
            pending += ((key, each) for each in reversed(value))
        elif isinstance(value, str) and only_key in (None, key):
            yield value
