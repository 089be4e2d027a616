"""Reads the fields that the APIs have in common: a request's model and prompt, and an event's content."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct

from everycall._records.jsontext import dumps
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.objects import fields_of

Value = list[Raw] | dict[str, Raw] | str | int | float | bool | None
Fields = dict[str, Value]
"""The top-level fields of a request's body, decoded one level deep."""

_FORM_MODEL = re.compile(rb'(; name="model"\r\n\r\n)[^\r\n]*')
_NOT_CONTENT = frozenset({"role", "type", "index", "id", "status", "phase", "obfuscation"})
_MAX_SYSTEM_MESSAGES = 256
_MAX_SETTING = 64
# The settings, in bodies of no one format, that are not a number or a flag.
_TEXT_SETTING = re.compile(
    r"agent(_id)?|background|(encoding_|output_|response_|stream_)?format|input_fidelity|input_type|language"
    r"|moderation|n|quality|seconds|service_tier|size|style|taskType|temperature|voice"
    r"|anthropic_version|schemaVersion|reasoning_effort|tool_choice|truncate"
)
_NESTED_SETTINGS = frozenset(
    {"inferenceConfig", "textGenerationConfig", "toolConfig", "tool_choice", "response_format"}
    | {"stop", "stop_sequences", "embedding_types"}
)
# Without content, settings keep their numbers and flags, and these, which hold no conversation.
_SETTINGS_WITHOUT_CONTENT = frozenset(
    """
    encoding_format generationConfig generation_config inferenceConfig modalities outputConfig output_config
    output_format reasoning reasoning_effort response_format service_tier stream_options thinking toolChoice
    toolConfig tool_choice tool_config truncation verbosity
    """.split()  # noqa: SIM905
)


class Prompt(Struct, gc=False):
    """What a request asks, in the fields of `Request` that have these names."""

    system_prompt: str | None = None
    messages: list[Raw] | None = None
    tools: list[Raw] | None = None
    max_tokens: int | None = None
    system: list[Raw] | None = None
    model: str | None = None
    """For a body that names its model somewhere other than in `model`."""


class _Text(WireObject):
    text: str | None = None


class _Message(WireObject):
    role: str | None = None
    content: str | _Text | list[_Text] | None = None


FIELDS = Schema(Fields)
_MESSAGE = Schema(_Message)
_TEXT: Schema[str | _Text | list[_Text]] = Schema(str | _Text | list[_Text])  # type: ignore[arg-type]
_RAW_FIELDS = Schema(dict[str, Raw], flat=True)
_COUNT: Schema[int] = Schema(Count)


def plain_text(value: Value | Raw) -> str | None:
    """The text of a string, or of a list of parts."""
    return value if value is None or type(value) is str else _joined(_TEXT.read(dumps(value)))


def _joined(text: str | _Text | list[_Text] | None) -> str | None:
    if isinstance(text, list):
        return "\n".join([part.text for part in text if part.text]) or None
    return text.text if isinstance(text, _Text) else text


def leading_system_prompt(messages: list[Raw]) -> str | None:
    """The text of the system and developer messages that open a history."""
    texts = []
    for raw in messages[:_MAX_SYSTEM_MESSAGES]:
        message = _MESSAGE.read(raw)
        if message is None or (message.role != "system" and message.role != "developer"):
            break
        if text := _joined(message.content):
            texts.append(text)
    return "\n".join(texts) or None


def raw_items(value: Value) -> list[Raw]:
    """A list as it is; any other value as a list of one."""
    if type(value) is list:
        return value
    return [] if value is None else [Raw(dumps(value))]


def take_content(fields: Fields, *names: str) -> list[Raw]:
    """Take out those of these fields that have a value, as one message, which `content=False` drops."""
    content = {name: fields.pop(name) for name in names if fields.get(name)}
    return raw_items(content or None)  # type: ignore[arg-type]


def take_unknown(fields: Fields) -> list[Raw]:
    """Take out as one message all that may be content: all but numbers, flags and known settings."""
    return take_content(fields, *(name for name, value in fields.items() if not _is_setting(name, value)))


def _is_setting(name: str, value: Value) -> bool:
    if isinstance(value, str):
        return len(value) <= _MAX_SETTING and _TEXT_SETTING.fullmatch(name) is not None
    return name in _NESTED_SETTINGS or not isinstance(value, list | dict)


def without_content(params: Mapping[str, object]) -> dict[str, object]:
    """What `content=False` keeps of a request's `params`."""
    return {
        name: value
        for name, value in params.items()
        # Responses keeps its output format in `text`; other APIs, what is to be spoken.
        if (isinstance(value, dict) if name == "text" else isinstance(value, int | float | None))
        or name in _SETTINGS_WITHOUT_CONTENT
    }


def as_limit(value: Value) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None


def limit_in(config: Value, *names: str) -> int | None:
    """The output limit in a nested object, under the first of these names that it has."""
    if isinstance(config, dict):
        for name in names:
            if name in config:
                return _COUNT.read(config[name])
    return None


def has_prompt(fields: Fields, names: tuple[str, ...]) -> bool:
    """Whether the body has one of these fields. `messages` counts only as a list."""
    return any(name in fields and (name != "messages" or type(fields[name]) is list) for name in names)


def has_model(fields: Fields) -> bool:
    return type(fields.get("model")) is str


def take_model(fields: Fields) -> str | None:
    model = fields.pop("model", None)
    return model if type(model) is str and model else None


def take_streaming(fields: Fields, default: bool) -> bool:
    stream = fields.pop("stream", None)
    if stream is None:
        return default or fields.get("stream_format") == "sse"
    return stream is True or stream == "true"


def with_model(body: bytes, model: str, *, add: bool) -> bytes:
    """A JSON or multipart body that asks for another model. With `add`, even JSON that named none does."""
    if body.lstrip().startswith(b"--"):
        return _FORM_MODEL.sub(lambda found: found[1] + model.encode(), body, count=1)
    fields = _RAW_FIELDS.read(body)
    return dumps({**fields, "model": model}) if fields and (add or "model" in fields) else body


def as_response_event(members: bytes) -> bytes:
    """An event with this object where the last event of a Responses stream has the whole reply."""
    return b'{"response":%b}' % members


def is_ping(event: Mapping[str, Any]) -> bool:
    kind = event.get("type")
    return isinstance(kind, str) and kind in ("ping", "keepalive")


def says_something(value: object, depth: int = 3) -> bool:
    """Whether a part of an event has anything in it but labels, so that a new kind of content counts too."""
    if isinstance(value, list):
        return any(says_something(item, depth) for item in value)
    if not depth or not (fields := fields_of(value)):
        return bool(value)
    return any(says_something(item, depth - 1) for name, item in fields.items() if name not in _NOT_CONTENT)
