"""Cohere's chat. One parser reads both versions, whose fields do not clash.

Version 2 streams server-sent events named by `type`, up to `message-end`. Version 1 streams one JSON object
a line, named by `event_type`, up to `stream-end`, which holds the whole reply.
"""

from msgspec import Raw, structs

from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, Part, Settings, Tool, ToolResult, ToolUse
from everycall._wire import resending
from everycall._wire.api import Api, Json, Parser, ProviderError
from everycall._wire.apis import cohere, reading
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    leading_system_prompt,
    plain_text,
    raw_items,
    says_something,
    take_content,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, object_in, string
from everycall._wire.apis.writers.cohere import V1_WRITER, V2_WRITER
from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft, text_of
from everycall._wire.framing import NDJSON
from everycall._wire.objects import fields_of
from everycall._wire.resending import Key, Resend
from everycall._wire.routes import Route

_NAME = "cohere.chat"
_V2_EVENTS = ("message-", "content-", "tool-plan-", "tool-call-", "citation-")
_V1_EVENTS = ("stream-", "text-generation", "tool-calls-", "citation-generation", "search-")


class Content(WireObject):
    text: str | None = None
    thinking: str | None = None


class Function(WireObject):
    name: str | None = None
    arguments: str | None = None


class WireTool(WireObject):
    id: str | None = None
    function: Function | None = None


class WireMessage(WireObject):
    """An event has one object where a whole reply has a list."""

    content: Content | list[Content] | None = None
    tool_plan: str | None = None
    tool_calls: WireTool | list[WireTool] | None = None


class V1Tool(WireObject):
    name: str | None = None
    parameters: Raw = Raw()


class Response(WireObject):
    finish_reason: str | None = None
    # Version 2, where this is also the `delta` of an event.
    id: str | None = None
    message: WireMessage | None = None
    usage: cohere.Counts | None = None
    error: str | None = None
    # Version 1.
    response_id: str | None = None
    text: str | None = None
    tool_calls: list[V1Tool] | None = None
    meta: cohere.Counts | None = None


class Event(Response):
    type: str | None = None
    index: int | None = None
    delta: Response | None = None
    event_type: str | None = None
    response: Response | None = None


def _read_document(draft: Draft, reply: Event) -> None:
    if reply.event_type:
        # A stream that was cut after its first line is one whole JSON document too.
        draft.streamed = True
        _read_events(draft, [reply])
    else:
        draft.recognised = (reply.message, reply.text, reply.finish_reason) != (None, None, None)
        _read_response(draft, reply)


def _read_response(draft: Draft, response: Response, index: int | None = None) -> None:
    draft.response_id = response.id or response.response_id or draft.response_id
    draft.finish = response.finish_reason or draft.finish
    if response.message:
        _read_message(draft, response.message, index)
    if response.text:
        draft.text.append(response.text)
    for tool in response.tool_calls or ():
        draft.call(None, None, tool.name, text_of(tool.parameters))
    if counts := response.usage or response.meta:
        cohere.read_usage(draft, counts)
    if response.error:
        draft.fail(response.error)


def _read_message(draft: Draft, message: WireMessage, index: int | None) -> None:
    if message.tool_plan:
        draft.reasoning.append(message.tool_plan)
    for content in as_list(message.content):
        if content.thinking:
            draft.reasoning.append(content.thinking)
        if content.text:
            draft.text.append(content.text)
    for tool in as_list(message.tool_calls):
        function = tool.function or Function()
        call = draft.call(index, tool.id, function.name) if function.name else draft.open_calls.get(index)
        if call and function.arguments:
            call.pieces.append(function.arguments)


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        kind = event.type or event.event_type or ""
        draft.recognised = draft.recognised or kind.startswith(_V2_EVENTS if event.type else _V1_EVENTS)
        if event.delta:
            draft.response_id = event.id or draft.response_id
            _read_response(draft, event.delta, event.index)
        elif kind == "stream-end":
            _read_v1_end(draft, event)
        elif kind == "tool-calls-generation":
            # Its text has come already, in the chunks.
            _read_response(draft, Response(tool_calls=event.tool_calls))
        else:
            _read_response(draft, event)
        draft.ended = draft.ended or kind in ("message-end", "stream-end")


def _read_v1_end(draft: Draft, event: Event) -> None:
    if response := event.response:
        if response.text:
            draft.text.clear()
        if response.tool_calls:
            draft.calls.clear()
        _read_response(draft, response)
    _read_response(draft, event)


