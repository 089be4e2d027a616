"""Reads the replies of Gemini's generateContent. A stream's events are documents of the same shape."""

from msgspec import Raw

from everycall._records.jsontext import dumps
from everycall._wire.api import Parser
from everycall._wire.apis.errors import (
    EMPTY,
    ErrorObject,
)
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, text_of, usage_of

# With `enum-encoding=int`. From 6 on, the two services number their reasons differently.
_FINISH_REASONS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION", 5: "OTHER"}
_BLOCK_REASONS = {1: "SAFETY", 2: "OTHER", 3: "BLOCKLIST", 4: "PROHIBITED_CONTENT"}
_TRAFFIC_TYPES = {2: "PROVISIONED_THROUGHPUT", 3: "ON_DEMAND_PRIORITY", 4: "ON_DEMAND_FLEX"}
_MODALITIES = {2: "IMAGE", 3: "VIDEO", 4: "AUDIO"}


class PartialArgument(WireObject, rename="camel"):
    json_path: str | None = None
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


class FunctionCall(WireObject, rename="camel"):
    id: str | None = None
    name: str | None = None
    args: Raw = Raw()
    partial_args: list[PartialArgument] | None = None


class ExecutableCode(WireObject):
    id: str | None = None
    language: str | None = None
    code: str | None = None


class ServerCall(WireObject, rename="camel"):
    id: str | None = None
    tool_type: str | None = None
    tool_name: str | None = None
    args: Raw = Raw()


