"""Where each API's request keeps its system prompt, history, tools and output limit.

A reader takes those out of the fields, except the limit; what it leaves becomes `params`.
"""

import re
from collections.abc import Callable

from msgspec import Raw

from everycall._records.jsontext import dumps
from everycall._wire import routes
from everycall._wire.shapes import Count, Part, Shape

Value = list[Raw] | dict[str, Raw] | str | int | float | bool | None
Fields = dict[str, Value]
Prompt = tuple[str | None, list[Raw] | None, list[Raw] | None, int | None]
"""The system prompt, the messages, the tools and the output limit."""

_USER = b'{"role":"user"'  # How most histories go on, which spares decoding a long message.
_SHORT = 256
_MAX_SYSTEM_MESSAGES = 256
# The text settings of `other` endpoints. Any other text may be a prompt, and is kept as content.
_SETTING = re.compile(
    r"agent|background|(encoding_|output_|response_|stream_)?format|input_fidelity|input_type|language"
    r"|moderation|n|quality|seconds|service_tier|size|style|taskType|temperature|voice"
)


class _Text(Part):
    text: str | None = None


class _Message(Part):
    role: str | None = None
    content: str | _Text | list[_Text] | None = None


FIELDS = Shape(Fields)
_MESSAGE = Shape(_Message)
_TEXT: Shape[str | _Text | list[_Text]] = Shape(str | _Text | list[_Text])  # type: ignore[arg-type]
_LIST = Shape(list[Raw])
_COUNT: Shape[int] = Shape(Count)


def _plain(value: Value | Raw) -> str | None:
    """The text of a string, or of a list of parts."""
    return value if value is None or type(value) is str else _joined(_TEXT.read(dumps(value)))


def _joined(text: str | _Text | list[_Text] | None) -> str | None:
    if isinstance(text, list):
        return "\n".join([part.text for part in text if part.text]) or None
    return text.text if isinstance(text, _Text) else text


def _leading_system(messages: list[Raw]) -> str | None:
    texts = []
    for raw in messages[:_MAX_SYSTEM_MESSAGES]:
        if len(raw) > _SHORT and bytes(memoryview(raw)[: len(_USER)]) == _USER:
            break
        message = _MESSAGE.read(raw)
        if message is None or (message.role != "system" and message.role != "developer"):
            break
        if text := _joined(message.content):
            texts.append(text)
    return "\n".join(texts) or None


def _items(value: Value) -> list[Raw]:
    """A list as it is; any other value as a list of one."""
    if type(value) is list:
        return value
    return [] if value is None else [Raw(dumps(value))]


def _limit(value: Value) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None


def _inner_limit(config: Value, *names: str) -> int | None:
    if isinstance(config, dict):
        for name in names:
            if name in config:
                return _COUNT.read(config[name])
    return None


def _chat(fields: Fields) -> Prompt:
    messages, tools = _items(fields.pop("messages", None)), _items(fields.pop("tools", None))
    if "functions" in fields:
        tools += _items(fields.pop("functions"))
    limit = fields.get("max_completion_tokens")
    return (
        _leading_system(messages),
        messages,
        tools,
        _limit(fields.get("max_tokens") if limit is None else limit),
    )


def _responses(fields: Fields) -> Prompt:
    messages = _items(fields.pop("input", None))
    system = _plain(fields.pop("instructions", None))
    if not system and messages and memoryview(messages[0])[0] == ord("{"):
        system = _leading_system(messages)
    return system, messages, _items(fields.pop("tools", None)), _limit(fields.get("max_output_tokens"))


def _embeddings(fields: Fields) -> Prompt:
    inputs = _items(fields.pop("input", None))
    if inputs and bytes(inputs[0]).isdigit():
        # A flat list of numbers is the tokens of one input.
        inputs = [Raw(dumps(inputs))]
    return None, inputs, [], None


def _messages(fields: Fields) -> Prompt:
    messages, tools = _items(fields.pop("messages", None)), _items(fields.pop("tools", None))
    return _plain(fields.pop("system", None)), messages, tools, _limit(fields.get("max_tokens"))


def _generate(fields: Fields) -> Prompt:
    # Google's APIs take either spelling of a field.
    system = fields.pop("systemInstruction", None)
    system = fields.pop("system_instruction", system)
    config = fields.get("generationConfig") or fields.get("generation_config")
    return (
        _plain(system.get("parts") if isinstance(system, dict) else system),
        _items(fields.pop("contents", None)),
        _items(fields.pop("tools", None)),
        _inner_limit(config, "maxOutputTokens", "max_output_tokens"),
    )


def _converse(fields: Fields) -> Prompt:
    tools: list[Raw] = []
    if isinstance(config := fields.get("toolConfig"), dict):
        tools = _LIST.read(config.pop("tools", b"[]")) or []
        if not config:
            del fields["toolConfig"]
    limit = _inner_limit(fields.get("inferenceConfig"), "maxTokens")
    return _plain(fields.pop("system", None)), _items(fields.pop("messages", None)), tools, limit


def _other(fields: Fields) -> Prompt:
    """Numbers, flags and known settings stay; all the rest is one message, so `content=False` drops it."""
    content = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list | dict)
        or (isinstance(value, str) and (len(value) > 64 or not _SETTING.fullmatch(name)))
    }
    for name in content:
        del fields[name]
    return None, _items(content or None), [], _limit(fields.get("max_tokens"))  # type: ignore[arg-type]


READERS: dict[str, Callable[[Fields], Prompt]] = {
    routes.CHAT: _chat,
    routes.RESPONSES: _responses,
    routes.EMBEDDINGS: _embeddings,
    routes.MESSAGES: _messages,
    routes.GENERATE: _generate,
    routes.CONVERSE: _converse,
    routes.OTHER: _other,
}
