"""Writes OpenAI's Responses. Each block is an item, but neighbours with one `item_id` share theirs."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from everycall._records.attempts import FinishReason, Usage
from everycall._records.jsontext import loads
from everycall._wire.answers import Answer, Block, Events, Json, Writer, present, total_tokens
from everycall._wire.apis.reading import as_list, object_in, string
from everycall._wire.parsed import Request

Item = dict[str, Any]

_FINISH: dict[FinishReason, str] = {
    "stop": "completed",
    "length": "max_output_tokens",
    "content_filter": "content_filter",
}
_STATUSES = ("completed", "incomplete", "cancelled", "queued", "in_progress")
_CALL_FIELDS = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}
"""For each type of call, the field that streams, and how the names of its events begin."""


def _usage(usage: Usage) -> Json:
    given = {
        "cached_tokens": usage.cache_read_tokens or 0,
        "cache_write_tokens": usage.cache_write_tokens or 0,
    }
    if usage.cache_read_tokens is not None and usage.cache_write_tokens is None:
        del given["cache_write_tokens"]  # The recorded server does not count them.
    return {
        "input_tokens": usage.input_tokens or 0,
        "input_tokens_details": given,
        "output_tokens": usage.output_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": total_tokens(usage),
    }


def _content(block: Block) -> Json:
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": block.text}
    return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}


def _item(blocks: list[Block], made_up_id: str) -> Item:
    first = blocks[0]
    if first.kind == "verbatim":
        return dict(loads(first.text))
    if first.kind == "tool_call":
        call = {"id": first.item_id or f"fc_{made_up_id}", "call_id": first.call_id, "name": first.name}
        if (text := first.free_text()) is not None:
            return {"type": "custom_tool_call", **call, "input": text, "status": "completed"}
        return {"type": "function_call", **call, "arguments": first.arguments, "status": "completed"}
    if first.kind in ("reasoning", "sealed_reasoning"):
        return present(
            type="reasoning",
            id=first.item_id or f"rs_{made_up_id}",
            summary=[{"type": "summary_text", "text": block.text} for block in blocks if block.text],
            encrypted_content=next((block.signature for block in blocks if block.signature), None),
        )
    message = {"type": "message", "id": first.item_id or f"msg_{made_up_id}", "role": "assistant"}
    return {**message, "status": "completed", "content": [_content(block) for block in blocks]}


def _output(answer: Answer) -> list[Item]:
    groups = groupby(enumerate(answer.with_call_ids().blocks), lambda each: each[1].item_id or each[0])
    items = [[block for _, block in group] for _, group in groups]
    return [each[0].with_extra(_item(each, f"{answer.response_id}_{at}")) for at, each in enumerate(items)]


def _document(answer: Answer, request: Request) -> Json:
    # A refusal is a completed response.
    word = answer.finish_word({"stop": "completed"} if answer.of_kind("refusal") else _FINISH)
    return {
        "id": answer.response_id,
        "object": "response",
        "created_at": 1,
        "model": answer.model,
        "status": word if word in _STATUSES else "incomplete",
        "incomplete_details": None if word in _STATUSES else {"reason": word},
        "error": None,
        "output": _output(answer),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": answer.usage and _usage(answer.usage),
    }


def _text_parts(item: Item, name: str) -> Iterator[tuple[int, Json]]:
    """The parts that can stream, with their indexes. A recorded item may hold anything at all."""
    for index, part in enumerate(map(object_in, as_list(item.get(name)))):
        if isinstance(part.get("refusal" if part.get("type") == "refusal" else "text"), str):
            yield index, part


def _message_events(item: Item) -> Iterator[Json]:
    for index, part in _text_parts(item, "content"):
        kind, where = "refusal" if part.get("type") == "refusal" else "output_text", {"content_index": index}
        field, extra = (
            ("refusal", {}) if kind == "refusal" else ("text", {"logprobs": part.get("logprobs", [])})
        )
        yield {"type": "response.content_part.added", **where, "part": {**part, field: ""}}
        yield {"type": f"response.{kind}.delta", **where, "delta": part[field], **extra}
        yield {"type": f"response.{kind}.done", **where, field: part[field], **extra}
        yield {"type": "response.content_part.done", **where, "part": part}


def _reasoning_events(item: Item) -> Iterator[Json]:
    for index, part in _text_parts(item, "summary"):
        where, text = {"summary_index": index}, part.get("text", "")
        yield {"type": "response.reasoning_summary_part.added", **where, "part": {**part, "text": ""}}
        yield {"type": "response.reasoning_summary_text.delta", **where, "delta": text}
        yield {"type": "response.reasoning_summary_text.done", **where, "text": text}
        yield {"type": "response.reasoning_summary_part.done", **where, "part": part}


def _item_events(item: Item) -> Iterator[Json]:
    kind, opened, filling = string(item, "type"), item, []
    if kind == "message":
        opened, filling = item | {"status": "in_progress", "content": []}, list(_message_events(item))
    elif kind == "reasoning":
        opened, filling = item | {"summary": []}, list(_reasoning_events(item))
    elif kind in _CALL_FIELDS:
        field, name = _CALL_FIELDS[kind]
        opened, given = item | {"status": "in_progress", field: ""}, item.get(field, "")
        filling = [
            {"type": f"{name}.delta", "delta": given},
            {"type": f"{name}.done", "name": item.get("name"), field: given},
        ]
    yield {"type": "response.output_item.added", "item": opened}
    yield from ({**event, "item_id": item.get("id")} for event in filling)
    yield {"type": "response.output_item.done", "item": item}


def _events(answer: Answer, request: Request) -> Events:
    response = _document(answer, request)
    begun: Json = {
        **response,
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    events: list[Json] = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(response["output"]):
        events += [{**event, "output_index": index} for event in _item_events(item)]
    last = "response.incomplete" if response["status"] == "incomplete" else "response.completed"
    events.append({"type": last, "response": response})
    events = [{**event, "sequence_number": at} for at, event in enumerate(events)]
    return Events(events[:1], events[1:])


WRITER = Writer(_document, _events)
