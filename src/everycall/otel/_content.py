"""A conversation as the conventions' content attributes, each a JSON array of bounded size."""

from collections.abc import Iterable
from typing import Any

import msgspec

from everycall._records import conversation as model
from everycall._records.attempts import Attempt
from everycall._records.jsontext import dumps, loads
from everycall._records.steps import Step
from everycall._wire import conversation
from everycall.otel._attributes import Attributes, encodable

Json = dict[str, Any]

MAX_CHARS = 64 * 2**10
_MAX_BRACKETS = 200
"""Long JSON with more than these might nest too deep to walk, so it is shortened as a text."""


def of_attempt(attempt: Attempt) -> Attributes:
    api, encoded = attempt.api, attempt.encoded
    system, replies = conversation.read_system(attempt), conversation.read_replies(attempt)
    # Lazily, so that the start of a long history, which will not fit, is never read.
    history = (conversation.read_message(api, each) for each in reversed(encoded.messages or ()))
    last_first: dict[str, Iterable[Json]] = {
        "gen_ai.tool.definitions": map(_tool, reversed(conversation.read_tools(api, encoded.tools))),
        "gen_ai.system_instructions": map(_part, reversed(system.parts if system else ())),
        "gen_ai.input.messages": map(_message, history),
        "gen_ai.output.messages": (
            _message(reply) | {"finish_reason": reply.finish_reason or attempt.outcome}
            for reply in reversed(replies)
        ),
    }
    return {name: array for name, items in last_first.items() if (array := _newest(items)) != "[]"}


def of_step(step: Step) -> Attributes:
    texts = {"gen_ai.tool.call.arguments": step.arguments, "gen_ai.tool.call.result": step.result}
    return {name: encodable(text, MAX_CHARS) for name, text in texts.items() if text is not None}


def _tool(tool: model.Tool) -> Json:
    details = {"description": tool.description, "parameters": _embedded(tool.schema)}
    return {"type": tool.kind, "name": tool.name} | {key: value for key, value in details.items() if value}


def _message(message: model.Message) -> Json:
    return {"role": message.role, "parts": list(map(_part, message.parts))}


def _part(part: model.Part) -> Json:
    match part:
        case model.Text():
            return {"type": "text", "content": part.text}
        case model.Reasoning():
            return {"type": "reasoning", "content": part.text}
        case model.Refusal():
            return {"type": "refusal", "content": part.text}
        case model.ToolUse(by_provider=True):
            call = {"type": part.name, "arguments": _embedded(part.arguments)}
            return {"type": "server_tool_call", "id": part.id, "name": part.name, "server_tool_call": call}
        case model.ToolUse():
            return {
                "type": "tool_call",
                "id": part.id,
                "name": part.name,
                "arguments": _embedded(part.arguments),
            }
        case model.ToolResult():
            texts = [each.text for each in part.parts if isinstance(each, model.Text)]
            response = "\n".join(texts) if len(texts) == len(part.parts) else list(map(_part, part.parts))
            stated = {key: value for key, value in (("name", part.name), ("failed", part.failed)) if value}
            return {"type": "tool_call_response", "id": part.id, "response": response, **stated}
        case model.Media():
            return dict(msgspec.to_builtins(part))
        case model.Unknown():
            return {"type": "data", "content": _embedded(part.json)}


def _embedded(text: str | None) -> msgspec.Raw | str | None:
    """JSON goes into the attribute as it was written. Any other text, such as JSON cut short, is a string."""
    try:
        return text and msgspec.Raw(msgspec.json.format(text, indent=-1))
    except (ValueError, RecursionError):
        return text


def _newest(last_first: Iterable[Json]) -> str:
    """A JSON array of as many of the last items as fit. It stays valid JSON, unlike a text cut short."""
    kept: list[str] = []
    room = MAX_CHARS
    for item in last_first:
        text = dumps(_shortened(item, MAX_CHARS // 2)).decode()
        room -= len(text) + 1
        if room < 0 and not kept:
            text = dumps(_shortened(item, 256)).decode()
            kept += [text] if len(text) < MAX_CHARS else []
        if room < 0:
            break
        kept.append(text)
    return f"[{','.join(reversed(kept))}]"


def _shortened(value: Any, limit: int) -> Any:
    """`value` with each of its strings cut to `limit` characters."""
    if isinstance(value, msgspec.Raw) and len(value) > limit:
        text = bytes(value).decode()
        value = loads(text) if text.count("[") + text.count("{") < _MAX_BRACKETS else text
    if isinstance(value, str):
        return encodable(value, limit) + ("…" if len(value) > limit else "")
    if isinstance(value, dict):
        return {name: _shortened(item, limit) for name, item in value.items()}
    return [_shortened(item, limit) for item in value] if isinstance(value, list) else value
