"""Writes both versions of Cohere's chat. Neither names its model, and a refusal is plain text."""

from collections.abc import Iterator

from everycall._records.attempts import FinishReason, Usage
from everycall._wire.answers import Answer, Block, Events, Json, Writer, present
from everycall._wire.parsed import Request

_V1_FINISH: dict[FinishReason, str] = {
    "stop": "COMPLETE",
    "length": "MAX_TOKENS",
    "content_filter": "ERROR_TOXIC",
}
_V2_FINISH: dict[FinishReason, str] = {"stop": "COMPLETE", "length": "MAX_TOKENS", "tool_calls": "TOOL_CALL"}


def _usage(usage: Usage) -> Json:
    billed = present(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    tokens = present(**billed, reasoning_tokens=usage.reasoning_tokens)
    return present(billed_units=billed, tokens=tokens, cached_tokens=usage.cache_read_tokens)


def _content(answer: Answer) -> list[tuple[str, str]]:
    """The type and text of each block of content. The text goes in a field that is named like the type."""
    blocks = answer.of_kind("reasoning", "text", "refusal")
    return [("thinking" if block.kind == "reasoning" else "text", block.text) for block in blocks]


def _tool_call(block: Block, arguments: str) -> Json:
    return {"id": block.call_id, "type": "function", "function": {"name": block.name, "arguments": arguments}}


def _v2_end(answer: Answer) -> Json:
    return present(finish_reason=answer.finish_word(_V2_FINISH), usage=answer.usage and _usage(answer.usage))


def _v2_document(answer: Answer, request: Request) -> Json:
    content = [{"type": kind, kind: text} for kind, text in _content(answer)]
    calls = [_tool_call(block, block.arguments) for block in answer.with_call_ids().of_kind("tool_call")]
    message = present(role="assistant", content=content or None, tool_calls=calls or None)
    return {"id": answer.response_id, "message": message, **_v2_end(answer)}


def _v2_block_events(name: str, index: int, start: Json, delta: Json) -> Iterator[Json]:
    yield {"type": f"{name}-start", "index": index, "delta": {"message": start}}
    yield {"type": f"{name}-delta", "index": index, "delta": {"message": delta}}
    yield {"type": f"{name}-end", "index": index}


def _v2_events(answer: Answer, request: Request) -> Events:
    events: list[Json] = []
    for index, (kind, text) in enumerate(_content(answer)):
        opened = {"content": {"type": kind, kind: ""}}
        events += _v2_block_events("content", index, opened, {"content": {kind: text}})
    for index, block in enumerate(answer.with_call_ids().of_kind("tool_call")):
        delta = {"tool_calls": {"function": {"arguments": block.arguments}}}
        events += _v2_block_events("tool-call", index, {"tool_calls": _tool_call(block, "")}, delta)
    start = {"type": "message-start", "id": answer.response_id, "delta": {"message": {"role": "assistant"}}}
    return Events([start], [*events, {"type": "message-end", "delta": _v2_end(answer)}])


def _v1_document(answer: Answer, request: Request) -> Json:
    calls = [
        {"name": each.name, "parameters": each.arguments_object()} for each in answer.of_kind("tool_call")
    ]
    return present(
        response_id=answer.response_id,
        generation_id=answer.response_id,
        text=answer.joined("text", "refusal"),
        tool_calls=calls or None,
        finish_reason=answer.finish_word(_V1_FINISH),
        meta=answer.usage and _usage(answer.usage),
    )


def _v1_events(answer: Answer, request: Request) -> Events:
    def event(kind: str, **fields: object) -> Json:
        return {"event_type": kind, "is_finished": kind == "stream-end", **fields}

    response = _v1_document(answer, request)
    events = [event("text-generation", text=block.text) for block in answer.of_kind("text", "refusal")]
    if "tool_calls" in response:
        events.append(event("tool-calls-generation", tool_calls=response["tool_calls"]))
    events.append(event("stream-end", finish_reason=response["finish_reason"], response=response))
    return Events([event("stream-start", generation_id=answer.response_id)], events)


V1_WRITER = Writer(_v1_document, _v1_events)
V2_WRITER = Writer(_v2_document, _v2_events)
