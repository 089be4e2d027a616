"""Bedrock's Converse. Each event has fields of its own, so none needs its frame's name."""

from msgspec import Raw

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    CacheMarker,
    Part,
    Settings,
    Text,
    Tool,
    ToolResult,
)
from everycall._wire import resending
from everycall._wire.api import Api, Json, Parser
from everycall._wire.apis import bedrock, reading
from everycall._wire.apis.blocks.converse import READER
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    limit_in,
    plain_text,
    raw_items,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, object_in, string
from everycall._wire.apis.writers.converse import WRITER
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.draft import Draft, text_of, usage_of
from everycall._wire.framing import AWS_FRAMES
from everycall._wire.objects import fields_of
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "bedrock.converse"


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
_TOOLS = Schema(list[Raw])
EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop")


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


def _read_prompt(fields: Fields) -> Prompt:
    tools: list[Raw] = []
    if isinstance(config := fields.get("toolConfig"), dict):
        tools = _TOOLS.read(config.pop("tools", b"[]")) or []
        if not config:
            del fields["toolConfig"]
    limit = limit_in(fields.get("inferenceConfig"), "maxTokens")
    system = fields.pop("system", None)
    blocks = system if isinstance(system, list) else None
    return Prompt(plain_text(system), raw_items(fields.pop("messages", None)), tools, limit, blocks)


def _write_request(attempt: Attempt) -> Resend:
    encoded = attempt.encoded
    tools = {"tools": attempt.tools, **attempt.params.get("toolConfig", {})} if encoded.tools else None
    text = [{"text": attempt.system_prompt}] if attempt.system_prompt else None  # All that format 1 kept.
    system = resending.items(encoded.system) or text
    body = resending.body(
        attempt, system=system, messages=resending.items(encoded.messages), toolConfig=tools
    )
    path = f"/model/{resending.model_in_path(attempt)}/converse{'-stream' if attempt.streaming else ''}"
    return Resend(path, body, resending.BEDROCK_KEY)


def _is_content(event: Json) -> bool:
    is_known = not {"role", "contentBlockIndex", "start", "stopReason", "usage", "metrics"}.isdisjoint(event)
    return not is_known or "delta" in event or bool(event.get("start"))


def _event_from_sdk(chunk: Json) -> Json | None:
    """boto3 gives each event under its name."""
    if len(chunk) != 1:
        return None
    [(name, event)] = chunk.items()
    is_metadata = name == "metadata" and not {"usage", "metrics"}.isdisjoint(fields_of(event))
    return fields_of(event) if name in EVENTS or is_metadata else None


# A recorded request, read as a conversation. A block is known by its one key.


def _request_part(block: Object, read: ReadParts) -> Part | CacheMarker | None:
    if len(block) != 1:
        return None
    [(kind, value)] = block.items()
    if kind in ("text", "json"):
        return Text(reading.json_text(value) or "")
    if not isinstance(value, dict):
        return None
    if kind == "toolUse":
        by_provider = value.get("type") == "server_tool_use"
        return reading.tool_use(string(value, "toolUseId"), value, by_provider=by_provider)
    if kind == "toolResult":
        failed = value.get("status") == "error"
        return ToolResult(string(value, "toolUseId"), None, read(value.get("content")), failed)
    if kind == "reasoningContent":
        thought = object_in(value, "reasoningText")
        return reading.reasoning(thought, sealed=thought.get("signature") or value.get("redactedContent"))
    if kind == "guardContent" and (text := string(object_in(value, "text"), "text")):
        return Text(text)
    if kind == "cachePoint":
        return CacheMarker(string(value, "ttl"))
    is_media = kind in ("image", "document", "video", "audio") and "text" not in object_in(value, "source")
    return reading.media(kind, value) if is_media else None


def _request_tools(entry: Object) -> list[Tool | CacheMarker] | None:
    if spec := object_in(entry, "toolSpec"):
        return [reading.tool(spec, object_in(spec, "inputSchema").get("json"))]
    if spec := object_in(entry, "systemTool"):
        return [reading.tool(spec, None, "systemTool", by_provider=True)]
    return [CacheMarker(string(object_in(entry, "cachePoint"), "ttl"))] if "cachePoint" in entry else None


def _request_settings(params: Object) -> Settings:
    wanted = object_in(params, "outputConfig", "textFormat", "structure", "jsonSchema")
    return Settings(
        reading.sampling(object_in(params, "inferenceConfig")),
        reading.output_format(wanted, "schema"),
        string(object_in(params, "toolConfig", "toolChoice", "tool"), "name"),
    )


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/converse", within="/model/", names_model=True),
        Route(_NAME, "/converse-stream", within="/model/", names_model=True, streaming=True),
    ),
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(part=_request_part, tools=_request_tools, settings=_request_settings),
    parser=Parser(Response, _read_response, Event, _read_events),
    framing=AWS_FRAMES,
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    errors=bedrock.ERRORS,
    blocks=READER,
    writer=WRITER,
)
