"""The results of batches. Each provider wraps a reply of one of its ordinary APIs in its own way.

| provider | where | the reply is in |
|---|---|---|
| OpenAI, Mistral and their like | a file; Mistral's job too, with `?inline=true` | `response.body` |
| Anthropic | a file | `result.message` |
| Gemini | a file, or the finished job | `response` |
| xAI | pages | `batch_result.response`, under the name of its kind |
"""

import re
from typing import Any

from msgspec import Raw

from everycall._records.jsontext import dumps
from everycall._wire.apis import chat, embeddings, gemini, messages, other, responses
from everycall._wire.apis.errors import ErrorObject
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.fetch import FAILED_STATUS, BatchResult, Fetch, ResultFormat
from everycall._wire.routes import Route

_NEVER_RAN = ("batch_expired", "batch_cancelled")
_EMBEDDING_COUNTS = ("promptTokenCount", "totalTokenCount")
_RESULT_KEY = re.compile(rb'"(custom_id|key|response|result)"\s*:')
SNIFFED_BYTES = 4096


def may_be_results(start: bytes) -> bool:
    """Given a file's first line, or the first `SNIFFED_BYTES` of it: whether the rest is worth reading."""
    return start.startswith(b"{") and _RESULT_KEY.search(start, 0, SNIFFED_BYTES) is not None


def _is_given(raw: Raw) -> bool:
    return len(raw) > 0 and raw != Raw(b"null")


def _failed(api: str, error: Raw, custom_id: str | None, result_id: str | None = None) -> BatchResult | None:
    if not _is_given(error):
        return None
    return BatchResult(api, FAILED_STATUS, b'{"error":%b}' % bytes(error), custom_id, result_id)


# OpenAI's format.


class _Body(WireObject):
    object: str | None = None
    choices: Raw = Raw()
    output: Raw = Raw()
    data: Raw = Raw()


class _HttpReply(WireObject):
    status_code: Count | None = None
    body: Raw = Raw()


class _OpenAILine(WireObject):
    id: str | None = None
    custom_id: str | None = None
    response: _HttpReply | None = None
    error: Raw = Raw()


class _MistralJob(WireObject):
    outputs: list[Raw] | None = None


_BODY = Schema(_Body, flat=True)
_ERROR = Schema(ErrorObject)
_OPENAI_LINE = Schema(_OpenAILine, flat=True)
_MISTRAL_JOB = Schema(_MistralJob, flat=True)


def _api_of(body: Raw) -> str:
    """A result does not say which endpoint its batch was for."""
    shape = _BODY.read(body) or _Body()
    if shape.choices and shape.object != "text_completion":
        return chat.API.name
    if shape.output:
        return responses.API.name
    return embeddings.API.name if shape.data and shape.object == "list" else other.API.name


def _read_openai(data: bytes) -> BatchResult | None:
    line = _OPENAI_LINE.read(data)
    if line is None or line.custom_id is None:
        return None
    if (reply := line.response) and _is_given(reply.body):
        status = reply.status_code or 200
        return BatchResult(_api_of(reply.body), status, bytes(reply.body), line.custom_id, line.id)
    # A file of the user's own may have the same keys, but it has no provider's id or status.
    if not (line.id or (reply and reply.status_code)):
        return None
    error = _ERROR.read(line.error)
    if error and error.code in _NEVER_RAN:
        return None
    return _failed(other.API.name, line.error, line.custom_id, line.id)


def _split_mistral(body: bytes) -> list[bytes]:
    job = _MISTRAL_JOB.read(body)
    return [bytes(output) for output in job.outputs or ()] if job else []


# Anthropic's.


class _AnthropicResult(WireObject):
    message: Raw = Raw()
    error: Raw = Raw()
    """A whole error body."""


class _AnthropicLine(WireObject):
    custom_id: str | None = None
    result: _AnthropicResult | None = None


_ANTHROPIC_LINE = Schema(_AnthropicLine)


def _read_anthropic(data: bytes) -> BatchResult | None:
    line = _ANTHROPIC_LINE.read(data)
    if line is None or (result := line.result) is None:
        return None
    if _is_given(result.message):
        return BatchResult(messages.API.name, 200, bytes(result.message), line.custom_id)
    if _is_given(result.error):
        return BatchResult(messages.API.name, FAILED_STATUS, bytes(result.error), line.custom_id)
    return None


# Gemini's.


