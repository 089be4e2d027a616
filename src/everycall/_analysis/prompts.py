"""Each attempt's prompt as a few tuples of shared pieces, which are cheap to compare and to measure.

An agent resends its history with every call, so each distinct message is read once. Messages that differ only
in their cache markers, or in how their JSON was written, are one `Piece`, and pieces compare by identity.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse, takewhile
from operator import attrgetter
from typing import NamedTuple

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    SYSTEM_ROLES,
    CacheMarker,
    Media,
    Message,
    Part,
    Settings,
    Tool,
    ToolResult,
    ToolUse,
    Unknown,
    all_parts,
    with_cache_marker,
)
from everycall._wire import conversation
from everycall._wire.apis.registry import api_named

BYTES_A_TOKEN = 4
_TOKENS_A_PART = 3
_TOKENS_A_FILE = 1000


@dataclass(frozen=True, eq=False, slots=True)
class Piece:
    """A message without its cache markers. Its sizes are tokens, guessed from its length."""

    message: Message
    size: float
    results_size: float
    """The part of `size` that is tool results."""


class Toolset(NamedTuple):
    tools: tuple[Tool, ...]
    """Those that the model is shown, without their cache markers."""
    size: float
    markers: tuple[CacheMarker, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Prompt:
    toolset: Toolset
    system: tuple[Piece, ...]
    """The system prompt, and the system messages that open the history."""
    history: tuple[Piece, ...]
    """With the earlier messages that the provider holds, where the run has them."""
    settings: Settings
    system_markers: tuple[CacheMarker, ...] = ()
    history_markers: tuple[CacheMarker, ...] = ()
    is_whole: bool = False
    """Whether this is all that the model read."""

    @property
    def markers(self) -> tuple[CacheMarker, ...]:
        return self.toolset.markers + self.system_markers + self.history_markers


def size_of(pieces: Iterable[Piece]) -> float:
    return float(sum(map(attrgetter("size"), pieces)))


def part_size(part: Part) -> float:
    if isinstance(part, ToolResult):
        return _TOKENS_A_PART + sum(map(part_size, part.parts))
    return _TOKENS_A_FILE if isinstance(part, Media) else _text_size(part_text(part))


def tool_size(tool: Tool) -> float:
    return _text_size(tool_text(tool))


def part_text(part: Part) -> str:
    """What a part says. The ids of tool calls are left out, since they are new in every run."""
    if isinstance(part, ToolUse):
        return f"{part.name}({part.arguments or ''})"
    if isinstance(part, ToolResult):
        return "\n".join(map(part_text, part.parts))
    if isinstance(part, Media):
        return f"[{part.kind} {part.sha256 or part.name}]"
    return part.json if isinstance(part, Unknown) else part.text


def text_of(pieces: Iterable[Piece]) -> str:
    return "\n".join(part_text(part) for piece in pieces for part in piece.message.parts)


def tool_text(tool: Tool) -> str:
    return " ".join(filter(None, (tool.name, tool.description, tool.schema)))


def last_reply_at(history: Sequence[Piece]) -> int:
    """Where the model's latest reply starts, or 0. Some APIs spread one reply over several messages."""
    at = len(history)
    while at and history[at - 1].message.role != "assistant":
        at -= 1
    while at and history[at - 1].message.role == "assistant":
        at -= 1
    return at


