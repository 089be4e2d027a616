"""How a miss reaches the caller through an SDK that would rather retry it."""

import functools
import re
import sys

from everycall._records.jsontext import dumps
from everycall._runtime.interceptors import FakeReply, Interception
from everycall.testing._replies import SOURCE


class ReplayMiss(AssertionError):
    """The replay file has no answer for a request. Nothing was sent."""

    __module__ = "everycall.testing"


def fake_miss(message: str, request: Interception, *, again: bool) -> FakeReply:
    """Make the reply that raises a miss. `again` says that the same request has missed before."""
    if again and _is_sdk_retry(request.headers):
        headers = [("content-type", "application/json"), ("x-should-retry", "false")]
        error = {"type": "ReplayMiss", "message": message}
        return FakeReply(SOURCE, 400, headers, [dumps({"error": error, "message": message})])
    kind = ReplayMiss
    # The anthropic SDK takes any exception but its own for a connection error, and retries it.
    own_error = getattr(sys.modules.get("anthropic"), "AnthropicError", None)
    if own_error is not None and "Anthropic" in request.headers.get("user-agent", ""):
        kind = _also(own_error)
    return FakeReply(SOURCE, failure=lambda: kind(message))


def _is_sdk_retry(headers: dict[str, str]) -> bool:
    counted_by_aws = re.search(r"attempt=(?!1\b)", headers.get("amz-sdk-request", ""))
    return counted_by_aws is not None or headers.get("x-stainless-retry-count", "0") != "0"


@functools.cache
def _also(base: type) -> type[ReplayMiss]:
    return type("ReplayMiss", (ReplayMiss, base), {"__module__": ReplayMiss.__module__})
