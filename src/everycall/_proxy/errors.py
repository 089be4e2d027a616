"""The proxy's own replies. Each is written as the provider writes its errors, so that a client shows it."""

from aiohttp import ClientConnectorError, web

from everycall._proxy.upstreams import Upstream
from everycall._records.jsontext import dumps
from everycall._runtime.interceptors import Refusal
from everycall._wire.answers import Json
from everycall._wire.api import ErrorFormat, ProviderError
from everycall._wire.apis import gemini, messages, openai_errors
from everycall._wire.apis.registry import api_named
from everycall._wire.routes import match

# The answers on which every known client stops at once. Codex retries a 402, Claude Code tries a 400 a dozen
# times in other forms, and both take a 429 for a reason to wait.
_REFUSALS = {messages.ERRORS.body: (402, "billing_error"), gemini.ERRORS.body: (400, "FAILED_PRECONDITION")}
_OTHER_REFUSAL = 400, "insufficient_quota"


def rejected(request: web.Request, status: int, message: str) -> web.Response:
    """For a request that the proxy will never forward."""
    return _reply(request, ProviderError(status, "invalid_request_error", message), may_retry=False)


def refused(request: web.Request, refusal: Refusal) -> web.Response:
    status, code = _REFUSALS.get(_format(request).body, _OTHER_REFUSAL)
    return _reply(request, ProviderError(status, code, str(refusal)), may_retry=False)


def refused_on_socket(refusal: Refusal) -> Json:
    return openai_errors.socket_event(_signed(ProviderError(*_OTHER_REFUSAL, str(refusal))))


def unreachable(request: web.Request, upstream: Upstream, error: Exception) -> web.Response:
    # Other errors' messages hold the whole URL, and so perhaps a key.
    reason = error if isinstance(error, ClientConnectorError) else type(error).__name__
    message = (
        f"the proxy got no reply from its upstream {upstream.name}, {upstream.base}: {reason}. "
        f"Check that server, or name another with --upstream {upstream.name}=URL."
    )
    code = _format(request).faults["server_error"].code
    return _reply(request, ProviderError(502, code, message), may_retry=True)


def _format(request: web.Request) -> ErrorFormat:
    route = match("POST", request.raw_path)
    return (route.errors or api_named(route.api).errors) if route else openai_errors.ERRORS


def _signed(error: ProviderError) -> ProviderError:
    return error._replace(message=f"everycall: {error.message.removeprefix('everycall: ')}")


def _reply(request: web.Request, error: ProviderError, *, may_retry: bool) -> web.Response:
    errors, error = _format(request), _signed(error)
    headers = [*errors.headers(error), *([] if may_retry else [("x-should-retry", "false")])]
    return web.Response(
        status=error.status, headers=headers, body=dumps(errors.body(error)), content_type="application/json"
    )
