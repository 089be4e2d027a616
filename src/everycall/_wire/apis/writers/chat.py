"""Writes Chat Completions. Reasoning and its signatures go where the servers that show them put them."""

from collections.abc import Iterator
from typing import Any

from everycall._records.attempts import FinishReason, Usage
from everycall._records.jsontext import loads
from everycall._wire.answers import Answer, Block, Events, Json, Writer, present, total_tokens
from everycall._wire.apis.reading import object_in
from everycall._wire.parsed import Request

_FINISH: dict[FinishReason, str] = {
    "stop": "stop",
    "length": "length",
    "tool_calls": "tool_calls",
    "content_filter": "content_filter",
}


def _finish(answer: Answer) -> str:
    # OpenAI ends a refusal as it ends any answer.
    return answer.finish_word(_FINISH | {"content_filter": "stop"} if answer.of_kind("refusal") else _FINISH)


def _usage(usage: Usage) -> Json:
    given = present(cached_tokens=usage.cache_read_tokens, cache_write_tokens=usage.cache_write_tokens)
    return present(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=total_tokens(usage),
        prompt_tokens_details=given or None,
        completion_tokens_details=present(reasoning_tokens=usage.reasoning_tokens) or None,
    )


def _tool_call(block: Block) -> dict[str, Any]:
    if (text := block.free_text()) is not None:
        return {"id": block.call_id, "type": "custom", "custom": {"name": block.name, "input": text}}
    call = present(
        id=block.call_id,
        type="function",
        function={"name": block.name, "arguments": block.arguments},
        extra_content=block.signature and {"google": {"thought_signature": block.signature}},
    )
    return block.with_extra(call)


def _reasoning(answer: Answer) -> Json:
    details = [
        present(type="reasoning.text", text=block.text, signature=block.signature, id=block.item_id, index=at)
        if block.kind == "reasoning"
        else present(type="reasoning.encrypted", data=block.signature, id=block.item_id, index=at)
        for at, block in enumerate(answer.of_kind("reasoning", "sealed_reasoning"))
        if block.signature
    ]
    field = next((block.name for block in answer.of_kind("reasoning") if block.name), "reasoning_content")
    fields = present(**{field: answer.joined("reasoning") or None}, reasoning_details=details or None)
    # A verbatim block holds the fields that a server has added to the message.
    for block in answer.of_kind("verbatim"):
        fields |= loads(block.text)
    return fields


def _message(answer: Answer) -> Json:
    calls = [_tool_call(block) for block in answer.with_call_ids().of_kind("tool_call")]
    refusal = answer.joined("refusal") or None
    return {
        "role": "assistant",
        "content": answer.joined("text") or (None if calls or refusal else ""),
        "refusal": refusal,
        **_reasoning(answer),
        **present(tool_calls=calls or None),
    }


def _deltas(answer: Answer) -> Iterator[Json]:
    if reasoning := _reasoning(answer):
        yield reasoning
    for block in answer.of_kind("text", "refusal"):
        yield {"content" if block.kind == "text" else "refusal": block.text}
    for index, block in enumerate(answer.with_call_ids().of_kind("tool_call")):
        call = {"index": index, **_tool_call(block)}
        if "function" in call:
            yield {"tool_calls": [call | {"function": {"name": block.name, "arguments": ""}}]}
            call = {"index": index, "function": {"arguments": block.arguments}}
        yield {"tool_calls": [call]}


def _head(answer: Answer, kind: str) -> dict[str, Any]:
    return {"id": answer.response_id, "object": kind, "created": 1, "model": answer.model}


def _document(answer: Answer, request: Request) -> Json:
    choices = [
        {"index": index, "message": _message(choice), "logprobs": None, "finish_reason": _finish(choice)}
        for index, choice in enumerate((answer, *answer.other_choices))
    ]
    usage = answer.usage and _usage(answer.usage)
    return _head(answer, "chat.completion") | present(choices=choices, usage=usage)


def _events(answer: Answer, request: Request) -> Events:
    head = _head(answer, "chat.completion.chunk")

    def chunk(index: int, delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}

    chunks = []
    for index, choice in enumerate((answer, *answer.other_choices)):
        chunks.append(chunk(index, {"role": "assistant", "content": ""}))
        chunks += [chunk(index, delta) for delta in _deltas(choice)]
        chunks.append(chunk(index, {}, _finish(choice)))
    if answer.usage:
        # A client that has not asked for a chunk without choices may not survive one.
        is_asked = object_in(loads(request.params), "stream_options").get("include_usage")
        last = head | {"choices": []} if is_asked else chunks.pop()
        chunks.append({**last, "usage": _usage(answer.usage)})
    return Events(chunks[:1], chunks[1:])


WRITER = Writer(_document, _events)
