"""Gemini's generateContent, also on Vertex. A stream's events are documents of the same shape."""

from msgspec import Raw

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
from everycall._records.jsontext import dumps
from everycall._wire import resending
from everycall._wire.api import Api, ErrorFormat, Json, Parser, ProviderError
from everycall._wire.apis import reading
from everycall._wire.apis.blocks.gemini import READER
from everycall._wire.apis.errors import (
    EMPTY,
    FILTERED,
    OUT_OF_QUOTA,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
    ErrorObject,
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
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, text_of, usage_of
from everycall._wire.framing import SSE
from everycall._wire.objects import fields_of
from everycall._wire.resending import Key, Resend
from everycall._wire.routes import Route

_NAME = "gemini.generate"
KEY = Key("GEMINI_API_KEY", "x-goog-api-key", "")
# With `enum-encoding=int`. From 6 on, the two services number their reasons differently.
_FINISH_REASONS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION", 5: "OTHER"}
_BLOCK_REASONS = {1: "SAFETY", 2: "OTHER", 3: "BLOCKLIST", 4: "PROHIBITED_CONTENT"}
_TRAFFIC_TYPES = {2: "PROVISIONED_THROUGHPUT", 3: "ON_DEMAND_PRIORITY", 4: "ON_DEMAND_FLEX"}
_MODALITIES = {2: "IMAGE", 3: "VIDEO", 4: "AUDIO"}


class PartialArgument(WireObject, rename="camel"):
    json_path: str | None = None
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


class FunctionCall(WireObject, rename="camel"):
    id: str | None = None
    name: str | None = None
    args: Raw = Raw()
    partial_args: list[PartialArgument] | None = None


class ExecutableCode(WireObject):
    id: str | None = None
    language: str | None = None
    code: str | None = None


class ServerCall(WireObject, rename="camel"):
    id: str | None = None
    tool_type: str | None = None
    tool_name: str | None = None
    args: Raw = Raw()


class Piece(WireObject, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None
    executable_code: ExecutableCode | None = None
    tool_call: ServerCall | None = None


class Content(WireObject):
    parts: list[Piece] | None = None


class Source(WireObject):
    maps: WireObject | None = None


class Grounding(WireObject, rename="camel"):
    grounding_chunks: list[Source] | None = None
    web_search_queries: list[str] | None = None
    image_search_queries: list[str] | None = None


class Candidate(WireObject, rename="camel"):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | int | None = None
    grounding_metadata: Grounding | None = None


class Feedback(WireObject, rename="camel"):
    block_reason: str | int | None = None


class Modality(WireObject, rename="camel"):
    modality: str | int | None = None
    token_count: Count | None = None


class Counts(WireObject, rename="camel"):
    prompt_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    prompt_tokens_details: list[Modality] | None = None
    cache_tokens_details: list[Modality] | None = None
    candidates_tokens_details: list[Modality] | None = None
    service_tier: str | int | None = None
    traffic_type: str | int | None = None


class Response(WireObject, rename="camel"):
    candidates: list[Candidate] | None = None
    prompt_feedback: Feedback | None = None
    usage_metadata: Counts | None = None
    model_version: str | None = None
    response_id: str | None = None
    error: ErrorObject | str | None = None


def _read_response(draft: Draft, response: Response) -> None:
    _read_responses(draft, [response])
    # A prompt may be blocked, but then the reply says so.
    if (
        draft.recognised
        and not response.candidates
        and response.prompt_feedback is None
        and not draft.incomplete
    ):
        draft.failure = draft.failure or EMPTY


def _read_responses(draft: Draft, responses: list[Response]) -> None:
    counts = model = None
    for response in responses:
        for candidate in response.candidates or ():
            _read_candidate(draft.choice(candidate.index), candidate)
            if candidate.grounding_metadata and not candidate.index:
                _read_grounding(draft, candidate.grounding_metadata)
        draft.response_id = draft.response_id or response.response_id
        model = response.model_version or model
        if (latest := response.usage_metadata) and (
            latest.prompt_token_count is not None or latest.candidates_token_count is not None
        ):
            # Whole counts replace the earlier ones, which then need no reading.
            if counts and not (latest.prompt_token_count and latest.candidates_token_count):
                read_usage(draft, counts)
            counts = latest
        if response.prompt_feedback and (reason := response.prompt_feedback.block_reason):
            draft.finish = _BLOCK_REASONS.get(reason, str(reason)) if isinstance(reason, int) else reason
            draft.recognised = draft.blocked = True
        if response.error:
            draft.fail(response.error)
    draft.ended = draft.choices_have_finished()
    if model:
        draft.model = model.removeprefix("models/")
    if counts:
        read_usage(draft, counts)
    draft.recognised = draft.recognised or any(
        response.candidates is not None or response.usage_metadata for response in responses
    )


def _read_candidate(draft: Draft, candidate: Candidate) -> None:
    for piece in (candidate.content and candidate.content.parts) or ():
        if piece.text:
            (draft.reasoning if piece.thought else draft.text).append(piece.text)
        elif piece.function_call:
            _read_call(draft, piece.function_call)
        elif code := piece.executable_code:
            arguments = dumps({"language": code.language, "code": code.code}).decode()
            draft.server_call("server", code.id, "code_execution", arguments)
        elif call := piece.tool_call:
            draft.server_call("server", call.id, call.tool_name or call.tool_type, text_of(call.args))
    if (reason := candidate.finish_reason) and reason != "FINISH_REASON_UNSPECIFIED":
        draft.finish = _FINISH_REASONS.get(reason, str(reason)) if isinstance(reason, int) else reason


def _read_grounding(draft: Draft, grounding: Grounding) -> None:
    """Google bills each distinct query that is not empty. A reply that cites Maps pays another fee."""
    if any(source.maps for source in grounding.grounding_chunks or ()):
        draft.bill_units(maps_searches=1)
        return
    kinds = (grounding.web_search_queries, grounding.image_search_queries)
    if searches := sum(len(set(queries or ()) - {""}) for queries in kinds):
        draft.bill_units(web_searches=searches)


def _read_call(draft: Draft, function: FunctionCall) -> None:
    if function.name:
        draft.call(None, function.id, function.name, text_of(function.args))
    if function.partial_args and (call := draft.open_calls.get(None)):
        leaves = call.leaves = call.leaves or {}
        for argument in function.partial_args:
            path = argument.json_path or ""
            if argument.string_value is None:
                leaves.setdefault(
                    path, argument.bool_value if argument.number_value is None else argument.number_value
                )
            elif isinstance(pieces := leaves.setdefault(path, []), list):
                pieces.append(argument.string_value)


def read_usage(draft: Draft, counts: Counts) -> None:
    usage = usage_of(
        add(counts.prompt_token_count, counts.tool_use_prompt_token_count),
        add(counts.candidates_token_count, counts.thoughts_token_count),
        counts.cached_content_token_count,
        reasoning=counts.thoughts_token_count,
    )
    draft.update_usage(usage)
    draft.bill_context(service_tier=_tier(counts))
    _read_media(draft, "input_{}_tokens", counts.prompt_tokens_details)
    _read_media(draft, "cache_{}_read_tokens", counts.cache_tokens_details)
    _read_media(draft, "output_{}_tokens", counts.candidates_tokens_details)
    no_output = bool(usage and usage.output_tokens is None and usage.input_tokens == counts.total_token_count)
    if no_output or draft.billing:
        draft.bill(no_output=no_output)


def _tier(counts: Counts) -> str | None:
    """The Gemini API names a service tier, and Vertex a traffic type."""
    traffic = counts.traffic_type
    tier = (_TRAFFIC_TYPES.get(traffic) if isinstance(traffic, int) else traffic) or counts.service_tier
    if not isinstance(tier, str):
        return None
    return tier.lower().removeprefix("on_demand_").removeprefix("service_tier_")


def _read_media(draft: Draft, unit: str, details: list[Modality] | None) -> None:
    for detail in details or ():
        name = _MODALITIES.get(detail.modality) if isinstance(detail.modality, int) else detail.modality
        if name and name in _MODALITIES.values():
            draft.bill_units(**{unit.format(name.lower()): detail.token_count})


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
_SCHEMAS = ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")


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
        reading.output_format(config, *_SCHEMAS),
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
    parser=Parser(Response, _read_response, Response, _read_responses),
    is_content=_is_content,
    event_from_sdk=lambda chunk: None if _candidates(chunk) is None else chunk,
    is_sdk_reply=lambda reply: "prompt_feedback" in reply and _candidates(reply) is not None,
    errors=ERRORS,
    blocks=READER,
    writer=WRITER,
)
