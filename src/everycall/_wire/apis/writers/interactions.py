"""Writes Gemini's Interactions. Each block is a step, and a refusal is plain output."""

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
    visible_output_tokens,
)
from everycall._wire.parsed import Request

_FINISH: dict[FinishReason, str] = {
    "stop": "completed",
    "length": "incomplete",
    "tool_calls": "requires_action",
}


def _usage(usage: Usage) -> Json:
    return present(
        total_input_tokens=usage.input_tokens,
        total_output_tokens=visible_output_tokens(usage),
        total_thought_tokens=usage.reasoning_tokens,
        total_cached_tokens=usage.cache_read_tokens,
        total_tokens=total_tokens(usage),
    )


def _step(block: Block) -> Json:
    content = [{"type": "text", "text": block.text}]
    match block.kind:
        case "reasoning" | "sealed_reasoning":
            return present(type="thought", summary=content if block.text else None, signature=block.signature)
        case "tool_call":
            call = {"type": "function_call", "id": block.call_id, "name": block.name}
            return present(**call, arguments=block.arguments_object(), signature=block.signature)
        case "verbatim":
            return dict(loads(block.text))
    return {"type": "model_output", "content": content}


def _head(answer: Answer, status: str) -> Json:
    return {"id": answer.response_id, "object": "interaction", "model": answer.model, "status": status}


def _ended(answer: Answer) -> Json:
    return present(**_head(answer, answer.finish_word(_FINISH)), usage=answer.usage and _usage(answer.usage))


def _document(answer: Answer, request: Request) -> Json:
    return {**_ended(answer), "steps": [_step(block) for block in answer.with_call_ids().blocks]}


def _step_events(index: int, block: Block) -> Iterator[Json]:
    step, deltas = _step(block), []
    if block.kind in ("text", "refusal"):
        step, deltas = {"type": "model_output"}, step["content"]
    elif block.kind == "tool_call":
        step, deltas = {**step, "arguments": {}}, [{"type": "arguments_delta", "arguments": block.arguments}]
    elif block.kind != "verbatim":
        deltas = [{"type": "thought_summary", "content": each} for each in step.get("summary", ())]
        deltas += [{"type": "thought_signature", "signature": block.signature}] if block.signature else []
        step = {"type": "thought"}
    yield {"event_type": "step.start", "index": index, "step": step}
    yield from ({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas)
    yield {"event_type": "step.stop", "index": index}


def _events(answer: Answer, request: Request) -> Events:
    blocks = enumerate(answer.with_call_ids().blocks)
    events = [event for index, block in blocks for event in _step_events(index, block)]
    events.append({"event_type": "interaction.completed", "interaction": _ended(answer)})
    return Events(
        [{"event_type": "interaction.created", "interaction": _head(answer, "in_progress")}], events
    )


WRITER = Writer(_document, _events)
