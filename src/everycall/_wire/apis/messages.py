"""Anthropic's Messages API, wherever it is hosted."""

from msgspec import structs

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    Part,
    Settings,
    Tool,
    ToolResult,
)
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api, ErrorFormat, ProviderError
from everycall._wire.apis import bedrock, gemini, messages_replies, reading
from everycall._wire.apis.blocks.messages import READER
from everycall._wire.apis.errors import (
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
)
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    plain_text,
    raw_items,
    says_something,
)
from everycall._wire.apis.openai_errors import retry_at_once
from everycall._wire.apis.reading import Object, Reader, ReadParts, first, object_in, string
from everycall._wire.apis.writers.invoke import with_bedrocks_counts
from everycall._wire.apis.writers.messages import WRITER
from everycall._wire.framing import SSE
from everycall._wire.resending import Key, Resend
from everycall._wire.routes import Candidate, Route

_NAME = "anthropic.messages"
_EVENTS_WITHOUT_CONTENT = ("message_start", "content_block_stop", "message_delta", "message_stop")
_EVENTS = (*_EVENTS_WITHOUT_CONTENT, "content_block_start", "content_block_delta")


def _read_prompt(fields: Fields) -> Prompt:
    messages, tools = raw_items(fields.pop("messages", None)), raw_items(fields.pop("tools", None))
    system = fields.pop("system", None)
    blocks = system if isinstance(system, list) else None
    return Prompt(plain_text(system), messages, tools, as_limit(fields.get("max_tokens")), blocks)


def _write_request(attempt: Attempt) -> Resend:
    encoded = attempt.encoded
    prompt = {
        "system": resending.items(encoded.system) or attempt.system_prompt,
        "messages": resending.items(encoded.messages),
        "tools": resending.items(encoded.tools),
    }
    stream = attempt.streaming or None
    if path := gemini.vertex_path(attempt):
        return Resend(path, resending.body(attempt, stream=stream, **prompt), resending.VERTEX_KEY)
    if str(attempt.params.get("anthropic_version")).startswith("bedrock"):
        path = f"/model/{resending.model_in_path(attempt)}/invoke{'-with-response-stream' if stream else ''}"
        return Resend(path, resending.body(attempt, **prompt), resending.BEDROCK_KEY)
    body = resending.body(attempt, model=attempt.model, stream=stream, **prompt)
    key = resending.key_of(attempt, Key("ANTHROPIC_API_KEY", "x-api-key", ""))
    return Resend("/messages", body, key, {"anthropic-version": "2023-06-01"})


def _is_claude_on_bedrock(request: Candidate) -> bool:
    if "prompt" in request.fields:  # The older text completions.
        return False
    return "anthropic_version" in request.fields or "anthropic." in (request.endpoint.model or "")


def _is_content(event: Json) -> bool:
    if event.get("type") in _EVENTS_WITHOUT_CONTENT:
        return False
    parts = [event[name] for name in ("delta", "content_block") if name in event]
    return not parts or says_something(parts)


def _event_from_sdk(chunk: Json) -> Json | None:
    kind = chunk.get("type")
    return chunk if kind in _EVENTS or (kind == "error" and "error" in chunk) else None


def _error_body(error: ProviderError) -> Json:
    return {"type": "error", "error": {"type": error.code, "message": error.message}}


ERRORS = ErrorFormat(
    codes={
        "quota": "billing_error",
        "access": "authentication_error permission_error",
        "too_long": "model_context_window_exceeded prompt_too_long",
        "rate_limit": "rate_limit_error",
        "bad_request": "invalid_request_error not_found_error request_too_large",
    },
    faults={
        "rate_limit": ProviderError(429, "rate_limit_error", RATE_LIMITED),
        "quota": ProviderError(
            400, "invalid_request_error", "Your credit balance is too low to access the API."
        ),
        "server_error": ProviderError(500, "api_error", SERVER_FAILED),
        "stream_error": ProviderError(529, "overloaded_error", OVERLOADED),
        "auth": ProviderError(401, "authentication_error", "invalid x-api-key"),
        "context_length": ProviderError(
            400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum"
        ),
        "content_filter": ProviderError(
            400, "invalid_request_error", "Output blocked by content filtering policy"
        ),
    },
    body=_error_body,
    headers=retry_at_once,
    event=lambda error: SSE.write(_error_body(error)),
)

# Vertex refuses a request in Google's words, and passes a stream on in Anthropic's.
_ON_VERTEX = structs.replace(
    gemini.ERRORS, event=lambda error: ERRORS.event(error._replace(code="overloaded_error"))
)

# A recorded request, read as a conversation.

CLIENT_TOOLS = ("bash_", "text_editor_", "computer_", "memory_")


def _request_part(block: Object, read: ReadParts) -> Part | None:
    kind = string(block, "type") or ""
    if kind in ("thinking", "redacted_thinking"):
        return reading.reasoning(block.get("thinking"), sealed=first(block, "signature", "data"))
    if kind.endswith("tool_use"):
        return reading.tool_use(string(block, "id"), block, by_provider=kind != "tool_use")
    if kind.endswith("tool_result"):
        failed = block.get("is_error") is True
        return ToolResult(string(block, "tool_use_id"), None, read(block.get("content")), failed)
    # A document of plain text stays whole, as an unknown block, so that its text can be read.
    if kind in ("image", "document") and object_in(block, "source").get("type") not in ("text", "content"):
        return reading.media(kind, block)
    return None


def _request_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type") or "function"
    if "input_schema" in entry or (kind.startswith(CLIENT_TOOLS) and "name" in entry):
        return [reading.tool(entry, entry.get("input_schema"), kind)]
    return None


def _request_settings(params: Object) -> Settings:
    wanted = object_in(params, "output_config", "format") or object_in(params, "output_format")
    return Settings(output_format=reading.output_format(wanted, "schema"), cache=reading.cache_marker(params))


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/messages", ("messages",), unless="/threads/"),
        *gemini.vertex_routes(_NAME, "anthropic/", _ON_VERTEX),
        *bedrock.invoke_routes(_NAME, _is_claude_on_bedrock, with_bedrocks_counts(WRITER)),
    ),
    key_header="x-api-key",
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(part=_request_part, tools=_request_tools, settings=_request_settings),
    parser=messages_replies.PARSER,
    is_content=_is_content,
    is_last_event=lambda event: event.name == "message_stop",
    read_headers=bedrock.read_headers,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=lambda reply: "stop_sequence" in reply and "stop_reason" in reply and "content" in reply,
    errors=ERRORS,
    blocks=READER,
    writer=WRITER,
)
