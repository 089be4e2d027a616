"""Writes Gemini's generateContent. It has no place for a refusal, which becomes text that a filter ended."""

from everycall._records.attempts import FinishReason, Usage
from everycall._records.jsontext import loads
from everycall._wire.answers import (
    Answer,
    Block,
    Events,
    Json,
    Writer,
    present,
    total_tokens,
    visible_output_tokens,
)
from everycall._wire.parsed import Request

_FINISH: dict[FinishReason, str] = {
    "stop": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "other": "OTHER",
}


def _usage(usage: Usage) -> Json:
    return present(
        promptTokenCount=usage.input_tokens,
        candidatesTokenCount=visible_output_tokens(usage),
        thoughtsTokenCount=usage.reasoning_tokens,
        cachedContentTokenCount=usage.cache_read_tokens,
        totalTokenCount=total_tokens(usage),
    )


def _part(block: Block) -> Json:
    if block.kind == "verbatim":
        return dict(loads(block.text))
    if block.kind == "tool_call":
        call = present(id=block.call_id, name=block.name, args=block.arguments_object())
        return present(functionCall=call, thoughtSignature=block.signature)
    return present(
        text=block.text, thought=block.kind == "reasoning" or None, thoughtSignature=block.signature
    )


def _candidate(index: int, blocks: tuple[Block, ...], finish: str | None = None) -> Json:
    content = present(role="model", parts=[_part(block) for block in blocks] or None)
    return present(content=content, finishReason=finish, index=index)


def _response(answer: Answer, candidates: list[Json], usage: Usage | None = None) -> Json:
    return present(
        candidates=candidates,
        usageMetadata=usage and _usage(usage),
        modelVersion=answer.model,
        responseId=answer.response_id,
    )


def _document(answer: Answer, request: Request) -> Json:
    choices = enumerate((answer, *answer.other_choices))
    candidates = [_candidate(index, each.blocks, each.finish_word(_FINISH)) for index, each in choices]
    return _response(answer, candidates, answer.usage)


def _events(answer: Answer, request: Request) -> Events:
    choices = list(enumerate((answer, *answer.other_choices)))
    events = [_response(answer, [_candidate(at, (block,))]) for at, each in choices for block in each.blocks]
    ends = [_candidate(at, (Block("text"),), each.finish_word(_FINISH)) for at, each in choices]
    return Events([], [*events, _response(answer, ends, answer.usage)])


WRITER = Writer(_document, _events)
