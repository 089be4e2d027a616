"""Writes Bedrock's Converse. It has no place for a refusal, which becomes text that a filter ended."""

from collections.abc import Iterator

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
    uncached_input_tokens,
)
from everycall._wire.parsed import Request

_FINISH: dict[FinishReason, str] = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "content_filtered",
}


def _metadata(usage: Usage) -> Json:
    counts = present(
        inputTokens=uncached_input_tokens(usage),
        outputTokens=usage.output_tokens or 0,
        totalTokens=total_tokens(usage),
        cacheReadInputTokens=usage.cache_read_tokens,
        cacheWriteInputTokens=usage.cache_write_tokens,
    )
    return {"usage": counts, "metrics": {"latencyMs": 0}}


def _content(block: Block) -> Json:
    match block.kind:
        case "reasoning":
            return {
                "reasoningContent": {"reasoningText": present(text=block.text, signature=block.signature)}
            }
        case "sealed_reasoning":
            return {"reasoningContent": {"redactedContent": block.signature or ""}}
        case "tool_call":
            call = {"toolUseId": block.call_id, "name": block.name, "input": block.arguments_object()}
            return {"toolUse": block.with_extra(call)}
        case "verbatim":
            return dict(loads(block.text))
    return {"text": block.text}


def _document(answer: Answer, request: Request) -> Json:
    content = [_content(block) for block in answer.with_call_ids().blocks]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": answer.finish_word(_FINISH),
        **_metadata(answer.usage or Usage()),
    }


def _block_events(index: int, block: Block) -> Iterator[Json]:
    where, deltas = {"contentBlockIndex": index}, [_content(block)]
    if block.kind == "tool_call":
        start = {"toolUse": block.with_extra({"toolUseId": block.call_id, "name": block.name})}
        yield {"contentBlockStart": {**where, "start": start}}
        deltas = [{"toolUse": {"input": block.arguments}}]
    elif block.kind == "reasoning":
        fields = present(text=block.text, signature=block.signature)
        deltas = [{"reasoningContent": {name: value}} for name, value in fields.items()]
    yield from ({"contentBlockDelta": {**where, "delta": delta}} for delta in deltas)
    yield {"contentBlockStop": where}


def _events(answer: Answer, request: Request) -> Events:
    # A block that is not understood has no known form in a stream.
    blocks = [block for block in answer.with_call_ids().blocks if block.kind != "verbatim"]
    events = [event for index, block in enumerate(blocks) for event in _block_events(index, block)]
    events.append({"messageStop": {"stopReason": answer.finish_word(_FINISH)}})
    events.append({"metadata": _metadata(answer.usage or Usage())})
    return Events([{"messageStart": {"role": "assistant"}}], events)


WRITER = Writer(_document, _events)
