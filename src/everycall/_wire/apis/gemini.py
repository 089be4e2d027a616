"""Gemini's generateContent, also on Vertex."""

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    Message,
    Part,
    Settings,
    Text,
    Tool,
    ToolResult,
    ToolUse,
)
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api, ErrorFormat, ProviderError
from everycall._wire.apis import gemini_replies, reading
from everycall._wire.apis.blocks.gemini import READER
from everycall._wire.apis.errors import (
    FILTERED,
    OUT_OF_QUOTA,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
)
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    limit_in,
    plain_text,
    raw_items,
    says_something,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, first, object_in, string
from everycall._wire.apis.writers.gemini import WRITER
from everycall._wire.framing import SSE
from everycall._wire.objects import fields_of
from everycall._wire.resending import Key, Resend
from everycall._wire.routes import Route

_NAME = "gemini.generate"
KEY = Key("GEMINI_API_KEY", "x-goog-api-key", "")


def _read_prompt(fields: Fields) -> Prompt:
    # Google's APIs take either spelling of a field.
    system = fields.pop("systemInstruction", None)
    system = fields.pop("system_instruction", system)
    config = fields.get("generationConfig") or fields.get("generation_config")
    return Prompt(
        plain_text(system.get("parts") if isinstance(system, dict) else system),
        raw_items(fields.pop("contents", None)),
        raw_items(fields.pop("tools", None)),
        limit_in(config, "maxOutputTokens", "max_output_tokens"),
    )


def _write_request(attempt: Attempt) -> Resend:
    body = resending.body(
        attempt,
        systemInstruction=attempt.system_prompt and {"parts": [{"text": attempt.system_prompt}]},
        contents=resending.items(attempt.encoded.messages),
        tools=resending.items(attempt.encoded.tools),
    )
    model = resending.model_in_path(attempt).replace("%2F", "/")
    resource = model if model.startswith(("tunedModels/", "endpoints/")) else f"models/{model}"
    verb = "streamGenerateContent?alt=sse" if attempt.streaming else "generateContent"
    return Resend(f"/{resource}:{verb}", body, resending.key_of(attempt, KEY))


def vertex_path(attempt: Attempt) -> str | None:
    """The path of a request for another maker's model, if it went to Vertex."""
    if "/publishers/" not in (attempt.base_url or ""):
        return None
    verb = "streamRawPredict" if attempt.streaming else "rawPredict"
    return f"/models/{resending.model_in_path(attempt)}:{verb}"


def _candidates(chunk: Json) -> list[Json] | None:
    """The candidates of a reply or chunk, or `None` if it is not Gemini's."""
    listed = [] if chunk.get("candidates") is None else chunk["candidates"]
    if not isinstance(listed, list) or {"candidates", "usageMetadata", "promptFeedback"}.isdisjoint(chunk):
        return None
    candidates = list(map(fields_of, listed))
    is_ours = all(
        "content" in each or "finishReason" in each or "finish_reason" in each for each in candidates
    )
    return candidates if is_ours else None


def _is_content(chunk: Json) -> bool:
    candidates = _candidates(chunk)
    return candidates is None or says_something([candidate.get("content") for candidate in candidates])


def _error_body(error: ProviderError) -> Json:
    return {"error": {"code": error.status, "message": error.message, "status": error.code}}


def vertex_routes(api: str, publisher: str, errors: ErrorFormat) -> list[Route]:
    """The routes on which Vertex serves another maker's models, in that maker's API."""
    within = f"/publishers/{publisher}"
    return [
        Route(api, verb, streaming=streaming, within=within, unless="/count-tokens:", errors=errors)
        for verb, streaming in ((":rawPredict", False), (":streamRawPredict", True))
    ]


