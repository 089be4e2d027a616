"""Gemini's Interactions. A reply is a list of steps, and its `status` is the reason that it ended.

A stream starts each step, adds to it in deltas, and ends with `interaction.completed`, which has the usage.
The API's first version had `outputs` for the steps, and `content.*` for their events.
"""

from msgspec import Raw

from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, Part, Settings, ToolResult
from everycall._wire import resending
from everycall._wire.api import Api, ErrorFormat, Json, Parser, ProviderError
from everycall._wire.apis import gemini, reading
from everycall._wire.apis.blocks.interactions import READER
from everycall._wire.apis.errors import (
    BAD_KEY,
    FILTERED,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
    TOO_LONG,
    ErrorObject,
    ReplyFailure,
)
from everycall._wire.apis.fields import Fields, Prompt, limit_in, plain_text, raw_items, says_something
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, object_in, string
from everycall._wire.apis.writers.interactions import WRITER
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.draft import Draft, add, text_of, usage_of
from everycall._wire.framing import SSE
from everycall._wire.objects import fields_of
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "gemini.interactions"
_EVENTS = ("interaction.", "step.", "content.")
_LAST_EVENTS = ("interaction.completed", "interaction.complete", "interaction.cancelled")
_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}
_FEES = {"google_search": "web_searches", "google_maps": "maps_searches"}
_FAILED = ReplyFailure("interaction_failed", "The interaction failed.")


class Content(WireObject):
    text: str | None = None


class Step(WireObject):
    """A step, or a delta to one."""

    type: str | None = None
    id: str | None = None
    name: str | None = None
    text: str | None = None
    content: Content | list[Content] | None = None
    summary: list[Content] | None = None
    arguments: Raw = Raw()
    error: ErrorObject | None = None


class Modality(WireObject):
    modality: str | None = None
    tokens: Count | None = None


class Grounding(WireObject):
    type: str | None = None
    count: Count | None = None


class Counts(WireObject):
    total_input_tokens: Count | None = None
    total_output_tokens: Count | None = None
    total_thought_tokens: Count | None = None
    total_tool_use_tokens: Count | None = None
    total_cached_tokens: Count | None = None
    input_tokens_by_modality: list[Modality] | None = None
    cached_tokens_by_modality: list[Modality] | None = None
    output_tokens_by_modality: list[Modality] | None = None
    grounding_tool_count: list[Grounding] | None = None


class Interaction(WireObject):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    steps: list[Step] | None = None
    outputs: list[Step] | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    error: ErrorObject | str | None = None
    errors: list[ErrorObject] | None = None


class Metadata(WireObject):
    usage: Counts | None = None
    total_usage: Counts | None = None


class Event(WireObject):
    event_type: str | None = None
    interaction: Interaction | None = None
    index: int | None = None
    step: Step | None = None
    delta: Step | None = None
    status: str | None = None
    # The counts so far.
    usage: Counts | None = None
    metadata: Metadata | None = None
    error: ErrorObject | str | None = None


_STRING = Schema(str)


def _read_interaction(draft: Draft, interaction: Interaction) -> None:
    draft.model, draft.response_id = interaction.model or draft.model, interaction.id or draft.response_id
    draft.recognised = draft.recognised or bool(interaction.status or interaction.usage)
    # A stream's last event may repeat its steps.
    if not draft.has_output():
        for step in interaction.steps or interaction.outputs or ():
            _read_step(draft, None, step)
    if interaction.usage:
        _read_usage(draft, interaction.usage, interaction.service_tier)
    if interaction.error:
        draft.fail(interaction.error)
    if interaction.status == "failed":
        for error in interaction.errors or ():
            draft.fail(error)
        draft.failure = draft.failure or _FAILED
    draft.finish = interaction.status or draft.finish


def _read_step(draft: Draft, index: int | None, step: Step) -> None:
    kind = step.type or ""
    if kind in ("model_output", "text"):
        draft.text += [each.text for each in (step, *as_list(step.content)) if each.text]
    elif kind in ("thought", "thought_summary"):
        draft.reasoning += [each.text for each in as_list(step.summary or step.content) if each.text]
    elif kind == "function_call":
        draft.call(index, step.id, step.name, text_of(step.arguments))
    elif kind.endswith("_call"):
        draft.server_call(index, step.id, step.name or kind.removesuffix("_call"), text_of(step.arguments))
    if step.error:
        draft.fail(step.error)


def _read_delta(draft: Draft, index: int | None, delta: Step) -> None:
    if (call := draft.open_calls.get(index)) is None:
        _read_step(draft, index, delta)
    elif delta.type == "arguments_delta":
        call.pieces.append(_STRING.read(delta.arguments) or "")
    else:
        # The provider's own tools get their arguments whole.
        call.name, call.initial = delta.name or call.name, text_of(delta.arguments) or call.initial


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        kind = event.event_type or ""
        if counts := event.metadata and (event.metadata.total_usage or event.metadata.usage):
            _read_usage(draft, counts, None)
        if event.delta:
            _read_delta(draft, event.index, event.delta)
        elif event.step:
            draft.open_calls.pop(event.index, None)
            _read_step(draft, event.index, event.step)
        else:
            _read_interaction(draft, event.interaction or Interaction(status=event.status, usage=event.usage))
        if event.error:
            draft.fail(event.error)
        draft.recognised = draft.recognised or kind.startswith(_EVENTS)
        draft.ended = draft.ended or kind in _LAST_EVENTS
        draft.may_end = draft.may_end or _is_final(event.interaction)
    if draft.finish == "in_progress":
        draft.finish = None


