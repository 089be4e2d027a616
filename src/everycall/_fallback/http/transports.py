"""The HTTP clients. Each has a transport that sends through an ordinary inner client.

A failure on the last leg reaches the SDK as it came where it is a reply, so that the SDK raises its own
exception, and otherwise as one of httpx's errors.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from everycall._fallback import calls, streams
from everycall._fallback.active_call import ActiveCall
from everycall._fallback.chain import Chain
from everycall._fallback.errors import BrokenReply, ErrorReply, StreamTimeout
from everycall._fallback.http import httpx
from everycall._fallback.http.bodies import AsyncStreamedBody, StreamedBody, as_httpx
from everycall._fallback.http.recent_failures import RecentFailures
from everycall._fallback.http.replies import Chunks, LegReply
from everycall._fallback.http.requests import ModelRequest, check_legs
from everycall._fallback.legs import Leg
from everycall._runtime.context import current_context
from everycall._runtime.generators import adopt
from everycall._wire.requests import read_request
from everycall._wire.routes import Route, match

_INNER_OPTIONS = ("verify", "cert", "trust_env", "http1", "http2", "proxy", "mounts", "limits", "transport")
_FAILURES = (httpx.HTTPError, BrokenReply, StreamTimeout)


def make_client(chain: Chain, options: dict[str, Any]) -> httpx.Client:
    inner, outer = _split(chain, options)
    return httpx.Client(transport=Transport(chain, httpx.Client(**inner)), **outer)


def make_async_client(chain: Chain, options: dict[str, Any]) -> httpx.AsyncClient:
    inner, outer = _split(chain, options)
    return httpx.AsyncClient(transport=AsyncTransport(chain, httpx.AsyncClient(**inner)), **outer)


def _split(chain: Chain, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The defaults are those of the openai and anthropic SDKs: httpx's own are too tight for models."""
    check_legs(chain.legs)
    options = {
        "limits": httpx.Limits(max_connections=1000, max_keepalive_connections=100),
        "timeout": httpx.Timeout(600, connect=5),
        "follow_redirects": True,
        **options,
    }
    return {name: options.pop(name) for name in _INNER_OPTIONS if name in options}, options


class _Relay:
    """One request of the SDK's, on its way down the legs."""

    def __init__(
        self, chain: Chain, original: httpx.Request, request: ModelRequest, failures: RecentFailures
    ) -> None:
        self._original, self._request, self._failures = original, request, failures
        self.streaming = request.parsed.streaming
        self.start = partial(ActiveCall, chain, current_context(), self.streaming, request.parsed)
        self._replies: list[LegReply] = []

    @property
    def reply(self) -> LegReply:
        """That of the latest request."""
        return self._replies[0]

    def send(self, client: httpx.Client, leg: Leg[Any]) -> Chunks | httpx.Response:
        # A request that has passed its deadline may still get its reply, on another thread.
        replies = self._replies = []
        response = client.send(self._request.to(leg), stream=True, follow_redirects=True)
        replies.append(reply := LegReply(self._request.parsed, response, self._request.is_home(leg)))
        if self.streaming and response.status_code < 400:
            return Chunks(reply)
        try:
            response.read()
        finally:
            response.close()
        reply.check()
        return response

    async def asend(self, client: httpx.AsyncClient, leg: Leg[Any]) -> Chunks | httpx.Response:
        response = await client.send(self._request.to(leg), stream=True, follow_redirects=True)
        self._replies = [LegReply(self._request.parsed, response, self._request.is_home(leg))]
        if self.streaming and response.status_code < 400:
            return Chunks(self.reply)
        try:
            await response.aread()
        finally:
            await response.aclose()
        self.reply.check()
        return response

    def failed(self, error: Exception) -> httpx.Response:
        if isinstance(error, httpx.HTTPStatusError | ErrorReply):
            return self.reply.as_failure()
        raised = as_httpx(error)
        if isinstance(raised, httpx.RequestError):
            self._failures.keep(self._original, raised)
        raise raised


def _relay(chain: Chain, request: httpx.Request, route: Route, failures: RecentFailures) -> _Relay | None:
    parsed = read_request(route, str(request.url), request.headers, request.content, from_sdk=True)
    if parsed is None:
        return None
    failures.repeat(request)
    return _Relay(chain, request, ModelRequest(request, route, parsed, chain.legs), failures)


class Transport(httpx.BaseTransport):
    def __init__(self, chain: Chain, client: httpx.Client) -> None:
        self._chain, self._client, self._failures = chain, client, RecentFailures()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        relay = None
        if route := match(request.method, request.url.path):
            request.read()
            relay = _relay(self._chain, request, route, self._failures)
        if relay is None:
            return self._client.send(request, stream=True)
        ask = partial(relay.send, self._client)
        try:
            if not relay.streaming:
                calls.call(relay.start(), ask)
                return relay.reply.for_sdk()
            chunks = streams.stream(relay.start, ask)
            next(chunks, None)
            return relay.reply.for_sdk(StreamedBody(relay.reply, chunks))
        except _FAILURES as error:
            return relay.failed(error)

    def close(self) -> None:
        self._client.close()


class AsyncTransport(httpx.AsyncBaseTransport):
    def __init__(self, chain: Chain, client: httpx.AsyncClient) -> None:
        self._chain, self._client, self._failures = chain, client, RecentFailures()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        relay = None
        if route := match(request.method, request.url.path):
            await request.aread()
            relay = _relay(self._chain, request, route, self._failures)
        if relay is None:
            return await self._client.send(request, stream=True)
        ask = partial(relay.asend, self._client)
        try:
            if not relay.streaming:
                await calls.acall(relay.start(), ask)
                return relay.reply.for_sdk()
            chunks = streams.astream(relay.start, ask)
            with suppress(StopAsyncIteration):
                await adopt(chunks, None, None)
            return relay.reply.for_sdk(await AsyncStreamedBody(relay.reply, chunks).opened())
        except _FAILURES as error:
            return relay.failed(error)

    async def aclose(self) -> None:
        await self._client.aclose()
