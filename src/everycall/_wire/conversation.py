"""Reads an attempt's recorded JSON into the types of `_records.conversation`. Nothing here raises.

`read` gives the whole conversation. An agent resends its history with every call, so code that goes
through many attempts reads the pieces instead, and caches each by its bytes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import takewhile

from msgspec import structs

from everycall._records.attempts import Attempt, Choice, ToolCall
from everycall._records.conversation import (
    SYSTEM_ROLES,
    Cacheable,
    CacheMarker,
    Conversation,
    Message,
    Part,
    Reasoning,
    Refusal,
    Settings,
    Text,
    Tool,
    ToolResult,
    ToolUse,
    Unknown,
    with_cache_marker,
)
from everycall._records.formats import counted
from everycall._records.jsontext import loads
from everycall._wire.apis import reading
from everycall._wire.apis.reading import Reader
from everycall._wire.apis.registry import APIS

_ROLES = {"model": "assistant", "chatbot": "assistant", "ai": "assistant", "human": "user"}
_UNREADABLE = (ValueError, RecursionError)


def read(attempt: Attempt) -> Conversation:
    api, encoded = attempt.api, attempt.encoded
    return Conversation(
        read_system(attempt),
        None if encoded.messages is None else tuple(read_message(api, each) for each in encoded.messages),
        read_tools(api, encoded.tools),
        read_settings(api, encoded.params),
        read_replies(attempt),
    )


def read_system(attempt: Attempt) -> Message | None:
    """The system prompt, unless it is only a copy of the system messages that open the history."""
    if blocks := attempt.encoded.system:
        with suppress(*_UNREADABLE):
            return Message("system", _parts(_readers(attempt.api), list(map(reading.decode, blocks))))
    if not attempt.system_prompt:
        return None
    messages = (read_message(attempt.api, each) for each in attempt.encoded.messages or ())
    opening = takewhile(lambda message: message.role in SYSTEM_ROLES, messages)
    if attempt.system_prompt == "\n".join(message.text for message in opening if message.text):
        return None
    return Message("system", (Text(attempt.system_prompt),))


def read_replies(attempt: Attempt) -> tuple[Message, ...]:
    replies = [_reply(attempt, attempt.server_tool_calls), *map(_reply, attempt.other_choices)]
    return tuple(reply for reply in replies if reply.parts)


def read_message(api: str, data: bytes) -> Message:
    """Read one of `Attempt.encoded.messages`."""
    with suppress(*_UNREADABLE):
        value = reading.decode(data)
        message = _message(_readers(api), value)
        if not message.parts:
            return Message(message.role, (Unknown(None, reading.as_written(value)),))
        if marker := reading.cache_marker(reading.object_in(value)):
            return structs.replace(message, parts=_marked([*message.parts, marker]))
        return message
    return Message("user", (Unknown(None, data.decode("utf-8", "replace")),))


def read_tools(api: str, entries: Iterable[bytes]) -> tuple[Tool, ...]:
    """Read some or all of `Attempt.encoded.tools`. An entry may hold several tools, or none."""
    found: list[Tool | CacheMarker] = []
    for data in entries:
        with suppress(*_UNREADABLE):
            entry = reading.object_in(reading.decode(data))
            tools = next(filter(None, (reader.tools(entry) for reader in _readers(api))), ())
            found += map(_deferred, tools) if reading.is_deferred(entry) else tools
            found += filter(None, [reading.cache_marker(entry)])
    return _marked(found)


def read_settings(api: str, params: bytes) -> Settings:
    """Read `Attempt.encoded.params`."""
    blank = structs.asdict(Settings())
    found = blank.copy()
    with suppress(*_UNREADABLE):
        fields = reading.object_in(loads(params))
        for settings in filter(None, (reader.settings(fields) for reader in reversed(_readers(api)))):
            found |= {name: value for name, value in structs.asdict(settings).items() if value != blank[name]}
    return Settings(**found)


def _deferred(item: Tool | CacheMarker) -> Tool | CacheMarker:
    return structs.replace(item, is_deferred=True) if isinstance(item, Tool) else item


def _reply(answer: Attempt | Choice, server_tool_calls: Sequence[ToolCall] = ()) -> Message:
    parts: list[Part] = [Reasoning(answer.reasoning)] if answer.reasoning else []
    parts += [ToolUse(call.id, call.name, call.arguments, by_provider=True) for call in server_tool_calls]
    parts += [Text(answer.text)] if answer.text else []
    parts += [Refusal(answer.refusal)] if answer.refusal else []
    parts += [ToolUse(call.id, call.name, call.arguments) for call in answer.tool_calls]
    return Message("assistant", tuple(parts), finish_reason=answer.finish_reason)


@lru_cache(maxsize=64)
def _readers(api: str) -> list[Reader]:
    """The attempt's own API first. The generic one claims what the rest leave, so it stays last."""
    return [
        each.conversation
        for each in sorted(APIS.values(), key=lambda each: each.is_generic or each.name != api)
    ]


def _message(readers: list[Reader], value: object) -> Message:
    if isinstance(value, list) and all(type(each) is int for each in value):
        return Message("user", (Unknown(counted(len(value), "token id"), reading.as_written(value)),))
    read_parts = partial(_parts, readers)
    for reader in readers if isinstance(value, dict) else ():
        if message := reader.message(reading.object_in(value), read_parts):
            break
    else:
        # A bare input, or an item such as a tool call that stands in the history by itself.
        parts = read_parts(value)
        is_models = any(isinstance(part, ToolUse | Reasoning) for part in parts)
        message = Message("assistant" if is_models else "user", parts)
    only_results = message.parts and all(isinstance(part, ToolResult) for part in message.parts)
    role = "tool" if only_results else message.role.lower()
    return structs.replace(message, role=_ROLES.get(role, role))


def _parts(readers: list[Reader], content: object) -> tuple[Part, ...]:
    return _marked(found for block in reading.as_list(content) for found in _block(readers, block))


def _block(readers: list[Reader], block: object) -> Iterator[Part | CacheMarker]:
    if not isinstance(block, dict):
        yield Text(block) if isinstance(block, str) else Unknown(None, reading.as_written(block))
        return
    marker = reading.cache_marker(block)
    block = {key: value for key, value in block.items() if key not in reading.CACHE_KEYS}
    known = next(filter(None, (reader.part(block, partial(_parts, readers)) for reader in readers)), None)
    yield known or Unknown(reading.string(block, "type"), reading.as_written(block))
    if marker:
        yield marker


def _marked(items: Iterable[Cacheable | CacheMarker]) -> tuple[Cacheable, ...]:
    """The parts or tools, with each marker moved onto the one before it."""
    kept: list[Cacheable] = []
    for item in items:
        if not isinstance(item, CacheMarker):
            kept.append(item)
        elif kept:
            kept[-1] = with_cache_marker(kept[-1], item)
    return tuple(kept)
