"""OpenAI's Responses API. Events are known by `type`, since some servers send no event names."""

from msgspec import Raw, structs

from everycall._records.conversation import (
    Part,
    Settings,
    Text,
    Tool,
    ToolResult,
    ToolUse,
)
from everycall._records.jsontext import dumps
from everycall._wire.api import Api, Json, Parser, ProviderError, StreamStart
from everycall._wire.apis import openai_errors, reading
from everycall._wire.apis.chat import Piece
from everycall._wire.apis.errors import (
    ErrorObject,
    ReplyFailure,
)
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    leading_system_prompt,
    plain_text,
    raw_items,
    says_something,
)
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, first, object_in, string
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.draft import Draft, text_of
from everycall._wire.framing import SSE
from everycall._wire.routes import Route

_NAME = "openai.responses"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_EVENTS_WITHOUT_CONTENT = (*_LAST_EVENTS, "response.created", "response.queued", "response.in_progress")
_BUILT_IN_CLIENT_TOOLS = ("computer_call", "local_shell_call", "apply_patch_call")
_BILLED_TOOLS = {
    "web_search_call": "web_searches",
    "x_search_call": "social_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}


class Environment(WireObject):
    type: str | None = None


class Action(WireObject):
    type: str | None = None


class Item(WireObject):
    type: str | None = None
    status: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    content: list[Piece] | str | None = None
    arguments: str | dict[str, Raw] | None = None
    input: Raw = Raw()
    action: Raw = Raw()
    actions: Raw = Raw()
    operation: Raw = Raw()
    execution: str | None = None
    environment: Environment | None = None


class Incomplete(WireObject):
    reason: str | None = None


class Response(WireObject):
    status: str | None = None
    model: str | None = None
    output: list[Item] | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    incomplete_details: Incomplete | None = None
    error: ErrorObject | str | None = None


class Event(WireObject):
    type: str | None = None
    delta: str | dict[str, Raw] | None = None
    output_index: int | None = None
    item: Item | None = None
    response: Response | None = None
    error: ErrorObject | str | None = None
    code: str | int | None = None
    message: str | None = None


_ACTION = Schema(Action)


def _read_response(draft: Draft, response: Response) -> None:
    draft.model = response.model or draft.model
    if response.usage:
        read_usage(draft, response.usage, response.service_tier)
    if response.error:
        draft.fail(response.error)
    if response.status == "failed":
        draft.failure = draft.failure or ReplyFailure("response_failed", None)
    draft.finish = (response.incomplete_details and response.incomplete_details.reason) or response.status
    draft.recognised = draft.recognised or response.output is not None or response.status is not None
    # Some servers leave the last event's output empty, and then the deltas stand.
    if response.output:
        streamed, draft.text, draft.calls, draft.open_calls = draft.text, [], [], {}
        if draft.billing:
            # The whole output lists again the calls that a stream has billed one by one.
            draft.bill_units(
                **{_BILLED_TOOLS[item.type]: 0 for item in response.output if item.type in _BILLED_TOOLS}
            )
        for index, item in enumerate(response.output):
            if item.type == "message":
                draft.text += _texts(item)
            else:
                _read_call(draft, index, item)
                _bill_tool(draft, item)
        draft.text = draft.text or streamed


def _texts(item: Item) -> list[str]:
    if isinstance(item.content, str):
        return [item.content]
    return [
        piece.text for piece in item.content or () if piece.text and piece.type in ("output_text", "text")
    ]


def _read_call(draft: Draft, index: int | None, item: Item) -> None:
    kind = item.type or ""
    if kind == "function_call" or (kind == "tool_search_call" and item.execution == "client"):
        given = item.arguments or ""
        arguments = given if isinstance(given, str) else text_of(Raw(dumps(given)))
    elif kind == "custom_tool_call":
        arguments = text_of(item.input)
    elif kind in _BUILT_IN_CLIENT_TOOLS or (kind == "shell_call" and _runs_locally(item)):
        arguments = text_of(item.action) or text_of(item.actions) or text_of(item.operation)
    else:
        return
    call_id = item.call_id or item.id
    call = draft.open_calls.get(index)
    if call is None or (call_id and call.id and call_id != call.id):
        draft.call(index, call_id, item.name or kind.removesuffix("_call"), arguments)
    elif arguments:
        call.initial, call.pieces = arguments, []


def _bill_tool(draft: Draft, item: Item) -> None:
    if item.type not in _BILLED_TOOLS or item.status == "failed":
        return
    # Opening a page that a search found, and looking within it, are free.
    action = _ACTION.read(item.action) if item.action else None
    if action is None or action.type not in ("open_page", "find_in_page", "find"):
        draft.bill_one_more(_BILLED_TOOLS[item.type])


def _runs_locally(item: Item) -> bool:
    return item.environment is None or item.environment.type == "local"


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        kind = event.type
        if kind == "response.output_text.delta":
            if type(event.delta) is str:
                draft.text.append(event.delta)
        elif kind == "response.function_call_arguments.delta":
            if isinstance(event.delta, str) and (call := draft.open_calls.get(event.output_index)):
                call.pieces.append(event.delta)
        elif event.item:
            _read_call(draft, event.output_index, event.item)
            if kind == "response.output_item.done":
                _bill_tool(draft, event.item)
                if event.item.type == "message" and not draft.text:
                    draft.text += _texts(event.item)
        # An event too large to keep whole has lost its type.
        elif kind in _LAST_EVENTS or (kind is None and event.response and event.response.usage):
            _read_response(draft, event.response or Response())
            if kind == "response.failed":
                draft.failure = draft.failure or ReplyFailure("response_failed", None)
            draft.ended = True
        elif event.response:
            draft.model = event.response.model or draft.model
            if event.response.usage:
                read_usage(draft, event.response.usage, event.response.service_tier)
        elif event.error or kind in ("error", "response.error"):
            draft.fail(event.error or ErrorObject(type="error", code=event.code, message=event.message))
    draft.recognised = draft.recognised or any((event.type or "").startswith("response.") for event in events)


def _read_prompt(fields: Fields) -> Prompt:
    messages = raw_items(fields.pop("input", None))
    system = plain_text(fields.pop("instructions", None))
    if not system and messages and memoryview(messages[0])[0] == ord("{"):
        system = leading_system_prompt(messages)
    return Prompt(
        system, messages, raw_items(fields.pop("tools", None)), as_limit(fields.get("max_output_tokens"))
    )


def _is_content(event: Json) -> bool:
    parts = [event[name] for name in ("delta", "item", "part") if name in event]
    return says_something(parts) if parts else event.get("type") not in _EVENTS_WITHOUT_CONTENT


def _event_from_sdk(chunk: Json) -> Json | None:
    kind = chunk.get("type")
    is_error = kind == "error" and "code" in chunk and "message" in chunk
    return chunk if is_error or (isinstance(kind, str) and kind.startswith("response.")) else None


def _start_stream(model: str, text: str) -> StreamStart:
    response = {"id": "injected", "model": model, "object": "response", "created_at": 0, "output": []}
    response |= {"status": "in_progress", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    item = {"type": "message", "id": "msg", "role": "assistant", "status": "in_progress", "content": []}
    part = {"type": "output_text", "text": "", "annotations": []}
    where = {"item_id": "msg", "output_index": 0, "content_index": 0}
    events: list[Json] = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.content_part.added", **where, "part": part},
        {"type": "response.output_text.delta", **where, "delta": text, "logprobs": []},
    ]
    events = [{**event, "sequence_number": at} for at, event in enumerate(events)]
    return StreamStart(events[:1], events[1:])


def _error_event(error: ProviderError) -> bytes:
    # The documented event has the fields at its top, and the SDK raises only where they are under `error`.
    body = openai_errors.ERRORS.body(error)
    return SSE.write({**body["error"], "type": "error", "sequence_number": 1, **body})


# A recorded request, read as a conversation. An item of its input that has no role is read as a block.

_CLIENT_TOOLS = ("computer", "computer_use_preview", "local_shell", "shell", "apply_patch")
_MEDIA = ("input_image", "input_file", "image_generation_call", "computer_screenshot")


def _request_part(item: Object, read: ReadParts) -> Part | None:
    kind = string(item, "type") or ""
    if kind.endswith("_text") and isinstance(item.get("text"), str):
        return Text(item["text"])
    if kind == "reasoning":
        content = item.get("summary"), item.get("content"), item.get("text")
        return reading.reasoning(*content, sealed=first(item, "encrypted_content", "id"))
    if kind in _MEDIA:
        return reading.media(kind, item)
    if kind in ("function_call", "custom_tool_call"):
        return reading.tool_use(string(item, "call_id", "id"), item)
    if kind.endswith("_call_output"):
        return ToolResult(string(item, "call_id"), None, read(item.get("output")))
    if kind.endswith("_call"):
        # Each built-in tool has fields of its own in place of arguments.
        name = kind.removesuffix("_call")
        details = {
            key: value for key, value in item.items() if key not in ("type", "id", "call_id", "status")
        }
        by_provider = name not in _CLIENT_TOOLS
        return ToolUse(string(item, "call_id", "id"), name, reading.as_written(details), by_provider)
    return None


def _request_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type")
    if kind == "namespace":
        return [
            tool for each in as_list(entry.get("tools")) for tool in _request_tools(object_in(each)) or ()
        ]
    if kind in ("function", "custom") and "name" in entry and "input_schema" not in entry:
        return [reading.tool(entry, entry.get("parameters"), kind)]
    return [Tool(kind, kind)] if kind in _CLIENT_TOOLS else None


def _request_settings(params: Object) -> Settings:
    continues = string(params, "previous_response_id", "conversation")
    return Settings(
        output_format=reading.output_format(object_in(params, "text", "format"), "schema"),
        continues=continues or string(object_in(params, "conversation"), "id"),
    )


API = Api(
    name=_NAME,
    routes=(
        Route(
            _NAME, "/responses", ("input", "previous_response_id", "conversation", "prompt", "instructions")
        ),
    ),
    history_field="input",
    read_prompt=_read_prompt,
    conversation=Reader(part=_request_part, tools=_request_tools, settings=_request_settings),
    parser=Parser(Response, _read_response, Event, _read_events),
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=lambda reply: (
        "output" in reply and ("parallel_tool_calls" in reply or reply.get("object") == "response")
    ),
    errors=structs.replace(openai_errors.ERRORS, event=_error_event),
    start_stream=_start_stream,
)