ERRORS = ErrorFormat(
    codes={
        "quota": "BILLING_DISABLED",
        "access": "API_KEY_INVALID API_KEY_EXPIRED UNAUTHENTICATED PERMISSION_DENIED PUP_LIMITED_DISABLED",
        "bad_request": "INVALID_ARGUMENT FAILED_PRECONDITION NOT_FOUND",
    },
    faults={
        "rate_limit": ProviderError(429, "RESOURCE_EXHAUSTED", RATE_LIMITED),
        "quota": ProviderError(
            429, "RESOURCE_EXHAUSTED", f"{OUT_OF_QUOTA} Quota exceeded for requests per day."
        ),
        "server_error": ProviderError(500, "INTERNAL", SERVER_FAILED),
        "stream_error": ProviderError(503, "UNAVAILABLE", OVERLOADED),
        "auth": ProviderError(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        "context_length": ProviderError(
            400, "INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens allowed."
        ),
        "content_filter": ProviderError(400, "INVALID_ARGUMENT", FILTERED),
    },
    body=_error_body,
    event=lambda error: SSE.write(_error_body(error)),
)

# A recorded request, read as a conversation. A field may have either spelling.

_TOOLS = ("google", "codeexecution", "urlcontext", "filesearch", "retrieval", "enterprise", "mcp")
_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
SCHEMA_FIELDS = ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")


def _request_message(message: Object, read: ReadParts) -> Message | None:
    return Message(string(message, "role") or "user", read(message["parts"])) if "parts" in message else None


def _request_part(part: Object, read: ReadParts) -> Part | None:
    if "type" in part:
        return None
    signature = first(part, "thoughtSignature", "thought_signature")
    if isinstance(text := part.get("text"), str):
        return reading.reasoning(text, sealed=signature) if part.get("thought") else Text(text)
    if call := object_in(first(part, "functionCall", "function_call")):
        return reading.tool_use(string(call, "id"), call)
    if result := object_in(first(part, "functionResponse", "function_response")):
        parts = (*reading.json_result(result.get("response")), *read(result.get("parts")))
        failed = bool(object_in(result, "response").get("error"))
        return ToolResult(string(result, "id"), string(result, "name"), parts, failed)
    if call := object_in(first(part, "toolCall", "tool_call")):
        name = string(call, "toolType", "tool_type")
        return ToolUse(string(call, "id"), name, reading.json_text(call.get("args")), by_provider=True)
    if result := object_in(first(part, "toolResponse", "tool_response")):
        return ToolResult(string(result, "id"), None, reading.json_result(result.get("response")))
    if file := object_in(first(part, *_MEDIA)):
        return reading.media(string(file, "mimeType", "mime_type") or "file", file)
    return reading.reasoning(sealed=signature) if signature and len(part) == 1 else None


def _request_tools(entry: Object) -> list[Tool] | None:
    declared = as_list(first(entry, "functionDeclarations", "function_declarations"))
    tools = [
        reading.tool(spec, first(spec, "parameters", "parametersJsonSchema", "parameters_json_schema"))
        for spec in map(object_in, declared)
    ]
    # Each of Gemini's own tools is a key, such as `googleSearch`.
    own = [key for key in entry if key.replace("_", "").lower().startswith(_TOOLS)]
    return [*tools, *(Tool(key, key, by_provider=True) for key in own)] or None


def _request_settings(params: Object) -> Settings:
    config = object_in(first(params, "generationConfig", "generation_config"))
    tool_config = object_in(first(params, "toolConfig", "tool_config"))
    calling = object_in(first(tool_config, "functionCallingConfig", "function_calling_config"))
    allowed = as_list(first(calling, "allowedFunctionNames", "allowed_function_names"))
    is_forced = calling.get("mode") == "ANY" and len(allowed) == 1
    return Settings(
        reading.sampling(config),
        reading.output_format(config, *SCHEMA_FIELDS),
        reading.json_text(allowed[0]) if is_forced else None,
        string(params, "cachedContent", "cached_content"),
    )


API = Api(
    name=_NAME,
    operation="generate_content",
    routes=(Route(_NAME, ":generateContent"), Route(_NAME, ":streamGenerateContent", streaming=True)),
    key_header=KEY.header,
    history_field="contents",
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(_request_message, _request_part, _request_tools, _request_settings),
    parser=gemini_replies.PARSER,
    is_content=_is_content,
    event_from_sdk=lambda chunk: None if _candidates(chunk) is None else chunk,
    is_sdk_reply=lambda reply: "prompt_feedback" in reply and _candidates(reply) is not None,
    errors=ERRORS,
    blocks=READER,
    writer=WRITER,
)
