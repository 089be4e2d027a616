"""Anthropic's Messages API, wherever it is hosted."""

from msgspec import Raw, structs

from everycall._records.attempts import Usage
from everycall._wire.draft import Draft, add, billing_of, parser, text_of, usage_of
from everycall._wire.errors import Problem
from everycall._wire.parsed import Billing
from everycall._wire.shapes import Count, Part


class Details(Part):
    thinking_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None
    web_search_requests: Count | None = None


class Tokens(Part):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens_details: Details | None = None


class Iteration(Tokens):
    type: str | None = None
    model: str | None = None


class Counts(Tokens):
    cache_creation: Details | None = None
    server_tool_use: Details | None = None
    service_tier: str | None = None
    speed: str | None = None
    iterations: list[Iteration] | None = None


class Block(Part):
    type: str | None = None
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = Raw()


class Message(Part):
    model: str | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    usage: Counts | None = None
    error: Problem | str | None = None


class Delta(Part):
    text: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class Event(Part):
    type: str | None = None
    index: int | None = None
    delta: Delta | None = None
    content_block: Block | None = None
    message: Message | str | None = None
    usage: Counts | None = None
    error: Problem | str | None = None


_NO_DETAILS = Details()


def _read_message(draft: Draft, message: Message) -> None:
    draft.model, draft.finish = message.model, message.stop_reason
    draft.recognised = message.content is not None or message.stop_reason is not None
    for index, block in enumerate(message.content or ()):
        _read_block(draft, index, block)
    if message.usage:
        _read_usage(draft, message.usage)
    if message.error:
        draft.fail(message.error)


def _read_block(draft: Draft, index: int | None, block: Block) -> None:
    if block.type == "tool_use":
        draft.call(index, block.id, block.name, text_of(block.input))
    elif block.text and block.type == "text":
        draft.text.append(block.text)


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        if (delta := event.delta) is not None:
            draft.recognised = True
            if delta.text is not None:
                draft.text.append(delta.text)
                continue
            if delta.partial_json and (call := draft.open_calls.get(event.index)):
                call.pieces.append(delta.partial_json)
            draft.finish = delta.stop_reason or draft.finish
        elif event.content_block:
            _read_block(draft, event.index, event.content_block)
        elif isinstance(event.message, Message):
            _read_message(draft, event.message)
            draft.recognised = True
        elif event.type == "message_stop":
            draft.ended = True
        elif event.error or event.type == "error":
            draft.fail(event.error or Problem(type="error", message=event.message))
        elif event.type == "ping":
            draft.recognised = True
        if event.usage:
            _read_usage(draft, event.usage)


def _read_usage(draft: Draft, counts: Counts) -> None:
    # A stream's later counts replace its earlier ones field by field; they never add.
    if draft.state is not None:
        news = {name: value for name, value in structs.asdict(counts).items() if value is not None}
        counts = structs.replace(draft.state, **news)
    draft.state = counts
    draft.usage = _usage(counts)
    draft.billing = billing_of(
        counts.service_tier,
        cache_write_1h_tokens=(counts.cache_creation or _NO_DETAILS).ephemeral_1h_input_tokens,
        web_searches=(counts.server_tool_use or _NO_DETAILS).web_search_requests,
    )
    if counts.speed == "fast":
        draft.billing = structs.replace(draft.billing or Billing(), context=(("speed", "fast"),))
    if counts.iterations:
        _read_iterations(draft, counts.iterations)


def _read_iterations(draft: Draft, iterations: list[Iteration]) -> None:
    """The top-level counts leave out compaction, which this model does, and advice from another model."""
    own, advisors = [draft.usage], []
    for iteration in iterations:
        if iteration.type == "compaction":
            own.append(_usage(iteration))
        elif iteration.type == "advisor_message" and (usage := _usage(iteration)):
            advisors.append((iteration.model or "", usage))
    if rows := [structs.astuple(usage) for usage in own if usage]:
        draft.usage = Usage(*(add(*column) for column in zip(*rows, strict=True)))
    if advisors:
        draft.billing = structs.replace(draft.billing or Billing(), advisors=tuple(advisors))


def _usage(counts: Tokens) -> Usage | None:
    read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
    given = None if counts.input_tokens is None else counts.input_tokens + (read or 0) + (written or 0)
    thinking = (counts.output_tokens_details or _NO_DETAILS).thinking_tokens
    return usage_of(given, counts.output_tokens, read, written, thinking)


PARSER = parser(Message, _read_message, Event, _read_events)