class PromptReader:
    """Reads attempts in start order. Only the prompts of one reader can be compared with each other."""

    def __init__(self) -> None:
        self._pieces: dict[Message, Piece] = {}
        self._by_bytes: dict[bytes, Piece] = {}
        self._markers: dict[bytes, tuple[CacheMarker, ...]] = {}
        self._systems: dict[Hashable, Message | None] = {}
        self._toolsets: dict[tuple[bytes, ...], Toolset] = {}
        self._settings: dict[bytes, Settings] = {}
        self._by_response_id: dict[str, tuple[Attempt, Prompt]] = {}

    @property
    def pieces(self) -> Iterable[Piece]:
        """Every distinct message that has been read."""
        return self._pieces.values()

    def read(self, attempt: Attempt, *, with_inputs: bool = True) -> Prompt:
        """`with_inputs=False` leaves out the texts of an embedding or a rerank, which may be very many."""
        api, messages = api_named(attempt.api), attempt.encoded.messages
        toolset, settings = self._toolset(attempt), self._settings_of(attempt)
        if messages is None or not (with_inputs or api.has_output_tokens):
            return Prompt(toolset, (), (), settings)
        pieces = self._messages(attempt.api, messages)
        opening = len(list(takewhile(lambda piece: piece.message.role in SYSTEM_ROLES, pieces)))
        system, history = pieces[:opening], pieces[opening:]
        system_markers = self._markers_in(messages[:opening])
        history_markers = self._markers_in(messages[opening:]) + ((settings.cache,) if settings.cache else ())
        if apart := self._system(attempt, messages[:opening]):
            system, system_markers = (self._piece(apart), *system), (*_markers(apart.parts), *system_markers)

        is_whole = not (api.keeps_history or api.is_generic or settings.continues)
        if earlier := self._by_response_id.get(settings.continues or ""):
            answered, its_prompt = earlier
            reply = map(self._piece, conversation.read_replies(answered)[:1])
            history, is_whole = (*its_prompt.history, *reply, *history), its_prompt.is_whole
        prompt = Prompt(toolset, system, history, settings, system_markers, history_markers, is_whole)
        if attempt.response_id:
            self._by_response_id[attempt.response_id] = attempt, prompt
        return prompt

    def _messages(self, api: str, messages: tuple[bytes, ...]) -> tuple[Piece, ...]:
        for data in filterfalse(self._by_bytes.__contains__, messages):
            message = conversation.read_message(api, data)
            self._by_bytes[data] = self._piece(message)
            if markers := tuple(_markers(message.parts)):
                self._markers[data] = markers
        return tuple(map(self._by_bytes.__getitem__, messages))

    def _markers_in(self, messages: tuple[bytes, ...]) -> tuple[CacheMarker, ...]:
        return tuple(marker for found in filter(None, map(self._markers.get, messages)) for marker in found)

    def _piece(self, message: Message) -> Piece:
        if any(_markers(message.parts)):
            message = message.without_cache_markers()
        if (piece := self._pieces.get(message)) is None:
            size = sum(map(part_size, message.parts))
            results = sum(part_size(part) for part in message.parts if isinstance(part, ToolResult))
            piece = self._pieces[message] = Piece(message, size, results)
        return piece

    def _system(self, attempt: Attempt, opening: tuple[bytes, ...]) -> Message | None:
        key = attempt.system_prompt, attempt.encoded.system, opening
        if key not in self._systems:
            self._systems[key] = conversation.read_system(attempt)
        return self._systems[key]

    def _toolset(self, attempt: Attempt) -> Toolset:
        entries = attempt.encoded.tools
        if entries not in self._toolsets:
            offered = conversation.read_tools(attempt.api, entries)
            shown = tuple(with_cache_marker(tool, None) for tool in offered if not tool.is_deferred)
            markers = tuple(tool.cache for tool in offered if tool.cache)
            self._toolsets[entries] = Toolset(shown, sum(map(tool_size, shown)), markers)
        return self._toolsets[entries]

    def _settings_of(self, attempt: Attempt) -> Settings:
        params = attempt.encoded.params
        if params not in self._settings:
            self._settings[params] = conversation.read_settings(attempt.api, params)
        return self._settings[params]


def _markers(parts: Iterable[Part]) -> Iterator[CacheMarker]:
    return (part.cache for part in all_parts(parts) if part.cache)


def _text_size(text: str) -> float:
    return _TOKENS_A_PART + len(text.encode("utf-8", "replace")) / BYTES_A_TOKEN
