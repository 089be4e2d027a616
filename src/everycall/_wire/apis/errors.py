"""Providers' ways of saying that a request failed, which gateways pass on between APIs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from everycall._records.jsontext import loads
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.objects import fields_of

# The messages of injected faults, where a provider has no wording of its own.
RATE_LIMITED = "Rate limit reached for requests per minute. Please try again shortly."
OUT_OF_QUOTA = "You exceeded your current quota, please check your plan and billing details."
SERVER_FAILED = "The server had an error while processing your request."
OVERLOADED = "Overloaded"
BAD_KEY = "Invalid API key."
TOO_LONG = "The input exceeds the context length of this model."
FILTERED = "The request was blocked by the content filter."

_MAX_MESSAGE = 16_384
_MAX_TYPE = 100
_MAX_BODY = 2**16
_GENERIC = "invalid_request_error"
_SAYS_ERROR = re.compile(rb'"(object|type|status)"\s*:\s*"error"')


class ReplyFailure(NamedTuple):
    """Why a reply is no answer."""

    kind: str | None
    """The provider's most specific code or type, or one of ours."""
    message: str | None
    error_object: object = None
    """The provider's own error, where `with_error_object` has looked for it."""


EMPTY = ReplyFailure("empty_reply", "The reply is empty.")
CUT_STREAM = ReplyFailure("stream_cut", "The stream ended before its last event.")
CUT_DOCUMENT = ReplyFailure("reply_cut", "The reply ended in the middle of its JSON.")


class ErrorObject(WireObject):
    """An error object, or a whole error body: providers put the same fields at either level."""

    code: str | int | None = None
    type: str | None = None
    error_type: str | None = None
    status: str | int | None = None
    message: str | None = None
    Message: str | None = None
    detail: str | None = None


class _Body(ErrorObject):
    error: ErrorObject | str | None = None


_BODY: Schema[_Body | list[_Body]] = Schema(_Body | list[_Body])  # type: ignore[arg-type]
NO_ERROR = ErrorObject()


def describe(error: ErrorObject | str) -> ReplyFailure:
    if isinstance(error, str):
        return ReplyFailure(None, _clip(error))
    names = [
        name
        for name in (error.code, error.type, error.error_type, error.status)
        if isinstance(name, str) and 0 < len(name) <= _MAX_TYPE and not name.isdigit() and name != "error"
    ]
    specific = next((name for name in names if name != _GENERIC), names[0] if names else None)
    return ReplyFailure(specific, _clip(error.message or error.Message or error.detail or ""))


def read_error(body: bytes) -> ReplyFailure:
    """The type and message in a body known to be an error. One of no known shape is its own message."""
    body = body[: 16 * _MAX_MESSAGE]
    error = _BODY.read(body)
    if isinstance(error, list):
        error = error[0] if error else None
    error = error or _Body()
    inner, outer = describe(error.error or NO_ERROR), describe(error)
    message = inner.message or outer.message or _clip(body.decode("utf-8", "replace").strip())
    return ReplyFailure(inner.kind or outer.kind, message)


def error_in_unknown(body: bytes) -> ReplyFailure | None:
    """The failure in a document that is not of its API's shape, if the document calls itself an error."""
    return read_error(body) if _SAYS_ERROR.search(body) else None


def with_error_object(failure: ReplyFailure, fields: Mapping[str, Any]) -> ReplyFailure:
    """Add the provider's error object, given the fields of the reply or event that failed."""
    if failure.kind in (EMPTY.kind, CUT_STREAM.kind, CUT_DOCUMENT.kind):
        return failure
    choices = fields.get("choices")
    holders = (fields, fields.get("response"), *(choices if isinstance(choices, list) else ()))
    error = next(filter(None, (fields_of(holder).get("error") for holder in holders)), None)
    error = error or ("message" in fields and fields)
    error = error or (failure.kind and {"code": failure.kind, "message": failure.message}) or failure.message
    return failure._replace(error_object=dict(fields_of(error)) or error or "the finish reason is an error")


class ErrorDetails(NamedTuple):
    """All that an error body says that bears on what to do next."""

    status: int | None = None
    """A status given in the body, as errors inside a 200 may have."""
    codes: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    message: str = ""
    retry_after: float | None = None
    numbers: tuple[str, ...] = ()
    """Codes that are numbers. Most only repeat the status, so they do not count as specific."""


def read_details(body: object) -> ErrorDetails:
    """Read an error body, as it was sent or as an SDK has decoded it."""
    if isinstance(body, bytes):
        body = body[:_MAX_BODY].decode("utf-8", "replace")
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = loads(body)
    parts = list(_objects(body, 4))
    if not parts:
        return ErrorDetails(message=str(body)[:_MAX_BODY])

    def values(*names: str) -> list[Any]:
        return [part[name] for part in parts for name in names if isinstance(part.get(name), str | int)]

    def words(*names: str) -> tuple[str, ...]:
        return tuple(each for each in values(*names) if isinstance(each, str) and each and not each.isdigit())

    statuses = (re.fullmatch("[45][0-9][0-9]", str(each)) for each in values("code", "status_code", "status"))
    delays = (re.fullmatch(r"([0-9]+(\.[0-9]*)?)s?", each) for each in words("retryDelay"))
    return ErrorDetails(
        status=next((int(found[0]) for found in statuses if found), None),
        codes=words("error_code", "code", "Code", "reason"),
        types=words("type", "error_type", "status"),
        message=" ".join(words("message", "Message", "detail", "error", "quotaId"))[:_MAX_BODY],
        retry_after=next((float(found[1]) for found in delays if found), None) or None,
        numbers=tuple(code for code in map(str, values("code")) if code.isdigit()),
    )


def _objects(value: object, depth: int) -> Iterator[Mapping[str, Any]]:
    """The objects in an error body that may hold a code, a message or a delay."""
    for item in value[:32] if isinstance(value, list) else (value,):
        if isinstance(item, Mapping):
            yield item
            for name in ("error", "detail", "details", "violations", "innererror") if depth else ():
                yield from _objects(item.get(name), depth - 1)


def _clip(text: str) -> str | None:
    if len(text) > _MAX_MESSAGE:
        # Cut between words: redaction would not know half a key.
        text = text[:_MAX_MESSAGE].rpartition(" ")[0] + " …"
    return text or None
