"""Reads what an exception says of a failure, whichever library raised it. No library is imported."""

import errno
import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from inspect import getattr_static
from traceback import walk_tb
from typing import Any, NamedTuple

from everycall._runtime.endings import message_of
from everycall._wire.apis.errors import ErrorDetails, read_details
from everycall._wire.apis.registry import APIS

_MAX_BODY = 2**16
_MAX_CAUSES = 16

# Classes as "package.Name". httpx2 and httpcore2 count as httpx and httpcore.
_NETWORK = frozenset(
    """
    builtins.ConnectionError builtins.TimeoutError socket.gaierror socket.herror ssl.SSLError
    http.IncompleteRead http.BadStatusLine asyncio.IncompleteReadError
    httpx.TimeoutException httpx.NetworkError httpx.RemoteProtocolError httpx.ProxyError httpx.DecodingError
    httpcore.TimeoutException httpcore.NetworkError httpcore.RemoteProtocolError httpcore.ProxyError
    requests.ConnectionError requests.Timeout requests.ChunkedEncodingError requests.ContentDecodingError
    requests.RetryError urllib3.ProtocolError urllib3.TimeoutError urllib3.MaxRetryError urllib3.SSLError
    urllib3.ProxyError aiohttp.ClientConnectionError aiohttp.ClientPayloadError aiohttp.PayloadEncodingError
    botocore.ConnectionError botocore.HTTPClientError botocore.IncompleteReadError botocore.ChecksumMismatch
    google.TransportError google.UnknownApiResponseError
    """.split()  # noqa: SIM905
)
_NETWORK_IN_ANY_SDK = frozenset({"APIConnectionError", "APITimeoutError"})
_IN_A_STREAM = frozenset(api.errors.stream_exception for api in APIS.values())
_UNREACHABLE = frozenset({errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EHOSTDOWN})
_CODES_OF_CLASSES = {
    "openai.ContentFilterFinishReasonError": "content_filter",
    "litellm.ContextWindowExceededError": "context_length_exceeded",
    "litellm.ContentPolicyViolationError": "content_filter",
    "anthropic.CredentialsError": "invalid_api_key",
    "botocore.NoCredentialsError": "invalid_api_key",
    "botocore.CredentialRetrievalError": "invalid_api_key",
    "google.RefreshError": "invalid_api_key",
}
_REPLY_DECODERS = frozenset({"httpx", "openai", "anthropic", "google", "requests", "aiohttp"})


class ErrorFacts(NamedTuple):
    """What an exception says of a failure. The table gives its verdict from this alone."""

    status: int | None = None
    """The HTTP status, if a reply came."""
    network: bool = False
    details: ErrorDetails = ErrorDetails()
    retry_after: float | None = None
    """The seconds that the headers ask for, or else the body."""
    should_retry: bool | None = None
    """What the server says in `x-should-retry`."""


