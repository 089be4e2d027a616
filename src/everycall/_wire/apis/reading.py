"""What an API provides so that its recorded requests can be read as a conversation, and helpers for that.

A request is whatever a client sent, so nothing here assumes that a value has the documented type.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from everycall._records.conversation import (
    CacheMarker,
    Media,
    Message,
    OutputFormat,
    Part,
    Reasoning,
    Sampling,
    Settings,
    Text,
    Tool,
    ToolUse,
)

Object = dict[str, Any]
ReadParts = Callable[[object], tuple[Part, ...]]
"""Reads nested content: a string, a block or a list of blocks."""

CACHE_KEYS = ("cache_control", "prompt_cache_breakpoint")
_MEDIA_NAMES = ("filename", "title", "name", "url", "image_url", "file_url", "file_id", "fileUri", "file_uri")


def _not_ours(*_: object) -> None:
    return None


class Reader(NamedTuple):
    """One API's request shapes. Each function returns `None` for a shape that is not this API's.

    The attempt's own API is asked first and then every other, because gateways mix shapes. So an API lists
    only what is particular to it. Those that send `{"role": ..., "content": ...}` leave `message` to Chat.
    """

    message: Callable[[Object, ReadParts], Message | None] = _not_ours
    part: Callable[[Object, ReadParts], Part | CacheMarker | None] = _not_ours
    """A marker that is a block of its own is put on the part before it."""
    tools: Callable[[Object], Sequence[Tool | CacheMarker] | None] = _not_ours
    """Reads one entry of the request's list, which may be a group of tools."""
    settings: Callable[[Object], Settings | None] = _not_ours
    """Reads the request's `params`. Each setting is taken from the first API that finds it."""


_DECODER = json.JSONDecoder(parse_float=msgspec.Raw, parse_constant=_not_ours)


def decode(data: bytes) -> Any:
    """Decode JSON, leaving each fraction as the digits that were sent, for `as_written`."""
    return _DECODER.decode(data.decode("utf-8", "replace"))


def as_written(value: object) -> str:
    """A decoded value as one line of JSON, with its numbers and the order of its keys as they were sent."""
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except UnicodeError:  # msgspec refuses a lone surrogate.
        return json.dumps(value, default=lambda digits: float(bytes(digits)))


def json_text(value: object) -> str | None:
    """Arguments and schemas come as JSON values in some APIs, and as text in others."""
    return value if isinstance(value, str | None) else as_written(value)


def object_in(value: object, *keys: str) -> Object:
    """The object at a path of keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def first(fields: Object, *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def string(fields: Object, *keys: str) -> str | None:
    """The first of these keys' values that is a string, and not empty."""
    return next((fields[key] for key in keys if isinstance(fields.get(key), str) and fields[key]), None)


def as_list(value: object) -> list[Any]:
    """A list as it is, nothing as an empty list, and any other value as a list of one."""
    return value if isinstance(value, list) else [] if value is None or value == "" else [value]


def reasoning(*content: object, sealed: object = None) -> Reasoning:
    """`content` is strings, text blocks or lists of them. `sealed` is the signature or encrypted form."""
    pieces = [piece for each in content for piece in as_list(each)]
    texts = [
        piece if isinstance(piece, str) else string(object_in(piece), "text", "summary") for piece in pieces
    ]
    digest = xxh3_64_hexdigest(as_written(sealed).encode()) if sealed else None
    return Reasoning("\n\n".join(filter(None, texts)), digest)


def tool_use(call_id: str | None, fields: Object, *, by_provider: bool = False) -> ToolUse:
    arguments = json_text(first(fields, "arguments", "input", "args"))
    return ToolUse(call_id, string(fields, "name"), arguments, by_provider)


def json_result(value: object) -> tuple[Part, ...]:
    """The parts of a tool's result that is one JSON value."""
    return () if (text := json_text(value)) is None else (Text(text),)


def media(kind: str, block: Object) -> Media | None:
    """The file that a block holds or names. `_records.media` has replaced inline data with a description."""
    objects = list(_objects_within(block, depth=4))
    name = next(filter(None, (string(each, *_MEDIA_NAMES, "uri") for each in objects)), None)
    for each in objects:
        if string(each, "sha256") and isinstance(each.get("size"), int):
            return Media(string(each, "media_type") or kind, name, each["size"], each["sha256"])
    return Media(kind, name) if name else None


def _objects_within(value: object, depth: int) -> Iterator[Object]:
    if isinstance(value, dict) and depth:
        yield value
        for inner in value.values():
            yield from _objects_within(inner, depth - 1)


def cache_marker(fields: Object) -> CacheMarker | None:
    """Anthropic's marker, which gateways accept in other APIs too, or OpenAI's."""
    marker = first(fields, *CACHE_KEYS)
    return CacheMarker(string(marker, "ttl")) if isinstance(marker, dict) else None


def is_deferred(entry: Object) -> bool:
    """Whether the model is shown the tools of this entry only once it has searched for them."""
    return entry.get("defer_loading") is True


def tool(fields: Object, schema: object, kind: str = "function", *, by_provider: bool = False) -> Tool:
    name = string(fields, "name") or (kind if by_provider else "")
    return Tool(name, kind, string(fields, "description"), json_text(schema), by_provider)


def output_format(fields: Object, *schema_keys: str) -> OutputFormat | None:
    schema = json_text(first(fields, *schema_keys))
    return None if schema is None else OutputFormat(string(fields, "name"), schema)


def sampling(fields: Object) -> Sampling:
    """The settings in one object, whether it spells them `top_p` or `topP`."""
    numbers = {
        key.replace("_", "").lower(): value
        for key, value in fields.items()
        if type(value) in (int, float) and abs(value) <= sys.float_info.max
    }
    return Sampling(*(numbers.get(name.replace("_", "")) for name in Sampling.__struct_fields__))
