"""Bedrock's InvokeModel, where each family of models keeps its maker's format.

The model's id may be an ARN that says nothing, so a body's family is told from its fields. A family whose
format is an API of its own is read by that API's parser. Bedrock adds its counts to any of them: in headers,
or in a stream's last event. Claude's Messages requests are routed to `anthropic.messages`, and come here
only as boto3's chunks.
"""

from contextlib import suppress
from typing import Any

from msgspec import Raw, structs

from everycall._records.conversation import Settings
from everycall._records.jsontext import dumps, loads
from everycall._wire.answers import Json
from everycall._wire.api import Api, Parser
from everycall._wire.apis import bedrock, chat, cohere_chat, converse, invoke_text, messages, reading
from everycall._wire.apis.fields import Fields, Prompt, as_limit, is_ping, limit_in, raw_items, take_unknown
from everycall._wire.apis.reading import Object, Reader, object_in
from everycall._wire.apis.writers.invoke import WRITER, writes_text
from everycall._wire.decoding import Schema
from everycall._wire.draft import Draft
from everycall._wire.framing import INVOKE_FRAMES
from everycall._wire.objects import fields_of

Body = dict[str, Raw]

_NAME = "bedrock.invoke"
_METRICS_FIELD = "amazon-bedrock-invocationMetrics"
_GUARDRAIL_FIELD = "amazon-bedrock-guardrailAction"
_NOVA_EVENTS = (*converse.EVENTS, "metadata")
_LIMITS = ("max_tokens", "max_gen_len", "max_tokens_to_sample", "maxTokens")
_BODY = Schema(Body)
_CHOICES = Schema(list[Body])
_METRICS = Schema(bedrock.InvocationMetrics)


def _family(body: Body, *, is_event: bool) -> tuple[Parser[Any, Any], bytes | Raw] | None:
    """The parser for a reply or an event, and the JSON to give it. `None` if the format is unknown."""
    if "choices" in body:
        return chat.API.parser, dumps(_as_chat(body, "delta" if is_event else "message"))
    if not invoke_text.FIELDS.isdisjoint(body) and "event_type" not in body:
        return invoke_text.PARSER, dumps(body)
    if "finish_reason" in body or "event_type" in body:
        return cohere_chat.API.parser, dumps(body)
    if "type" in body:
        return messages.API.parser, dumps(body)
    if "output" in body or "stopReason" in body:
        return converse.API.parser, dumps(body)
    return next(((converse.API.parser, body[name]) for name in _NOVA_EVENTS if name in body), None)


def _as_chat(body: Body, holder: str) -> Json:
    """Mistral and DeepSeek say `stop_reason`, and give a `message` or a `text` even in a stream."""
    choices = [
        {
            holder: choice.get("message") or {"content": choice.get("text")},
            "finish_reason": choice.get("stop_reason"),
            **choice,
        }
        for choice in _CHOICES.read(body["choices"]) or ()
    ]
    return {**body, "choices": choices}


def _read_document(draft: Draft, body: Body) -> None:
    if "embedding" in body or "embeddings" in body:
        # Only the count is wanted of these, and the vectors are long.
        body = {name: body[name] for name in ("inputTextTokenCount",) if name in body}
        draft.recognised = True
        draft.bill(no_output=True)
    if family := _family(body, is_event=False):
        parser, data = family
        if (document := parser.document.read(data)) is not None:
            parser.read_document(draft, document)
    _read_additions(draft, body)


def _read_events(draft: Draft, events: list[Body]) -> None:
    for body in events:
        if family := _family(body, is_event=True):
            parser, data = family
            if (event := parser.event.read(data)) is not None:
                parser.read_events(draft, [event])
        _read_additions(draft, body)


def _read_additions(draft: Draft, body: Body) -> None:
    """Read what Bedrock has added to the model's own JSON."""
    if body.get(_GUARDRAIL_FIELD) == Raw(b'"INTERVENED"'):
        # A stream that a guardrail has blocked may give no reason for its end.
        draft.blocked = draft.may_end = True
    if _METRICS_FIELD in body and (metrics := _METRICS.read(body[_METRICS_FIELD])):
        bedrock.read_metrics(draft, metrics)
        draft.recognised = draft.ended = True


def _read_alone(event: Json) -> Draft | None:
    """What one event says by itself, or `None` if its format is unknown."""
    body = _BODY.read(dumps(event)) or {}
    if _family(body, is_event=True) is None:
        return None
    _read_events(draft := Draft(), [body])
    return draft


def _is_content(event: Json) -> bool:
    if (draft := _read_alone(event)) is None:
        return set(event) != {_METRICS_FIELD}
    return draft.has_output()


def _event_from_sdk(chunk: Json) -> Json | None:
    """boto3 gives the model's JSON as bytes. So it does an agent's answer, which may be any JSON."""
    event = None
    if isinstance(data := fields_of(chunk.get("chunk")).get("bytes"), bytes):
        with suppress(ValueError, RecursionError):
            event = loads(data)
    if not isinstance(event, dict):
        return None
    if _METRICS_FIELD in event or is_ping(event) or "stop_reason" in event:
        return event
    if any(api.API.event_from_sdk(event) for api in (chat, cohere_chat, converse, messages)):
        return event
    draft = _read_alone(event)
    return event if draft and (draft.finish or draft.has_output()) else None


def _read_prompt(fields: Fields) -> Prompt:
    if "message" in fields:
        prompt = cohere_chat.API.read_prompt(fields)
    elif "messages" in fields:
        is_nova = not {"system", "inferenceConfig", "toolConfig"}.isdisjoint(fields)
        prompt = (converse if is_nova else chat).API.read_prompt(fields)
    else:
        texts = (fields.pop(name, None) for name in ("prompt", "inputText", "texts"))
        prompt = Prompt(None, [each for text in texts for each in raw_items(text)], [])
    limits = (
        prompt.max_tokens,
        *(as_limit(fields.get(name)) for name in _LIMITS),
        limit_in(fields.get("textGenerationConfig"), "maxTokenCount"),
        limit_in(fields.get("inferenceConfig"), "max_new_tokens"),
    )
    return structs.replace(
        prompt,
        messages=[*(prompt.messages or ()), *take_unknown(fields)],
        max_tokens=next((limit for limit in limits if limit is not None), None),
    )


def _request_settings(params: Object) -> Settings:
    return Settings(reading.sampling(object_in(params, "textGenerationConfig")))


API = Api(
    name=_NAME,
    operation="inference",
    routes=tuple(bedrock.invoke_routes(_NAME, bedrock.is_model_call, WRITER)),
    read_prompt=_read_prompt,
    conversation=Reader(settings=_request_settings),
    parser=Parser(Body, _read_document, Body, _read_events, flat=True),
    framing=INVOKE_FRAMES,
    is_content=_is_content,
    read_headers=bedrock.read_headers,
    event_from_sdk=_event_from_sdk,
    errors=bedrock.ERRORS,
    writer=WRITER,
    is_answerable=writes_text,
)
