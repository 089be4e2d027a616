"""Reads the replies of Gemini's Interactions. Each is a list of steps, and its `status` says why it ended.

A stream starts each step, adds to it in deltas, and ends with `interaction.completed`, which has the usage.
The API's first version had `outputs` for the steps, and `content.*` for their events.
"""

from msgspec import Raw

from everycall._wire.api import Parser
from everycall._wire.apis.errors import (
    ErrorObject,
    ReplyFailure,
)
from everycall._wire.apis.finish_reasons import PENDING
from everycall._wire.apis.reading import as_list
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.draft import Draft, add, text_of, usage_of

_EVENTS = ("interaction.", "step.", "content.")
_LAST_EVENTS = ("interaction.completed", "interaction.complete", "interaction.cancelled")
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
    return bool(interaction and interaction.usage and interaction.status not in PENDING)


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


PARSER = Parser(Interaction, _read_interaction, Event, _read_events)
