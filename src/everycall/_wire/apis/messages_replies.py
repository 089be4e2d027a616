"""Reads the replies of Anthropic's Messages API. `anthropic_usage.py` reads their counts."""

from msgspec import Raw

from everycall._wire.api import Parser
from everycall._wire.apis.anthropic_usage import Counts, Refusal, note_handover, read_usage
from everycall._wire.apis.errors import (
    EMPTY,
    ErrorObject,
)
from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft, text_of


class Block(WireObject):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = Raw()
    trigger: Refusal | None = None


class WireMessage(WireObject):
    id: str | None = None
    model: str | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    stop_details: Refusal | None = None
    usage: Counts | None = None
    error: ErrorObject | str | None = None


class Delta(WireObject):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: Refusal | None = None


class Event(WireObject):
    type: str | None = None
    index: int | None = None
    delta: Delta | None = None
    content_block: Block | None = None
    message: WireMessage | str | None = None
    usage: Counts | None = None
    error: ErrorObject | str | None = None


def _read_document(draft: Draft, message: WireMessage) -> None:
    _read_message(draft, message)
    # A model may rightly end its turn with nothing, but then the reply says so.
    if message.content == [] and message.stop_reason is None:
        draft.failure = draft.failure or EMPTY


def _read_message(draft: Draft, message: WireMessage) -> None:
    draft.response_id, draft.model = message.id, message.model
    _read_stop(draft, message)
    draft.recognised = message.content is not None or message.stop_reason is not None
    for index, block in enumerate(message.content or ()):
        _read_block(draft, index, block)
    if message.usage:
        read_usage(draft, message.usage, message.stop_details)
    if message.error:
        draft.fail(message.error)


def _read_stop(draft: Draft, stop: WireMessage | Delta) -> None:
    draft.finish = stop.stop_reason or draft.finish
    if stop.stop_reason == "refusal" and stop.stop_details:
        draft.refusal = [stop.stop_details.explanation or ""]


def _read_block(draft: Draft, index: int | None, block: Block) -> None:
    if block.type == "tool_use":
        draft.call(index, block.id, block.name, text_of(block.input))
    elif block.type in ("server_tool_use", "mcp_tool_use"):
        draft.server_call(index, block.id, block.name, text_of(block.input))
    elif block.thinking:
        draft.reasoning.append(block.thinking)
    elif block.text and block.type == "text":
        draft.text.append(block.text)
    elif block.type == "fallback":
        note_handover(draft, block.trigger or Refusal())


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        if (delta := event.delta) is not None:
            draft.recognised = True
            if delta.text is not None:
                draft.text.append(delta.text)
                continue
            if delta.thinking:
                draft.reasoning.append(delta.thinking)
            elif delta.partial_json and (call := draft.open_calls.get(event.index)):
                call.pieces.append(delta.partial_json)
            _read_stop(draft, delta)
            # LiteLLM's sync stream stops here, with the stop reason and the usage.
            draft.answered = bool(draft.finish)
        elif event.type == "message_stop":
            draft.ended = True
        elif event.content_block:
            _read_block(draft, event.index, event.content_block)
        elif isinstance(event.message, WireMessage):
            _read_message(draft, event.message)
            draft.recognised = True
        elif event.error or event.type == "error":
            draft.fail(event.error or ErrorObject(type="error", message=event.message))
        elif event.type == "ping":
            draft.recognised = True
        if event.usage:
            read_usage(draft, event.usage, delta.stop_details if delta else None)


PARSER = Parser(WireMessage, _read_document, Event, _read_events)
