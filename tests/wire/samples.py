"""One small exchange an API, plain and streamed, written from the SDKs' types. Each says the same thing."""

import base64
import json
from dataclasses import dataclass

from everycall._records.attempts import Usage
from everycall._wire import eventstream, routes
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request

TEXT = "Héllo wörld"
ARGUMENTS = {"city": "Oslo"}
USAGE = Usage(input_tokens=1000, output_tokens=120, cache_read_tokens=900)

CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
EMBEDDINGS = "https://api.openai.com/v1/embeddings"
MESSAGES = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash"
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-5-v1%3A0"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def ask(url, body=ASK, headers=None, **options):
    """What the wire layer makes of a request, from its route on."""
    route = routes.match("POST", "/" + url.split("/", 3)[3])
    body = None if body is None else encode(body)
    return route and read_request(route, url, headers or {}, body, **options)


def answer(url, body, *, status=200, headers=None, complete=True, request=None, tail=None):
    request = request or ask(url, {**ASK, "input": "Hi"})
    return read_reply(request, status, headers or {}, encode(body), complete=complete, tail=tail)


def data(*events):
    return [b"data: " + encode(event) + b"\n\n" for event in events]


def named(*events):
    return [f"event: {event['type']}\n".encode() + data(event)[0] for event in events]


def frames(*events):
    return [eventstream.encode_event(name, encode(payload)) for name, payload in events]


def invoke_frames(*events):
    return frames(*(("chunk", {"bytes": base64.b64encode(encode(event)).decode()}) for event in events))


def chunk(delta=None, finish=None, **fields):
    return {
        "model": "m-1",
        "choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}],
        **fields,
    }


def completion(message=None, finish="stop", **fields):
    choice = {"index": 0, "message": message or {"content": TEXT}, "finish_reason": finish}
    return {"model": "m-1", "choices": [choice], **fields}


def tool(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def candidate(*parts, finish=None, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, "finishReason": finish}], **fields}


CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 120,
    "prompt_tokens_details": {"cached_tokens": 900},
}
CHAT_REPLY = completion(
    {"content": TEXT, **tool('{"city":"Oslo"}', "weather", id="c1")}, "tool_calls", usage=CHAT_USAGE
)
CHAT_EVENTS = [
    chunk({"role": "assistant", "content": ""}),
    chunk({"content": "Héllo"}),
    chunk({"content": " wörld"}),
    chunk(tool('{"city":', "weather", id="c1", index=0)),
    chunk(tool('"Oslo"}', index=0)),
    chunk(finish="tool_calls"),
    {"model": "m-1", "choices": [], "usage": CHAT_USAGE},
    b"[DONE]",
]

_CALL = {"type": "function_call", "id": "fc1", "call_id": "c1", "name": "weather"}
RESPONSE = {
    "model": "m-1",
    "status": "completed",
    "output": [
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]},
        {"type": "message", "content": [{"type": "output_text", "text": TEXT}]},
        {"type": "mcp_call", "name": "remote", "arguments": "{}", "error": {"code": 500}},
        {**_CALL, "arguments": '{"city":"Oslo"}'},
    ],
    "usage": {"input_tokens": 1000, "output_tokens": 120, "input_tokens_details": {"cached_tokens": 900}},
}
RESPONSE_EVENTS = [
    {"type": "response.created", "response": {"model": "m-1", "status": "in_progress", "output": []}},
    {"type": "response.output_text.delta", "delta": "Héllo"},
    {"type": "response.output_text.delta", "delta": " wörld"},
    {"type": "response.output_item.added", "output_index": 3, "item": {**_CALL, "arguments": ""}},
    {"type": "response.function_call_arguments.delta", "output_index": 3, "delta": '{"city":"Oslo"}'},
    {"type": "response.completed", "response": RESPONSE},
]

_COUNTS = {"input_tokens": 100, "cache_read_input_tokens": 900}
_TOOL_USE = {"type": "tool_use", "id": "c1", "name": "weather"}
MESSAGE = {
    "model": "m-1",
    "content": [
        {"type": "thinking", "thinking": "hm"},
        {"type": "text", "text": TEXT},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}},
        {**_TOOL_USE, "input": ARGUMENTS},
    ],
    "stop_reason": "tool_use",
    "usage": {**_COUNTS, "output_tokens": 120},
}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {"model": "m-1", "usage": {**_COUNTS, "output_tokens": 1}}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Héllo"}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " wörld"}},
    {"type": "ping"},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "server_tool_use", "name": "find"}},
    {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"q":1}'}},
    {"type": "content_block_start", "index": 2, "content_block": {**_TOOL_USE, "input": {}}},
    {"type": "content_block_delta", "index": 2, "delta": {"partial_json": '{"city":"Oslo"}'}},
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 120}},
    {"type": "message_stop"},
]

