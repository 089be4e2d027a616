"""Reads the replies of Converse. Each event has fields of its own, so none needs its frame's name."""

from msgspec import Raw

from everycall._wire.api import Parser
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, text_of, usage_of


class WireToolUse(WireObject, rename="camel"):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    input: Raw = Raw()


class WireText(WireObject):
    text: str | None = None


class Cited(WireObject):
    content: list[WireText] | None = None


class Reasoning(WireObject, rename="camel"):
    reasoning_text: WireText | None = None


class Block(WireObject, rename="camel"):
    text: str | None = None
    tool_use: WireToolUse | None = None
    citations_content: Cited | None = None
    reasoning_content: Reasoning | None = None


class WireMessage(WireObject):
    content: list[Block] | None = None


class Output(WireObject):
    message: WireMessage | None = None


class CacheDetail(WireObject, rename="camel"):
    ttl: str | None = None
    input_tokens: Count | None = None


class Counts(WireObject, rename="camel"):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    cache_read_input_token_count: Count | None = None
    cache_write_input_token_count: Count | None = None
    cache_details: list[CacheDetail] | None = None


class ServiceTier(WireObject):
    type: str | None = None


class Response(WireObject, rename="camel"):
    output: Output | None = None
    stop_reason: str | None = None
    usage: Counts | None = None
    service_tier: ServiceTier | None = None


class ToolDelta(WireObject):
    input: str | None = None


class Delta(WireObject, rename="camel"):
    text: str | None = None
    tool_use: ToolDelta | None = None
    reasoning_content: WireText | None = None


class Event(WireObject, rename="camel"):
    role: str | None = None
    content_block_index: int | None = None
    start: Block | None = None
    delta: Delta | None = None
    stop_reason: str | None = None
    usage: Counts | None = None
    service_tier: ServiceTier | None = None
    metrics: WireObject | None = None


_METADATA_SEEN = object()


def _read_response(draft: Draft, response: Response) -> None:
    draft.finish = response.stop_reason
    draft.recognised = response.output is not None or response.stop_reason is not None
    message = response.output and response.output.message
    for block in (message and message.content) or ():
        _read_block(draft, None, block)
    if response.usage:
        _read_usage(draft, response.usage, response.service_tier)


def _read_block(draft: Draft, index: int | None, block: Block) -> None:
    if block.text:
        draft.text.append(block.text)
    elif block.citations_content:
        draft.text += [cited.text for cited in block.citations_content.content or () if cited.text]
    elif (tool := block.tool_use) and tool.type != "server_tool_use":
        draft.call(index, tool.tool_use_id, tool.name, text_of(tool.input))
    elif tool:
        draft.server_call(index, tool.tool_use_id, tool.name, text_of(tool.input))
        if tool.name == "nova_grounding":
            draft.bill_one_more("web_searches")
    elif block.reasoning_content and (thought := block.reasoning_content.reasoning_text):
        draft.reasoning.append(thought.text or "")


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        if (delta := event.delta) is not None:
            if delta.text is not None:
                draft.text.append(delta.text)
            elif delta.reasoning_content:
                draft.reasoning.append(delta.reasoning_content.text or "")
            elif delta.tool_use and (call := draft.open_calls.get(event.content_block_index)):
                call.pieces.append(delta.tool_use.input or "")
        elif event.start:
            _read_block(draft, event.content_block_index, event.start)
        elif event.stop_reason:
            draft.finish = event.stop_reason
        elif event.usage or event.metrics:
            _read_usage(draft, event.usage or Counts(), event.service_tier)
            draft.state = _METADATA_SEEN
        elif not event.role:
            continue
        draft.recognised = True
    draft.answered = draft.finish is not None
    draft.ended = draft.answered and draft.state is _METADATA_SEEN


def _read_usage(draft: Draft, counts: Counts, tier: ServiceTier | None) -> None:
    if tier:
        draft.bill_context(service_tier=tier.type)
    # The two spellings of a cache count are one count.
    read, written = counts.cache_read_input_tokens, counts.cache_write_input_tokens
    read = counts.cache_read_input_token_count if read is None else read
    written = counts.cache_write_input_token_count if written is None else written
    given = None if counts.input_tokens is None else counts.input_tokens + (read or 0) + (written or 0)
    draft.update_usage(usage_of(given, counts.output_tokens, read, written))
    for detail in counts.cache_details or ():
        if detail.ttl == "1h":
            draft.bill_units(cache_write_1h_tokens=detail.input_tokens)


PARSER = Parser(Response, _read_response, Event, _read_events)
