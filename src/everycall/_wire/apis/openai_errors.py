"""Errors as OpenAI's APIs, and the servers that copy them, name and write them."""

from everycall._wire.answers import Json
from everycall._wire.api import ErrorFormat, ProviderError
from everycall._wire.apis.errors import (
    OUT_OF_QUOTA,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_FAILED,
)
from everycall._wire.framing import SSE

REFUSED_ON_SOCKET = 400
"""The status of a request that a websocket answers with an error event which names none."""


def _body(error: ProviderError) -> Json:
    kind = "requests" if error.code == "rate_limit_exceeded" else error.code
    kind = "invalid_request_error" if error.status in (400, 401) else kind
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


def socket_event(error: ProviderError) -> Json:
    """The event with which OpenAI's websockets answer a message that they will not act on."""
    return {"type": "error", "status": error.status, **_body(error)}


def retry_at_once(error: ProviderError) -> list[tuple[str, str]]:
    """The headers that make the openai and anthropic SDKs retry a rate limit without their usual wait."""
    return [("retry-after-ms", "1")] if error.code.startswith("rate_limit") else []


# The numbers are Z.ai's codes.
ERRORS = ErrorFormat(
    codes={
        "quota": "insufficient_quota billing_hard_limit_reached billing_not_active insufficient_balance "
        "insufficient_credits insufficient_funds credit_balance_exhausted payment_required "
        "exceeded_current_quota_error usage_limit_reached contract_spend_limit_reached "
        "enforced_spend_limit_reached linked_organization_spend_limit_reached linked_billing_required "
        "linked_organization_billing_unavailable organization_on_hold "
        "Arrearage blocked_api_access 1113 1304 1308 1309 1310",
        "access": "invalid_api_key account_deactivated organization_restricted model_terms_required "
        "unsupported_country_region_territory",
        "no_model": "model_not_found model_not_available model_not_supported model_decommissioned "
        "model_deprecated unknown_model invalid_model DeploymentNotFound unavailable_model 1211",
        "too_long": "context_length_exceeded context_window_exceeded exceed_context_size_error "
        "too_many_prompt_tokens model_max_prompt_tokens_exceeded string_above_max_length 1261",
        "filtered": "content_filter content_filtered content_policy_violation image_content_policy_violation "
        "moderation_blocked ResponsibleAIPolicyViolation bio_policy misalignment_policy_violation "
        "data_residency_mismatch data_inspection_failed 1301",
        "rate_limit": "rate_limit_exceeded",
        "bad_request": "invalid_request_error invalid_request bad_request BadRequestError NotFoundError "
        "InvalidParameter invalid_parameter_error external_connector_error image_too_large image_too_small "
        "image_parse_error image_file_too_large unsupported_image_media_type empty_image_file "
        "failed_to_download_image image_file_not_found",
    },
    faults={
        "rate_limit": ProviderError(429, "rate_limit_exceeded", RATE_LIMITED),
        "quota": ProviderError(429, "insufficient_quota", OUT_OF_QUOTA),
        "server_error": ProviderError(500, "server_error", SERVER_FAILED),
        "stream_error": ProviderError(503, "server_error", OVERLOADED),
        "auth": ProviderError(401, "invalid_api_key", "Incorrect API key provided."),
        "context_length": ProviderError(
            400, "context_length_exceeded", "This model's maximum context length is 128000 tokens."
        ),
        "content_filter": ProviderError(
            400, "content_filter", "The prompt triggered the content management policy."
        ),
    },
    body=_body,
    headers=retry_at_once,
    event=lambda error: SSE.write(_body(error)),
)
