"""Gemini's generateContent, also on Vertex. A stream's events are documents of the same shape."""

from msgspec import Raw, structs

from everycall._wire.draft import Draft, add, billing_of, parser, text_of, usage_of
from everycall._wire.errors import Problem
from everycall._wire.parsed import Billing
from everycall._wire.shapes import Count, Part

# With `enum-encoding=int`. From 6 on, the two services number their reasons differently.
_FINISH_REASONS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION", 5: "OTHER"}
_BLOCK_REASONS = {1: "SAFETY", 2: "OTHER", 3: "BLOCKLIST", 4: "PROHIBITED_CONTENT"}


class PartialArgument(Part, rename="camel"):
    json_path: str | None = None
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


class FunctionCall(Part, rename="camel"):
    id: str | None = None
    name: str | None = None
    args: Raw = Raw()
    partial_args: list[PartialArgument] | None = None


class Piece(Part, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None


class Content(Part):
    parts: list[Piece] | None = None


class Candidate(Part, rename="camel"):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | int | None = None


class Feedback(Part, rename="camel"):
    block_reason: str | int | None = None


class Modality(Part, rename="camel"):
    modality: str | int | None = None
    token_count: Count | None = None


class Counts(Part, rename="camel"):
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


class Response(Part, rename="camel"):
    candidates: list[Candidate] | None = None
    prompt_feedback: Feedback | None = None
    usage_metadata: Counts | None = None
    model_version: str | None = None
    error: Problem | str | None = None


def _read_response(draft: Draft, response: Response) -> None:
    _read_responses(draft, [response])


def _read_responses(draft: Draft, responses: list[Response]) -> None:
    counts = model = None
    for response in responses:
        for candidate in response.candidates or ():
            if not candidate.index:
                _read_candidate(draft, candidate)
        model = response.model_version or model
        if (latest := response.usage_metadata) and (
            latest.prompt_token_count is not None or latest.candidates_token_count is not None
        ):
            counts = latest
        if response.prompt_feedback and (reason := response.prompt_feedback.block_reason):
            draft.finish = _BLOCK_REASONS.get(reason, str(reason)) if isinstance(reason, int) else reason
            draft.recognised = draft.ended = draft.blocked = True
        if response.error:
            draft.fail(response.error)
    if model:
        draft.model = model.removeprefix("models/")
    if counts:
        read_usage(draft, counts)
    draft.recognised = draft.recognised or any(
        response.candidates is not None or response.usage_metadata for response in responses
    )


def _read_candidate(draft: Draft, candidate: Candidate) -> None:
    for piece in (candidate.content and candidate.content.parts) or ():
        if piece.text is not None and not piece.thought:
            draft.text.append(piece.text)
        elif piece.function_call:
            _read_call(draft, piece.function_call)
    if (reason := candidate.finish_reason) and reason != "FINISH_REASON_UNSPECIFIED":
        draft.finish = _FINISH_REASONS.get(reason, str(reason)) if isinstance(reason, int) else reason
        draft.ended = True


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
    draft.usage = usage_of(
        add(counts.prompt_token_count, counts.tool_use_prompt_token_count),
        add(counts.candidates_token_count, counts.thoughts_token_count),
        counts.cached_content_token_count,
        reasoning=counts.thoughts_token_count,
    )
    draft.billing = billing_of(
        counts.service_tier if isinstance(counts.service_tier, str) else None,
        input_audio_tokens=_tokens(counts.prompt_tokens_details, "AUDIO"),
        cache_audio_read_tokens=_tokens(counts.cache_tokens_details, "AUDIO"),
        output_audio_tokens=_tokens(counts.candidates_tokens_details, "AUDIO"),
        output_image_tokens=_tokens(counts.candidates_tokens_details, "IMAGE"),
    )
    if (
        draft.usage
        and draft.usage.output_tokens is None
        and draft.usage.input_tokens == counts.total_token_count
    ):
        draft.billing = structs.replace(draft.billing or Billing(), no_output=True)


def _tokens(details: list[Modality] | None, modality: str) -> int | None:
    for detail in details or ():
        if detail.modality == modality:
            return detail.token_count
    return None


PARSER = parser(Response, _read_response, Response, _read_responses)
