"""Token counts as Anthropic's Messages API reports them, and which of them are billed."""

from msgspec import Struct, structs

from everycall._records.attempts import Usage
from everycall._wire.apis.stated_cost import StatedCost, read_stated_cost
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, usage_of
from everycall._wire.parsed import ModelUsage

_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
"""A refusal that comes before any output is free, unless it is in one of these categories."""
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Details(WireObject):
    thinking_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None
    web_search_requests: Count | None = None


class Tokens(StatedCost):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: Details | None = None
    output_tokens_details: Details | None = None


class Iteration(Tokens):
    type: str | None = None
    model: str | None = None


class Counts(Tokens):
    server_tool_use: Details | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: list[Iteration] | None = None


class Refusal(WireObject):
    """A message's `stop_details`, or a fallback block's `trigger`."""

    category: str | None = None
    explanation: str | None = None


class _State(Struct, gc=False):
    counts: Counts | None = None
    handovers: list[Refusal] = []
    """Why each model that declined passed the request on to the next, in order."""


_NO_DETAILS = Details()


def note_handover(draft: Draft, trigger: Refusal) -> None:
    draft.state_of(_State).handovers.append(trigger)


def read_usage(draft: Draft, counts: Counts, refusal: Refusal | None) -> None:
    """Call this after the stop reason has been read. `refusal` is the `stop_details` that came with it."""
    state = draft.state_of(_State)
    counts = state.counts = _updated(state.counts, counts) if state.counts else counts
    draft.usage = _usage(counts)
    read_stated_cost(draft, counts)
    draft.bill_context(
        service_tier=counts.service_tier, speed=counts.speed, inference_geo=counts.inference_geo
    )
    draft.bill_units(
        cache_write_1h_tokens=_one_hour_writes(counts),
        web_searches=(counts.server_tool_use or _NO_DETAILS).web_search_requests,
    )
    if counts.iterations:
        _read_iterations(draft, counts, counts.iterations)
    if draft.finish == "refusal" and not _is_billed(draft.usage, refusal):
        draft.bill(billed_usage=Usage(0, 0), units=())


def _updated(earlier: Counts, later: Counts) -> Counts:
    """A stream's later counts replace its earlier ones field by field; they never add."""
    news = {name: value for name, value in structs.asdict(later).items() if value is not None}
    # No prompt is empty, so input counts that are all 0 are a gateway's placeholders.
    if not any(news.get(name) for name in _INPUT_COUNTS):
        news |= {name: count for name in _INPUT_COUNTS if (count := getattr(earlier, name)) is not None}
    return structs.replace(earlier, **news)


def _read_iterations(draft: Draft, counts: Counts, iterations: list[Iteration]) -> None:
    """The top-level counts leave out compaction, which this model does, and all that other models did."""
    compactions = [each for each in iterations if each.type == "compaction"]
    if rows := [structs.astuple(usage) for usage in map(_usage, (counts, *compactions)) if usage]:
        draft.usage = Usage(*(add(*column) for column in zip(*rows, strict=True)))
        draft.bill_units(cache_write_1h_tokens=add(*map(_one_hour_writes, (counts, *compactions))))
    others = [each for each in iterations if each.type == "advisor_message"]
    if answer := next((each for each in reversed(iterations) if each.type == "fallback_message"), None):
        # A stream has already named the model that declined.
        draft.bill(model=answer.model)
        others += _billed_declines(iterations, answer, draft.state_of(_State).handovers)
    if uses := [_model_usage(each, usage) for each in others if (usage := _usage(each))]:
        draft.bill(other_models=tuple(uses))


def _billed_declines(iterations: list[Iteration], answer: Iteration, why: list[Refusal]) -> list[Iteration]:
    declined = [each for each in iterations if each.type == "message" and each.model != answer.model]
    refusals = dict(zip(dict.fromkeys(each.model for each in declined), why, strict=False))
    return [each for each in declined if _is_billed(_usage(each), refusals.get(each.model))]


def _is_billed(usage: Usage | None, refusal: Refusal | None) -> bool:
    if usage is None or usage.output_tokens != 0:
        return True
    return refusal is not None and refusal.category in _BILLED_REFUSALS


def _model_usage(iteration: Iteration, usage: Usage) -> ModelUsage:
    writes = _one_hour_writes(iteration)
    return ModelUsage(iteration.model, usage, (("cache_write_1h_tokens", writes),) if writes else ())


def _one_hour_writes(counts: Tokens) -> int | None:
    return (counts.cache_creation or _NO_DETAILS).ephemeral_1h_input_tokens


def _usage(counts: Tokens) -> Usage | None:
    read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
    given = None if counts.input_tokens is None else counts.input_tokens + (read or 0) + (written or 0)
    thinking = (counts.output_tokens_details or _NO_DETAILS).thinking_tokens
    return usage_of(given, counts.output_tokens, read, written, thinking)
