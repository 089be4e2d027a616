"""Every other model endpoint: the model, any error, and usage in whichever known shape it comes."""

from msgspec import field, structs

from everycall._records.conversation import Message, Part, Tool, Unknown
from everycall._wire.answers import Json
from everycall._wire.api import Api, Parser
from everycall._wire.apis import (
    chat,
    cohere,
    gemini,
    gemini_replies,
    hosting,
    messages,
    openai_errors,
    reading,
)
from everycall._wire.apis.errors import ErrorObject
from everycall._wire.apis.fields import Fields, Prompt, as_limit, take_unknown
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.apis.reading import Object, Reader, ReadParts, first, string
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, usage_of
from everycall._wire.objects import fields_of
from everycall._wire.routes import Candidate, Route

_NAME = "other"
_LAST_EVENTS = (".completed", ".complete", ".done")
_PARTS_OF_A_REPLY = ("tool.", "agent.")
"""Mistral's events that end a tool's run or a handoff, and not the reply."""


class AnyCounts(Counts):
    connector_tokens: Count | None = None
    """What the tools of a Mistral conversation gave the model to read, apart from the prompt."""


class Statistics(WireObject):
    token_count: Count | None = None


class Embedding(WireObject):
    statistics: Statistics | None = None


class Prediction(WireObject):
    embeddings: Embedding | None = None


class Result(WireObject):
    model: str | None = None
    usage: AnyCounts | None = None


class Details(WireObject):
    generated_tokens: Count | None = None


class Pages(WireObject):
    pages_processed: Count | None = None


class Anything(WireObject):
    type: str | None = None
    model: str | None = None
    usage: AnyCounts | None = None
    error: ErrorObject | str | None = None
    usage_metadata: gemini_replies.Counts | None = field(default=None, name="usageMetadata")
    # Vertex's text embeddings.
    predictions: list[Prediction] | None = None
    # Cloudflare wraps the model's reply.
    result: Result | None = None
    # Cohere's older `generate`.
    meta: cohere.Counts | None = None
    # Hugging Face's containers, on SageMaker.
    details: Details | None = None
    # Mistral's conversations and OCR.
    outputs: list[Result] | None = None
    message: str | None = None
    usage_info: Pages | None = None


def _read_document(draft: Draft, reply: Anything) -> None:
    for source in (*(reply.outputs or ()), reply.result or reply):
        draft.model = source.model or draft.model
        if source.usage:
            _read_counts(draft, source.usage)
    if reply.error:
        draft.fail(reply.error)
    if reply.type == "conversation.response.error":
        draft.fail(reply.message or reply.type)
    if reply.usage_metadata:
        gemini_replies.read_usage(draft, reply.usage_metadata)
    if reply.meta and reply.meta.billed_units:
        cohere.read_usage(draft, reply.meta)
    if reply.usage_info:
        draft.bill_units(input_document_pages=reply.usage_info.pages_processed)
    statistics = [one.embeddings.statistics for one in reply.predictions or () if one.embeddings]
    given = add(*(one.token_count for one in statistics if one))
    draft.usage = usage_of(given, reply.details.generated_tokens if reply.details else None) or draft.usage
    kind = reply.type or ""
    if kind.endswith(_LAST_EVENTS) and not kind.startswith(_PARTS_OF_A_REPLY):
        draft.ended = True


def _read_counts(draft: Draft, counts: AnyCounts) -> None:
    if counts.connector_tokens:
        counts = structs.replace(counts, prompt_tokens=add(counts.prompt_tokens, counts.connector_tokens))
    read_usage(draft, counts)


def _read_events(draft: Draft, events: list[Anything]) -> None:
    for event in events:
        _read_document(draft, event)


def _read_prompt(fields: Fields) -> Prompt:
    return Prompt(None, take_unknown(fields), [], as_limit(fields.get("max_tokens")))


def _is_mistral_conversation(request: Candidate) -> bool:
    """OpenAI's conversations have the same paths, and only store items."""
    is_mistral = request.endpoint.well_known or "mistral" in request.headers.get("user-agent", "")
    return "inputs" in request.fields and (is_mistral or not {"model", "agent_id"}.isdisjoint(request.fields))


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
        *hosting.invocation_routes(_NAME, hosting.has_text),
        *hosting.cloudflare_routes(_NAME),
        Route(_NAME, ":predict", accepts=_is_vertex, errors=gemini.ERRORS),
        Route(_NAME, "/v1/generate", ("prompt",), errors=cohere.ERRORS),
        Route(_NAME, "/v1/complete", ("prompt",), errors=messages.ERRORS),
        Route(_NAME, "/responses/compact"),
        Route(_NAME, "/moderations", ("input",)),
        Route(_NAME, "/decisions", ("questions",)),
        Route(_NAME, "/ocr", ("document",)),
        Route(_NAME, "/conversations", within="/v1/", accepts=_is_mistral_conversation),
        Route(_NAME, "/conversations", within="/v1/", is_followed=True, accepts=_is_mistral_conversation),
    ),
    read_prompt=_read_prompt,
    conversation=Reader(_plain_message, _plain_part, _plain_tools),
    parser=Parser(Anything, _read_document, Anything, _read_events),
    is_generic=True,
    # The legacy completions have Chat's chunks, and all else counts as content.
    is_content=chat.API.is_content,
    ends_at_done_mark=True,
    event_from_sdk=lambda chunk: chunk if _is_lone_error(chunk) else None,
    is_sdk_reply=_is_lone_error,
    errors=openai_errors.ERRORS,
)
