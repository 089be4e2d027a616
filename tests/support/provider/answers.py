"""An `Answer` in each API's JSON.

Each function returns the plain body, and the stream's opening events, deltas and closing events. A delta
is a list of events, the last of which carries its content.
"""

import base64
import json
import struct

CREATED = 1_750_000_000


def _calls(answer, request, prefix):
    return [(call.id or f"{prefix}_{request.number}_{at}", call) for at, call in enumerate(answer.tool_calls)]


def chat(answer, request):
    head = {"id": f"chatcmpl-{request.number}", "created": CREATED, "model": answer.model or request.model}
    calls = [
        {"id": id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
        for id, call in _calls(answer, request, "call")
    ]
    message = {"role": "assistant", "content": answer.whole_text if answer.deltas or not calls else None}
    choice = {"index": 0, "finish_reason": answer.reason, "logprobs": None}
    choice["message"] = message | ({"tool_calls": calls} if calls else {})
    plain = head | {"object": "chat.completion", "choices": [choice]}
    head |= {"object": "chat.completion.chunk"}

    def chunk(delta, reason=None):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    deltas = [[chunk({"content": text})] for text in answer.deltas]
    deltas += [[chunk({"tool_calls": [{"index": at} | call]})] for at, call in enumerate(calls)]
    closing = [chunk({}, answer.reason)]
    if used := answer.usage:
        plain["usage"] = {
            "prompt_tokens": used.input,
            "completion_tokens": used.output,
            "total_tokens": used.input + used.output,
            "prompt_tokens_details": {"cached_tokens": used.cache_read},
            "completion_tokens_details": {"reasoning_tokens": used.reasoning},
        }
        if answer.always_usage or (request.fields.get("stream_options") or {}).get("include_usage"):
            closing.append(head | {"choices": [], "usage": plain["usage"]})
    return plain, [chunk({"role": "assistant", "content": ""})], deltas, [*closing, "[DONE]"]


def responses(answer, request):
    output, deltas, pending = [], [], []

    def event(kind, **fields):
        return {"type": f"response.{kind}", **fields}

    if answer.deltas:
        part = {"type": "output_text", "text": answer.whole_text, "annotations": [], "logprobs": []}
        item = {"type": "message", "id": f"msg_{request.number}", "role": "assistant"}
        output.append(item | {"status": "completed", "content": [part]})
        where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        pending = [
            event("output_item.added", output_index=0, item=item | {"status": "in_progress", "content": []}),
            event("content_part.added", **where, part=part | {"text": ""}),
        ]
        for text in answer.deltas:
            deltas.append([*pending, event("output_text.delta", **where, delta=text, logprobs=[])])
            pending = []
        pending = [
            event("output_text.done", **where, text=answer.whole_text, logprobs=[]),
            event("content_part.done", **where, part=part),
            event("output_item.done", output_index=0, item=output[0]),
        ]
    for id, call in _calls(answer, request, "call"):
        at = len(output)
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": call.name}
        item |= {"namespace": call.namespace} if call.namespace else {}
        output.append(item | {"arguments": call.text, "status": "completed"})
        where = {"item_id": item["id"], "output_index": at}
        item |= {"arguments": "", "status": "in_progress"}
        added = event("output_item.added", output_index=at, item=item)
        deltas.append([*pending, added, event("function_call_arguments.delta", **where, delta=call.text)])
        pending = [
            event("function_call_arguments.done", **where, name=call.name, arguments=call.text),
            event("output_item.done", output_index=at, item=output[at]),
        ]
    begun = {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": CREATED,
        "model": answer.model or request.model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }
    plain = begun | {"status": "completed", "output": output}
    if reason := {"length": "max_output_tokens", "content_filter": "content_filter"}.get(answer.finish):
        plain |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if used := answer.usage:
        plain["usage"] = {
            "input_tokens": used.input,
            "output_tokens": used.output,
            "total_tokens": used.input + used.output,
            "input_tokens_details": {
                "cached_tokens": used.cache_read,
                "cache_write_tokens": used.cache_write,
            },
            "output_tokens_details": {"reasoning_tokens": used.reasoning},
        }
    opening = [event("created", response=begun), event("in_progress", response=begun)]
    closing = [*pending, event(plain["status"], response=plain)]
    for number, each in enumerate([*opening, *(each for delta in deltas for each in delta), *closing]):
        each["sequence_number"] = number
    return plain, opening, deltas, closing


def embeddings(answer, request):
    texts = request.fields.get("input")
    vector = [0.25, 0.5, 0.75]
    if request.fields.get("encoding_format") == "base64":
        vector = base64.b64encode(struct.pack("<3f", *vector)).decode()
    count = len(texts) if isinstance(texts, list) else 1
    data = [{"object": "embedding", "index": at, "embedding": vector} for at in range(count)]
    plain = {"object": "list", "model": answer.model or request.model, "data": data}
    if answer.usage:
        plain["usage"] = {"prompt_tokens": answer.usage.input, "total_tokens": answer.usage.input}
    return plain, [], [], []


def anthropic(answer, request):
    content, deltas, pending = [], [], []

    def block(whole, empty, pieces):
        at = len(content)
        content.append(whole)
        pending.append({"type": "content_block_start", "index": at, "content_block": whole | empty})
        for piece in pieces:
            deltas.append([*pending, {"type": "content_block_delta", "index": at, "delta": piece}])
            pending.clear()
        pending.append({"type": "content_block_stop", "index": at})

    if answer.deltas:
        pieces = [{"type": "text_delta", "text": text} for text in answer.deltas]
        block({"type": "text", "text": answer.whole_text}, {"text": ""}, pieces)
    for id, call in _calls(answer, request, "toolu"):
        use = {"type": "tool_use", "id": id, "name": call.name, "input": json.loads(call.text)}
        block(use, {"input": {}}, [{"type": "input_json_delta", "partial_json": call.text}])
    reasons = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
    stop = {"stop_reason": reasons.get(answer.reason, "refusal"), "stop_sequence": None}
    head = {"id": f"msg_{request.number}", "type": "message", "role": "assistant"}
    head |= {"model": answer.model or request.model}
    plain = head | {"content": content} | stop
    begun = head | {"content": [], "stop_reason": None, "stop_sequence": None}
    last = {"type": "message_delta", "delta": stop}
    if used := answer.usage:
        plain["usage"] = {
            "input_tokens": used.input - used.cache_read - used.cache_write,
            "output_tokens": used.output,
            "cache_read_input_tokens": used.cache_read,
            "cache_creation_input_tokens": used.cache_write,
        }
        begun["usage"] = plain["usage"] | {"output_tokens": 1}
        last["usage"] = {"output_tokens": used.output}
    opening = [{"type": "message_start", "message": begun}]
    return plain, opening, deltas, [*pending, last, {"type": "message_stop"}]


def gemini(answer, request):
    def reply(parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **more}
        model = answer.model or request.model
        return {"candidates": [candidate], "modelVersion": model, "responseId": f"gemini-{request.number}"}

    calls = [{"functionCall": {"name": c.name, "args": json.loads(c.text)}} for c in answer.tool_calls]
    reason = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(answer.finish, "STOP")
    plain = reply(([{"text": answer.whole_text}] if answer.deltas else []) + calls, finishReason=reason)
    last = reply([{"text": ""}], finishReason=reason)
    if used := answer.usage:
        counts = {"cachedContentTokenCount": used.cache_read, "thoughtsTokenCount": used.reasoning}
        plain["usageMetadata"] = last["usageMetadata"] = {
            "promptTokenCount": used.input,
            "candidatesTokenCount": used.output - used.reasoning,
            "totalTokenCount": used.input + used.output,
        } | {name: count for name, count in counts.items() if count}
    parts = [{"text": text} for text in answer.deltas] + calls
    return plain, [], [[reply([part])] for part in parts], [last]


def converse(answer, request):
    content, deltas, pending = [], [], []
    if answer.deltas:
        content.append({"text": answer.whole_text})
        deltas = [
            [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": t}}}] for t in answer.deltas
        ]
        pending = [{"contentBlockStop": {"contentBlockIndex": 0}}]
    for id, call in _calls(answer, request, "tooluse"):
        where, use = {"contentBlockIndex": len(content)}, {"toolUseId": id, "name": call.name}
        content.append({"toolUse": use | {"input": json.loads(call.text)}})
        start = {"contentBlockStart": where | {"start": {"toolUse": use}}}
        deltas.append(
            [*pending, start, {"contentBlockDelta": where | {"delta": {"toolUse": {"input": call.text}}}}]
        )
        pending = [{"contentBlockStop": where}]
    reasons = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
    stop = {"stopReason": reasons.get(answer.reason, "content_filtered")}
    metadata = {"metrics": {"latencyMs": 1}}
    if used := answer.usage:
        metadata["usage"] = {
            "inputTokens": used.input - used.cache_read - used.cache_write,
            "outputTokens": used.output,
            "totalTokens": used.input + used.output,
            "cacheReadInputTokens": used.cache_read,
            "cacheWriteInputTokens": used.cache_write,
        }
    plain = {"output": {"message": {"role": "assistant", "content": content}}} | stop | metadata
    closing = [*pending, {"messageStop": stop}, {"metadata": metadata}]
    return plain, [{"messageStart": {"role": "assistant"}}], deltas, closing


def elsewhere(answer, request):
    return {"ok": True}, [], [], []


BY_API = {
    "openai.chat": chat,
    "openai.responses": responses,
    "openai.embeddings": embeddings,
    "anthropic.messages": anthropic,
    "gemini.generate": gemini,
    "bedrock.converse": converse,
    None: elsewhere,
}
