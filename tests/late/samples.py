"""Replies of background responses and batches, written from the SDKs' types."""

import json

from tests.support.provider import Raw


def plain(document, **options):
    return Raw(json.dumps(document).encode(), **options)


def lines(*documents):
    return b"".join(json.dumps(document).encode() + b"\n" for document in documents)


def file_of(*documents, **options):
    return Raw(lines(*documents), content_type="application/octet-stream", **options)


def stream(*events, **options):
    chunks = [b"data: %b\n\n" % json.dumps(event).encode() for event in events]
    return Raw(chunks, content_type="text/event-stream", **options)


def response(status, tokens=None, **fields):
    content = [{"type": "output_text", "text": "Done", "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    return {
        "id": "resp_1",
        "object": "response",
        "background": True,
        "model": "gpt-4o-2024-08-06",
        "status": status,
        "output": [message] if status == "completed" else [],
        "usage": tokens and {"input_tokens": tokens[0], "output_tokens": tokens[1]},
        **fields,
    }


def interaction(status, tokens=None):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": "Done"}]}]
    usage = {"usage": {"total_input_tokens": tokens[0], "total_output_tokens": tokens[1]}} if tokens else {}
    done = {"steps": steps} if status == "completed" else {}
    return (
        {"id": "int_1", "object": "interaction", "model": "gemini-2.5-flash", "status": status} | done | usage
    )


def completion(number, model="gpt-4o", text="Hi"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {
        "id": f"chat-{number}",
        "object": "chat.completion",
        "model": model,
        "choices": [choice],
        "usage": usage,
    }


def openai_result(number, body=None, status=200):
    reply = {"status_code": status, "request_id": f"req_{number}", "body": body or completion(number)}
    return {"id": f"batch_req_{number}", "custom_id": f"row-{number}", "response": reply, "error": None}


def anthropic_result(number):
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": [{"type": "text", "text": "Hi"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }
    return {"custom_id": f"row-{number}", "result": {"type": "succeeded", "message": message}}


def gemini_reply():
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100},
        "modelVersion": "gemini-2.5-flash",
    }
