"""Writes Anthropic's Messages. A refusal is no block there, but the explanation of the stop reason."""

from collections.abc import Iterator

from everycall._records.attempts import FinishReason, Usage
from everycall._records.jsontext import loads
from everycall._wire.answers import Answer, Block, Events, Json, Writer, present, uncached_input_tokens
from everycall._wire.parsed import Request

_FINISH: dict[FinishReason, str] = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}


def _usage(usage: Usage) -> Json:
    return present(
        input_tokens=uncached_input_tokens(usage),
        output_tokens=usage.output_tokens or 0,
        cache_read_input_tokens=usage.cache_read_tokens,
        cache_creation_input_tokens=usage.cache_write_tokens,
        output_tokens_details=present(thinking_tokens=usage.reasoning_tokens) or None,
    )


def _blocks(answer: Answer) -> list[Block]:
    return [block for block in answer.with_call_ids().blocks if block.kind != "refusal"]


def _content(block: Block) -> Json:
    match block.kind:
        case "reasoning":
            return {"type": "thinking", "thinking": block.text, "signature": block.signature or ""}
        case "sealed_reasoning":
            return {"type": "redacted_thinking", "data": block.signature or ""}
        case "tool_call":
            call = {"type": "tool_use", "id": block.call_id, "name": block.name}
            return block.with_extra({**call, "input": block.arguments_object()})
        case "verbatim":
            return dict(loads(block.text))
    return block.with_extra({"type": "text", "text": block.text})


def _stop(answer: Answer) -> Json:
    refusal = answer.joined("refusal")
    details = {"stop_details": {"type": "refusal", "explanation": refusal}} if refusal else {}
    return {"stop_reason": answer.finish_word(_FINISH), "stop_sequence": None, **details}


def _head(answer: Answer) -> Json:
    return {"id": answer.response_id, "type": "message", "role": "assistant", "model": answer.model}


def _document(answer: Answer, request: Request) -> Json:
    content = [_content(block) for block in _blocks(answer)]
    return {**_head(answer), "content": content, **_stop(answer), "usage": _usage(answer.usage or Usage())}


def _block_events(index: int, block: Block) -> Iterator[Json]:
    opened, deltas = dict(_content(block)), []
    if block.kind == "text":
        opened["text"], deltas = "", [{"type": "text_delta", "text": block.text}]
    elif block.kind == "tool_call":
        opened["input"], deltas = {}, [{"type": "input_json_delta", "partial_json": block.arguments}]
    elif block.kind == "reasoning":
        deltas = [
            {"type": "thinking_delta", "thinking": block.text},
            {"type": "signature_delta", "signature": opened["signature"]},
        ]
        opened |= {"thinking": "", "signature": ""}
    yield {"type": "content_block_start", "index": index, "content_block": opened}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def _events(answer: Answer, request: Request) -> Events:
    usage = _usage(answer.usage or Usage())
    so_far = {**usage, "output_tokens": 0}
    begun: Json = {
        **_head(answer),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": so_far,
    }
    events = [event for index, block in enumerate(_blocks(answer)) for event in _block_events(index, block)]
    events += [{"type": "message_delta", "delta": _stop(answer), "usage": usage}, {"type": "message_stop"}]
    return Events([{"type": "message_start", "message": begun}], events)


WRITER = Writer(_document, _events)
