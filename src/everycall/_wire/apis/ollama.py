"""Ollama's own API: `/api/chat`, and `/api/generate`, whose replies differ only in where the text is.

A reply streams unless the request says otherwise, as one JSON object a line. The line with `done: true` is
the last, and a plain reply is that line alone.
"""

from msgspec import Raw

from everycall._records.attempts import Attempt
from everycall._records.conversation import Settings
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api, ErrorFormat, Parser, ProviderError
from everycall._wire.apis import openai_usage, reading
from everycall._wire.apis.errors import (
    FILTERED,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
    TOO_LONG,
    ErrorObject,
)
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    leading_system_prompt,
    limit_in,
    plain_text,
    raw_items,
    says_something,
    take_content,
)
from everycall._wire.apis.reading import Object, Reader, object_in
from everycall._wire.apis.writers.ollama import WRITER
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, text_of, usage_of
from everycall._wire.framing import NDJSON
from everycall._wire.resending import Key, Resend
from everycall._wire.routes import Route

_NAME = "ollama.chat"
# What `/api/generate` takes beside its prompt. They are content, so they must not stay in `params`.
_WITH_THE_PROMPT = ("suffix", "images", "context", "template")


class Function(WireObject):
    name: str | None = None
    arguments: Raw = Raw()


class WireTool(WireObject):
    id: str | None = None
    function: Function | None = None


class WireMessage(WireObject):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[WireTool] | None = None


class Line(WireObject):
    model: str | None = None
    message: WireMessage | None = None
    response: str | None = None
    thinking: str | None = None
    done: bool | None = None
    done_reason: str | None = None
    prompt_eval_count: Count | None = None
    eval_count: Count | None = None
    error: ErrorObject | str | None = None
    usage: openai_usage.Counts | None = None
    """From the gateways that answer in OpenAI's format at `/api/chat`."""


def _read_document(draft: Draft, line: Line) -> None:
    _read_lines(draft, [line])
    # A stream that was cut after its first line is one whole JSON document too.
    draft.streamed = line.done is False


def _read_lines(draft: Draft, lines: list[Line]) -> None:
    for line in lines:
        draft.model = line.model or draft.model
        draft.recognised = draft.recognised or line.done is not None
        message = line.message or WireMessage(line.response, line.thinking)
        if message.thinking:
            draft.reasoning.append(message.thinking)
        if message.content:
            draft.text.append(message.content)
        # A tool call comes whole, on any line.
        for tool in message.tool_calls or ():
            if tool.function:
                draft.call(None, tool.id, tool.function.name, text_of(tool.function.arguments))
        if line.done:
            draft.ended, draft.finish = True, line.done_reason
            draft.usage = usage_of(line.prompt_eval_count, line.eval_count)
        if line.usage:
            openai_usage.read_usage(draft, line.usage)
        if line.error:
            draft.fail(line.error)


def _read_prompt(fields: Fields) -> Prompt:
    messages = raw_items(fields.pop("messages", None))
    system = plain_text(fields.pop("system", None)) or leading_system_prompt(messages)
    messages += raw_items(fields.pop("prompt", None))
    messages += take_content(fields, *_WITH_THE_PROMPT)
    tools = raw_items(fields.pop("tools", None))
    return Prompt(system, messages, tools, limit_in(fields.get("options"), "num_predict"))


def _write_request(attempt: Attempt) -> Resend | None:
    if not resending.has_only_messages(attempt):
        return None
    fields = resending.usual_fields(attempt) | {"stream": attempt.streaming}
    body = resending.body(attempt, **fields, messages=resending.items(attempt.encoded.messages))
    return Resend("/api/chat", body, Key("OLLAMA_API_KEY") if attempt.provider == "ollama.com" else None)


def _request_settings(params: Object) -> Settings:
    """The messages and tools are written as Chat writes them. `format` is a schema, or the word `json`."""
    output_format = reading.output_format(params, "format") if object_in(params, "format") else None
    return Settings(reading.sampling(object_in(params, "options")), output_format)


def _is_line(fields: Json) -> bool:
    has_answer = "message" in fields or "response" in fields
    return has_answer and "model" in fields and isinstance(fields.get("done"), bool)


def _is_content(line: Json) -> bool:
    return "done" not in line or says_something(
        [line.get(name) for name in ("message", "response", "thinking", "image")]
    )


def _error_body(error: ProviderError) -> Json:
    return {"error": error.message}


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/api/chat", ("messages",), streaming=True),
        Route(_NAME, "/api/generate", ("prompt",), streaming=True),
    ),
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(settings=_request_settings),
    parser=Parser(Line, _read_document, Line, _read_lines),
    framing=NDJSON,
    is_content=_is_content,
    event_from_sdk=lambda chunk: chunk if _is_line(chunk) else None,
    is_sdk_reply=_is_line,
    # Ollama's errors have no codes.
    errors=ErrorFormat(
        stream_exception="ollama.ResponseError",
        faults={
            "rate_limit": ProviderError(429, "", RATE_LIMITED),
            "quota": ProviderError(429, "", "You have reached your weekly usage limit."),
            "server_error": ProviderError(500, "", SERVER_FAILED),
            "stream_error": ProviderError(503, "", OVERLOADED),
            "auth": ProviderError(401, "", "unauthorized"),
            "context_length": ProviderError(400, "", TOO_LONG),
            "content_filter": ProviderError(400, "", FILTERED),
        },
        body=_error_body,
        event=lambda error: NDJSON.write(_error_body(error)),
    ),
    writer=WRITER,
)
