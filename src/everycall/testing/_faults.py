"""Each fault in each provider's wire format."""

import base64
from typing import Any

from everycall._records.attempts import Source
from everycall._records.jsontext import dumps
from everycall._runtime.interceptors import FakeReply
from everycall._wire import eventstream, routes
from everycall._wire.parsed import Request
from everycall._wire.routes import Route

FAULTS = ("rate_limit", "quota", "server_error", "timeout", "disconnect", "cut_stream", "stream_error")

_SOURCE: Source = "injected"
_TEXT = "This answer is cut sh"
_JSON = ("content-type", "application/json")
_RATE = "Rate limit reached for requests per minute. Please try again shortly."
_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_SERVER = "The server had an error while processing your request."
_OVERLOADED = "Overloaded"

# For each dialect and fault: the status, the provider's name for the error, and its message.
_ERRORS = {
    "openai": {
        "rate_limit": (429, "rate_limit_exceeded", _RATE),
        "quota": (429, "insufficient_quota", _QUOTA),
        "server_error": (500, "server_error", _SERVER),
        "stream_error": (503, "server_error", _OVERLOADED),
    },
    "anthropic": {
        "rate_limit": (429, "rate_limit_error", _RATE),
        "quota": (400, "invalid_request_error", "Your credit balance is too low to access the API."),
        "server_error": (500, "api_error", _SERVER),
        "stream_error": (529, "overloaded_error", _OVERLOADED),
    },
    "google": {
        "rate_limit": (429, "RESOURCE_EXHAUSTED", _RATE),
        "quota": (429, "RESOURCE_EXHAUSTED", f"{_QUOTA} Quota exceeded for requests per day."),
        "server_error": (500, "INTERNAL", _SERVER),
        "stream_error": (503, "UNAVAILABLE", _OVERLOADED),
    },
    "bedrock": {
        "rate_limit": (429, "ThrottlingException", _RATE),
        "quota": (400, "ServiceQuotaExceededException", "Your request exceeds your account's service quota."),
        "server_error": (500, "InternalServerException", _SERVER),
        "stream_error": (503, "ServiceUnavailableException", _OVERLOADED),
    },
}


def canned_fault(fault: str, route: Route, call: Request) -> FakeReply:
    if fault == "timeout":
        return FakeReply(_SOURCE, failure="timeout")
    if fault == "disconnect":
        return FakeReply(_SOURCE, failure="disconnect")
    dialect = _dialect(route, call)
    if call.streaming and fault in ("cut_stream", "stream_error"):
        return _broken_stream(fault, dialect, call)
    if fault == "cut_stream":
        return FakeReply(_SOURCE, 200, [_JSON], [b'{"id": "injec'], "disconnect")
    status, name, _ = _ERRORS[dialect][fault]
    headers = [_JSON]
    if dialect == "bedrock":
        headers.append(("x-amzn-errortype", name))
    elif fault == "rate_limit" and dialect != "google":
        # The SDKs then retry at once, which keeps a test quick.
        headers.append(("retry-after-ms", "1"))
    return FakeReply(_SOURCE, status, headers, [dumps(_error(dialect, fault))])


def _dialect(route: Route, call: Request) -> str:
    """Whose errors the endpoint gives: those of its host, whichever model it serves."""
    if route.api == routes.CONVERSE or route in (routes.INVOKE, routes.INVOKE_STREAM):
        return "bedrock"
    if route.suffix.startswith(":") or route.suffix == "/interactions":
        return "google"
    return "anthropic" if call.api == routes.MESSAGES or route.suffix == "/v1/complete" else "openai"


def _error(dialect: str, fault: str) -> dict[str, Any]:
    status, name, message = _ERRORS[dialect][fault]
    message += " (Injected by everycall.)"
    if dialect == "bedrock":
        return {"message": message}
    if dialect == "google":
        return {"error": {"code": status, "message": message, "status": name}}
    if dialect == "anthropic":
        return {"type": "error", "error": {"type": name, "message": message}}
    kind = "requests" if fault == "rate_limit" else name
    return {"error": {"message": message, "type": kind, "param": None, "code": name}}


def _broken_stream(fault: str, dialect: str, call: Request) -> FakeReply:
    """`cut_stream` breaks after some text, and `stream_error` before any."""
    opening, text = _start_of_stream(call)
    events = opening + text if fault == "cut_stream" else opening
    if dialect == "bedrock":
        content_type, chunks = eventstream.CONTENT_TYPE, [_frame(event, call) for event in events]
    else:
        content_type, chunks = "text/event-stream", [_server_sent(event) for event in events]
    headers = [("content-type", content_type)]
    if fault == "cut_stream":
        return FakeReply(_SOURCE, 200, headers, chunks, "disconnect")
    error = _error("anthropic" if call.api == routes.MESSAGES and dialect == "google" else dialect, fault)
    if dialect == "bedrock":
        last = eventstream.encode_event("serviceUnavailableException", dumps(error), exception=True)
    elif call.api == routes.RESPONSES:
        last = _server_sent({**error["error"], "type": "error", "sequence_number": len(events), **error})
    else:
        last = _server_sent(error)
    return FakeReply(_SOURCE, 200, headers, [*chunks, last])


def _start_of_stream(call: Request) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The events that come before any content, and those that carry the first text."""
    head: dict[str, Any] = {"id": "injected", "model": call.model or ""}
    if call.api == routes.CHAT:
        chunk = {**head, "object": "chat.completion.chunk", "created": 0}
        role, text = (
            {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
            for delta in ({"role": "assistant", "content": ""}, {"content": _TEXT})
        )
        return [role], [text]
    if call.api == routes.RESPONSES:
        response = {**head, "object": "response", "created_at": 0, "status": "in_progress", "output": []}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        item = {"type": "message", "id": "msg", "role": "assistant", "status": "in_progress", "content": []}
        part = {"type": "output_text", "text": "", "annotations": []}
        where = {"item_id": "msg", "output_index": 0, "content_index": 0}
        events: list[dict[str, Any]] = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            {"type": "response.content_part.added", **where, "part": part},
            {"type": "response.output_text.delta", **where, "delta": _TEXT, "logprobs": []},
        ]
        events = [{**event, "sequence_number": at} for at, event in enumerate(events)]
        return events[:1], events[1:]
    if call.api == routes.MESSAGES:
        message: dict[str, Any] = {
            **head,
            "type": "message",
            "role": "assistant",
            "content": [],
            "stop_reason": None,
        }
        message |= {"usage": {"input_tokens": 0, "output_tokens": 0}}
        return [{"type": "message_start", "message": message}], [
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": _TEXT}},
        ]
    if call.api == routes.GENERATE:
        return [], [{"candidates": [{"content": {"role": "model", "parts": [{"text": _TEXT}]}, "index": 0}]}]
    if call.api == routes.CONVERSE:
        delta = {"contentBlockIndex": 0, "delta": {"text": _TEXT}}
        return [{"messageStart": {"role": "assistant"}}], [{"contentBlockDelta": delta}]
    return [], []


def _server_sent(event: dict[str, Any]) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + dumps(event) + b"\n\n"


def _frame(event: dict[str, Any], call: Request) -> bytes:
    if call.api == routes.MESSAGES:
        event = {"chunk": {"bytes": base64.b64encode(dumps(event)).decode()}}
    ((name, payload),) = event.items()
    return eventstream.encode_event(name, dumps(payload))