class Piece(WireObject, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None
    executable_code: ExecutableCode | None = None
    tool_call: ServerCall | None = None


class Content(WireObject):
    parts: list[Piece] | None = None


class Source(WireObject):
    maps: WireObject | None = None


class Grounding(WireObject, rename="camel"):
    grounding_chunks: list[Source] | None = None
    web_search_queries: list[str] | None = None
    image_search_queries: list[str] | None = None


class Candidate(WireObject, rename="camel"):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | int | None = None
    grounding_metadata: Grounding | None = None


class Feedback(WireObject, rename="camel"):
    block_reason: str | int | None = None


class Modality(WireObject, rename="camel"):
    modality: str | int | None = None
    token_count: Count | None = None


class Counts(WireObject, rename="camel"):
    prompt_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    prompt_tokens_details: list[Modality] | None = None
    cache_tokens_details: list[Modality] | None = None
    candidates_tokens_details: list[Modality] | None = None
    service_tier: str | int | None = None
    traffic_type: str | int | None = None


class Response(WireObject, rename="camel"):
    candidates: list[Candidate] | None = None
    prompt_feedback: Feedback | None = None
    usage_metadata: Counts | None = None
    model_version: str | None = None
    response_id: str | None = None
    error: ErrorObject | str | None = None


def _read_response(draft: Draft, response: Response) -> None:
    _read_responses(draft, [response])
    # A prompt may be blocked, but then the reply says so.
    if (
        draft.recognised
        and not response.candidates
        and response.prompt_feedback is None
        and not draft.incomplete
    ):
        draft.failure = draft.failure or EMPTY


def _read_responses(draft: Draft, responses: list[Response]) -> None:
    counts = model = None
    for response in responses:
        for candidate in response.candidates or ():
            _read_candidate(draft.choice(candidate.index), candidate)
            if candidate.grounding_metadata and not candidate.index:
                _read_grounding(draft, candidate.grounding_metadata)
        draft.response_id = draft.response_id or response.response_id
        model = response.model_version or model
        if (latest := response.usage_metadata) and (
            latest.prompt_token_count is not None or latest.candidates_token_count is not None
        ):
            # Whole counts replace the earlier ones, which then need no reading.
            if counts and not (latest.prompt_token_count and latest.candidates_token_count):
                read_usage(draft, counts)
            counts = latest
        if response.prompt_feedback and (reason := response.prompt_feedback.block_reason):
            draft.finish = _BLOCK_REASONS.get(reason, str(reason)) if isinstance(reason, int) else reason
            draft.recognised = draft.blocked = True
        if response.error:
            draft.fail(response.error)
    draft.ended = draft.choices_have_finished()
    if model:
        draft.model = model.removeprefix("models/")
    if counts:
        read_usage(draft, counts)
    draft.recognised = draft.recognised or any(
        response.candidates is not None or response.usage_metadata for response in responses
    )


def _read_candidate(draft: Draft, candidate: Candidate) -> None:
    for piece in (candidate.content and candidate.content.parts) or ():
        if piece.text:
            (draft.reasoning if piece.thought else draft.text).append(piece.text)
        elif piece.function_call:
            _read_call(draft, piece.function_call)
        elif code := piece.executable_code:
            arguments = dumps({"language": code.language, "code": code.code}).decode()
            draft.server_call("server", code.id, "code_execution", arguments)
        elif call := piece.tool_call:
            draft.server_call("server", call.id, call.tool_name or call.tool_type, text_of(call.args))
    if (reason := candidate.finish_reason) and reason != "FINISH_REASON_UNSPECIFIED":
        draft.finish = _FINISH_REASONS.get(reason, str(reason)) if isinstance(reason, int) else reason


def _read_grounding(draft: Draft, grounding: Grounding) -> None:
    """Google bills each distinct query that is not empty. A reply that cites Maps pays another fee."""
    if any(source.maps for source in grounding.grounding_chunks or ()):
        draft.bill_units(maps_searches=1)
        return
    kinds = (grounding.web_search_queries, grounding.image_search_queries)
    if searches := sum(len(set(queries or ()) - {""}) for queries in kinds):
        draft.bill_units(web_searches=searches)


def _read_call(draft: Draft, function: FunctionCall) -> None:
    if function.name:
        draft.call(None, function.id, function.name, text_of(function.args))
    if function.partial_args and (call := draft.open_calls.get(None)):
        leaves = call.leaves = call.leaves or {}
        for argument in function.partial_args:
            path = argument.json_path or ""
            if argument.string_value is None:
                leaves.setdefault(
                    path, argument.bool_value if argument.number_value is None else argument.number_value
                )
            elif isinstance(pieces := leaves.setdefault(path, []), list):
                pieces.append(argument.string_value)


def read_usage(draft: Draft, counts: Counts) -> None:
    usage = usage_of(
        add(counts.prompt_token_count, counts.tool_use_prompt_token_count),
        add(counts.candidates_token_count, counts.thoughts_token_count),
        counts.cached_content_token_count,
        reasoning=counts.thoughts_token_count,
    )
    draft.update_usage(usage)
    draft.bill_context(service_tier=_tier(counts))
    _read_media(draft, "input_{}_tokens", counts.prompt_tokens_details)
    _read_media(draft, "cache_{}_read_tokens", counts.cache_tokens_details)
    _read_media(draft, "output_{}_tokens", counts.candidates_tokens_details)
    no_output = bool(usage and usage.output_tokens is None and usage.input_tokens == counts.total_token_count)
    if no_output or draft.billing:
        draft.bill(no_output=no_output)


def _tier(counts: Counts) -> str | None:
    """The Gemini API names a service tier, and Vertex a traffic type."""
    traffic = counts.traffic_type
    tier = (_TRAFFIC_TYPES.get(traffic) if isinstance(traffic, int) else traffic) or counts.service_tier
    if not isinstance(tier, str):
        return None
    return tier.lower().removeprefix("on_demand_").removeprefix("service_tier_")


def _read_media(draft: Draft, unit: str, details: list[Modality] | None) -> None:
    for detail in details or ():
        name = _MODALITIES.get(detail.modality) if isinstance(detail.modality, int) else detail.modality
        if name and name in _MODALITIES.values():
            draft.bill_units(**{unit.format(name.lower()): detail.token_count})


PARSER = Parser(Response, _read_response, Response, _read_responses)
