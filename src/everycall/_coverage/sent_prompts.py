"""Holds the text that requests carried against the project's prompts.

The records also complete the inventory. Any sizeable text of the project (a "spare" one) becomes a prompt
once a system or user message holds it, and instructions that hold no text of the project are kept for the
report.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from everycall._coverage import templates
from everycall._coverage.items import Item, Tests
from everycall._coverage.matching import Matcher, Pattern, Prompt
from everycall._coverage.model_calls import CACHED, ModelCall, tool_parts
from everycall._coverage.replies import bare_value
from everycall._coverage.source.inventory import Inventory
from everycall._records.conversation import (
    SYSTEM_ROLES,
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
    """Keeps the prompts, and covers each when a request holds it."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._matcher = Matcher(inventory.prompts)
        self._patterns_in = lru_cache(CACHED)(self._search)
        self._spares_in = lru_cache(CACHED)(self._search_spares)
        self._sent_spares: dict[Prompt, None] = {}
        self.unmatched: dict[str, set[str]] = defaultdict(set)
        """The system prompts that hold no text of the project, each with the tests that sent it."""

    def items(self) -> list[Item]:
        return [prompt.item for prompt in (*self._inventory.prompts, *self._sent_spares)]

    def saw(self, call: ModelCall, tests: Tests) -> None:
        pieces = (*call.messages, *call.tools, call.settings.output_format)
        found = {pattern for piece in pieces if piece for pattern in self._patterns_in(piece)}
        for prompt in self._matcher.sent(found):
            prompt.item.cover(tests)
        for message in call.messages:
            spares = self._spares_in(message)
            for prompt in spares:
                self._sent_spares[prompt] = None
                prompt.item.cover(tests)
            is_instructions = message.role in SYSTEM_ROLES and message.text.strip()
            if is_instructions and not (spares or self._patterns_in(message)):
                self.unmatched[message.text].update(tests)

    @cached_property
    def _spares(self) -> tuple[set[Prompt], Matcher]:
        """The matcher knows the prompts too, so that a piece of one is not taken for a spare text."""
        spares = self._inventory.spare_prompts()
        return set(spares), Matcher([*self._inventory.prompts, *spares] if spares else [])

    def _search_spares(self, message: Message) -> set[Prompt]:
        """The project's other texts that a message holds. They are slow to find, so only if needed."""
        if message.role not in (*SYSTEM_ROLES, "user") or tool_parts(message):
            return set()
        known = {pattern.prompt: pattern.weight for pattern in self._patterns_in(message)}
        if templates.weight(message.text) - sum(known.values()) < templates.DISTINCTIVE_BYTES:
            return set()
        spares, matcher = self._spares
        return matcher.sent(set(matcher.search(message.text))) & spares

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