_FUNCTION = {"functionCall": {"id": "c1", "name": "weather", "args": ARGUMENTS}}
_METADATA = {
    "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 120, "cachedContentTokenCount": 900},
    "modelVersion": "models/m-1",
}
GENERATED = candidate({"text": "hm", "thought": True}, {"text": TEXT}, _FUNCTION, finish="STOP", **_METADATA)
GENERATED_EVENTS = [
    candidate({"text": "hm", "thought": True}, usageMetadata={"trafficType": "ON_DEMAND"}),
    candidate({"text": "Héllo"}, usageMetadata={"promptTokenCount": 8}),
    candidate({"text": " wörld"}),
    candidate(_FUNCTION, finish="STOP", **_METADATA),
]

_USE = {"toolUseId": "c1", "name": "weather"}
_TOKENS = {
    "inputTokens": 100,
    "outputTokens": 120,
    "cacheReadInputTokens": 900,
    "cacheReadInputTokenCount": 900,
}
_BLOCKS = [
    {"text": "Héllo"},
    {"citationsContent": {"content": [{"text": " wörld"}]}},
    {"toolUse": {"toolUseId": "s1", "name": "find", "type": "server_tool_use", "input": {}}},
    {"toolUse": {**_USE, "input": ARGUMENTS}},
]
CONVERSED = {"output": {"message": {"content": _BLOCKS}}, "stopReason": "tool_use", "usage": _TOKENS}
CONVERSE_EVENTS = [
    ("messageStart", {"role": "assistant", "p": "abc"}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Héllo"}}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": " wörld"}}),
    ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": _USE}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": '{"city":"Oslo"}'}}}),
    ("messageStop", {"stopReason": "tool_use"}),
    ("metadata", {"usage": _TOKENS}),
]


@dataclass(frozen=True)
class Sample:
    name: str
    url: str
    pieces: list
    """The body: one piece an event."""

    @property
    def body(self):
        return b"".join(self.pieces)


DOCUMENTS = [
    Sample("chat", CHAT, [encode(CHAT_REPLY)]),
    Sample("responses", RESPONSES, [encode(RESPONSE)]),
    Sample("messages", MESSAGES, [encode(MESSAGE)]),
    Sample("messages-vertex", f"{VERTEX}/anthropic/models/claude@2025:rawPredict", [encode(MESSAGE)]),
    Sample("messages-bedrock", f"{BEDROCK}/invoke", [encode(MESSAGE)]),
    Sample("gemini", f"{GEMINI}:generateContent", [encode(GENERATED)]),
    Sample("converse", f"{BEDROCK}/converse", [encode(CONVERSED)]),
]
STREAMS = [
    Sample("chat-stream", CHAT, data(*CHAT_EVENTS)),
    Sample("responses-stream", RESPONSES, named(*RESPONSE_EVENTS)),
    Sample("responses-unnamed", RESPONSES, data(*RESPONSE_EVENTS)),
    Sample("messages-stream", MESSAGES, named(*MESSAGE_EVENTS)),
    Sample(
        "vertex-stream", f"{VERTEX}/anthropic/models/claude@2025:streamRawPredict", named(*MESSAGE_EVENTS)
    ),
    Sample("bedrock-stream", f"{BEDROCK}/invoke-with-response-stream", invoke_frames(*MESSAGE_EVENTS)),
    Sample("gemini-stream", f"{GEMINI}:streamGenerateContent?alt=sse", data(*GENERATED_EVENTS)),
    Sample(
        "gemini-array",
        f"{GEMINI}:streamGenerateContent",
        [(b",\r\n" if index else b"[") + encode(event) for index, event in enumerate(GENERATED_EVENTS[:-1])]
        + [b",\r\n" + encode(GENERATED_EVENTS[-1]) + b"]"],
    ),
    Sample("converse-stream", f"{BEDROCK}/converse-stream", frames(*CONVERSE_EVENTS)),
]
SAMPLES = DOCUMENTS + STREAMS