def _is_final(interaction: Interaction | None) -> bool:
    """Whatever its event is called, an interaction that is no longer running and has its usage is whole."""
    return bool(interaction and interaction.usage and interaction.status not in ("queued", "in_progress"))


def _read_usage(draft: Draft, counts: Counts, tier: str | None) -> None:
    usage = usage_of(
        add(counts.total_input_tokens, counts.total_tool_use_tokens),
        add(counts.total_output_tokens, counts.total_thought_tokens),
        counts.total_cached_tokens,
        reasoning=counts.total_thought_tokens,
    )
    draft.update_usage(usage)
    draft.bill_context(service_tier=tier)
    _read_media(draft, "input_{}_tokens", counts.input_tokens_by_modality)
    _read_media(draft, "cache_{}_read_tokens", counts.cached_tokens_by_modality)
    _read_media(draft, "output_{}_tokens", counts.output_tokens_by_modality)
    for tool in counts.grounding_tool_count or ():
        if unit := _FEES.get(tool.type or ""):
            draft.bill_units(**{unit: tool.count})


def _read_media(draft: Draft, unit: str, details: list[Modality] | None) -> None:
    for detail in details or ():
        if detail.modality in ("image", "audio", "video"):
            draft.bill_units(**{unit.format(detail.modality): detail.tokens})


def _read_prompt(fields: Fields) -> Prompt:
    return Prompt(
        plain_text(fields.pop("system_instruction", None)),
        raw_items(fields.pop("input", None)),
        raw_items(fields.pop("tools", None)),
        limit_in(fields.get("generation_config"), "max_output_tokens"),
    )


def _write_request(attempt: Attempt) -> Resend:
    prompt = {"system_instruction": attempt.system_prompt, "input": resending.inputs(attempt)}
    body = resending.body(attempt, **resending.usual_fields(attempt), **prompt)
    return Resend("/interactions", body, resending.key_of(attempt, gemini.KEY))


def _is_content(event: Json) -> bool:
    kind = event.get("event_type")
    if kind in ("step.start", "step.delta"):
        step = fields_of(event.get("step") or event.get("delta"))
        return says_something({name: value for name, value in step.items() if name != "signature"})
    return not (isinstance(kind, str) and kind.startswith(("interaction.", "step.stop", "error")))


def _event_from_sdk(chunk: Json) -> Json | None:
    kind = chunk.get("event_type")
    is_ours = isinstance(kind, str) and kind.startswith(("interaction.", "step.", "error"))
    return chunk if is_ours and ("event_id" in chunk or "interaction" in chunk) else None


def _error_body(error: ProviderError) -> Json:
    return {"error": {"code": error.code, "message": error.message}}


_ERRORS = ErrorFormat(
    codes={
        "quota": "quota_exceeded payment_required",
        "access": "authentication permission_denied",
        "no_model": "model_not_found",
        "filtered": "content_blocked prohibited_content",
        "rate_limit": "rate_limit_exceeded",
        "bad_request": "invalid_request parameter_unknown out_of_range not_found",
    },
    faults={
        "rate_limit": ProviderError(429, "rate_limit_exceeded", RATE_LIMITED),
        "quota": ProviderError(429, "quota_exceeded", "You have exceeded your daily quota."),
        "server_error": ProviderError(500, "api_error", SERVER_FAILED),
        "stream_error": ProviderError(503, "service_unavailable", OVERLOADED),
        "auth": ProviderError(401, "authentication", BAD_KEY),
        "context_length": ProviderError(400, "invalid_request", TOO_LONG),
        "content_filter": ProviderError(400, "content_blocked", FILTERED),
    },
    body=_error_body,
    event=lambda error: SSE.write({"event_type": "error", **_error_body(error)}),
)

# A recorded request, read as a conversation. Its function calls and tools are as Responses writes them.


def _request_message(step: Object, read: ReadParts) -> Message | None:
    role = _ROLES.get(string(step, "type") or "")
    return None if role is None else Message(role, read(step.get("content")))


def _request_part(step: Object, read: ReadParts) -> Part | None:
    kind = string(step, "type") or ""
    if kind == "thought":
        return reading.reasoning(step.get("summary"), sealed=step.get("signature"))
    if kind.endswith("_result") and "call_id" in step:
        result = step.get("result")
        parts = read(result) if isinstance(result, list) else reading.json_result(result)
        return ToolResult(string(step, "call_id"), string(step, "name"), parts, step.get("is_error") is True)
    return None


def _request_settings(params: Object) -> Settings:
    config = object_in(params, "generation_config")
    allowed = object_in(config, "tool_choice", "allowed_tools")
    names = as_list(allowed.get("tools"))
    wanted = (object_in(each) for each in as_list(params.get("response_format")))
    return Settings(
        output_format=next(
            (reading.output_format(each, "schema") for each in wanted if "schema" in each), None
        ),
        forced_tool=reading.json_text(names[0]) if allowed.get("mode") == "any" and len(names) == 1 else None,
        continues=string(params, "previous_interaction_id"),
    )


API = Api(
    name=_NAME,
    operation="generate_content",
    routes=(Route(_NAME, "/interactions", ("input", "continuation_token")),),
    key_header="x-goog-api-key",
    history_field="input",
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(_request_message, _request_part, settings=_request_settings),
    parser=Parser(Interaction, _read_interaction, Event, _read_events),
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=lambda reply: {"status", "steps", "previous_interaction_id"} <= reply.keys(),
    errors=_ERRORS,
    blocks=READER,
    writer=WRITER,
)