class _GeminiReply(WireObject, rename="camel"):
    candidates: Raw = Raw()
    prompt_feedback: Raw = Raw()
    usage_metadata: Raw = Raw()
    embedding: Raw = Raw()
    token_count: Count | None = None


class _GeminiLine(WireObject):
    key: str | None = None
    metadata: dict[str, Any] | None = None
    response: Raw = Raw()
    error: Raw = Raw()
    model: str | None = None
    """Copied from the job by `_split_gemini`."""


class _Inlined(WireObject, rename="camel"):
    inlined_responses: list[Raw] | None = None


class _GeminiOutput(WireObject, rename="camel"):
    inlined_responses: _Inlined | None = None
    inlined_embed_content_responses: _Inlined | None = None


class _GeminiBatch(WireObject):
    model: str = ""
    output: _GeminiOutput | None = None


class _GeminiJob(WireObject):
    metadata: _GeminiBatch | None = None
    response: _GeminiOutput | None = None


_GEMINI_REPLY = Schema(_GeminiReply, flat=True)
_GEMINI_LINE = Schema(_GeminiLine, flat=True)
_GEMINI_JOB = Schema(_GeminiJob, flat=True)


def _read_gemini(data: bytes) -> BatchResult | None:
    if (line := _GEMINI_LINE.read(data)) is None:
        return None
    names = (line.key, *map((line.metadata or {}).get, ("key", "custom_id")))
    key = next((name for name in names if isinstance(name, str)), None)
    reply, body = _GEMINI_REPLY.read(line.response) or _GeminiReply(), bytes(line.response)
    if reply.embedding:
        if not reply.usage_metadata:
            body = dumps({"usageMetadata": dict.fromkeys(_EMBEDDING_COUNTS, reply.token_count)})
        return BatchResult(other.API.name, 200, body, key, model=line.model)
    if reply.candidates or reply.prompt_feedback or reply.usage_metadata:
        return BatchResult(gemini.API.name, 200, body, key, model=line.model)
    return _failed(gemini.API.name, line.error, key)


def _split_gemini(body: bytes) -> list[bytes]:
    job = _GEMINI_JOB.read(body) or _GeminiJob()
    batch = job.metadata or _GeminiBatch()
    # A finished job has its results in both places.
    for output in filter(None, (job.response, batch.output)):
        inlined = output.inlined_responses or output.inlined_embed_content_responses
        if inlined and inlined.inlined_responses:
            model = dumps(batch.model.removeprefix("models/") or None)
            return [b'{"model":%b,%b' % (model, bytes(each)[1:]) for each in inlined.inlined_responses]
    return []


# xAI's.


class _XaiOutcome(WireObject):
    response: dict[str, Raw] | None = None
    error: Raw = Raw()


class _XaiResult(WireObject):
    batch_request_id: str | None = None
    batch_result: _XaiOutcome | None = None


class _XaiPage(WireObject):
    results: list[Raw] | None = None


_XAI_RESULT = Schema(_XaiResult)
_XAI_PAGE = Schema(_XaiPage, flat=True)


def _read_xai(data: bytes) -> BatchResult | None:
    result = _XAI_RESULT.read(data)
    if result is None or (outcome := result.batch_result) is None:
        return None
    for body in filter(_is_given, (outcome.response or {}).values()):
        return BatchResult(_api_of(body), 200, bytes(body), result.batch_request_id)
    return _failed(other.API.name, outcome.error, result.batch_request_id)


def _split_xai(body: bytes) -> list[bytes]:
    page = _XAI_PAGE.read(body)
    return [bytes(result) for result in page.results or ()] if page else []


def _route(path: str, results: ResultFormat) -> Route:
    return Route(other.API.name, "", fetch=Fetch(re.compile(path), results))


ROUTES = (
    _route(r"/files/([^/]+)/content$", ResultFormat(_read_openai)),
    _route(r"/batch/jobs/([^/]+)$", ResultFormat(_read_openai, _split_mistral)),
    _route(r"/messages/batches/([^/]+)/results$", ResultFormat(_read_anthropic)),
    _route(r"/batches/([^/]+)/results$", ResultFormat(_read_xai, _split_xai)),
    _route(r"/files/([^/]+):download$", ResultFormat(_read_gemini)),
    _route(r"/batches/([^/]+)$", ResultFormat(_read_gemini, _split_gemini)),
)
"""The first that fits a path has it."""
