"""Requests that use much of each API's format, for a fuzzer to start from."""

from tests.late import samples as late
from tests.wire import samples as s

_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
_FUNCTION = {"name": "find", "description": "Finds", "parameters": _SCHEMA}
_IMAGE = "data:image/png;base64,AAAA"
_CACHED = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_ASK = {"model": "gpt-4o", "input": "Hi"}

CHAT = {
    "model": "gpt-4o",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": _IMAGE}}]},
        {"role": "assistant", **s.tool("{}", "find", id="c1")},
        {"role": "tool", "tool_call_id": "c1", "content": "Oslo"},
    ],
    "tools": [{"type": "function", "function": _FUNCTION}],
    "tool_choice": "auto",
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": _SCHEMA}},
    "stream_options": {"include_usage": True},
    "max_tokens": 9,
}
RESPONSES = {
    "model": "gpt-4o",
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [{"type": "input_image", "image_url": _IMAGE}]},
        *s.RESPONSE["output"],
        {"type": "function_call_output", "call_id": "c1", "output": "Oslo"},
    ],
    "tools": [{"type": "function", **_FUNCTION}, {"type": "web_search"}],
    "previous_response_id": "resp_0",
}
MESSAGES = {
    "model": "claude-haiku-4-5",
    "system": [{"type": "text", "text": "Be brief.", **_CACHED}],
    "messages": [
        {"role": "assistant", "content": s.MESSAGE["content"]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Oslo"}]},
    ],
    "tools": [{"name": "find", "input_schema": _SCHEMA, **_CACHED}],
    "thinking": {"type": "enabled", "budget_tokens": 5},
    "max_tokens": 9,
}
GEMINI = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [
        {"role": "model", **s.GENERATED["candidates"][0]["content"]},
        {"parts": [{"functionResponse": {"name": "find", "response": {}}}, {"inlineData": {"data": "AAAA"}}]},
    ],
    "tools": [{"functionDeclarations": [_FUNCTION]}, {"googleSearch": {}}],
    "generationConfig": {"maxOutputTokens": 9, "responseSchema": _SCHEMA},
}
CONVERSE = {
    "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
    "messages": [
        {"role": "assistant", **s.CONVERSED["output"]["message"]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"json": {}}]}}]},
    ],
    "toolConfig": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": _SCHEMA}}}]},
    "inferenceConfig": {"maxTokens": 9},
}
COHERE_V1 = {"message": "Hi", "preamble": "Be brief.", "chat_history": [{"role": "CHATBOT", "message": "Hm"}]}
FORM = b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nm\r\n--b--\r\n'

_ON_BEDROCK = {
    "anthropic.claude-opus": MESSAGES,
    "openai.gpt-oss": CHAT,
    "amazon.nova-pro": CONVERSE,
    "cohere.command-r": COHERE_V1,
    "amazon.titan-text": {"inputText": "Hi", "textGenerationConfig": {"maxTokenCount": 9}},
    **{
        model: {"prompt": "Hi"}
        for model in ("meta.llama3", "mistral.mistral-7b", "cohere.command-text", "ai21.j2")
    },
}
REQUESTS = [
    ("/v1/chat/completions", CHAT),
    ("/endpoints/e/invocations", CHAT),
    ("/v1/responses", RESPONSES),
    ("/v1/messages", MESSAGES),
    ("/v1beta/models/gemini-2.5-flash:generateContent", GEMINI),
    ("/v1beta/models/gemini-2.5-flash:streamGenerateContent", GEMINI),
    ("/v1beta/interactions", _ASK | {"system_instruction": "Be brief.", "tools": RESPONSES["tools"]}),
    ("/model/m/converse", CONVERSE),
    ("/model/m/converse-stream", CONVERSE),
    ("/api/chat", CHAT | {"options": {"num_predict": 9}}),
    ("/api/generate", {"model": "m", "prompt": "Hi", "system": "Be brief.", "images": ["AAAA"]}),
    ("/v2/chat", CHAT),
    ("/v1/chat", COHERE_V1),
    *((f"/model/{model}/invoke", body) for model, body in _ON_BEDROCK.items()),
    *((f"/model/{model}/invoke-with-response-stream", body) for model, body in _ON_BEDROCK.items()),
]
"""Paths and bodies whose replies everycall can write."""

_BILLED = {"id": "a", "meta": {"billed_units": {"input_tokens": 3, "search_units": 1}}}
WITH_REPLIES = [
    ("/v1/embeddings", _ASK, {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 3}}),
    ("/api/embed", _ASK, {"model": "m", "embeddings": [[0.5]], "prompt_eval_count": 3}),
    ("/v2/embed", {"model": "m", "texts": ["Hi"]}, _BILLED | {"embeddings": {"float": [[0.5]]}}),
    ("/v2/rerank", {"model": "m", "query": "q", "documents": ["a"]}, _BILLED | {"results": [{"index": 0}]}),
    ("/v1/images/generations", {"model": "gpt-image-1", "prompt": "Hi"}, {"usage": {"input_tokens": 3}}),
    ("/v1/completions", {"model": "m", "prompt": "Hi"}, {"choices": [{"text": "a"}], "usage": s.CHAT_USAGE}),
    ("/v1/responses/resp_1", {}, late.response("completed", (3, 4))),
    ("/v1beta/interactions/int_1", {}, late.interaction("completed", (3, 4))),
    ("/v1/files/f/content", {}, late.lines(late.openai_result(1), late.openai_result(2, status=400))),
    ("/v1/messages/batches/b/results", {}, late.lines(late.anthropic_result(1))),
    ("/v1beta/files/f:download", {}, late.lines({"key": "a", "response": late.gemini_reply()})),
]
"""Other paths and bodies, each with a reply. The last five are polls and downloads."""
