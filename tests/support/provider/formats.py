"""Turns a reply into a plan: a status, headers, and the chunks and pauses of its body."""

import base64
import json
import struct
import zlib
from dataclasses import dataclass

from tests.support.provider.answers import BY_API
from tests.support.provider.replies import Answer, Failure

ERROR_NAMES = {
    # status: OpenAI's type and code, Anthropic's type, Gemini's status, Bedrock's exception
    400: ("invalid_request_error", None, "invalid_request_error", "INVALID_ARGUMENT", "Validation"),
    401: (
        "invalid_request_error",
        "invalid_api_key",
        "authentication_error",
        "UNAUTHENTICATED",
        "AccessDenied",
    ),
    402: ("billing_error", None, "billing_error", "FAILED_PRECONDITION", "Validation"),
    403: ("permission_error", None, "permission_error", "PERMISSION_DENIED", "AccessDenied"),
    404: ("invalid_request_error", "model_not_found", "not_found_error", "NOT_FOUND", "ResourceNotFound"),
    408: ("timeout", None, "timeout_error", "DEADLINE_EXCEEDED", "ModelTimeout"),
    429: ("requests", "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED", "Throttling"),
    500: ("server_error", None, "api_error", "INTERNAL", "InternalServer"),
    503: ("server_error", None, "overloaded_error", "UNAVAILABLE", "ServiceUnavailable"),
    529: ("server_error", None, "overloaded_error", "UNAVAILABLE", "ServiceUnavailable"),
}
OVERLOADED = Failure(503, message="Overloaded")


@dataclass
class Pause:
    ping: bytes = b""


@dataclass
class Plan:
    status: int
    headers: dict
    parts: list
    chunked: bool = False
    abrupt: bool = False


def plan(reply, request):
    if isinstance(reply, Failure):
        body, headers = _error(reply, request)
        return Plan(reply.status, _headers(request, "application/json") | headers, [_dump(body)])
    if isinstance(reply, Answer):
        plain, *events = BY_API[request.api](reply, request)
        return _streamed(reply, request, *events) if request.streaming else _plain(reply, request, plain)
    chunked = isinstance(reply.body, list)
    parts = list(reply.body) if chunked else [reply.body]
    return Plan(
        reply.status, {"content-type": reply.content_type}, parts, chunked or reply.abrupt, reply.abrupt
    )


def _dump(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _headers(request, content_type):
    name = "request-id" if request.api == "anthropic.messages" else "x-request-id"
    name = "x-amzn-requestid" if request.on_bedrock else name
    return {"content-type": content_type, name: f"req_{request.number}"}


def _error(failure, request):
    names = ERROR_NAMES.get(failure.status) or ERROR_NAMES[400 if failure.status < 500 else 500]
    message = failure.message or f"Scripted failure {failure.status}"
    given = failure.type or failure.code
    if request.on_bedrock:
        return {"message": message}, {"x-amzn-errortype": given or f"{names[4]}Exception"}
    if request.api == "anthropic.messages":
        return {"type": "error", "error": {"type": given or names[2], "message": message}}, {}
    if request.api == "gemini.generate":
        return {"error": {"code": failure.status, "message": message, "status": given or names[3]}}, {}
    error = {"message": message, "type": failure.type or names[0], "param": None}
    return {"error": error | {"code": failure.code or names[1]}}, {}


def _plain(answer, request, plain):
    body = _dump(plain if answer.error_after is None else _error(OVERLOADED, request)[0])
    head, tail = body[: len(body) // 2], body[len(body) // 2 :]
    headers = _headers(request, "application/json")
    if answer.cut_after is not None:
        return Plan(200, headers, [head], True, answer.abrupt)
    if answer.stall_after is not None or answer.ping_after is not None:
        return Plan(200, headers, [head, Pause(), tail], True)
    return Plan(200, headers, [body])


def _streamed(answer, request, opening, deltas, closing):
    groups = [[_frame(event, request) for event in group] for group in (opening, *deltas, closing)]

    def parts(groups):
        return [part for group in groups for part in group]

    ping = _frame({"type": "ping"}, request) if request.api == "anthropic.messages" else b": ping\n\n"
    if request.api == "bedrock.converse":
        ping = _frame({"ping": {}}, request)
    for after, pause in ((answer.stall_after, Pause()), (answer.ping_after, Pause(ping))):
        if after is not None:
            groups[min(after + 1, len(groups) - 1)].insert(0, pause)
    if answer.cut_after is not None:
        groups = groups[:-1][: answer.cut_after + 1]
    elif answer.error_after is not None:
        groups = [*groups[:-1][: answer.error_after + 1], [_stream_error(request)]]
    kind = "application/vnd.amazon.eventstream" if request.on_bedrock else "text/event-stream"
    return Plan(200, _headers(request, kind), parts(groups), True, answer.abrupt)


def _stream_error(request):
    if request.on_bedrock:
        names = {":message-type": "exception", ":exception-type": "serviceUnavailableException"}
        return _event_stream(names, {"message": OVERLOADED.message})
    body = _error(OVERLOADED, request)[0]
    if request.api == "openai.responses":
        error = body["error"] | {"code": "server_error"}
        body = {"type": "error", "code": "server_error", "message": OVERLOADED.message, "error": error}
        body |= {"param": None, "sequence_number": 99}
    return _frame(body, request)


def _frame(event, request):
    if request.on_bedrock:
        if request.api == "anthropic.messages":
            event = {"chunk": {"bytes": base64.b64encode(_dump(event)).decode()}}
        ((name, payload),) = event.items()
        return _event_stream({":message-type": "event", ":event-type": name}, payload)
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + _dump(event) + (b"\r\n\r\n" if request.api == "gemini.generate" else b"\n\n")


def _event_stream(names, payload):
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in (names | {":content-type": "application/json"}).items()
    )
    body = _dump(payload)
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def compressor(encoding):
    """Two functions: one compresses and flushes a chunk, the other gives the last bytes."""
    if encoding == "br":
        import brotli

        packer = brotli.Compressor()
        return lambda chunk: packer.process(chunk) + packer.flush(), packer.finish
    if encoding == "zstd":
        import zstandard

        packer, mode = zstandard.ZstdCompressor().compressobj(), zstandard.COMPRESSOBJ_FLUSH_BLOCK
    else:
        packer, mode = zlib.compressobj(wbits={"gzip": 31, "deflate": 15}[encoding]), zlib.Z_SYNC_FLUSH
    return lambda chunk: packer.compress(chunk) + packer.flush(mode), packer.flush
