"""Cohere's chat, in both versions."""

from msgspec import structs

from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, Part, Settings, Tool, ToolResult, ToolUse
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api, ProviderError
from everycall._wire.apis import cohere, cohere_chat_replies, reading
from everycall._wire.apis.cohere_chat_replies import V1_EVENTS, V2_EVENTS
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    leading_system_prompt,
    plain_text,
    raw_items,
    says_something,
    take_content,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, object_in, string
from everycall._wire.apis.writers.cohere import V1_WRITER, V2_WRITER
from everycall._wire.framing import NDJSON
from everycall._wire.objects import fields_of
from everycall._wire.resending import Key, Resend
from everycall._wire.routes import Route

_NAME = "cohere.chat"


def _read_prompt(fields: Fields) -> Prompt:
    messages = raw_items(fields.pop("messages", None)) + raw_items(fields.pop("chat_history", None))
    system = plain_text(fields.pop("preamble", None)) or leading_system_prompt(messages)
    messages += raw_items(fields.pop("message", None) or None)
    messages += take_content(fields, "tool_results") + take_content(fields, "documents")
    return Prompt(system, messages, raw_items(fields.pop("tools", None)), as_limit(fields.get("max_tokens")))


def _write_request(attempt: Attempt) -> Resend | None:
    if not resending.has_only_messages(attempt):
        return None
    messages = resending.items(attempt.encoded.messages)
    body = resending.body(attempt, **resending.usual_fields(attempt), messages=messages)
    return Resend("/v2/chat", body, Key("CO_API_KEY"))


def _is_content(event: Json) -> bool:
    kind = event.get("type") or event.get("event_type")
    if kind in ("message-start", "content-start"):
        return says_something(fields_of(event.get("delta")).get("message"))
    if kind == "stream-end":
        return says_something([fields_of(event.get("response")).get(name) for name in ("text", "tool_calls")])
    return kind not in ("stream-start", "content-end", "message-end", "debug")


def _event_from_sdk(chunk: Json) -> Json | None:
    kind, v1_kind = chunk.get("type"), chunk.get("event_type")
    is_v2 = isinstance(kind, str) and kind.startswith(V2_EVENTS) and _has_v2_delta(chunk)
    is_v1 = isinstance(v1_kind, str) and v1_kind.startswith(V1_EVENTS) and "is_finished" in chunk
    return chunk if is_v2 or is_v1 else None


def _has_v2_delta(chunk: Json) -> bool:
    """Other libraries name their events alike."""
    delta = fields_of(chunk.get("delta"))
    return (
        "message" in delta
        or "finish_reason" in delta
        or (chunk["type"].endswith("-end") and "index" in chunk)
    )


def _is_sdk_reply(reply: Json) -> bool:
    is_v2 = "message" in reply and "billed_units" in fields_of(reply.get("usage"))
    is_v2 = is_v2 or "tool_plan" in fields_of(reply.get("message"))
    return "finish_reason" in reply and (is_v2 or "generation_id" in reply)


def _v1_error_event(error: ProviderError) -> bytes:
    end = {"event_type": "stream-end", "is_finished": True, "finish_reason": "ERROR"}
    return NDJSON.write({**end, "response": {"text": ""}, "error": error.message})


# A recorded request, read as a conversation. Chat's reader knows all of version 2, and version 1's messages.


def _v1_results(message: Object, read: ReadParts) -> Message | None:
    results = [object_in(each) for each in as_list(message.get("tool_results"))]
    parts = [
        ToolResult(None, string(object_in(each, "call"), "name"), reading.json_result(each.get("outputs")))
        for each in results
    ]
    return Message("tool", tuple(parts)) if parts else None


def _v1_tool_call(block: Object, read: ReadParts) -> Part | None:
    if block.keys() != {"name", "parameters"}:
        return None
    return ToolUse(None, string(block, "name"), reading.json_text(block["parameters"]))


def _v1_tools(entry: Object) -> list[Tool] | None:
    return [reading.tool(entry, entry["parameter_definitions"])] if "parameter_definitions" in entry else None


def _request_settings(params: Object) -> Settings:
    sampling = reading.sampling({**params, "top_p": params.get("p"), "top_k": params.get("k")})
    wanted = object_in(params, "response_format")
    is_schema = wanted.get("type") == "json_object"
    return Settings(
        sampling if "p" in params or "k" in params else Settings().sampling,
        reading.output_format(wanted, "json_schema", "schema") if is_schema else None,
    )


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/v2/chat", ("messages",)),
        Route(
            _NAME,
            "/v1/chat",
            ("message", "tool_results"),
            errors=structs.replace(cohere.ERRORS, event=_v1_error_event),
            framing=NDJSON,
            writer=V1_WRITER,
        ),
    ),
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(_v1_results, _v1_tool_call, _v1_tools, _request_settings),
    parser=cohere_chat_replies.PARSER,
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=_is_sdk_reply,
    errors=cohere.ERRORS,
    writer=V2_WRITER,
)
