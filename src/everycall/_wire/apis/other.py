"""Every other model endpoint: the model, any error, and usage in whichever known shape it comes."""

import re

from msgspec import field

from everycall._records.conversation import (
    Message,
    Part,
    Settings,
    Tool,
    ToolResult,
    Unknown,
)
from everycall._wire.api import Api, Json, Parser
from everycall._wire.apis import bedrock, chat, gemini, messages, openai_errors, reading
from everycall._wire.apis.errors import (
    ErrorObject,
)
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    raw_items,
)
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.apis.reading import Object, Reader, ReadParts, first, string
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, usage_of
from everycall._wire.objects import fields_of
from everycall._wire.routes import Candidate, Route

_NAME = "other"
_LAST_EVENTS = (".completed", ".complete", ".done")
# The text settings of `other` endpoints. Any other text may be a prompt, and is kept as content.
_SETTING = re.compile(
    r"agent|background|(encoding_|output_|response_|stream_)?format|input_fidelity|input_type|language"
    r"|moderation|n|quality|seconds|service_tier|size|style|taskType|temperature|voice"
)


class AnyCounts(Counts):
    """With the names of Gemini's interactions."""

    total_input_tokens: Count | None = None
    total_output_tokens: Count | None = None
    total_thought_tokens: Count | None = None
    total_tool_use_tokens: Count | None = None
    total_cached_tokens: Count | None = None


class Statistics(WireObject):
    token_count: Count | None = None


class Embedding(WireObject):
    statistics: Statistics | None = None


class Prediction(WireObject):
    embeddings: Embedding | None = None


class Interaction(WireObject):
    model: str | None = None
    usage: AnyCounts | None = None


class Anything(WireObject):
    type: str | None = None
    event_type: str | None = None
    model: str | None = None
    usage: AnyCounts | None = None
    error: ErrorObject | str | None = None
    interaction: Interaction | None = None
    usage_metadata: gemini.Counts | None = field(default=None, name="usageMetadata")
    metrics: bedrock.InvocationMetrics | None = field(default=None, name="amazon-bedrock-invocationMetrics")
    # Ollama's embeddings.
    prompt_eval_count: Count | None = None
    # Vertex's text embeddings.
    predictions: list[Prediction] | None = None


def _read_document(draft: Draft, reply: Anything) -> None:
    source = reply.interaction or reply
    draft.model = source.model or draft.model
    if reply.error:
        draft.fail(reply.error)
    if counts := source.usage:
        _read_counts(draft, counts)
    if reply.usage_metadata:
        gemini.read_usage(draft, reply.usage_metadata)
    if reply.metrics:
        bedrock.read_metrics(draft, reply.metrics)
    statistics = [one.embeddings.statistics for one in reply.predictions or () if one.embeddings]
    given = add(reply.prompt_eval_count, *(one.token_count for one in statistics if one))
    draft.usage = usage_of(given, None) or draft.usage
    if reply.metrics or (reply.type or reply.event_type or "").endswith(_LAST_EVENTS):
        draft.ended = True


def _read_counts(draft: Draft, counts: AnyCounts) -> None:
    read_usage(draft, counts)
    interaction = usage_of(
        add(counts.total_input_tokens, counts.total_tool_use_tokens),
        add(counts.total_output_tokens, counts.total_thought_tokens),
        counts.total_cached_tokens,
        reasoning=counts.total_thought_tokens,
    )
    draft.usage = interaction or draft.usage


def _read_events(draft: Draft, events: list[Anything]) -> None:
    for event in events:
        _read_document(draft, event)


def _read_prompt(fields: Fields) -> Prompt:
    """Numbers, flags and known settings stay; all the rest is one message, so `content=False` drops it."""
    content = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list | dict)
        or (isinstance(value, str) and (len(value) > 64 or not _SETTING.fullmatch(name)))
    }
    for name in content:
        del fields[name]
    return Prompt(None, raw_items(content or None), [], as_limit(fields.get("max_tokens")))  # type: ignore[arg-type]


def _is_vertex(request: Candidate) -> bool:
    endpoint = request.endpoint
    return (
        endpoint.well_known or "/publishers/" in endpoint.base_url or "x-goog-api-client" in request.headers
    )


def _is_lone_error(fields: Json) -> bool:
    """Whether this is a provider's error, as opposed to data of the user's with a field of that name."""
    others = (value for name, value in fields.items() if name not in ("error", "user_id", "request_id"))
    # Not `not value`: the user's data may be an array that has no truth.
    return "message" in fields_of(fields.get("error")) and all(
        value is None or (isinstance(value, str | list | dict) and not value) for value in others
    )