def _read_prompt(fields: Fields) -> Prompt:
    messages = raw_items(fields.pop("messages", None)) + raw_items(fields.pop("chat_history", None))
    system = plain_text(fields.pop("preamble", None)) or leading_system_prompt(messages)
    messages += raw_items(fields.pop("message", None) or None)
    messages += take_content(fields, "tool_results") + take_content(fields, "documents")
    return Prompt(system, messages, raw_items(fields.pop("tools", None)), as_limit(fields.get("max_tokens")))


def _write_request(attempt: Attempt) -> Resend | None:
    if not resending.has_only_messages(attempt):
        return None
    messages = resending.items(attempt.encoded.messages)
    body = resending.body(attempt, **resending.usual_fields(attempt), messages=messages)
    return Resend("/v2/chat", body, Key("CO_API_KEY"))


def _is_content(event: Json) -> bool:
    kind = event.get("type") or event.get("event_type")
    if kind in ("message-start", "content-start"):
        return says_something(fields_of(event.get("delta")).get("message"))
    if kind == "stream-end":
        return says_something([fields_of(event.get("response")).get(name) for name in ("text", "tool_calls")])
    return kind not in ("stream-start", "content-end", "message-end", "debug")


def _event_from_sdk(chunk: Json) -> Json | None:
    kind, v1_kind = chunk.get("type"), chunk.get("event_type")
    is_v2 = isinstance(kind, str) and kind.startswith(_V2_EVENTS) and _has_v2_delta(chunk)
    is_v1 = isinstance(v1_kind, str) and v1_kind.startswith(_V1_EVENTS) and "is_finished" in chunk
    return chunk if is_v2 or is_v1 else None


def _has_v2_delta(chunk: Json) -> bool:
    """Other libraries name their events alike."""
    delta = fields_of(chunk.get("delta"))
    return (
        "message" in delta
        or "finish_reason" in delta
        or (chunk["type"].endswith("-end") and "index" in chunk)
    )


def _is_sdk_reply(reply: Json) -> bool:
    is_v2 = "message" in reply and "billed_units" in fields_of(reply.get("usage"))
    is_v2 = is_v2 or "tool_plan" in fields_of(reply.get("message"))
    return "finish_reason" in reply and (is_v2 or "generation_id" in reply)


def _v1_error_event(error: ProviderError) -> bytes:
    end = {"event_type": "stream-end", "is_finished": True, "finish_reason": "ERROR"}
    return NDJSON.write({**end, "response": {"text": ""}, "error": error.message})


# A recorded request, read as a conversation. Chat's reader knows all of version 2, and version 1's messages.


def _v1_results(message: Object, read: ReadParts) -> Message | None:
    results = [object_in(each) for each in as_list(message.get("tool_results"))]
    parts = [
        ToolResult(None, string(object_in(each, "call"), "name"), reading.json_result(each.get("outputs")))
        for each in results
    ]
    return Message("tool", tuple(parts)) if parts else None


def _v1_tool_call(block: Object, read: ReadParts) -> Part | None:
    if block.keys() != {"name", "parameters"}:
        return None
    return ToolUse(None, string(block, "name"), reading.json_text(block["parameters"]))


def _v1_tools(entry: Object) -> list[Tool] | None:
    return [reading.tool(entry, entry["parameter_definitions"])] if "parameter_definitions" in entry else None


def _request_settings(params: Object) -> Settings:
    sampling = reading.sampling({**params, "top_p": params.get("p"), "top_k": params.get("k")})
    wanted = object_in(params, "response_format")
    is_schema = wanted.get("type") == "json_object"
    return Settings(
        sampling if "p" in params or "k" in params else Settings().sampling,
        reading.output_format(wanted, "json_schema", "schema") if is_schema else None,
    )


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/v2/chat", ("messages",)),
        Route(
            _NAME,
            "/v1/chat",
            ("message", "tool_results"),
            errors=structs.replace(cohere.ERRORS, event=_v1_error_event),
            framing=NDJSON,
            writer=V1_WRITER,
        ),
    ),
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(_v1_results, _v1_tool_call, _v1_tools, _request_settings),
    parser=Parser(Event, _read_document, Event, _read_events),
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=_is_sdk_reply,
    errors=cohere.ERRORS,
    writer=V2_WRITER,
)
