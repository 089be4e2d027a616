"""What Cohere's APIs share: their errors, and their two sets of counts."""

from everycall._wire.answers import Json
from everycall._wire.api import ErrorFormat, ProviderError
from everycall._wire.apis.errors import BAD_KEY, FILTERED, OVERLOADED, RATE_LIMITED, SERVER_FAILED
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, usage_of
from everycall._wire.framing import SSE


class Tokens(WireObject):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class BilledUnits(WireObject):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    images: Count | None = None
    image_tokens: Count | None = None
    search_units: Count | None = None


class Counts(WireObject):
    """A reply's `meta`, or in version 2 of chat its `usage`."""

    tokens: Tokens | None = None
    billed_units: BilledUnits | None = None
    cached_tokens: Count | None = None


def read_usage(draft: Draft, counts: Counts) -> None:
    """`tokens` is what the model read and wrote. The bill leaves out Cohere's own prompt and markup."""
    billed = counts.billed_units or BilledUnits()
    billed_usage = usage_of(billed.input_tokens, billed.output_tokens)
    used = counts.tokens and usage_of(
        counts.tokens.input_tokens,
        counts.tokens.output_tokens,
        counts.cached_tokens,
        reasoning=counts.tokens.reasoning_tokens,
    )
    draft.usage = used or billed_usage
    if used and billed_usage:
        draft.bill(billed_usage=billed_usage)
    draft.bill_units(rerank_searches=billed.search_units)


def _error_event(error: ProviderError) -> bytes:
    delta = {"finish_reason": "ERROR", "error": error.message}
    return SSE.write({"type": "message-end", "delta": delta})


def _error_body(error: ProviderError) -> Json:
    return {"id": "injected", "message": error.message}


ERRORS = ErrorFormat(
    codes={"too_long": "TOO_MANY_TOKENS"},
    faults={
        "rate_limit": ProviderError(429, "", RATE_LIMITED),
        "quota": ProviderError(402, "", "Your account has reached its billing limit."),
        "server_error": ProviderError(500, "", SERVER_FAILED),
        "stream_error": ProviderError(503, "", OVERLOADED),
        "auth": ProviderError(401, "", BAD_KEY),
        "context_length": ProviderError(
            400, "", "Too many tokens: the prompt exceeds the limit for this model."
        ),
        "content_filter": ProviderError(400, "", FILTERED),
    },
    body=_error_body,
    event=_error_event,
)
