"""Gemini's Interactions."""

from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, Part, Settings, ToolResult
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api, ErrorFormat, ProviderError
from everycall._wire.apis import gemini, interactions_replies, reading
from everycall._wire.apis.blocks.interactions import READER
from everycall._wire.apis.errors import (
    BAD_KEY,
    FILTERED,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
    TOO_LONG,
)
from everycall._wire.apis.fields import Fields, Prompt, limit_in, plain_text, raw_items, says_something
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, object_in, string
from everycall._wire.apis.writers.interactions import WRITER
from everycall._wire.framing import SSE
from everycall._wire.objects import fields_of
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "gemini.interactions"
_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}


def _read_prompt(fields: Fields) -> Prompt:
    return Prompt(
        plain_text(fields.pop("system_instruction", None)),
        raw_items(fields.pop("input", None)),
        raw_items(fields.pop("tools", None)),
        limit_in(fields.get("generation_config"), "max_output_tokens"),
    )


def _write_request(attempt: Attempt) -> Resend:
    prompt = {"system_instruction": attempt.system_prompt, "input": resending.inputs(attempt)}
    body = resending.body(attempt, **resending.usual_fields(attempt), **prompt)
    return Resend("/interactions", body, resending.key_of(attempt, gemini.KEY))


def _is_content(event: Json) -> bool:
    kind = event.get("event_type")
    if kind in ("step.start", "step.delta"):
        step = fields_of(event.get("step") or event.get("delta"))
        return says_something({name: value for name, value in step.items() if name != "signature"})
    return not (isinstance(kind, str) and kind.startswith(("interaction.", "step.stop", "error")))


def _event_from_sdk(chunk: Json) -> Json | None:
    kind = chunk.get("event_type")
    is_ours = isinstance(kind, str) and kind.startswith(("interaction.", "step.", "error"))
    return chunk if is_ours and ("event_id" in chunk or "interaction" in chunk) else None


def _error_body(error: ProviderError) -> Json:
    return {"error": {"code": error.code, "message": error.message}}


_ERRORS = ErrorFormat(
    codes={
        "quota": "quota_exceeded payment_required",
        "access": "authentication permission_denied",
        "no_model": "model_not_found",
        "filtered": "content_blocked prohibited_content",
        "rate_limit": "rate_limit_exceeded",
        "bad_request": "invalid_request parameter_unknown out_of_range not_found",
    },
    faults={
        "rate_limit": ProviderError(429, "rate_limit_exceeded", RATE_LIMITED),
        "quota": ProviderError(429, "quota_exceeded", "You have exceeded your daily quota."),
        "server_error": ProviderError(500, "api_error", SERVER_FAILED),
        "stream_error": ProviderError(503, "service_unavailable", OVERLOADED),
        "auth": ProviderError(401, "authentication", BAD_KEY),
        "context_length": ProviderError(400, "invalid_request", TOO_LONG),
        "content_filter": ProviderError(400, "content_blocked", FILTERED),
    },
    body=_error_body,
    event=lambda error: SSE.write({"event_type": "error", **_error_body(error)}),
)

# A recorded request, read as a conversation. Its function calls and tools are as Responses writes them.


def _request_message(step: Object, read: ReadParts) -> Message | None:
    role = _ROLES.get(string(step, "type") or "")
    return None if role is None else Message(role, read(step.get("content")))


def _request_part(step: Object, read: ReadParts) -> Part | None:
    kind = string(step, "type") or ""
    if kind == "thought":
        return reading.reasoning(step.get("summary"), sealed=step.get("signature"))
    if kind.endswith("_result") and "call_id" in step:
        result = step.get("result")
        parts = read(result) if isinstance(result, list) else reading.json_result(result)
        return ToolResult(string(step, "call_id"), string(step, "name"), parts, step.get("is_error") is True)
    return None


def _request_settings(params: Object) -> Settings:
    config = object_in(params, "generation_config")
    allowed = object_in(config, "tool_choice", "allowed_tools")
    names = as_list(allowed.get("tools"))
    wanted = (object_in(each) for each in as_list(params.get("response_format")))
    return Settings(
        output_format=next(
            (reading.output_format(each, "schema") for each in wanted if "schema" in each), None
        ),
        forced_tool=reading.json_text(names[0]) if allowed.get("mode") == "any" and len(names) == 1 else None,
        continues=string(params, "previous_interaction_id"),
    )


API = Api(
    name=_NAME,
    operation="generate_content",
    routes=(Route(_NAME, "/interactions", ("input", "continuation_token")),),
    key_header="x-goog-api-key",
    history_field="input",
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(_request_message, _request_part, settings=_request_settings),
    parser=interactions_replies.PARSER,
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=lambda reply: {"status", "steps", "previous_interaction_id"} <= reply.keys(),
    errors=_ERRORS,
    blocks=READER,
    writer=WRITER,
)
