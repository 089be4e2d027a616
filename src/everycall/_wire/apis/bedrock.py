"""What Amazon Bedrock adds to every API that it serves: its errors, and InvokeModel's routes and counts."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from msgspec import structs

from everycall._records.jsontext import dumps
from everycall._wire import eventstream
from everycall._wire.answers import Writer
from everycall._wire.api import ErrorFormat, ProviderError
from everycall._wire.apis.errors import FILTERED, OVERLOADED, RATE_LIMITED, SERVER_FAILED
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, add, usage_of
from everycall._wire.framing import INVOKE_FRAMES
from everycall._wire.routes import Candidate, Route


class InvocationMetrics(WireObject, rename="camel"):
    input_token_count: Count | None = None
    output_token_count: Count | None = None
    cache_read_input_token_count: Count | None = None
    cache_write_input_token_count: Count | None = None


def read_metrics(draft: Draft, metrics: InvocationMetrics) -> None:
    """Bedrock's counts stand in only for those that the model's own JSON leaves out or at 0."""
    read, written = metrics.cache_read_input_token_count, metrics.cache_write_input_token_count
    given = None if metrics.input_token_count is None else add(metrics.input_token_count, read, written)
    counted = usage_of(given, metrics.output_token_count, read, written)
    own = draft.usage
    if own is None or (given and not own.input_tokens):
        draft.usage = counted
    elif not own.output_tokens and metrics.output_token_count is not None:
        draft.usage = structs.replace(own, output_tokens=metrics.output_token_count)


def read_headers(draft: Draft, headers: Mapping[str, str]) -> None:
    """InvokeModel reports usage in headers, whatever the model's own format."""
    if "x-amzn-bedrock-input-token-count" not in headers:
        return
    names = ("input", "output", "cache-read-input", "cache-write-input")
    texts = (headers.get(f"x-amzn-bedrock-{name}-token-count", "") for name in names)
    counts = (int(text) if text.isdecimal() and len(text) <= 12 else None for text in texts)
    read_metrics(draft, InvocationMetrics(*counts))


def is_model_call(request: Candidate) -> bool:
    """Other services have paths that end in `/invoke` too."""
    model = request.endpoint.model or ""
    is_aws = request.endpoint.well_known or "amz-sdk-request" in request.headers
    return is_aws or "." in model or model.startswith("arn:") or "anthropic_version" in request.fields


def invoke_routes(api: str, accepts: Callable[[Candidate], bool], writer: Writer) -> list[Route]:
    """The routes of InvokeModel, for an API whose requests `accepts` knows."""
    route = Route(
        api, "/invoke", within="/model/", names_model=True, accepts=accepts, errors=ERRORS, writer=writer
    )
    return [
        route,
        replace(route, suffix="/invoke-with-response-stream", streaming=True, framing=INVOKE_FRAMES),
    ]


def _error_event(error: ProviderError) -> bytes:
    name = error.code[0].lower() + error.code[1:]
    return eventstream.encode_event(name, dumps({"message": error.message}), exception=True)


ERRORS = ErrorFormat(
    codes={
        "quota": "ServiceQuotaExceededException",
        "access": "AccessDeniedException UnrecognizedClientException ExpiredTokenException",
        "no_model": "ResourceNotFoundException",
        "throttled": "ThrottlingException Throttling TooManyRequestsException",
        "bad_request": "ValidationException",
    },
    stream_exception="botocore.EventStreamError",
    faults={
        "rate_limit": ProviderError(429, "ThrottlingException", RATE_LIMITED),
        "quota": ProviderError(
            400, "ServiceQuotaExceededException", "Your request exceeds your account's service quota."
        ),
        "server_error": ProviderError(500, "InternalServerException", SERVER_FAILED),
        "stream_error": ProviderError(503, "ServiceUnavailableException", OVERLOADED),
        "auth": ProviderError(
            403, "UnrecognizedClientException", "The security token included in the request is invalid."
        ),
        "context_length": ProviderError(400, "ValidationException", "Input is too long for requested model."),
        "content_filter": ProviderError(400, "ValidationException", FILTERED),
    },
    body=lambda error: {"message": error.message},
    headers=lambda error: [("x-amzn-errortype", error.code)],
    event=_error_event,
)
