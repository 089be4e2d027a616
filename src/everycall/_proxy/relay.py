"""Passes one HTTP request to an upstream, and its reply back, chunk by chunk.

- Bodies are never decoded, redirects never followed, and a request is never repeated on our own account.
- A reply that the upstream breaks off is broken off for the client too, so that it cannot pass for whole.
"""

from contextlib import suppress
from typing import NamedTuple

from aiohttp import ClientError, ClientResponse, ClientSession, StreamReader, web
from multidict import CIMultiDict
from yarl import URL

from everycall._proxy import headers
from everycall._proxy.upstreams import Upstream

_ADDED_BY_AIOHTTP = ("Content-Type", "Date", "Server")


class Onward(NamedTuple):
    """Where a request goes, and what sends it there."""

    client: ClientSession
    upstream: Upstream
    url: URL


class _Relayed(web.StreamResponse):
    def __init__(self, reply: ClientResponse, passed: CIMultiDict[str]) -> None:
        super().__init__(status=reply.status, reason=reply.reason, headers=passed)
        self.absent = [name for name in _ADDED_BY_AIOHTTP if name not in passed]


async def remove_added_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name in response.absent if isinstance(response, _Relayed) else ():
        response.headers.popall(name, None)


async def send(request: web.Request, onward: Onward, body: bytes | None) -> ClientResponse:
    """With no `body`, the request's own is streamed."""
    return await onward.client.request(
        request.method,
        onward.url,
        headers=headers.for_upstream(request.headers, onward.upstream),
        data=request.content if body is None and request.body_exists else body,
        allow_redirects=False,
    )


async def pass_back(request: web.Request, onward: Onward, reply: ClientResponse) -> web.StreamResponse:
    passed = headers.end_to_end(reply.headers)
    if "Location" in passed:
        passed["Location"] = _through_proxy(passed["Location"], request, onward)
    response = _Relayed(reply, passed)
    # Leaving the block early closes the upstream's connection, which ends the call there.
    async with reply:
        with suppress(ConnectionError):  # The client has left.
            await response.prepare(request)
            while chunk := await _next_chunk(reply):
                await response.write(chunk)
            if chunk is None:
                await response.write(_unread(reply.content))
                if request.transport is not None:
                    request.transport.close()
    return response


async def _next_chunk(reply: ClientResponse) -> bytes | None:
    """Empty at the end of the body, and `None` if the body broke off."""
    try:
        return await reply.content.readany()
    except (ClientError, OSError):
        return None


def _unread(reader: StreamReader) -> bytes:
    """What came before the break. aiohttp raises its error ahead of these bytes, and has no way to ask."""
    return b"".join(getattr(reader, "_buffer", ()))


def _through_proxy(location: str, request: web.Request, onward: Onward) -> str:
    """A redirect within the upstream stays behind the proxy. Any other is for the client to follow or not."""
    with suppress(ValueError):
        location = str(onward.url.join(URL(location, encoded=True)))
    if location.startswith(f"{onward.upstream.base}/"):
        return f"http://{request.host}/{onward.upstream.name}{location.removeprefix(onward.upstream.base)}"
    return location
