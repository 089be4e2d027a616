"""Reads the replies of OpenAI's Responses. Events are known by `type`, as some servers send no names."""

from typing import NamedTuple

from msgspec import Raw

from everycall._records.jsontext import dumps
from everycall._wire.api import Parser
from everycall._wire.apis.errors import (
    ErrorObject,
    ReplyFailure,
)
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.draft import Draft, text_of

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
FAILED = ReplyFailure("response_failed", None)
_ARGUMENT_DELTAS = ("response.function_call_arguments.delta", "response.mcp_call_arguments.delta")
_REASONING_DELTAS = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)
_CLIENT_CALLS = ("function_call", "custom_tool_call", "computer_call", "local_shell_call", "apply_patch_call")
_BILLED_TOOLS = {
    "web_search_call": "web_searches",
    "x_search_call": "social_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}


class Piece(WireObject):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None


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
    summary: list[Piece] | None = None
    arguments: str | dict[str, Raw] | None = None
    input: Raw = Raw()
    action: Raw = Raw()
    actions: Raw = Raw()
    operation: Raw = Raw()
    queries: list[str] | None = None
    code: str | None = None
    revised_prompt: str | None = None
    execution: str | None = None
    environment: Environment | None = None


class Incomplete(WireObject):
    reason: str | None = None


class Response(WireObject):
    id: str | None = None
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
    summary_index: int | None = None
    item: Item | None = None
    response: Response | None = None
    error: ErrorObject | str | None = None
    code: str | int | None = None
    message: str | None = None


_ACTION = Schema(Action)


def _read_head(draft: Draft, response: Response) -> None:
    """Read what a response says of itself even before it has finished."""
    draft.response_id, draft.model = response.id or draft.response_id, response.model or draft.model
    if response.usage:
        read_usage(draft, response.usage, response.service_tier)


def _read_response(draft: Draft, response: Response) -> None:
    _read_head(draft, response)
    if response.error:
        draft.fail(response.error)
    if response.status == "failed":
        draft.failure = draft.failure or FAILED
    draft.finish = (response.incomplete_details and response.incomplete_details.reason) or response.status
    draft.recognised = draft.recognised or response.output is not None or response.status is not None
    if response.output:
        _read_output(draft, response.output)


def _read_output(draft: Draft, output: list[Item]) -> None:
    """The whole output replaces what was streamed. Where a server leaves a part out, its deltas stand."""
    text, thoughts, refusal = _writing(output)
    draft.text, draft.refusal = text or draft.text, refusal or draft.refusal
    draft.reasoning = thoughts or draft.reasoning
    streamed, draft.server_calls, draft.calls, draft.open_calls = draft.server_calls, [], [], {}
    if draft.billing:
        # The whole output lists again the calls that a stream has billed one by one.
        draft.bill_units(**{_BILLED_TOOLS[item.type]: 0 for item in output if item.type in _BILLED_TOOLS})
    for index, item in enumerate(output):
        _read_call(draft, index, item)
        _bill_tool(draft, item)
    draft.server_calls = draft.server_calls or streamed


class _Writing(NamedTuple):
    text: list[str]
    reasoning: list[str]
    refusal: list[str]


def _writing(items: list[Item]) -> _Writing:
    text, thoughts, refusal = [], [], []
    for item in items:
        pieces = [Piece("text", item.content)] if isinstance(item.content, str) else item.content or []
        if item.type == "message":
            text += [piece.text for piece in pieces if piece.text and piece.type in ("output_text", "text")]
            refusal += [piece.refusal for piece in pieces if piece.refusal]
        elif item.type == "reasoning":
            # A server that gives the reasoning itself may repeat it as the summary.
            in_full = [piece.text for piece in pieces if piece.text]
            thoughts += in_full or [piece.text for piece in item.summary or () if piece.text]
    return _Writing(text, ["\n\n".join(thoughts)] if thoughts else [], refusal)


def _read_call(draft: Draft, index: int | None, item: Item) -> None:
    kind = item.type or ""
    # OpenRouter's own tools have types such as `openrouter:web_search`.
    if not kind.endswith("_call") and not kind.startswith("openrouter:") and kind != "program":
        return
    call_id, arguments = item.call_id or item.id, _arguments(item)
    call = draft.open_calls.get(index)
    if call is None or (call_id and call.id and call_id != call.id):
        begin = draft.call if _is_for_the_client(item) else draft.server_call
        begin(index, call_id, item.name or kind.removesuffix("_call"), arguments)
    elif arguments:
        call.initial, call.pieces = arguments, []


def _arguments(item: Item) -> str:
    if given := item.arguments:
        return given if isinstance(given, str) else text_of(Raw(dumps(given)))
    # Some built-in tools have fields of their own in place of arguments.
    fields = {"queries": item.queries, "code": item.code, "revised_prompt": item.revised_prompt}
    if any(fields.values()):
        return dumps({name: value for name, value in fields.items() if value}).decode()
    return next(filter(None, map(text_of, (item.input, item.action, item.actions, item.operation))), "")


def _is_for_the_client(item: Item) -> bool:
    if item.type == "shell_call":
        return item.environment is None or item.environment.type == "local"
    return item.type in _CLIENT_CALLS or item.execution == "client"


def _bill_tool(draft: Draft, item: Item) -> None:
    if item.type not in _BILLED_TOOLS or item.status == "failed":
        return
    # Opening a page that a search found, and looking within it, are free.
    action = _ACTION.read(item.action) if item.action else None
    if action is None or action.type not in ("open_page", "find_in_page", "find"):
        draft.bill_one_more(_BILLED_TOOLS[item.type])


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        kind = event.type
        if kind == "response.output_text.delta":
            if type(event.delta) is str:
                draft.text.append(event.delta)
        elif kind in _REASONING_DELTAS:
            if type(event.delta) is str:
                draft.reasoning.append(event.delta)
        elif kind == "response.reasoning_summary_part.added" and event.summary_index:
            draft.reasoning.append("\n\n")
        elif kind == "response.refusal.delta":
            if type(event.delta) is str:
                draft.refusal.append(event.delta)
        elif kind in _ARGUMENT_DELTAS:
            if isinstance(event.delta, str) and (call := draft.open_calls.get(event.output_index)):
                call.pieces.append(event.delta)
        elif event.item:
            _read_call(draft, event.output_index, event.item)
            if kind == "response.output_item.done":
                _bill_tool(draft, event.item)
                text, thoughts, refusal = _writing([event.item])
                draft.text, draft.refusal = draft.text or text, draft.refusal or refusal
                draft.reasoning = draft.reasoning or thoughts
        # An event too large to keep whole has lost its type.
        elif kind in LAST_EVENTS or (kind is None and event.response and event.response.usage):
            _read_response(draft, event.response or Response())
            if kind == "response.failed":
                draft.failure = draft.failure or FAILED
            draft.ended = True
        elif event.response:
            _read_head(draft, event.response)
        elif event.error or kind in ("error", "response.error"):
            draft.fail(event.error or ErrorObject(type="error", code=event.code, message=event.message))
    draft.recognised = draft.recognised or any((event.type or "").startswith("response.") for event in events)


PARSER = Parser(Response, _read_response, Event, _read_events)
