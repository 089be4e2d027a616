"""Reads the replies of Cohere's chat. One parser reads both versions, whose fields do not clash.

Version 2 streams server-sent events named by `type`, up to `message-end`. Version 1 streams one JSON object
a line, named by `event_type`, up to `stream-end`, which holds the whole reply.
"""

from msgspec import Raw

from everycall._wire.api import Parser
from everycall._wire.apis import cohere
from everycall._wire.apis.reading import as_list
from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft, text_of

V2_EVENTS = ("message-", "content-", "tool-plan-", "tool-call-", "citation-")
V1_EVENTS = ("stream-", "text-generation", "tool-calls-", "citation-generation", "search-")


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
        draft.recognised = draft.recognised or kind.startswith(V2_EVENTS if event.type else V1_EVENTS)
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


PARSER = Parser(Event, _read_document, Event, _read_events)