def read(error: BaseException) -> ErrorFacts | None:
    """What the error, or else its nearest cause, says of a failure. `None` for a plain bug."""
    return next(filter(None, map(_read_one, causes(error))), None)


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then what it was raised `from`. An error raised while handling another is its own matter."""
    link: object = error
    for _ in range(_MAX_CAUSES):
        if not isinstance(link, BaseException):
            return
        yield link
        if isinstance(link, BaseExceptionGroup) and len(link.exceptions) == 1:
            link = link.exceptions[0]
        else:
            # urllib keeps the cause in `reason`.
            link = link.__cause__ or _attribute(link, "reason")


def requests_of(error: BaseException) -> Iterator[tuple[str, dict[str, str]]]:
    """The address and headers of each request that the error or a cause of it remembers."""
    for link in causes(error):
        for path in (("request",), ("response", "request"), ("request_info",)):
            if (request := _attribute(link, *path)) is not None:
                yield str(_attribute(request, "url")), _pairs(_attribute(request, "headers"))


def _read_one(error: BaseException) -> ErrorFacts | None:
    classes = [f"{_package(kind.__module__)}.{kind.__name__}" for kind in type(error).__mro__]
    names = {kind.__name__ for kind in type(error).__mro__}
    if code := next(filter(None, map(_CODES_OF_CLASSES.get, classes)), None):
        return ErrorFacts(_status(error), details=ErrorDetails(codes=(code,)))
    status, body = _status(error), _body(error)
    in_stream = not _IN_A_STREAM.isdisjoint(classes) or ("APIError" in names and body is not None)
    if status is None and in_stream:
        status = 200
    if status is None:
        network = (
            not _NETWORK.isdisjoint(classes)
            or not _NETWORK_IN_ANY_SDK.isdisjoint(names)
            or (isinstance(error, OSError) and error.errno in _UNREACHABLE)
            or _is_unreadable_reply(error)
        )
        return ErrorFacts(network=True) if network else None
    # An address is no statement about the failure, whatever words it has.
    details = read_details(re.sub(r"https?://\S+", "", message_of(error)) if body is None else body)
    headers = _headers(error)
    asked = retry_after(headers, time.time())
    # A good status's headers were sent before anything had gone wrong.
    advice = headers.get("x-should-retry", "") if status >= 400 else ""
    should_retry = {"true": True, "false": False}.get(advice.strip().lower())
    return ErrorFacts(status, False, details, details.retry_after if asked is None else asked, should_retry)


def _package(module: str) -> str:
    return module.partition(".")[0].removesuffix("2")


def _attribute(holder: object, *path: str) -> Any:
    try:
        for name in path:
            holder = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    except Exception:  # httpx raises for a body that was never read.
        return None
    return holder


def _as_status(value: object, lowest: int) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{3}", value):
        value = int(value)
    return int(value) if isinstance(value, int) and lowest <= value < 600 else None


def _status(error: BaseException) -> int | None:
    return (
        _as_status(_attribute(error, "status_code"), 200)
        or _as_status(_attribute(error, "response", "ResponseMetadata", "HTTPStatusCode"), 200)
        or _as_status(_attribute(error, "status"), 200)
        or _as_status(_attribute(error, "response", "status_code"), 300)
        or (_as_status(code, 400) if isinstance(code := _attribute(error, "code"), int) else None)
    )


def _body(error: BaseException) -> object:
    for path in (("body",), ("details",), ("response", "Error"), ("response", "content")):
        if isinstance(body := _attribute(error, *path), Mapping | list | str | bytes) and body:
            return body
    # urllib's error is the open reply itself, and its owner may still want to read it.
    with suppress(Exception):
        file = _attribute(error, "fp")
        return (file.getvalue() if hasattr(file, "getvalue") else file.peek(_MAX_BODY)) or None
    # aiohttp's `code` is a property that warns.
    code = getattr_static(error, "code", None)
    return {"code": code, "message": message_of(error)} if isinstance(code, str) else None


def _headers(error: BaseException) -> dict[str, str]:
    for path in (("response", "ResponseMetadata", "HTTPHeaders"), ("response", "headers"), ("headers",)):
        if headers := _pairs(_attribute(error, *path)):
            return headers
    return {}


def _pairs(headers: Any) -> dict[str, str]:
    try:
        return {str(name).lower(): str(value) for name, value in headers.items()}
    except (AttributeError, TypeError):
        return {}


def _is_unreadable_reply(error: BaseException) -> bool:
    """Whether a library failed to decode a reply, as opposed to the caller's own `json.loads`."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    packages = [_package(frame.f_globals.get("__name__", "")) for frame, _ in walk_tb(error.__traceback__)]
    return next((each for each in reversed(packages) if each != "json"), "") in _REPLY_DECODERS


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds that a reply's headers, named in lower case, ask for. `None` if they hold only junk."""
    if milliseconds := _number(headers.get("retry-after-ms", "")):
        return milliseconds / 1000
    text = headers.get("retry-after", "")
    if (seconds := _number(text)) is not None:
        return seconds
    if (then := _date(text)) is None:
        return None
    # The server's own clock is the one that its date is true by.
    return max(then - (_date(headers.get("date", "")) or now), 0.0)


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"\s*[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?\s*", text) else None


def _date(text: str) -> float | None:
    with suppress(ValueError, OverflowError, IndexError):
        if parts := parsedate_tz(text):
            return mktime_tz(parts)
    return None