# Gemini's Interactions, read as a conversation. Its `function_call` steps are as Responses writes them.


def _interactions_message(step: Object, read: ReadParts) -> Message | None:
    role = {"user_input": "user", "model_output": "assistant"}.get(string(step, "type") or "")
    return None if role is None else Message(role, read(step.get("content")))


def _interactions_part(step: Object, read: ReadParts) -> Part | None:
    kind = string(step, "type") or ""
    if kind == "thought":
        return reading.reasoning(step.get("summary"), sealed=step.get("signature"))
    if kind.endswith("_result") and "call_id" in step:
        result = step.get("result")
        parts = read(result) if isinstance(result, list) else reading.json_result(result)
        return ToolResult(string(step, "call_id"), string(step, "name"), parts, step.get("is_error") is True)
    return None


def _interactions_settings(params: Object) -> Settings:
    return Settings(continues=string(params, "previous_interaction_id"))


# What no API claims: the messages and tools of manual attempts, and the bodies of other endpoints.


def _plain_message(message: Object, read: ReadParts) -> Message | None:
    kind = string(message, "type")
    if kind in ("system", "human", "ai", "tool") and "content" in message:  # As LangChain writes them.
        return chat.read_request_message({**message, "role": kind}, read)
    if kind is None and len(message) > 1:
        # The fields of a request's body. Reading it as a block would show one of them and hide the rest.
        return Message("user", (Unknown(None, reading.as_written(message)),))
    return None


def _plain_part(block: Object, read: ReadParts) -> Part | None:
    kind = string(block, "type")
    if (
        "name" in block
        and ("arguments" in block or "args" in block)
        and kind in (None, "function", "tool_call")
    ):
        return reading.tool_use(string(block, "id"), block)
    if kind in ("audio", "video") or "sha256" in block:
        return reading.media(kind or "file", block)
    return None


def _plain_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type") or ("function" if "name" in entry else next(iter(entry), "function"))
    by_provider = kind not in ("function", "custom")
    schema = first(entry, "parameters", "input_schema", "inputSchema")
    return (
        [reading.tool(entry, schema, kind, by_provider=by_provider)]
        if by_provider or "name" in entry
        else None
    )


API = Api(
    name=_NAME,
    operation="inference",
    routes=(
        *(Route(_NAME, f"/images/{verb}") for verb in ("generations", "edits", "variations")),
        *(Route(_NAME, f"/audio/{verb}") for verb in ("speech", "transcriptions", "translations")),
        *(
            Route(_NAME, suffix, ("prompt",))
            for suffix in (
                "/completions",
                "/embeddings",
                "/videos",
                "/videos/edits",
                "/videos/extensions",
                "/remix",
            )
        ),
        *(
            Route(_NAME, verb, errors=gemini.ERRORS)
            for verb in (":embedContent", ":batchEmbedContents", ":predictLongRunning")
        ),
        *gemini.vertex_routes(_NAME, "", gemini.ERRORS),
        *bedrock.invoke_routes(_NAME, bedrock.is_model_call),
        Route(_NAME, ":predict", accepts=_is_vertex, errors=gemini.ERRORS),
        Route(_NAME, "/interactions", ("input",), errors=gemini.ERRORS),
        Route(_NAME, "/v1/complete", ("prompt",), errors=messages.ERRORS),
        Route(_NAME, "/responses/compact"),
        Route(_NAME, "/moderations", ("input",)),
        Route(_NAME, "/decisions", ("questions",)),
        Route(_NAME, "/rerank", ("documents",)),
        Route(_NAME, "/api/embed", ("input",)),
    ),
    read_prompt=_read_prompt,
    conversation=Reader(
        lambda message, read: _interactions_message(message, read) or _plain_message(message, read),
        lambda block, read: _interactions_part(block, read) or _plain_part(block, read),
        _plain_tools,
        _interactions_settings,
    ),
    parser=Parser(Anything, _read_document, Anything, _read_events),
    is_generic=True,
    # The legacy completions have Chat's chunks, and all else counts as content.
    is_content=chat.API.is_content,
    ends_at_done_mark=True,
    read_headers=bedrock.read_headers,
    event_from_sdk=lambda chunk: chunk if _is_lone_error(chunk) else None,
    is_sdk_reply=_is_lone_error,
    errors=openai_errors.ERRORS,
)
